"""Whether a way in may act, and with which settings. A loop of submits pays for these imports."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dagwarden.config import Settings, Site, choose
from dagwarden.protect.telling import say
from dagwarden.state.home import Home


def stands_aside(site: Site, outcome: str = "The work goes in plain, unprotected.") -> bool:
    """Each way in asks this first, before it reads or writes anything of the user's."""
    if site.obstacle:
        say(f"{site.obstacle} {outcome}")
    return bool(site.obstacle)


def settings_for(home: Home, site: Site, work: Path | None, flags: Mapping[str, Any]) -> Settings:
    """Say where they come from and what is ignored, and refuse what cannot work."""
    choice = choose(home.settings, site, work, flags)
    if choice.files:
        say(f"Read settings from {', '.join(map(str, choice.files))}.")
    for warning in choice.warnings:
        say(str(warning))
    if choice.settings.hooks or choice.settings.notify:
        from dagwarden.protect.preflight import check_hooks_and_notify

        check_hooks_and_notify(home, choice)
    return choice.settings
