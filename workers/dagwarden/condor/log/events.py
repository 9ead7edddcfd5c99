"""Events from HTCondor's text log. The bindings' reader cannot resume at an offset."""

from __future__ import annotations

import calendar
import codecs
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

SEPARATOR = b"\n...\n"
LONGEST_REASON = 2500  # a record has room for it beside the most traits
FIRST_TRANSFER_PROC = -1000  # this and lower ones fetch the files that a cluster's jobs share


class Kind(IntEnum):
    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    SHADOW_EXCEPTION = 7
    ABORTED = 9
    HELD = 12
    RELEASED = 13
    POST_SCRIPT = 16
    RECONNECT_FAILED = 24
    JOB_AD = 28
    PRE_SKIP = 34
    CLUSTER_SUBMIT = 35  # of a factory
    CLUSTER_REMOVE = 36


@dataclass(slots=True)
class Event:
    kind: int
    cluster: int
    proc: int
    time: float
    node: str = ""
    notes: str = ""
    slot: str = ""
    address: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)  # by lower-case name
    code: int = 0  # an exit code, minus a signal, or a hold's or an eviction's code
    subcode: int = 0
    reason: str = ""
    requeued: bool = False

    @property
    def is_by_policy(self) -> bool:
        """Of a removal: no person asked for it."""
        return bool(re.search("Periodic_?Remove", self.reason, re.IGNORECASE))

    @property
    def is_of_a_job(self) -> bool:
        """DAGMan makes up events for NOOP nodes, and transfer shadows write to their job's log."""
        return self.cluster > 0 and self.proc > FIRST_TRANSFER_PROC


class Notes(NamedTuple):
    """What the guard has a job's submit event say."""

    key: str
    epoch: str  # of the template that it saw
    ends_with: str  # "job" or "post" if no shim reports the end of its node's try
    retry: int
    kind: str
    is_held: bool = False  # submitted on hold
    success_code: int = 0  # its success_exit_code

    @staticmethod
    def of(event: Event) -> Notes | None:
        if not (found := _NOTES.fullmatch(event.notes)):
            return None
        key, epoch, ends_with, retry, success, held, kind = found.groups("")
        return Notes(key, epoch, ends_with, int(retry or 0), kind, bool(held), int(success or 0))


