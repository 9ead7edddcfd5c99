"""How large a DAG may be. A few files that splice each other twice stand for billions of nodes."""

from __future__ import annotations

import stat
from pathlib import Path

from dagwarden.dag.parse.syntax import Refusal

MAX_NODES = 4_000_000
MAX_BYTES = 2**31  # of all files together, each counted as often as it is read
MAX_FILES = 200_000
MAX_DEPTH = 64


def load(path: Path, room: int = MAX_BYTES) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise Refusal(f"{path} is not a file.", "Name a DAG file.")
        if found.st_size > room:
            raise too_much(f"{MAX_BYTES >> 20:,} MiB of text")
        return path.read_bytes()
    except OSError as error:
        raise Refusal(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def too_much(limit: str) -> Refusal:
    return Refusal(
        f"The DAG has more than {limit}, which is dagwarden's limit.",
        "Split it with SUBDAG EXTERNAL.",
    )
