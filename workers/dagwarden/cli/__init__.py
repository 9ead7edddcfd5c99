"""The command line: one small module a command."""

from __future__ import annotations

import atexit
import gc
import importlib
from functools import partial
from typing import Any

import click

from dagwarden.errors import DagwardenError, UsageError

# Each is a module here with a `command`, or one of its own name. They load on use, so that none
# pays for another's imports.
STARTING = ("demo", "submit", "submit-jobs", "run", "prepare", "watch")
SEEING = ("status", "events", "explain", "report")
OVERRIDES = ("exclude", "readmit", "trust")  # these share a module
RUNNING = ("up", "down", "worker", "doctor", "probe")
COMMANDS = (*STARTING, *SEEING, *OVERRIDES, "replay", "ads", *RUNNING)
HIDDEN = ("supervise",)
COMPLETED = ("dag", "pool", "exclude", "file", "arguments")  # parameters, in any command


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS + HIDDEN:
            return None
        name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"{__name__}.{'overrides' if name in OVERRIDES else name}")
        command: click.Command = getattr(module, "command", None) or getattr(module, name)
        for each in command.params:
            if each.name in COMPLETED:
                each.shell_complete = partial(_offers, parameter=each.name)  # type: ignore[method-assign]
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from None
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


def _offers(ctx: click.Context, incomplete: str, parameter: str) -> Any:
    from dagwarden.cli.completion import offers  # only a tab pays for its imports

    return offers(ctx, incomplete, parameter)


@click.group("dagwarden", cls=Commands)
@click.version_option(package_name="dagwarden")
def main() -> None:
    """Black-hole protection for HTCondor DAGMan workflows."""
    atexit.register(gc.freeze)  # the last collections would add a tenth to a short command
