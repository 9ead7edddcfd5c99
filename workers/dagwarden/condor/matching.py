"""Matching a job against machines, as the negotiator would. Runs in the agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import classad2

from dagwarden.condor.expressions import AVOID, WHOLE_SLOT


def first_match(job: Mapping[str, str], machines: Sequence[str]) -> int | None:
    """The first machine that would run the job, if we stood aside and the machine were idle."""
    job_ad = _ad("".join(f"{name} = {value}\n" for name, value in job.items()))
    job_ad[AVOID] = False
    matching = (n for n, text in enumerate(machines) if job_ad.symmetricMatch(_when_idle(text)))
    return next(matching, None)


def is_expression(text: str) -> bool:
    try:
        classad2.ExprTree(text)
    except (classad2.ClassAdException, ValueError):
        return False
    return True


def _when_idle(text: str) -> classad2.ClassAd:
    machine = _ad(text)
    for free, total in WHOLE_SLOT.items():
        if total in machine:
            machine[free] = machine.eval(total)
    if "Start" in machine:  # Requirements is false for a moment at each change of claim
        machine["Requirements"] = classad2.ExprTree("Start")
    return machine


def _ad(text: str) -> classad2.ClassAd:
    return classad2.parseOne(text, classad2.ParserType.Old)
