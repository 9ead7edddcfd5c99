"""The one way to keep records in a file: typed, versioned, and whole after a crash."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from dagwarden.errors import StateError
from dagwarden.files import locked, replace_file

Record = TypeVar("Record")
Migration = Callable[[dict[str, Any]], dict[str, Any]]
FAULTS = (ValueError, TypeError, AttributeError, RecursionError)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _File(Generic[Record]):
    """A record is kept as its fields, and `format`. Only the file's owner can read it."""

    path: Path
    record_type: type[Record]
    remedy: str = "Remove this file."
    # Each turns one format into the next, from 1. So they also say what today's format is.
    migrations: tuple[Migration, ...] = ()
    sync: bool = True

    def _encode(self, record: Record) -> str:
        fields = msgspec.to_builtins(record, str_keys=True, enc_hook=str)
        # msgspec's own JSON cannot carry a name that is not UTF-8.
        return json.dumps({"format": len(self.migrations) + 1, **fields}, separators=(",", ":"))

    def _decode(self, text: bytes) -> Record:
        fields = json.loads(text)
        if (version := fields.pop("format", 1)) > len(self.migrations) + 1:
            raise StateError("A later version wrote this.", "Upgrade dagwarden.", str(self.path))
        for migrate in self.migrations[version - 1 :]:
            fields = migrate(fields)
        return msgspec.convert(fields, self.record_type, str_keys=True, dec_hook=_to_path)


class Stored(_File[Record]):
    """One record, which is replaced atomically."""

    def load(self) -> Record | None:
        """None if there is no file."""
        try:
            return self._decode(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, *FAULTS) as error:
            raise StateError(f"Cannot read this ({error}).", self.remedy, str(self.path)) from None

    def load_if_sound(self) -> Record | None:
        """For a file that the work can go on without."""
        try:
            return self.load()
        except StateError as error:
            log.warning("%s", error)
            return None

    def save(self, record: Record) -> None:
        replace_file(self.path, self._encode(record), sync=self.sync)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    @contextmanager
    def changing(self) -> Iterator[Record]:
        """For a file that several processes change. A missing one gives the type's defaults."""
        with locked(self.path.with_suffix(".lock")):
            yield (record := self.load() or self.record_type())
            self.save(record)


class Journal(_File[Record]):
    """Many records. Each starts a line, so one that a full disk has cut short spoils no other."""

    def load(self) -> list[Record]:
        """Oldest first."""
        records = []
        with suppress(OSError):
            for line in self.path.read_bytes().split(b"\n"):
                with suppress(StateError, *FAULTS):
                    records.append(self._decode(line))
        return records

    def append(self, records: Iterable[Record]) -> None:
        with open(self.path, "a", opener=partial(os.open, mode=0o600)) as file:
            file.write(self._lines(records))

    def replace(self, records: Iterable[Record]) -> None:
        replace_file(self.path, self._lines(records), sync=self.sync)

    def _lines(self, records: Iterable[Record]) -> str:
        return "".join(f"\n{self._encode(each)}" for each in records)


def _to_path(_: type, text: str) -> Path:
    return Path(text)
