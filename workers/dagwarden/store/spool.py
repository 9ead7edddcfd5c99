"""The spool: each record that may not be lost waits there as KEY.ID.json until Redis has it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from dagwarden.files import replace_file
from dagwarden.store.inbox import Inbox


def submit(folder: Path, inbox: Inbox, key: str, record_id: str, text: str) -> None:
    """Spool a record and send it, as the shim does."""
    with suppress(OSError):
        replace_file(folder / f"{key}.{record_id}.json", text, mode=0o600)
    inbox.send(text)
