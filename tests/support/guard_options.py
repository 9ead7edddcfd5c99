"""What a DAG is guarded with where no service has registered it."""

from typing import Any

from dagwarden.dag.guard import GuardOptions
from dagwarden.state.home import Home


def usual_options(home: Home, **others: Any) -> GuardOptions:
    usual: dict[str, Any] = {
        "key": "0" * 32,
        "pool_attribute": "GLIDEIN_Site",
        "host_attribute": "Machine",
        "max_refunds": 10,
        "spool": str(home.spool),
        "endpoint": str(home.endpoint),
        "revive": str(home.revive),
    }
    return GuardOptions(**usual | others)
