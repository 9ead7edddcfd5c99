"""The defaults, then the site's file, the user's, the one beside the work, flags, limits."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from dagwarden.config.file import SettingsFile
from dagwarden.config.settings import MAIL_ADDRESS, SERVICE_SETTINGS, Settings, validated
from dagwarden.config.site import OF_THE_SITE, Site
from dagwarden.errors import SettingsError

# Whoever picks these can run code as the user, or read and delete what is theirs.
GUARDED = ("hooks", "hook_options", "notify", *SERVICE_SETTINGS)
log = logging.getLogger(__name__)


class Choice:
    """The settings that hold, and how they came about."""

    def __init__(self, own: Path) -> None:
        self.settings = Settings()
        self.files: list[Path] = []  # that were read
        self.places: dict[str, str] = {}  # of each value that is not the default
        self.warnings: list[SettingsError] = []
        self._own = own

    def take(self, values: Mapping[str, Any], place_of: Callable[[str], str]) -> None:
        globs = tuple(dict.fromkeys((*self.settings.exclude, *values.get("exclude", ()))))
        self.settings = replace(self.settings, **{**values, "exclude": globs})
        self.places |= {name: place_of(name) for name in values}

    def take_site(self, file: SettingsFile) -> None:
        self.take(self._allowed(file, file.status.st_uid, is_local=False), file.place_of)

    def take_file(self, path: Path) -> None:
        try:
            file = SettingsFile.read(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            problem = f"Cannot read the settings ({error.strerror})."
            if not os.path.lexists(path) or path.lstat().st_uid == os.geteuid():
                raise SettingsError(problem, "Check the file's permissions.", str(path)) from None
            self._warn(problem, "They are another user's, and are ignored.", str(path))
            return
        values = validated(self._allowed(file, is_local=path != self._own), file.place_of)
        self._check_secrets(file, values)
        self.take(values, file.place_of)

    def limit(self, site: Site) -> None:
        asked, self.settings = self.settings, site.limit(self.settings)
        for name, most in site.limits.items():
            if name in self.places and getattr(asked, name) > most:
                problem = f"This site limits {name} to {str(most).lower()}, so that holds."
                self._warn(problem, "Only its admin can change the limit.", self.places[name])

    def _allowed(self, file: SettingsFile, *trusted: int, is_local: bool) -> dict[str, Any]:
        """What a file may not set is passed over unchecked, so that it cannot stop the work."""
        self.files.append(file.path)
        exposure = file.exposure(*trusted) if file.values.keys() & GUARDED else None
        allowed = {}
        for name, value in file.values.items():
            if name in OF_THE_SITE:
                why, remedy = "only the site's file sets it", "Take it out."
            elif name in SERVICE_SETTINGS and is_local:
                why, remedy = "it is for your whole service", f"Set it in {self._own}."
            elif name in GUARDED and exposure:
                why, remedy = exposure, "Make that yours alone to write (chmod go-w)"
                remedy += "." if file.path == self._own else f", or set it in {self._own}."
            else:
                allowed[name] = value
                continue
            self._warn(f"{name} is ignored, since {why}.", remedy, file.place_of(name))
        return allowed

    def _check_secrets(self, file: SettingsFile, values: Mapping[str, Any]) -> None:
        remedy, url = f"Run: chmod 600 {file.path}", urlsplit(values.get("redis_url") or "")
        if file.status.st_mode & 0o077 and (url.password or "password" in parse_qs(url.query)):
            problem = "redis_url holds a password, and others can open this file."
            raise SettingsError(problem, remedy, file.place_of("redis_url"))
        has_url = not all(map(MAIL_ADDRESS.fullmatch, values.get("notify", ())))
        if file.status.st_mode & 0o044 and has_url:
            problem = "A notify URL is a secret, and others may read this file."
            self._warn(problem, remedy, file.place_of("notify"))

    def _warn(self, problem: str, remedy: str, place: str) -> None:
        self.warnings.append(SettingsError(problem, remedy, place))


def choose(
    own: Path, site: Site, work: Path | None = None, flags: Mapping[str, Any] | None = None
) -> Choice:
    """`own` is the user's settings file, and `work` a DAG or a submit file."""
    choice = Choice(own)
    if site.defaults:
        choice.take_site(site.defaults)
    choice.take_file(own)
    beside = work and work.parent / own.name
    if beside and os.path.realpath(beside) != os.path.realpath(own):
        choice.take_file(beside)
    given = {name: value for name, value in (flags or {}).items() if value is not None}
    choice.take(validated(given, _flag), _flag)
    choice.limit(site)
    _refuse_contradictions(choice)
    return choice


def load_settings(
    own: Path, work: Path | None = None, flags: Mapping[str, Any] | None = None
) -> Settings:
    """For the commands that submit nothing."""
    choice = choose(own, Site.find(), work, flags)
    for warning in choice.warnings:
        log.warning("%s", warning)
    return choice.settings


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _refuse_contradictions(choice: Choice) -> None:
    for kind in ("exit", "hold"):
        jobs, pools = (f"{whose}_fault_{kind}_codes" for whose in ("job", "pool"))
        if both := set(getattr(choice.settings, jobs)) & set(getattr(choice.settings, pools)):
            problem = f"{min(both)} is in both {jobs} and {pools} ({choice.places[pools]})."
            raise SettingsError(problem, "Take it out of one.", choice.places[jobs])
