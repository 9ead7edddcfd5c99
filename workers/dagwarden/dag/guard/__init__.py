"""Writes the guarded copy of a DAG. submission.py is the way in, and plan.py joins the parts."""

from dagwarden.dag.guard.submission import Guard, prepare, submit_command
from dagwarden.dag.layout import GuardOptions, guard_folder, key_of, node_logs, service_nodes

__all__ = [
    "Guard",
    "GuardOptions",
    "guard_folder",
    "key_of",
    "node_logs",
    "prepare",
    "service_nodes",
    "submit_command",
]
