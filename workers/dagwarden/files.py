"""Files that several processes use."""

from __future__ import annotations

import fcntl
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TMP = Path("/tmp")  # not $TMPDIR: every login, and DAGMan's scripts, must agree on the place


def replace_file(path: Path, content: str | bytes, *, mode: int = 0o600, sync: bool = True) -> None:
    """Readers see the old content or the new, never a part; with `sync`, after a crash too."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    draft = path.with_name(f".{os.getpid()}.{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def locked(path: Path, subject: bytes = b"") -> Iterator[None]:
    """Wait for the others that lock this path for this subject. A holder's death frees it."""
    with path.open("a") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, zlib.crc32(subject))
        yield


def find_tmp_folder(name: str) -> Path | None:
    """Our private folder of this name. It has a suffix if another user took the name first."""
    if _is_private(TMP / name):
        return TMP / name
    return next(filter(_is_private, sorted(TMP.glob(f"{name}.*"))), None)


def make_tmp_folder(name: str) -> Path:
    if not find_tmp_folder(name):
        with suppress(FileExistsError):
            (TMP / name).mkdir(mode=0o700)
    if not (folder := find_tmp_folder(name)):
        (folder := TMP / f"{name}.{os.urandom(4).hex()}").mkdir(mode=0o700)
    return folder


def _is_private(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        found = folder.lstat()
        is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
        return is_ours and not found.st_mode & 0o077
    return False
