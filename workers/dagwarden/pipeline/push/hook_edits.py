"""The attributes that hooks set. Hooks add them to a file, and the pusher takes them from there.

Not through Redis: whoever can set a job's attributes can run code as its owner.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import monotonic
from typing import Any

from dagwarden import hooks
from dagwarden.condor import expressions, history
from dagwarden.condor.dagman import HELD
from dagwarden.condor.log import tail
from dagwarden.condor.schedd import Schedd
from dagwarden.config import ATTRIBUTE_NAME
from dagwarden.errors import CondorError
from dagwarden.files import locked, replace_file
from dagwarden.registry import Registration

FORMAT = 1
CALLS_REMEMBERED = 2000
MOST_WAITING = 5000
MOST_TRIES = 5  # of an edit, since the schedd refuses some attributes for good

Edit = dict[str, Any]


def checked(actions: Sequence[hooks.Action], is_expression: Callable[[str], bool]) -> list[Edit]:
    edits = []
    for action in actions:
        if isinstance(action, hooks.SetOnDag | hooks.SetOnJobs | hooks.SetOnTemplate):
            values = {_name(n): _value(v, is_expression) for n, v in action.attributes.items()}
            edit: Edit = {"on": type(action).__name__, "values": values}
            if isinstance(action, hooks.SetOnJobs):
                job = action.job and [int(action.job[0]), int(action.job[1])]
                edit |= {"job": job, "release": bool(action.release)}
            edits.append(edit)
    return edits


def _name(name: str) -> str:
    if not ATTRIBUTE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not an attribute's name. Use letters, digits and _.")
    if name.lower() == "requirements" or name.lower().startswith("dagwarden"):
        raise ValueError(f"Exclusions rest on {name}. Set another attribute.")
    return name


def _value(value: object, is_expression: Callable[[str], bool]) -> str:
    if isinstance(value, str):
        return expressions.literal(value)
    if isinstance(value, int | float) and math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, hooks.Expression):
        # One bad line in the template would fail every later submission.
        if not is_expression(code := " ".join(value.code.splitlines())):
            raise ValueError(f"{value.code!r} is not a ClassAd expression.")
        return f"({code})"
    raise TypeError(f"{value!r} cannot be an attribute's value. Use a number, text or Expression.")


def add(folder: Path, call_id: str, edits: Sequence[Edit]) -> None:
    with locked(folder / "edits.lock"):
        stored = _read(folder)
        if call_id in stored["calls"]:
            return
        if len(stored["waiting"]) > MOST_WAITING:
            raise OverflowError("Too many edits wait for the schedd. Make fewer.")
        stored["calls"] = [*stored["calls"], call_id][-CALLS_REMEMBERED:]
        for edit in edits:
            if edit["on"] == hooks.SetOnTemplate.__name__:
                stored["template"] |= edit["values"]
            else:
                _queue(stored["waiting"], edit)
        _write(folder, stored)


def _queue(waiting: list[Edit], edit: Edit) -> None:
    """A hook that sets one attribute at every completion costs one edit for each round."""
    target = {name: value for name, value in edit.items() if name != "values"}
    waiting[:] = [
        other
        for other in waiting
        if other != target | {"values": other["values"]}
        or not other["values"].keys() <= edit["values"].keys()
    ]
    waiting.append(edit)


def _read(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "edits.json").read_bytes()))
    except FileNotFoundError:
        return {"format": FORMAT, "calls": [], "template": {}, "waiting": []}


def _write(folder: Path, stored: Mapping[str, Any]) -> None:
    replace_file(folder / "edits.json", json.dumps(stored), mode=0o600)


class HookEdits:
    def __init__(self, registration: Registration, folder: Path) -> None:
        self._registration = registration
        self._folder = folder
        self._stamp: object = None
        self._waiting: list[Edit] = []
        self._failures = 0
        self.template: Mapping[str, str] = {}

    def refresh(self) -> None:
        if self._registration.settings.hooks:
            stamp = tail.stamp(self._folder / "edits.json")
            if stamp != self._stamp:
                stored = _read(self._folder)
                self._stamp, self.template = stamp, stored["template"]
                self._waiting = stored["waiting"]

    def apply(self, schedd: Schedd, deadline: float) -> None:
        while self._waiting:
            try:
                self._make(self._waiting[0], schedd)
            except CondorError:
                self._failures += 1
                if self._failures >= MOST_TRIES:
                    self._strike_first()
                raise
            self._strike_first()
            if monotonic() > deadline:
                return

    def _make(self, edit: Edit, schedd: Schedd) -> None:
        jobs = expressions.of_dag(self._registration.key)
        change: Callable[[str, Mapping[str, str]], None] = schedd.edit
        if edit["on"] == hooks.SetOnDag.__name__:
            jobs = f"ClusterId == {self._registration.cluster}"
        elif edit["job"]:
            jobs += f" && {history.these([tuple(edit['job'])])}"
        else:
            change = schedd.edit_with_factories
        if edit["values"]:
            change(jobs, edit["values"])
        if edit.get("release"):
            schedd.release(f"{jobs} && JobStatus == {HELD}")

    def _strike_first(self) -> None:
        done, self._failures = self._waiting.pop(0), 0
        with locked(self._folder / "edits.lock"):
            stored = _read(self._folder)
            if done in stored["waiting"]:
                stored["waiting"].remove(done)
                _write(self._folder, stored)
