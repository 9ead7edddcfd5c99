"""The records in the inbox, format 1.

`Completion` and `Refund` are public, and docs/reference/messages.md describes them. The log reader
writes attempts and removals; the user and hooks write overrides and reclassifications.
"""

from __future__ import annotations

import re
from typing import Annotated, Final, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from dagwarden.model import Action, Amendment, Attempt, Override, Place, Removal, Trait
from dagwarden.store import caps

VERSION: Final = 1
UNKNOWN_POOL = ""
LATEST_TIME = 1e11
KEY = re.compile(r"^[0-9a-f]{32}\Z")
ID = re.compile(r"^[A-Za-z0-9_.-]{1,64}\Z")

Time = Annotated[float, Meta(ge=0, lt=LATEST_TIME)]
Number = Annotated[int, Meta(gt=-(2**53), lt=2**53)]  # Lua's numbers are floats


class Rejected(Exception):
    """The text before the colon is one of a few labels, and goes into a metric."""


class Versioned(Struct):
    v: int


class OfDag(Versioned, tag_field="type"):
    v: Literal[1]
    dag: Annotated[str, Meta(pattern=KEY.pattern)]


class AttemptRecord(OfDag, tag="attempt", omit_defaults=True):
    attempt: Attempt
    was: Attempt | None = None  # as it was counted, if this amends it

    def __post_init__(self) -> None:
        if not (0 <= self.attempt.started < LATEST_TIME and 0 <= self.attempt.ended < LATEST_TIME):
            raise ValueError("`attempt`")


class RemovalRecord(OfDag, tag="removal"):
    removal: Removal


class Spooled(OfDag):
    """It may be sent twice, and counts once by its id."""

    id: Annotated[str, Meta(pattern=ID.pattern)]
    time: Time


class Completion(Spooled, tag="completion"):
    node: str
    cluster: Number
    proc: Number
    retry: Number
    job_result: Number
    result: Number  # after the user's POST script


class Refund(Spooled, tag="refund"):
    node: str
    clusters: list[Number]
    pools: list[str] | None = None


class OverrideRecord(Spooled, tag="order"):
    """The tag is the released one, since services of two versions may share a Redis."""

    action: Action
    pool: str
    by: str
    host: str | None = None
    until: Time | None = None
    vacate: bool | UnsetType = UNSET  # left out unless it is true
    trait: Trait | UnsetType = UNSET

    @property
    def override(self) -> Override:
        place, vacate = Place(self.pool, self.host, self.trait or None), self.vacate is True
        return Override(self.action, place, self.time, self.until, self.by, vacate)


class Reclassification(Spooled, tag="reclassify"):
    cluster: Number
    outcome: Literal["success", "failure", "neutral"]


Record = AttemptRecord | RemovalRecord | Completion | Refund | OverrideRecord | Reclassification
_decode = msgspec.json.Decoder(Record).decode
decode_batch = msgspec.json.Decoder(list[Record]).decode


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def from_log(key: str, news: Attempt | Amendment | Removal) -> str:
    if isinstance(news, Amendment):
        before = news.before._replace(reason="")  # a record has room for one
        return encode(AttemptRecord(VERSION, key, news.after, before))
    if isinstance(news, Removal):
        return encode(RemovalRecord(VERSION, key, news))
    return encode(AttemptRecord(VERSION, key, news))


def from_override(key: str, record_id: str, override: Override) -> OverrideRecord:
    action, (pool, host, trait), until = override.action, override.place, override.until
    more = until, override.vacate or UNSET, trait or UNSET
    return OverrideRecord(
        VERSION, key, record_id, override.time, action, pool, override.by, host, *more
    )


def checked(record: Record) -> str:
    """The text of a record with a user's values in it, unless it would be set aside."""
    try:
        read(text := encode(record))
    except UnicodeEncodeError:
        raise Rejected("malformed: it is not Unicode") from None
    return text


def read(text: str) -> Record:
    if len(text) > caps.RECORD_BYTES:
        raise Rejected(f"oversized: it has {len(text)} characters, of {caps.RECORD_BYTES} allowed")
    try:
        record: Record = _decode(text)
    except (ValueError, RecursionError) as error:
        raise Rejected(_reason(text, error)) from None
    return record


def _reason(text: str, error: Exception) -> str:
    try:
        if msgspec.json.decode(text, type=Versioned).v > VERSION:
            return "future version: upgrade dagwarden"
    except msgspec.ValidationError:
        return 'malformed: it is not an object with a version in "v"'
    except (ValueError, RecursionError):
        return "malformed: it is not JSON"
    if field := re.search(r"`(?:\$\.)?(\w+)[^`]*`$", str(error)):
        return f'malformed: "{field[1]}" is missing or has a bad value'
    return "malformed: it is not JSON"
