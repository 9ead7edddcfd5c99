"""DAG files: parse/ reads them, guard/ writes the guarded copy, runtime/ runs it under DAGMan.

Each imports only those before it. All three share invocation.py and layout.py.
"""
