"""What the shell offers at a tab: the DAGs that the service knows, and their pools."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from dagwarden.errors import DagwardenError
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.status.pool import PoolStatus
from dagwarden.status.snapshot import StatusReader

# Bash puts an offer on the command line unquoted, and a pool's name is a stranger's text.
PLAIN_WORD = re.compile(r"[\w@%+./][\w@%+./-]*")


def offers(ctx: click.Context, typed: str, parameter: str) -> list[CompletionItem]:
    """Where no known DAG fits, the shell offers files."""
    words: Iterable[str] = ()
    is_pool = parameter in ("pool", "exclude") or ctx.params.get("is_for_all")
    with suppress(DagwardenError, OSError):  # a tab is no time for a message
        if is_pool:
            words = [pool.name for pool in _pools(ctx)]
        elif parameter == "dag" and ctx.command.name != "watch":
            words = _dags()
    fitting = {word for word in words if word.startswith(typed) and PLAIN_WORD.fullmatch(word)}
    if not fitting and not is_pool:
        return [CompletionItem(typed, type="file")]
    return [CompletionItem(word) for word in sorted(fitting)]


def _dags() -> list[str]:
    known = Registry(Home.locate()).all()
    here = f"{Path.cwd()}{os.sep}"
    files = [str(each.dag).removeprefix(here) for each in known]
    return files + [str(each.cluster) for each in known if each.cluster]


def _pools(ctx: click.Context) -> list[PoolStatus]:
    """Those of the DAG on the command line or, before it has run, of all the others."""
    reader, named = StatusReader.at_home(), None
    if isinstance(dag := ctx.params.get("dag"), str):
        with suppress(DagwardenError):
            named = [reader.registry.find(dag)]
    return [pool for each in reader.snapshot(named).dags for pool in each.pools]
