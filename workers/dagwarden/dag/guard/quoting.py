"""Our paths may hold blanks. DAGMan splits scripts and included paths at them, with no quoting."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from dagwarden.dag.layout import point_link
from dagwarden.errors import DagError
from dagwarden.files import make_tmp_folder

_PLAIN = re.compile(rb"[\w./+,:=@%\x80-\xff-]*")
_SPECIAL = re.compile(rb"[^\w./+,:=@%\x80-\xff-]")
_UNSPEAKABLE = re.compile(r'["|\\\x00-\x1f]|\$\w*[($]|\.condor\.sub')
_UNSAFE_IN_ARGUMENT = re.compile(rb"[^\w./+\x80-\xff-]|^-")


def check_path(path: Path, remedy: str) -> None:
    if found := _UNSPEAKABLE.search(str(path)):
        raise DagError(
            f"HTCondor's files have no way to spell {found[0]!r} in this path.", remedy, str(path)
        )


def command_words(*words: str | Path, arguments: bytes = b'"$@"') -> bytes:
    """A command without blanks inside its words, to which more words may be added."""
    parts = [os.fsencode(word) for word in words]
    if all(map(_PLAIN.fullmatch, parts)):
        return b" ".join(parts)
    quoted = [_escape(part).replace(b"\\ ", b"' '") for part in parts]  # no two blanks meet
    script = b" ".join([b"exec", *quoted, arguments])
    # The shell splits at ${IFS}, and eval joins the pieces again with blanks.
    return b"/bin/sh -c eval${IFS}%s sh" % b"${IFS}".join(map(_escape, script.split(b" ")))


def percent_encode(name: bytes) -> bytes:
    return _UNSAFE_IN_ARGUMENT.sub(lambda found: b"%%%02X" % found[0][0], name)


def blank_free(folder: Path) -> bytes:
    """The folder's path or, failing that, a link to it. Each start of DAGMan renews the link."""
    if _PLAIN.fullmatch(bytes(folder)):
        return bytes(folder)
    links = make_tmp_folder(f"dagwarden-links-{os.geteuid()}")
    link = links / hashlib.sha256(bytes(folder)).hexdigest()[:20]
    point_link(link, folder)
    return bytes(link)


def _escape(text: bytes) -> bytes:
    return _SPECIAL.sub(rb"\\\g<0>", text)
