"""Turns a hook's actions into edits, and refuses those that would do harm."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence

from dagwarden import hooks
from dagwarden.config import ATTRIBUTE_NAME
from dagwarden.job import expressions
from dagwarden.state.edit_queue import Edit


def checked(actions: Sequence[hooks.Action], is_expression: Callable[[str], bool]) -> list[Edit]:
    edits = []
    for action in actions:
        if isinstance(action, hooks.SetOnDag | hooks.SetOnJobs | hooks.SetOnTemplate):
            values = {_name(n): _value(v, is_expression) for n, v in action.attributes.items()}
            if isinstance(action, hooks.SetOnJobs):
                job = (int(action.job[0]), int(action.job[1])) if action.job else None
                edits.append(Edit("SetOnJobs", values, job, bool(action.release)))
            else:
                is_on_dag = isinstance(action, hooks.SetOnDag)
                edits.append(Edit("SetOnDag" if is_on_dag else "SetOnTemplate", values))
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
