"""Calling the user's hooks, in a Celery pool of their own."""
