"""Where each node has failed, for as long as it has not succeeded."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dagwarden.model import Attempt
from dagwarden.policy.saving import remember

MAX_NODES = 32768
MAX_POOLS = 4  # for each
MAX_EXCUSES = 2  # other pools and refunds


class Trail(NamedTuple):
    pools: tuple[str, ...] = ()
    refunds: int = 0  # failures that a verdict has explained, whose pools are left out


_CLEAN = Trail()


class FailedNodes:
    def __init__(self) -> None:
        self._trails: OrderedDict[str, Trail] = OrderedDict()

    def __contains__(self, node: str) -> bool:
        return node in self._trails

    def other_pools(self, failure: Attempt) -> list[str]:
        """Those on which the node has also failed, with no verdict to explain it."""
        return [
            pool for pool in self._trails.get(failure.node, _CLEAN).pools if pool != failure.pool
        ]

    def are_culprits(self, failures: Iterable[Attempt]) -> bool:
        """Whether each node has failed so often elsewhere that it is the likelier cause."""
        return all(
            len(self.other_pools(failure)) + self._trails.get(failure.node, _CLEAN).refunds
            > MAX_EXCUSES
            for failure in failures
        )

    def add(self, node: str, pool: str) -> None:
        pools, refunds = self._trails.get(node, _CLEAN)
        if pool not in pools:
            remember(self._trails, node, Trail((*pools, pool)[-MAX_POOLS:], refunds), MAX_NODES)

    def strike(self, node: str, pool: str | None, *, is_refund: bool) -> None:
        if trail := self._trails.get(node):
            pools = tuple(each for each in trail.pools if each != pool)
            self._trails[node] = Trail(pools, trail.refunds + is_refund)

    def forget(self, node: str) -> None:
        self._trails.pop(node, None)

    def dump(self) -> list[Any]:
        return [[node, list(pools), refunds] for node, (pools, refunds) in self._trails.items()]

    def restore(self, rows: Sequence[Any]) -> None:
        self._trails.update((node, Trail(tuple(pools), *rest)) for node, pools, *rest in rows)
