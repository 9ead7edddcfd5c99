"""The file that tells the POST shim how to reach Redis, and what to say.

Nine lines: the format, the transport, the socket's path or the host, the port, the CA, certificate
and key files, whether to verify, and the number of replies to skip. Then come the bytes to send,
which lack only the record that enqueue.lua takes. So the shim needs no URL parser and no schema.
"""

from __future__ import annotations

import os
from pathlib import Path

from dagwarden.files import replace_file
from dagwarden.store import scripts
from dagwarden.store.connection import Address

FORMAT = "dagwarden-endpoint 2"


def write_endpoint(path: Path, redis_url: str) -> None:
    address = Address.parse(redis_url)
    greeting = []
    if address.password:
        greeting.append(_command("AUTH", *filter(None, [address.user]), address.password))
    if address.database:
        greeting.append(_command("SELECT", str(address.database)))
    lines = [
        FORMAT,
        "unix" if address.path else "tls" if address.tls else "tcp",
        address.path or address.host,
        address.port,
        address.ca_file,
        address.certificate_file,
        address.key_file,
        int(address.verify),
        len(greeting),
    ]
    head = os.fsencode("".join(f"{line}\n" for line in lines))
    call = _command("EVAL", scripts.source("enqueue"), "0", more=1)
    replace_file(path, b"".join([head, *greeting, call]))


def _command(*words: str, more: int = 0) -> bytes:
    encoded = [word.encode() for word in words]
    parts = [b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded]
    return b"*%d\r\n%s" % (len(words) + more, b"".join(parts))
