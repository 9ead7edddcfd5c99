"""The exits that decide each cluster's result, which a POST script or a hook may yet overrule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice

from dagwarden.condor.log.saved_table import SavedTable
from dagwarden.model import Amendment, Attempt, Ending, Outcome

MOST_CLUSTERS = 10_000
MOST_OF_A_CLUSTER = 100
MOST_FORGIVEN = 1000


class Exits:
    def __init__(self, stored: Mapping[str, str], tell: Callable[[Amendment], None]) -> None:
        self.table: SavedTable[int, list[Attempt]] = SavedTable("{}", list[Attempt], stored)
        self.forgiven: set[tuple[str, int]] = set()  # by POST scripts: a kind, and its exit code
        self._tell = tell

    def add(self, attempt: Attempt) -> None:
        """Every failed proc decides its node's result. Of procs that all succeed, the last does."""
        earlier = self.table.get(attempt.cluster)
        failed = [each for each in [*(earlier or ()), attempt] if each.code]
        self._keep(attempt.cluster, failed or ([] if earlier == [] else [attempt]))

    def add_removal(self, cluster: int) -> None:
        """The node has failed, and that is no fault of the procs that succeeded."""
        self._keep(cluster, [each for each in self.table.get(cluster, ()) if each.code])

    def forget(self, cluster: int) -> None:
        if self.table.pop(cluster, None) is not None:
            self.table.changed.add(cluster)

    def overrule(self, cluster: int, result: int) -> bool:
        """Take a POST script's word on a cluster. False if none of its exits is known."""
        for index, attempt in enumerate(self.table.get(cluster, ())):
            if attempt.ending is Ending.POST:
                continue
            if result:
                self.forgiven.discard((attempt.kind, attempt.code))
            elif attempt.code and len(self.forgiven) < MOST_FORGIVEN:
                self.forgiven.add((attempt.kind, attempt.code))
            if (attempt.code == 0) != (result == 0):
                self._amend(index, attempt, Outcome.FAILURE if result else Outcome.SUCCESS, result)
        return cluster in self.table

    def reclassify(self, cluster: int, outcome: Outcome) -> None:
        for index, attempt in enumerate(self.table.get(cluster, ())):
            self._amend(index, attempt, outcome, attempt.code)

    def _keep(self, cluster: int, exits: list[Attempt]) -> None:
        self.table[cluster] = exits[:MOST_OF_A_CLUSTER]
        self.table.changed.add(cluster)
        if len(self.table) > MOST_CLUSTERS:
            for oldest in list(islice(self.table, MOST_CLUSTERS // 10)):
                self.forget(oldest)

    def _amend(self, index: int, before: Attempt, outcome: Outcome, code: int) -> None:
        after = before._replace(outcome=outcome, ending=Ending.POST, code=code)
        if outcome is not before.outcome:
            self.table[before.cluster][index] = after
            self.table.changed.add(before.cluster)
            self._tell(Amendment(before, after))
