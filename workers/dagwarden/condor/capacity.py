"""Whether any live machine in a given place can run a job.

The collector narrows the machines by the job's Requirements and requests. It cannot try a machine's
own Requirements against the job, so a few of them are fetched and matched here.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from cachetools import TTLCache

from dagwarden.clock import Clock
from dagwarden.condor.bindings import Bindings
from dagwarden.condor.collector import Collector
from dagwarden.job.expressions import AVOID, IN_ALL, any_of

SAMPLE = 10
MOST_SAMPLES = 20
MOST_WITNESSES = 20
ANSWER_SECONDS, MOST_ANSWERS = 30.0, 1000
DEEPEST_REFERENCE = 8
RESOURCES = ("cpus", "memory", "disk", "gpus")

# The collector cannot look at the devices that are in use, so it counts them all.
_FREE_DEVICES = re.compile(r"countMatches\(MY\.\w+, *TARGET\.Available(\w+)\)", re.IGNORECASE)
_TOKEN = re.compile(
    r'"(?:\\"|[^"])*"|(?<![\w.])(?:(MY|TARGET)\.)?([A-Za-z_]\w*)(?![\w(])', re.IGNORECASE
)


def machine_constraint(job: Mapping[str, str], name: str = "requirements", depth: int = 0) -> str:
    """The job's Requirements without our clause, as the collector can evaluate them."""

    def translated(token: re.Match[str]) -> str:
        scope, word = (token[1] or "").upper(), (token[2] or "").lower()
        if word == AVOID.lower():
            return "false"
        if word in job and scope != "TARGET" and depth < DEEPEST_REFERENCE:
            return f"({machine_constraint(job, word, depth + 1)})"
        if scope != "MY" and (word in RESOURCES or f"request{word}" in job):
            return f"({IN_ALL}{word} ?: {word})"
        return "undefined" if scope == "MY" else token[2] or token[0]

    return _TOKEN.sub(translated, _FREE_DEVICES.sub(r"TARGET.\1", job.get(name, "true")))


def _fits(job: Mapping[str, str]) -> str:
    """A slot tests requests itself, and a recent one is alone in testing the disk."""
    enough = " && ".join(
        f"(TARGET.{resource} >= MY.Request{resource}) =!= false" for resource in RESOURCES
    )
    fits = f'unparse(TARGET.WithinResourceLimits) == "" || {enough}'
    return machine_constraint({**job, "requirements": fits})


class Capacity:
    def __init__(
        self, collector: Collector, bindings: Bindings, pool_attribute: str, clock: Clock
    ) -> None:
        self._collector = collector
        self._bindings = bindings
        self._pool_attribute = pool_attribute
        self._samples: TTLCache[str, list[str]] = TTLCache(
            MOST_ANSWERS, ANSWER_SECONDS, clock.monotonic
        )
        self._witnesses: TTLCache[str, list[str]] = TTLCache(
            MOST_ANSWERS, ANSWER_SECONDS, clock.monotonic
        )

    def exists(self, job: Mapping[str, str], where: str) -> bool:
        """`where` is a constraint on machines."""
        witnesses = self._witnesses.setdefault(where, [])
        if self._bindings.first_match(job, witnesses) is not None:
            return True
        found = self._search(job, f"({where}) && ({machine_constraint(job)}) && ({_fits(job)})")
        if found and len(witnesses) < MOST_WITNESSES:
            witnesses.append(found)
        return found is not None

    def _search(self, job: Mapping[str, str], constraint: str) -> str | None:
        """Machines that refuse the job are likely to speak for their pool, so try others next."""
        refusing: set[str] = set()
        for _ in range(MOST_SAMPLES):
            wanted = f"{constraint} && !({any_of(sorted(refusing))})"
            if (machines := self._samples.get(wanted)) is None:
                machines = self._samples[wanted] = self._collector.whole_slots(wanted, SAMPLE)
            if (index := self._bindings.first_match(job, machines)) is not None:
                return machines[index]
            if len(machines) < SAMPLE:
                break
            refusing.update(map(self._like, machines))
        return None

    def _like(self, machine: str) -> str:
        for name in (self._pool_attribute, "Machine"):
            if found := re.search(rf"^{name} = (.*)$", machine, re.MULTILINE | re.IGNORECASE):
                return f"{name} =?= ({found[1]})"
        return "false"
