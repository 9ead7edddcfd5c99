"""The settings that the policy reads. Each is a key of dagwarden.toml."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class PolicySettings:
    rule: Literal["peers", "threshold"] = "peers"
    exclusion_seconds: float = 60.0  # the first exclusion; under "threshold", every one
    max_exclusion_seconds: float = 3600.0
    max_wait_seconds: float = 3600.0  # of a parked job, for a better place
    max_refunds: int = 10
    vacate_stuck: bool = False
    threshold_failures: int = 5
    threshold_share: float = 0.5
    job_fault_exit_codes: tuple[int, ...] = ()
    pool_fault_exit_codes: tuple[int, ...] = ()
    job_fault_hold_codes: tuple[int, ...] = ()
    pool_fault_hold_codes: tuple[int, ...] = ()
