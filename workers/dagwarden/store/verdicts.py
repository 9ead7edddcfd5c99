"""The policy's verdicts, as Redis holds them."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from dagwarden.model import Attempt, Decision, Place, Restriction, State


@dataclass(frozen=True)
class Standing:
    """All that the policy wants of one DAG now."""

    restrictions: tuple[Restriction, ...] = ()
    trusted: tuple[Place, ...] = ()
    in_doubt: tuple[str, ...] = ()  # pools on whose verdict failed nodes may be waiting
    failing_everywhere: bool = False
    detours_until: float = 0.0  # until then, some retry may be avoiding a pool
    orders: tuple[str, ...] = ()  # the ids of the last orders that it has taken in
    decided: float = 0.0  # when the restrictions last changed

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        typed = {
            "restrictions": tuple(Restriction(**_placed(each)) for each in values["restrictions"]),
            "trusted": tuple(Place(*place) for place in values["trusted"]),
            "in_doubt": tuple(values.get("in_doubt", ())),
            "orders": tuple(values["orders"]),
        }
        return cls(**values | typed)


def decision_to_json(decision: Decision) -> str:
    values = {name: getattr(decision, name) for name in Decision.__slots__}
    return json.dumps(values | {"numbers": dict(decision.numbers)})


def decision_from_json(text: str) -> Decision:
    values = json.loads(text)
    values["examples"] = tuple(map(Attempt.from_fields, values["examples"]))
    return Decision(**_placed(values))


def _placed(values: dict[str, Any]) -> dict[str, Any]:
    return values | {"place": Place(*values["place"]), "state": State(values["state"])}
