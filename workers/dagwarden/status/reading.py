"""For the commands that have nothing to say without Redis."""

from __future__ import annotations

from dagwarden.errors import ServiceError, StoreError
from dagwarden.status import ServiceReport


def require_redis(service: ServiceReport) -> None:
    if service.redis_error and not service.running:
        raise ServiceError("The service is not running.", "Start it with: dagwarden up")
    if service.redis_error:
        raise StoreError("Redis is down.", service.redis_error)
