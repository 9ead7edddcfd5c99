"""The edits that give a job in the queue what the submit lines would have given it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from dagwarden.job import expressions, second_opinion
from dagwarden.job.second_opinion import (
    FOLLOWS_USAGE,
    HEAD_START,
    HISTORY_LENGTH,
    ON_EXIT_REMOVE,
    OWN_EXIT,
    PERIODIC_RELEASE,
    POLICIES,
    REQUESTS,
    HeadStart,
)
from dagwarden.job.terms import Terms

LISTS = ("UserLogExecuteEventAttrs", "JobMachineAttrs")
REWRITTEN = ("Requirements", *LISTS, *POLICIES, HISTORY_LENGTH)
# As submit writes it, after what max_retries makes.
_RETRY_UNTIL = re.compile(
    r"NumJobCompletions > JobMaxRetries \|\| ExitCode (?:=\?=|is) \w+ \|\| (.+)", re.IGNORECASE
)

Texts = Mapping[str, str]  # expressions, by lower-case name


def placing(job: Texts, terms: Terms) -> dict[str, str]:
    """So that it avoids places, and its log names them."""
    edits, requirements = {}, job.get("requirements", "true")
    if expressions.AVOID not in requirements:
        edits["Requirements"] = f"({requirements}) && {expressions.CLAUSE}"
    lists = zip(LISTS, (terms.logged_attributes, terms.place_attributes), strict=True)
    for attribute, wanted in lists:
        names = re.findall(r"\w+", job.get(attribute.lower(), ""))
        if missing := [name for name in wanted if name not in names]:
            edits[attribute] = expressions.literal(",".join(names + missing))
    return edits


def rerunning(
    job: Texts, terms: Terms, final_codes: Iterable[int], head_start: HeadStart
) -> dict[str, str]:
    """So that a failure gets a second opinion."""
    own_exit = job.get(ON_EXIT_REMOVE.lower(), "true")
    if second_opinion.ruling_of(ON_EXIT_REMOVE) in own_exit:
        return {}
    until = _RETRY_UNTIL.fullmatch(own_exit)
    codes = ", ".join(map(str, sorted({0, *final_codes})))
    edits = second_opinion.attributes(terms, codes, until[1] if until else "false") | {
        HEAD_START: str(int(head_start)),
        OWN_EXIT: own_exit,
        HISTORY_LENGTH: second_opinion.history_length(job.get(HISTORY_LENGTH.lower(), "0")),
    }
    for policy in POLICIES:
        own = OWN_EXIT if policy == ON_EXIT_REMOVE else job.get(policy.lower(), "false")
        if own != "false" or policy == PERIODIC_RELEASE:
            edits |= second_opinion.overruling(policy, own)
    for request in REQUESTS:
        if re.search(FOLLOWS_USAGE, own := job.get(request.lower(), ""), re.IGNORECASE):
            edits[request] = second_opinion.floored(request, own)
            edits |= second_opinion.floor_of(request)
    return edits
