"""The one process that loads the bindings. They hold the GIL and can block for ever on a silent
schedd, so they run where they can be killed. One line of JSON in, one out.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any

import htcondor2

from dagwarden.condor import matching

NONE_MATCHED = "Unable to edit jobs matching constraint"


def query(constraint: str, attributes: list[str], most: int, grouped: bool) -> list[Any]:
    options = htcondor2.QueryOpt.GroupBy if grouped else htcondor2.QueryOpt.Default
    ads = htcondor2.Schedd().query(constraint, attributes, limit=most, opts=options)
    return [json.loads(ad.printJson(), strict=False) for ad in ads]


def query_texts(constraint: str, attributes: list[str], most: int) -> list[dict[str, str]]:
    """Each attribute as an expression, in the syntax that an edit takes."""
    ads = htcondor2.Schedd().query(constraint, attributes, limit=most)
    return [dict(_assignments(ad.printOld())) for ad in ads]


def _assignments(text: str) -> list[tuple[str, str]]:
    parts = (line.partition(" = ") for line in text.split("\n"))
    return [(name.lower(), value) for name, equals, value in parts if equals]


def edit(jobs: str | list[str], attribute: str, value: str) -> int:
    try:
        return int(htcondor2.Schedd().edit(jobs, attribute, value))
    except htcondor2.HTCondorException as error:
        # The same words stand for "no job matched" and for "not allowed".
        if NONE_MATCHED in str(error) and not query(str(jobs), ["ClusterId"], 1, False):
            return 0
        raise


def release(jobs: str) -> None:
    htcondor2.Schedd().act(htcondor2.JobAction.Release, jobs, "released by a dagwarden hook")


def reschedule() -> None:
    htcondor2.Schedd().reschedule()


CALLS: dict[str, Callable[..., Any]] = {
    "query": query,
    "query_texts": query_texts,
    "edit": edit,
    "release": release,
    "reschedule": reschedule,
    "first_match": matching.first_match,
    "is_expression": matching.is_expression,
}


def serve() -> None:
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"result": CALLS[name](*arguments)}
        except Exception as error:  # the bindings raise many kinds, and each goes to the caller
            reply = {"error": str(error) or type(error).__name__}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
