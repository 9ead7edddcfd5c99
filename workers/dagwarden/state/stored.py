"""The one way to keep a record in a file: typed, versioned, and replaced atomically."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from dagwarden.errors import StateError
from dagwarden.files import locked, replace_file

Record = TypeVar("Record")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored(Generic[Record]):
    """The file is the record's fields, and `format`. Only its owner can read it."""

    path: Path
    record_type: type[Record]
    remedy: str = "Remove this file."
    # Each turns one format into the next, from 1. So they also say what today's format is.
    migrations: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = ()
    sync: bool = True

    def load(self) -> Record | None:
        """None if there is no file."""
        try:
            fields = json.loads(self.path.read_bytes())
            if (version := fields.pop("format", 1)) > len(self.migrations) + 1:
                raise StateError(
                    "A later version wrote this.", "Upgrade dagwarden.", str(self.path)
                )
            for migrate in self.migrations[version - 1 :]:
                fields = migrate(fields)
            return msgspec.convert(fields, self.record_type, str_keys=True, dec_hook=_to_path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
            raise StateError(f"Cannot read this ({error}).", self.remedy, str(self.path)) from None

    def load_if_sound(self) -> Record | None:
        """For a file that the work can go on without."""
        try:
            return self.load()
        except StateError as error:
            log.warning("%s", error)
            return None

    def save(self, record: Record) -> None:
        fields = msgspec.to_builtins(record, str_keys=True, enc_hook=str)
        # msgspec's own JSON cannot carry a name that is not UTF-8.
        text = json.dumps({"format": len(self.migrations) + 1, **fields}, separators=(",", ":"))
        replace_file(self.path, text, sync=self.sync)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    @contextmanager
    def changing(self) -> Iterator[Record]:
        """For a file that several processes change. A missing one gives the type's defaults."""
        with locked(self.path.with_suffix(".lock")):
            yield (record := self.load() or self.record_type())
            self.save(record)


def _to_path(_: type, text: str) -> Path:
    return Path(text)
