"""The input transfers that are taking long. Only the schedd knows of them.

DAGMan keeps transfer events out of its log, and they name neither a slot nor a pool.
"""

from __future__ import annotations

from typing import NamedTuple

from dagwarden.condor import tools
from dagwarden.condor.history import JOBS_AT_ONCE, JobId
from dagwarden.condor.schedd import Schedd
from dagwarden.job.expressions import Naming

LONG_SECONDS = 10
# One that waits its turn on the access point is no fault of the machine's.
IS_LONG = (
    "JobStatus == 2 && TransferringInput && TransferQueued =!= true"
    f" && TransferInStarted >= JobCurrentStartDate && time() - TransferInStarted >= {LONG_SECONDS}"
)


class Transfer(NamedTuple):
    job: JobId
    started: float
    slot: str
    pool: str | None
    host: str | None


def long_transfers(schedd: Schedd, jobs: str, naming: Naming) -> list[Transfer]:
    pool, host = naming.last.pool, naming.last.host
    wanted = ["ClusterId", "ProcId", "TransferInStarted", "RemoteHost", pool, host]
    return [
        Transfer(
            job=(ad["ClusterId"], ad["ProcId"]),
            started=float(ad["TransferInStarted"]),
            slot=ad.get("RemoteHost", ""),
            pool=tools.text_of(ad, pool),
            host=tools.text_of(ad, host),
        )
        for ad in schedd.query(f"({jobs}) && {IS_LONG}", wanted, JOBS_AT_ONCE)
    ]
