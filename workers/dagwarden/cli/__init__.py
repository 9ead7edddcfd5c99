"""The command line: one small module a command."""

from __future__ import annotations

import importlib
from typing import Any

import click

from dagwarden.errors import DagwardenError

# Each is a module here with a `command`. They load on use, so that none pays for another's imports.
STARTING = ("demo", "submit", "prepare", "watch")
SEEING = ("status", "events", "explain")
OVERRIDES = ("exclude", "readmit", "trust")  # these share a module
RUNNING = ("up", "down", "worker", "doctor", "probe")
COMMANDS = (*STARTING, *SEEING, *OVERRIDES, "replay", "ads", *RUNNING)
HIDDEN = ("supervise",)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + HIDDEN:
            return None
        module, name = ("overrides", cmd_name) if cmd_name in OVERRIDES else (cmd_name, "command")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DagwardenError as error:
            click.echo(str(error), err=True)
            ctx.exit(1)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            click.echo(
                f"{place}{error.strerror or error}. Check permissions and free space.", err=True
            )
            ctx.exit(1)


@click.group("dagwarden", cls=Commands)
@click.version_option(package_name="dagwarden")
def main() -> None:
    """Black-hole protection for HTCondor DAGMan workflows."""
