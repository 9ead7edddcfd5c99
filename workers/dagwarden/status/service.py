"""How the service is."""

from __future__ import annotations

from dataclasses import dataclass

from dagwarden.errors import ServiceError, StoreError
from dagwarden.store.readings import ServiceReading

STALLED_BEAT_SECONDS = 60.0  # a push may wait some 20 s for each of a few calls


@dataclass(frozen=True, kw_only=True)
class ServiceStatus(ServiceReading):
    running: bool = False  # the supervisor is
    away: bool = False  # it is not running, and no work needs it
    spooled: int = 0
    redis_error: str | None = None  # set when Redis is down; then all that it holds is unknown
    beat_age: float | None = None  # since a push task last ran

    @property
    def is_sound(self) -> bool:
        return self.away or (self.running and not self.redis_error and not self.write_error)

    @property
    def is_beating(self) -> bool:
        return self.beat_age is not None and self.beat_age < STALLED_BEAT_SECONDS

    def count(self, metric: str) -> int:
        return int(self.metrics.get(metric, 0))

    def require_redis(self) -> None:
        """For the commands that have nothing to say without it."""
        if self.redis_error and not self.running:
            raise ServiceError("The service is not running.", "Start it with: dagwarden up")
        if self.redis_error:
            raise StoreError("Redis is down.", self.redis_error)
