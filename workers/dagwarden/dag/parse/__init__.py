"""Reads a DAG as the DAGMan that will run it does, and keeps its lines. Start at reader.py."""
