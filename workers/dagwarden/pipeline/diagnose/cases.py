"""What has become of each node that has failed. A record that comes again changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from dagwarden.model import ACCESS_POINT, Attempt, Cause, Decision, Ending, Outcome, Place, State
from dagwarden.policy.places import host_of
from dagwarden.state.stderr_samples import Gap, StderrSample
from dagwarden.store.counters import cause_of

MOST_JOBS, MOST_HOSTS, LONGEST_TEXT = 200_000, 3, 400
HOLDS_BY_THE_USER = (1, 15, 16)  # condor_hold, a submit on hold, and spooling
NO_BLAME = (Cause.HEARSAY, Cause.OVERRIDE, Cause.OUTAGE, Cause.EXPIRY)


class Case(Struct, frozen=True, array_like=True):
    """The failures of one node's job that have ended in one way."""

    last: Attempt
    hosts: tuple[Place, ...]  # of the latest few
    times: int = 1
    is_saved: bool = False  # the job has succeeded since
    line: str | None = None  # the last of its stderr, if that has been read
    file: str = ""
    is_read: bool = False  # or the line and the file are an earlier run's
    gap: Gap | None = None

    @property
    def ending(self) -> str:
        """Empty for a node that has failed without a run."""
        return cause_of(self.last) if self.last.ending else ""


class Cases(Struct):
    jobs: dict[str, tuple[Case, ...]] = {}  # the latest to fail is last
    working_pools: set[str] = set()
    # The slots on which a job has failed, each with when one last succeeded there.
    recovered: dict[str, float] = {}
    blamed: set[Place] = set()

    def copy(self) -> Cases:
        return Cases(*(getattr(self, name).copy() for name in self.__struct_fields__))

    def take_attempt(self, attempt: Attempt, was: Attempt | None) -> bool:
        """True if that is news. `was` is what a POST script or a hook has overruled."""
        name = _name(attempt)
        before = cases = self.jobs.get(name, ())
        if was and _is_failure(was):
            cases = tuple(each for each in cases if each.ending != cause_of(was))
        is_news = attempt.outcome is Outcome.SUCCESS and self._note_success(attempt)
        if attempt.outcome is Outcome.SUCCESS:
            cases = tuple(replace(c, is_saved=c.is_saved or c.last.id < attempt.id) for c in cases)
        elif _is_failure(attempt) and (cases or len(self.jobs) < MOST_JOBS):
            cases = _with_failure(cases, attempt)
            self.recovered.setdefault(slot_of(attempt), 0.0)
        if cases != before:
            self.jobs.pop(name, None)
            self.jobs.update({name: cases} if cases else {})
        return is_news or cases != before

    def take_decisions(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            if each.state is not State.HEALTHY and each.cause not in NO_BLAME:
                self.blamed.add(each.place)
            elif each.cause in (Cause.UNFOUNDED, Cause.REPLACED):
                self.blamed.discard(each.place)

    def take_stderr(self, sample: StderrSample) -> None:
        line = _short(sample.text.strip().rpartition("\n")[2].strip())

        def filled(case: Case) -> Case:
            if case.ending != cause_of(sample.attempt):
                return case
            is_read, has_text = sample.attempt.id == case.last.id, sample.gap in (None, Gap.EMPTY)
            if case.is_read and not (is_read and has_text):
                return case
            case = replace(case, file=sample.file, gap=sample.gap, is_read=is_read)
            return replace(case, line=line) if has_text else case

        if (name := _name(sample.attempt)) in self.jobs:
            self.jobs[name] = tuple(map(filled, self.jobs[name]))

    def take_failed_nodes(self, errors: Mapping[str, str]) -> None:
        """DAGMan's list at its end. A node may have failed in its PRE script or at its submit."""
        known = {c.last.node for cases in self.jobs.values() for c in cases if not c.is_saved}
        for node in (each for each in errors if each not in known):
            last = Attempt(0, -1, 0, node, "", None, ACCESS_POINT, 0, reason=_short(errors[node]))
            self.jobs[_name(last)] = (Case(last, ()),)

    def unread(self, most: int) -> list[Attempt]:
        """The latest failures whose stderr may still be there, and has not been looked at."""
        found: list[Attempt] = []
        for cases in reversed(self.jobs.values()):
            if len(found) == most:
                break
            if not (cases[-1].is_read or cases[-1].is_saved):
                found.append(cases[-1].last)
        return found

    def _note_success(self, attempt: Attempt) -> bool:
        is_news = (pool := attempt.pool or "") not in self.working_pools
        self.working_pools.add(pool)
        if self.recovered.get(slot := slot_of(attempt), inf) < attempt.started:
            self.recovered[slot], is_news = attempt.started, True
        return is_news and bool(self.jobs)


def slot_of(attempt: Attempt) -> str:
    return f"{attempt.pool} {attempt.host} {attempt.slot}"


def _name(attempt: Attempt) -> str:
    return f"{attempt.proc} {attempt.node}"


def _is_failure(attempt: Attempt) -> bool:
    """To the user, that is. One that is no fault of any place is neutral to the policy."""
    if attempt.outcome is not Outcome.NEUTRAL:
        return attempt.outcome is Outcome.FAILURE
    is_hold = attempt.ending is Ending.HOLD and attempt.code not in HOLDS_BY_THE_USER
    return is_hold or attempt.ending is Ending.EXIT


def _with_failure(cases: tuple[Case, ...], attempt: Attempt) -> tuple[Case, ...]:
    new = Case(attempt._replace(reason=_short(attempt.reason)), (host_of(attempt),))
    if old := next((each for each in cases if each.ending == new.ending), None):
        if old.last.id >= attempt.id:
            return cases
        hosts = tuple(dict.fromkeys(new.hosts + old.hosts))[:MOST_HOSTS]
        new = Case(new.last, hosts, old.times + 1, line=old.line, file=old.file)
    return (*(each for each in cases if each is not old), new)


def _short(text: str) -> str:
    """A hold's reason ends with its cause."""
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else f"{text[:half]} … {text[-half:]}"
