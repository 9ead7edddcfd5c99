"""Black-hole protection for HTCondor DAGMan workflows."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dagwarden.condor.dag_submit import Submit

__all__ = ["from_dag"]


def from_dag(
    path: str | os.PathLike[str], options: dict[str, int | bool | str] | None = None
) -> Submit:
    """Stand in for `htcondor2.Submit.from_dag`, with the same options and output files.

    This guards the DAG and starts your service. Protection begins when you hand the result to
    this access point's `Schedd.submit`. Settings come from dagwarden.toml, and what cannot be
    protected is listed on stderr. Where the site has turned dagwarden off, or the schedd is remote,
    it says so there and returns what the original does.

    It raises what the original raises, and `htcondor2.HTCondorException` if the DAG is running
    already, a setting is bad, or the guard or the service cannot be set up.
    """
    from dagwarden.api import guarded_submit  # here, so that `import dagwarden` stays light

    return guarded_submit(os.fspath(path), {} if options is None else options)
