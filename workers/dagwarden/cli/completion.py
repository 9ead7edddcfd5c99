"""What the shell offers at a tab: the DAGs that the service knows, and their pools."""

from __future__ import annotations

import click


def attach(command: click.Command) -> click.Command:
    """Parameters are completed by their name."""
    return command
