"""What needs the bindings, such as matching a job against machines. Runs in their process."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence

import classad2
import htcondor2  # which also adds HTCondor's own functions, such as stringListMember

from dagwarden.job.expressions import AVOID, IN_ALL, list_of

ALSO_CLUSTER_ADS = htcondor2.TransactionFlag(128)  # which has no name in the bindings
USUAL_REQUIREMENTS = 'Start && (unparse(WithinResourceLimits) == "" || WithinResourceLimits)'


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


def edit_clusters(constraint: str, values: Mapping[str, str]) -> None:
    """DagwardenAvoid comes last, since the constraint reads it."""
    for name in sorted(values, key=AVOID.__eq__):
        htcondor2.Schedd().edit(constraint, name, values[name], flags=ALSO_CLUSTER_ADS)


def _when_idle(text: str) -> classad2.ClassAd:
    machine = _ad(text)
    for resource in re.findall(rf"^{IN_ALL}(\w+) = ", text, re.MULTILINE):
        if resource in machine:
            machine[resource] = machine.eval(IN_ALL + resource)
        # Each device, such as a GPU, has a nested ad. The free ones are listed.
        if devices := re.findall(rf"^({resource}_\w+) = \[", text, re.MULTILINE):
            machine[f"Available{resource}"] = classad2.ExprTree(list_of(devices))
    if machine.get("Requirements") is False:  # for a moment, at each change of claim
        machine["Requirements"] = classad2.ExprTree(USUAL_REQUIREMENTS)
    return machine


def _ad(text: str) -> classad2.ClassAd:
    return classad2.parseOne(text, classad2.ParserType.Old)


def _serve() -> None:
    calls: dict[str, Callable[..., object]] = {
        f.__name__: f for f in (first_match, is_expression, edit_clusters)
    }
    for name, *arguments in map(json.loads, sys.stdin):
        try:
            reply = {"result": calls[name](*arguments)}
        except Exception as error:  # the bindings raise many kinds, and each goes to the caller
            reply = {"error": str(error)[:300] or type(error).__name__}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    _serve()
