"""The command line: one small module a command."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

import click

from dagwarden.cli import completion
from dagwarden.errors import DagwardenError

# Each is a module here with a `command`, or one of its own name. They load on use, so that none
# pays for another's imports.
STARTING = ("demo", "submit", "submit-jobs", "prepare", "watch")
SEEING = ("status", "events", "explain", "report")
OVERRIDES = ("exclude", "readmit", "trust")  # these share a module
RUNNING = ("up", "down", "worker", "doctor", "probe")
COMMANDS = (*STARTING, *SEEING, *OVERRIDES, "replay", "ads", *RUNNING)
HIDDEN = ("supervise",)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if importlib.util.find_spec(_module_of(name))]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*self.list_commands(ctx), *HIDDEN):
            return None
        found = vars(importlib.import_module(_module_of(cmd_name)))
        return completion.attach(found.get("command") or found[cmd_name.replace("-", "_")])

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


def _module_of(command: str) -> str:
    return f"{__name__}.{'overrides' if command in OVERRIDES else command.replace('-', '_')}"


@click.group("dagwarden", cls=Commands)
@click.version_option(package_name="dagwarden")
def main() -> None:
    """Black-hole protection for HTCondor DAGMan workflows."""
