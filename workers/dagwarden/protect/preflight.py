"""Refuses hooks and receivers that cannot work, while the user is there and nothing is queued."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator

from dagwarden.condor import tools
from dagwarden.config import Choice, Settings
from dagwarden.daemon import control
from dagwarden.errors import NotifyError, SettingsError
from dagwarden.notify import receivers
from dagwarden.pipeline.hooks import loading
from dagwarden.state.home import Home

IMPORT_SECONDS = 60.0


def check_hooks_and_notify(home: Home, choice: Choice) -> None:
    for name, (problem, remedy) in _faulty_hooks(home, choice.settings):
        raise SettingsError(f'Hook "{name}" {problem}', remedy, choice.places["hooks"])
    for receiver in choice.settings.notify:
        try:
            receivers.check(receiver, tools.condor_environment())
        except NotifyError as error:
            raise SettingsError(error.problem, error.remedy, choice.places["notify"]) from None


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
