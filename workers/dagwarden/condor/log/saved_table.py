"""What a log's reader must still know after a restart. It is stored with the log's cursor."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

Key = TypeVar("Key", int, tuple[int, int])
Value = TypeVar("Value")


class SavedTable(dict[Key, Value]):
    """Tables share one store, so each has a `form` of its own for its names, such as "try {}"."""

    def __init__(self, form: str, kind: type[Value], stored: Mapping[str, str]) -> None:
        self._form = form
        self.changed: set[Key] = set()  # whoever changes a row notes it here
        is_ours = re.compile(re.escape(form).replace(r"\{\}", r"(-?\d+)")).fullmatch
        rows: dict[Any, Value] = {}
        for found in filter(None, map(is_ours, stored)):
            numbers = tuple(map(int, found.groups()))
            row = msgspec.json.decode(stored[found[0]], type=kind)
            rows[numbers[0] if len(numbers) == 1 else numbers] = row
        super().__init__(sorted(rows.items()))

    def take_changes(self) -> dict[str, str]:
        """What to store since the last call. An empty value is one to delete."""
        changed, self.changed = self.changed, set()
        return {
            self._name(key): msgspec.json.encode(self[key]).decode() if key in self else ""
            for key in changed
        }

    def _name(self, key: Key) -> str:
        return self._form.format(*key) if isinstance(key, tuple) else self._form.format(key)
