"""The way of one event: ingest, count, decide, push. Hooks branch off after decide.

The stages do not import each other. The monitor's loop and Celery's tasks join them.
"""
