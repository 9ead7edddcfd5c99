"""The Lua scripts in lua/. Each starts with the prefix, the caps and common.lua."""

from __future__ import annotations

import base64
import json
from functools import cache
from importlib.resources import files
from typing import Any

from redis.commands.core import Script

from dagwarden.store import caps, keys
from dagwarden.store.connection import Client

COUNT_QUEUE = "count"
COUNT_TASK = "dagwarden.count"
# Read with the code, so that an upgrade under a running service cannot mix two versions.
_LUA = {file.name: file.read_text() for file in (files(__package__) / "lua").iterdir()}


def _wake_up_message() -> str:
    """A Celery task message (protocol 2) without arguments. Lua fills in each @NAME."""
    message = {
        "body": base64.b64encode(b"[[], {}, {}]").decode(),
        "content-encoding": "utf-8",
        "content-type": "application/json",
        "headers": {"lang": "py", "task": "@task", "id": "@id"},
        "properties": {
            "body_encoding": "base64",
            "delivery_tag": "@id",
            "delivery_info": {"exchange": "", "routing_key": "@queue"},
        },
    }
    return json.dumps(message, separators=(",", ":"))


@cache
def source(name: str) -> str:
    shebang, body = _LUA[f"{name}.lua"].split("\n", 1)
    body = _LUA["common.lua"] + body
    constants = {
        "PREFIX": f"'{keys.PREFIX}'",
        "GROUP": f"'{keys.GROUP}'",
        "COUNT_QUEUE": f"'{COUNT_QUEUE}'",
        "COUNT_TASK": f"'{COUNT_TASK}'",
        "WAKE_UP": f"'{_wake_up_message()}'",
        "LATENCY_BUCKETS": "{" + ",".join(map(str, caps.LATENCY_BUCKETS)) + "}",
        **{f"MAX_{cap}": value for cap, value in vars(caps).items() if isinstance(value, int)},
    }
    head = [f"local {name} = {value}" for name, value in constants.items() if name in body]
    return "\n".join([shebang, *head, body])


@cache
def _script(name: str) -> Script:
    return Script(None, source(name).encode())  # type: ignore[arg-type]  # each call has a client


def run(client: Client, name: str, *arguments: str | bytes | float) -> Any:
    """`client` may be a pipeline."""
    return _script(name)(args=arguments, client=client)
