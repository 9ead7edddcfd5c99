"""Calls to one schedd: one at a time, each killed at its time limit.

They go through the access point's own tools, which have the schedd's version. Newer bindings cannot
log in to it with FS authentication, unless a security setting is lowered.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dagwarden.condor import tools
from dagwarden.condor.tools import Texts
from dagwarden.errors import CondorError
from dagwarden.files import locked

QUERY = ("condor_q", "-allusers")
EDIT = ("condor_qedit", "-edits:long", "-")  # from stdin, since a value can outgrow an argument
# The tools use these words both for "not allowed" and for "no such job".
NOT_DONE = ("Failed to set attribute", "Couldn't find")


class Schedd:
    """Processes that share a `turn` file take turns, so the schedd sees one of them at a time."""

    def __init__(
        self, environment: tools.Environment, seconds: float, turn: Path | None = None
    ) -> None:
        self.environment = environment
        self.calls = 0
        self.seconds = 0.0  # that they have taken
        self._seconds = seconds
        self._turn = turn

    def query(
        self, constraint: str, attributes: Sequence[str], most: int = 0, *options: str
    ) -> list[tools.Ad]:
        with self.in_turn():
            self.calls += 1
            command = [*QUERY, *options, *_limit(most)]
            return tools.ads(self.environment, command, constraint, attributes, self._seconds)

    def values(self, constraint: str, expressions: Sequence[str], most: int) -> list[list[Any]]:
        """For each job, what the expressions come to: a number, a truth value or a text each."""
        with self.in_turn():
            wanted = ["-constraint", constraint, "-af:tV", *expressions]
            rows = self._run(*QUERY, *_limit(most), *wanted).split("\n")
        return [list(map(_value, row.split("\t"))) for row in rows if row]

    def groups(self, constraint: str, attributes: Sequence[str], most: int) -> list[tools.Ad]:
        """One ad, with JobCount and some JobIds, for each set of values that jobs have.

        The schedd tries the constraint on the group's ad too, so list what it reads.
        """
        return self.query(constraint, attributes, most, "-group-by")

    def query_texts(self, constraint: str, attributes: Sequence[str], most: int) -> list[Texts]:
        """No attributes means all."""
        with self.in_turn():
            return self._texts(_limit(most), constraint, attributes)

    def factories(self, constraint: str, attributes: Sequence[str]) -> list[Texts]:
        """The ads of the clusters whose jobs materialize late."""
        with self.in_turn():
            return self._texts(["-factory"], constraint, attributes)

    def edit(
        self, jobs: str | Sequence[str], values: Mapping[str, str], *, forward: bool = False
    ) -> None:
        """One transaction. `jobs` is a constraint, or ids: "12.0" for a job, or "12" for all that
        a cluster has and will have. A running job's shadow hears of it only with `forward`."""
        with self.in_turn():
            self._change((*EDIT, "-forward") if forward else EDIT, jobs, values)

    def edit_with_factories(self, constraint: str, values: Mapping[str, str]) -> None:
        """Also reaches the jobs that are yet to materialize.

        A factory is edited by id only. No other edit of ours can come between the query that
        tries the constraint on it and its edit, as both are in one turn.
        """
        with self.in_turn():
            self._change(EDIT, constraint, values)
            if factories := self._texts(["-factory"], constraint, ["ClusterId"]):
                self._change(EDIT, [ad["clusterid"] for ad in factories], values)

    def release(self, constraint: str) -> None:
        reason = "released by a dagwarden hook"
        with self.in_turn():
            self._change(("condor_release", "-reason", reason), constraint, {})

    def vacate(self, constraint: str) -> None:
        """The jobs stay in the queue, and get their usual time to save their work."""
        with self.in_turn():
            self._change(("condor_vacate_job",), constraint, {})

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        with locked(self._turn) if self._turn else nullcontext():
            started = time.monotonic()
            try:
                yield
            finally:
                self.seconds += time.monotonic() - started

    def _run(self, *command: str, text: str = "") -> str:
        self.calls += 1
        return tools.run(self.environment, *command, seconds=self._seconds, text=text)

    def _texts(
        self, options: Sequence[str], constraint: str, attributes: Sequence[str]
    ) -> list[Texts]:
        wanted = ["-constraint", constraint, *tools.projection(attributes)]
        return tools.texts(self._run(*QUERY, *options, "-long", *wanted))

    def _change(
        self, command: Sequence[str], jobs: str | Sequence[str], values: Mapping[str, str]
    ) -> bool:
        """False if there is no such job, which is no fault."""
        which = ["-constraint", jobs] if isinstance(jobs, str) else jobs
        lines = "".join(f"{name} = {value}\n" for name, value in values.items())
        try:
            self._run(*command, *which, text=lines)
        except CondorError as error:
            if not any(words in str(error) for words in NOT_DONE):
                raise
            if self._run(*QUERY, *which, *_limit(1), "-af", "ClusterId").strip():
                problem = f"The schedd refused to change {', '.join(values) or 'some jobs'}."
                remedy = "Its SchedLog says why. The site may protect an attribute."
                raise CondorError(problem, remedy, command[0]) from error
            return False
        return True


def schedd_name(environment: tools.Environment) -> str:
    """Before a submission, which so finds out if there is no schedd."""
    try:
        heading = tools.run(environment, "condor_q", "-totals", "0")
    except CondorError as error:
        remedy = "Run dagwarden on an access point where condor_q works. Nothing was submitted."
        raise CondorError(f"Cannot reach a schedd: {error.problem}", remedy) from None
    return heading.partition("-- Schedd: ")[2].partition(" : ")[0]


def _limit(most: int) -> list[str]:
    return ["-limit", str(most)] if most else []


def _value(text: str) -> int | bool | str:
    if text.startswith('"'):
        return text[1:-1].replace('\\"', '"')
    return int(text) if text.lstrip("-").isdigit() else text == "true"
