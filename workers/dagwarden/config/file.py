"""One settings file: what it says, and whether somebody else could have made it say so."""

from __future__ import annotations

import grp
import os
import pwd
import re
import stat
import tomllib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from dagwarden.errors import SettingsError

MOST_BYTES = 256 * 1024
MOST_LINKS = 40
# tomllib's time and memory grow with the square of the number of parts in a dotted key.
DEEP_KEY = re.compile(r"""\.(?:[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+\.){32}""")


@dataclass(frozen=True)
class SettingsFile:
    path: Path
    status: os.stat_result  # of the very file that was read
    text: str
    values: dict[str, Any]  # not yet checked

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises OSError if it cannot be opened."""
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)  # a FIFO would wait
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES:
                problem = f"This is not a regular file of up to {MOST_BYTES // 1024} KiB."
                raise SettingsError(problem, "Put your settings there, or remove it.", str(path))
            return cls(path, status, *_parse(os.read(descriptor, MOST_BYTES), str(path)))
        finally:
            os.close(descriptor)

    def place_of(self, name: str, table: str = "") -> str:
        """The first line that begins with the name, after the table's own."""
        start = 0
        for word in filter(None, (table, name)):
            line = re.compile(rf"""^[ \t\["']*{re.escape(word)}(?!\w)""", re.MULTILINE)
            if not (found := line.search(self.text, start)):
                return str(self.path)
            start = found.start()
        number = self.text.count("\n", 0, start) + 1
        return f"{self.path}:{number}"

    def exposure(self, *trusted: int) -> str | None:
        """How somebody besides this user, root and the trusted users could change it."""
        users, path = (os.geteuid(), 0, *trusted), self.path
        # Whoever can write the folder of the file, or of a link to it, can put another there.
        steps = [(path.resolve(), self.status)]
        for _ in range(MOST_LINKS):
            steps += [(path, path.lstat()), (path.parent, path.parent.stat())]
            if not path.is_symlink():
                break
            path = path.parent / path.readlink()
        return next(filter(None, (_exposure(*step, users) for step in steps)), None)


def _parse(content: bytes, place: str) -> tuple[str, dict[str, Any]]:
    try:
        text = content.decode("utf-8-sig")
        if not DEEP_KEY.search(text):
            with suppress(RecursionError):
                return text, tomllib.loads(text)
    except UnicodeDecodeError:
        raise SettingsError("This is not UTF-8 text.", "Save it as UTF-8.", place) from None
    except ValueError as error:
        remedy = 'Write each setting as name = value, with text in "quotes".'
        raise SettingsError(f"This is not valid TOML: {error}.", remedy, place) from None
    raise SettingsError("Its tables or lists are nested too deeply.", "Flatten them.", place)


def _exposure(path: Path, status: os.stat_result, users: Collection[int]) -> str | None:
    mode = status.st_mode
    if status.st_uid not in users:
        return f"another user owns {path}"
    if stat.S_ISLNK(mode) or (stat.S_ISDIR(mode) and mode & stat.S_ISVTX):
        return None  # only its owner can replace an entry of a folder such as /tmp
    if mode & stat.S_IWOTH or (mode & stat.S_IWGRP and _has_company(path, status)):
        return f"others can write {path}"
    return None


def _has_company(path: Path, status: os.stat_result) -> bool:
    """Whether the group's bits stand for more than the owner's private group, as of umask 002."""
    with suppress(OSError):
        return bool(os.getxattr(path, "system.posix_acl_access"))  # they are then an ACL's mask
    try:
        group, owner = grp.getgrgid(status.st_gid), pwd.getpwuid(status.st_uid).pw_name
    except KeyError:
        return True
    # The group's name counts too, since a directory service may list none of its members.
    return {group.gr_name, *group.gr_mem} != {owner} or any(
        each.pw_gid == group.gr_gid and each.pw_uid != status.st_uid for each in pwd.getpwall()
    )
