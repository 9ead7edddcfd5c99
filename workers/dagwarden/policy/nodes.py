"""Where each node has failed, for as long as it has not succeeded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from dagwarden.model import Attempt
from dagwarden.policy.tables import FlatTable

MAX_NODES = 32768
MAX_POOLS = 4  # for each
MAX_OTHER_FAILURES = 2  # other pools and refunds, before a node counts as broken


class NodeHistory(NamedTuple):
    pools: tuple[str, ...] = ()
    refunds: int = 0  # failures that a restriction has explained, whose pools are left out


_CLEAN = NodeHistory()


class FailedNodes(FlatTable[str, NodeHistory]):
    def other_pools(self, failure: Attempt) -> list[str]:
        """Those on which the node has also failed, with no restriction to explain it."""
        return [pool for pool in self.get(failure.node, _CLEAN).pools if pool != failure.pool]

    def are_broken(self, failures: Iterable[Attempt]) -> bool:
        """Whether each node has failed so often elsewhere that it is the likelier cause."""
        return all(
            len(self.other_pools(each)) + self.get(each.node, _CLEAN).refunds > MAX_OTHER_FAILURES
            for each in failures
        )

    def add(self, node: str, pool: str) -> None:
        pools, refunds = self.get(node, _CLEAN)
        if pool not in pools:
            self.put(node, NodeHistory((*pools, pool)[-MAX_POOLS:], refunds), MAX_NODES)

    def withdraw(self, node: str, pool: str | None, *, is_refund: bool) -> None:
        if history := self.get(node):
            pools = tuple(each for each in history.pools if each != pool)
            self[node] = NodeHistory(pools, history.refunds + is_refund)
