"""Finds a hook by its name. As a program, it says what keeps the hooks it is told of from working.

That is a process of its own, since a user's module may print, hang or exit when it is imported.
"""

from __future__ import annotations

import inspect
import json
import os
import pkgutil
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from dagwarden import hooks

ENTRY_POINTS = "dagwarden.hooks"


def load(name: str, folder: str) -> hooks.Hook:
    if folder not in sys.path:
        sys.path.append(folder)
    if ":" in name:
        found = pkgutil.resolve_name(name)
    elif points := entry_points(group=ENTRY_POINTS, name=name):
        found = next(iter(points)).load()
    else:
        raise LookupError(f'No installed package offers "{name}". Write "module:function".')
    hook: hooks.Hook = found
    return hook


def fault_of(name: str, folder: str, options: Mapping[str, Any]) -> tuple[str, str] | None:
    """The problem and its remedy. No option's value is quoted: it may be a secret."""
    try:
        hook = load(name, folder)
    except (Exception, SystemExit) as error:  # whatever the user's code raises
        problem = f"cannot be imported ({type(error).__name__}: {str(error)[:300]})."
        return problem, f"Mend its name or its code. Your own modules go in {folder}."
    try:
        inspect.signature(hook).bind(None)
    except TypeError:
        return "is not a function of one argument.", "Write it as: def hook(event)."
    for option, what, accepts in getattr(hook, "dagwarden_options", ()):
        if not accepts(options.get(option)):
            verb = "cannot use the value of" if option in options else "needs"
            return f"{verb} the option {option}.", f"Set hook_options.{option} to {what}."
    return None


if __name__ == "__main__":
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)
        names, *rest = json.load(sys.stdin)
        for each in names:
            print(json.dumps(fault_of(each, *rest)), file=answers)
    os._exit(0)  # whatever threads the hooks have started
