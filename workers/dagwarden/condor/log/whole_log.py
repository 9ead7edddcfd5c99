"""Events from a whole log, in any of HTCondor's formats: text, XML or JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from dagwarden.condor import tools
from dagwarden.condor.log import events
from dagwarden.condor.log.events import LONGEST_REASON, Event, Kind

MOST_LINES = 10_000  # of one event


def read(path: Path) -> Iterator[Event]:
    """Broken events and a cut-off last one are passed over."""
    starting: Event | None = None
    found = (each for b in _blocks(path) for each in (events.eviction_cut_short(b), _parse(b)))
    for event in filter(None, found):
        # With job_ad_information_attrs, an event of its own follows each start and tells where.
        if event.kind == Kind.JOB_AD:
            if starting and (starting.cluster, starting.proc) == (event.cluster, event.proc):
                starting.attributes = {**_as_machines(event.attributes), **starting.attributes}
            continue
        if starting:
            yield starting
        starting = event if event.kind == Kind.EXECUTE else None
        if starting is None:
            yield event
    if starting:
        yield starting


def _as_machines(attributes: Mapping[str, str]) -> dict[str, str]:
    found = {}
    for name, value in attributes.items():
        if name.startswith("machineattr") and name.endswith("0"):
            name = name.removeprefix("machineattr")[:-1]
        if not value.startswith("$$("):
            found[name.removeprefix("match_exp_").removeprefix("job_")] = value
    return found


def _blocks(path: Path) -> Iterator[str]:
    lines: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            bare = line.rstrip()
            is_one_line = bare.startswith(("{", "<c>")) and bare.endswith(("}", "</c>"))
            if is_one_line or bare in ("{", "<c>") or len(lines) > MOST_LINES:
                lines = []
            lines += [] if bare == "..." else [bare]
            if is_one_line or bare in ("...", "}", "</c>"):
                yield "\n".join(lines).strip()
                lines = []


def _parse(block: str) -> Event | None:
    event: Event | None
    try:
        if block.startswith("{"):
            event = _from_ad(json.loads(block, strict=False))
        elif block.startswith("<c>"):
            event = _from_ad(_xml_value(ElementTree.fromstring(block)))
        else:
            event = events.parse(block)
    except (ValueError, LookupError, TypeError, AttributeError, ElementTree.ParseError):
        return None
    return event if event and event.is_of_a_job else None


def _xml_value(element: ElementTree.Element) -> Any:
    if element.tag == "c":
        return {attribute.get("n"): _xml_value(attribute[0]) for attribute in element}
    if element.tag == "b":
        return element.get("v") == "t"
    return {"i": int, "r": float}.get(element.tag, str)(element.text or "")


def _values(ad: Mapping[str, Any]) -> dict[str, str]:
    reals = {n.lower(): events.real_as_string(v) for n, v in ad.items() if isinstance(v, float)}
    return {name.lower(): tools.text_of(ad, name) or "" for name in ad} | reals


def _from_ad(ad: Mapping[str, Any]) -> Event:
    kind, when = int(ad["EventTypeNumber"]), events.parse_time(ad["EventTime"])
    event = Event(kind, int(ad["Cluster"]), int(ad["Proc"]), when)
    notes = str(ad.get("LogNotes", ""))
    event.node = notes.removeprefix("DAG Node: ") if notes.startswith("DAG Node: ") else ""
    event.node = tools.text_of(ad.get("StructuredNotes", {}), "DAGNodeName") or event.node
    event.notes = str(ad.get("UserNotes", ""))
    event.slot = str(ad.get("SlotName", ""))
    event.address = str(ad.get("ExecuteHost", ad.get("SubmitHost", "")))
    named = ad if kind == Kind.JOB_AD else ad.get("ExecuteProps", {})
    cards = [_values(v) for n, v in named.items() if n.startswith("GPUs_") and isinstance(v, dict)]
    event.attributes = (events.of_cards(cards) if cards else {}) | _values(named)
    event.reason = str(ad.get("HoldReason", ad.get("Reason", ad.get("Message", ""))))[
        :LONGEST_REASON
    ]
    event.requeued = bool(ad.get("TerminatedAndRequeued"))
    if event.requeued or kind in (Kind.TERMINATED, Kind.POST_SCRIPT):
        exited = ad["TerminatedNormally"]
        event.code = int(ad["ReturnValue"]) if exited else -int(ad["TerminatedBySignal"])
    else:
        event.code = int(ad.get("HoldReasonCode", ad.get("ReasonCode", 0)))
        event.subcode = int(ad.get("HoldReasonSubCode", ad.get("ReasonSubCode", 0)))
    return event
