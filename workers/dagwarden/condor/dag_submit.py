"""The bindings' description of a DAGMan job, and the command line that it holds."""

from __future__ import annotations

from htcondor2 import HTCondorException, Submit

from dagwarden.condor import dagman

__all__ = ["HTCondorException", "Submit", "words_of"]


def words_of(submit: Submit, command: str) -> list[str]:
    """Of `arguments` or `environment`, which the bindings write between double quotes."""
    return dagman.arguments_of({"Arguments": submit[command][1:-1].replace('""', '"')})
