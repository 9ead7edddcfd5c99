"""Refuses hooks and receivers that cannot work, while the user is there and nothing is queued."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from dagwarden.condor import tools
from dagwarden.config import MAIL_ADDRESS, Settings, origin_of
from dagwarden.daemon import children, control
from dagwarden.errors import NotifyError, SettingsError
from dagwarden.home import Home
from dagwarden.notify import receivers
from dagwarden.pipeline.hooks import loading

IMPORT_SECONDS = 60.0


def check_hooks_and_notify(home: Home, settings: Settings, file: Path | None = None) -> None:
    """`file` is the one that `load_settings` was given."""
    for name, (problem, remedy) in _faulty_hooks(home, settings):
        raise SettingsError(f'Hook "{name}" {problem}', remedy, origin_of("hooks", home, file)[1])
    if not settings.notify:
        return
    path, place = origin_of("notify", home, file)
    for receiver in settings.notify:
        try:
            receivers.check(receiver, tools.condor_environment())
        except NotifyError as error:
            raise SettingsError(error.problem, error.remedy, place) from None
    if (parts := children.recorded(home)) and "beat" in parts and "notifier" not in parts:
        advice = "Run `dagwarden down` and `dagwarden up`."
        click.echo(f"The running service is too old to send messages. {advice}", err=True)
    has_url = not all(map(MAIL_ADDRESS.fullmatch, settings.notify))
    if has_url and path and path.stat().st_mode & 0o044:
        warning = "A notify URL is a secret, and others may read this file."
        click.echo(f"{place}: {warning} Run: chmod 600 {path}", err=True)


def _faulty_hooks(home: Home, settings: Settings) -> Iterator[tuple[str, tuple[str, str]]]:
    if not settings.hooks:
        return
    seconds = max(settings.hook_seconds, IMPORT_SECONDS)
    try:
        said = subprocess.run(
            [sys.executable, "-P", "-m", loading.__name__],
            input=json.dumps([settings.hooks, str(home.hooks), settings.hook_options]).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=control.environment(home),
            timeout=seconds,
            check=False,
        ).stdout
        silence = "ends the process that imports and checks it."
    except subprocess.TimeoutExpired as error:
        said, silence = error.stdout or b"", f"takes over {seconds:g} s to import."
    faults = [*map(json.loads, said.splitlines()), (silence, "Do its work inside its function.")]
    yield from ((name, fault) for name, fault in zip(settings.hooks, faults, strict=False) if fault)
