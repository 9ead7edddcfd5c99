"""Which of a workflow's idle jobs no machine would run, even with dagwarden standing aside."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from dagwarden.clock import Clock
from dagwarden.condor import history
from dagwarden.condor.bindings import Bindings
from dagwarden.condor.capacity import RESOURCES, Capacity, machine_constraint
from dagwarden.condor.collector import Collector
from dagwarden.condor.history import JobId
from dagwarden.condor.schedd import Schedd
from dagwarden.condor.tools import Texts
from dagwarden.job.states import IDLE, RERUN_UNIVERSES

MOST_GROUPS, MOST_CLAUSES = 10, 20
_PIECE = re.compile(r'"(?:\\"|[^"])*"|=\?=|&&|\|\||\?|[(){}\[\]]')


class Mismatch(NamedTuple):
    ids: list[JobId]  # a few of the jobs
    jobs: int
    clause: str  # the first that leaves no machine; empty if those that are left refuse the job


def mismatches(schedd: Schedd, jobs: str, pool_attribute: str, clock: Clock) -> list[Mismatch]:
    """Of the groups that match alike, the oldest few: jobs that can run do not grow old."""
    groups, is_a_group = {}, "ProcId is undefined"
    for ad in schedd.groups(
        f"{is_a_group} || ({jobs}) && JobStatus == {IDLE}", ["AutoClusterId"], 0
    ):
        ids = [(int(c), int(p)) for c, p in re.findall(r"(\d+)\.(\d+)", ad["JobIds"])]
        if ids and isinstance(ad.get("AutoClusterId"), int):  # or the negotiator has yet to see it
            groups[ids[0]] = ids, ad["JobCount"]
    oldest = sorted(groups)[:MOST_GROUPS]
    ads = schedd.query_texts(history.these(oldest), [], len(oldest)) if oldest else []
    collector = Collector(schedd.environment)
    with closing(Bindings(schedd.environment)) as bindings:
        capacity = Capacity(collector, bindings, pool_attribute, clock)
        return [
            Mismatch(*groups[int(ad["clusterid"]), int(ad["procid"])], _culprit(ad, collector))
            for ad in ads
            if int(ad["jobuniverse"]) in RERUN_UNIVERSES and not capacity.exists(ad, "true")
        ]


def clauses(expression: str) -> Iterator[str]:
    """The terms that must all be true. The text is as HTCondor prints it."""
    depth, cuts, closings = 0, list[int](), list[int]()
    for piece in _PIECE.finditer(expression := expression.strip()):
        depth += (piece[0] in "({[") - (piece[0] in ")}]")
        if depth == 0 and piece[0] in ("||", "?"):
            cuts, closings = [], []
            break
        cuts += [piece.start()] * (depth == 0 and piece[0] == "&&")
        closings += [piece.end()] * (depth == 0 and piece[0] == ")")
    if cuts:
        for start, end in zip([-2, *cuts], [*cuts, len(expression)], strict=True):
            yield from clauses(expression[start + 2 : end])
    elif expression.startswith("(") and closings == [len(expression)]:
        yield from clauses(expression[1:-1])
    else:
        yield expression


def _culprit(job: Texts, collector: Collector) -> str:
    def is_met(*terms: str) -> bool:
        wanted = {**job, "requirements": " && ".join(f"({term})" for term in terms)}
        return bool(collector.slots(machine_constraint(wanted), ["Name"], 1))

    terms = ["true", *clauses(job["requirements"])][:MOST_CLAUSES]
    # A slot tests these itself, and the job's Requirements may leave them out.
    asked = (name.title() for name in RESOURCES if job.get(f"request{name}", "0") != "0")
    terms += (f"TARGET.{name} >= Request{name}" for name in asked)
    for count, term in enumerate(terms, 1):
        if not is_met(*terms[:count]):
            return _with_values(term, job)
    return ""


def _with_values(term: str, job: Texts) -> str:
    names = dict.fromkeys(re.findall(r"\bRequest\w+", term))
    known = [f"{name} = {job[name.lower()]}" for name in names if name.lower() in job]
    return f"{term}, with {' and '.join(known)}" if known else term
