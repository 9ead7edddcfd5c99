"""What one workflow's second opinions are subject to: the user's settings, and the site's rules."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, Self

from dagwarden.model import GPUS

TRAIT_ATTRIBUTES = (
    "Microarch",
    "OpSysAndVer",
    "HAS_SINGULARITY",  # these two are glideinWMS's
    "SINGULARITY_VERSION",
    "SingularityVersion",
    "GPUs_DeviceName",
    "GPUs_DriverVersion",
)


class Rank(IntEnum):
    """What a site's own value for a policy outranks."""

    NOTHING = 0  # a transform's default
    RETRIES = 1  # in SUBMIT_ATTRS, it replaces what max_retries would make
    COMMANDS = 2  # there with a +, it replaces the user's command as well


@dataclass(frozen=True)
class SiteRules:
    most_starts: int | None = None  # after which the site would hold or remove a job
    most_holds: int | None = None
    defaults: dict[str, str] = field(default_factory=dict)  # by job attribute
    ranks: dict[str, int] = field(default_factory=dict)  # of those
    replaces_exit_policy: bool = False
    replaces_requirements: bool = False


@dataclass(frozen=True, kw_only=True)
class Terms:
    pool_attribute: str
    host_attribute: str
    trait_attributes: tuple[str, ...] = TRAIT_ATTRIBUTES
    max_refunds: int
    park_seconds: int = 120
    long_run_seconds: int = 3600
    job_fault_exit_codes: tuple[int, ...] = ()
    job_fault_hold_codes: tuple[int, ...] = ()
    pool_fault_hold_codes: tuple[int, ...] = ()
    site: SiteRules = field(default_factory=SiteRules)

    @property
    def place_attributes(self) -> list[str]:
        """Which a job's ad keeps of its last machines."""
        return list(dict.fromkeys((self.pool_attribute, self.host_attribute)))

    @property
    def logged_attributes(self) -> list[str]:
        """Which its execute event tells of its machine."""
        return list(dict.fromkeys((*self.place_attributes, *self.trait_attributes, GPUS)))

    @property
    def allows_reruns(self) -> bool:
        site = self.site
        is_overruled = site.replaces_exit_policy or site.replaces_requirements
        return bool(self.max_refunds) and site.most_starts != 1 and not is_overruled

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        site = SiteRules(**values.pop("site"))
        return cls(**values, site=site)

    def values(self) -> dict[str, Any]:
        """Those of `Terms` alone, to make another kind of them."""
        return {each.name: getattr(self, each.name) for each in fields(Terms)}