_NOTES = re.compile(
    r"dagwarden ([0-9a-f]{32}) (\d+) ?"
    r"(?:(shim|job|post):(\d{0,9})\S*?(?::ok(\d{1,9}))?(:held)? )?(.*)"
)
_TIME = r"(?:\d{4}-\d\d-\d\d[ T]|\d\d/\d\d )\d\d:\d\d:\d\d(?:\.\d+)?Z?"
_HEADER = re.compile(rf"(\d{{3}}) \((-?\d{{1,15}})\.(-?\d{{1,15}})\.-?\d+\) ({_TIME}) ")
_EXIT = re.compile(
    r"\t\([01]\) (?:Normal termination \(return value|Abnormal termination \((signal))"
    r" (-?\d{1,15})\)"
)
_CODES = re.compile(r"Code (\d{1,15}) Subcode (-?\d{1,15})$", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^\t?(\w+) = (.*)$", re.MULTILINE)
_PLAIN = re.compile(r"-?\d+(\.\d+(?:E[-+]\d+)?)?|true|false")
_GPU_AD = re.compile(r"^\tGPUs_\w+ = \[(.*)\]$", re.MULTILINE)
_IN_NESTED_AD = re.compile(r'(\w+) = ("(?:[^"\\]|\\.)*"|[^\s;]+)')
_STRING_IN_AD = re.compile(r'(\w+) = "((?:[^"\\]|\\.)*)"')
_SLOT = re.compile(r"^\tSlotName: (.*)$", re.MULTILINE)
_SLOT_IN_REASON = re.compile(r"(?:Error from|execution point|starter on) (\S+@[^\s:]*\w)")
_NOT_A_REASON = re.compile(r"\s*(?:\([01]\) |Usr |\d+  -  |Partitionable |[\w ()]+ +:  )")


def parse(text: str) -> Event | None:
    """One event, without its separator. None if it is broken, or of no use to us."""
    # Where a write was cut short, the next event follows the stump directly.
    *_, header = None, *_HEADER.finditer(text)
    if header is None or (read := _READERS.get(int(header[1]))) is None:
        return None
    try:
        event = Event(int(header[1]), int(header[2]), int(header[3]), parse_time(header[4]))
        return event if read(event, text[header.end() :]) is not False else None
    except (ValueError, OverflowError):
        return None


def eviction_cut_short(text: str) -> Event | None:
    """The stump before an event, if it is an eviction's: its first line tells that a run ended."""
    headers = list(_HEADER.finditer(text))
    stump = parse(text[: headers[1].start()]) if len(headers) > 1 else None
    return stump if stump and stump.kind == Kind.EVICTED else None


def begins_with_an_event(text: str) -> bool:
    return _HEADER.match(text) is not None


def time_of(text: str) -> float | None:
    """Of an event of any type, unless DAGMan wrote it: that may have a time zone of its own."""
    *_, header = None, *_HEADER.finditer(text)
    if header is None or int(header[1]) in (Kind.POST_SCRIPT, Kind.PRE_SKIP) or int(header[2]) <= 0:
        return None
    try:
        return parse_time(header[4])
    except (ValueError, OverflowError):
        return None


def parse_time(text: str) -> float:
    minute, _, seconds = text.rstrip("Z").rpartition(":")
    return _start_of(minute.replace("T", " "), text.endswith("Z")) + float(seconds)


@lru_cache(maxsize=64)
def _start_of(minute: str, utc: bool) -> float:
    if "/" not in minute:
        parts = time.strptime(minute, "%Y-%m-%d %H:%M")
        return calendar.timegm(parts) if utc else time.mktime(parts)
    # The old style has no year: take the latest in which that day is not still to come.
    for year in range(time.gmtime().tm_year + 1, 1970, -1):
        if minute.startswith("02/29") and not calendar.isleap(year):
            continue
        start = _start_of(f"{year}-{minute.replace('/', '-')}", utc)
        if start < time.time() + 86400:
            return start
    raise ValueError(minute)


def parent_of(slot: str) -> str:
    """A dynamic slot comes and goes with its job, and shares its parent's attributes."""
    return re.sub(r"_\d+@", "@", slot, count=1)


def slot_in(reason: str) -> str:
    """A job that fails before it starts has no execute event, and only its reason names a slot."""
    found = _SLOT_IN_REASON.search(reason)
    return found[1] if found else ""


def _submit(event: Event, body: str) -> None:
    """Each note has a line, and which are there depends on the version and on the user."""
    event.address = _address(body)
    for line in map(str.strip, body.split("\n")[1:]):
        if line.startswith("dagwarden "):
            event.notes = line
        elif line.startswith("DAG Node: "):
            event.node = event.node or line.removeprefix("DAG Node: ")
        elif line.startswith("["):  # since 25.11
            event.node = event.node or _node_in(line)


def _node_in(ad: str) -> str:
    """The ad is in the new syntax, which spells each byte outside ASCII in octal."""
    strings = {name.lower(): text for name, text in _STRING_IN_AD.findall(ad)}
    name: str = strings.get("dagnodename", "")
    return codecs.escape_decode(name.encode())[0].decode(errors="replace") if "\\" in name else name


def _address(body: str) -> str:
    return body.partition("\n")[0].partition("host: ")[2]


def _execute(event: Event, body: str) -> None:
    event.address = _address(body)
    event.slot = found[1] if (found := _SLOT.search(body)) else ""
    _job_ad(event, body)
    if "\tGPUs_" in body:
        cards = [_values(_IN_NESTED_AD, ad) for ad in _GPU_AD.findall(body)]
        event.attributes = {**of_cards(cards), **event.attributes}


def of_cards(cards: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """What a slot says of its GPUs, from the ad of each: their ids, and what they share."""
    first = cards[0] if cards else {}
    common = {f"gpus_{n}": v for n, v in first.items() if all(c.get(n) == v for c in cards)}
    return common | {"assignedgpus": ",".join(card.get("id", "") for card in cards)}


def _job_ad(event: Event, body: str) -> None:
    event.attributes = _values(_ATTRIBUTE, body)


def _values(pair: re.Pattern[str], ad: str) -> dict[str, str]:
    return {name.lower(): _value(text) for name, text in pair.findall(ad)}


def _value(text: str) -> str:
    """As `string()` gives it. Empty for what is no plain value."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1].replace('\\"', '"')
    if not (plain := _PLAIN.fullmatch(text)):
        return ""
    return real_as_string(float(text)) if plain[1] else text


def real_as_string(number: float) -> str:
    return f"{number:.15E}" if number else "0.0"


def _terminated(event: Event, body: str) -> bool:
    if found := _EXIT.search(body):
        event.code = -int(found[2]) if found[1] else int(found[2])
    return found is not None


def _evicted(event: Event, body: str) -> None:
    event.requeued = "terminated and was requeued" in body and _terminated(event, body)
    first, *lines = body.split("\n")
    if not event.requeued:
        _codes(event, first)
    reason = next((line for line in lines if line.strip() and not _NOT_A_REASON.match(line)), "")
    event.reason = reason.strip().removeprefix("Reason: ")[:LONGEST_REASON]


def _held(event: Event, body: str) -> None:
    _reason(event, body)
    _codes(event, body.rstrip().rpartition("\n")[2])


def _codes(event: Event, line: str) -> None:
    if found := _CODES.search(line):
        event.code, event.subcode = int(found[1]), int(found[2])


def _reason(event: Event, body: str) -> None:
    event.reason = body.partition("\n")[2].partition("\n")[0].strip()[:LONGEST_REASON]


_READERS: dict[int, Callable[[Event, str], bool | None]] = {
    Kind.SUBMIT: _submit,
    Kind.EXECUTE: _execute,
    Kind.EVICTED: _evicted,
    Kind.TERMINATED: _terminated,
    Kind.SHADOW_EXCEPTION: _reason,
    Kind.ABORTED: _reason,
    Kind.HELD: _held,
    Kind.RELEASED: _reason,
    Kind.POST_SCRIPT: _terminated,
    Kind.RECONNECT_FAILED: _reason,
    Kind.JOB_AD: _job_ad,
    Kind.CLUSTER_SUBMIT: _reason,
    Kind.CLUSTER_REMOVE: _reason,
}
