"""The environment by which any tool's jobs tell us of themselves, and wait a moment for our edit.

condor_submit and the bindings both read it. It cannot carry the second opinion itself: a policy
that came this way would replace what max_retries makes, and the user's own would replace it.
"""

from __future__ import annotations

from collections.abc import Mapping

from dagwarden.job.expressions import DAG, list_of, literal
from dagwarden.job.states import OFF_THE_POOLS
from dagwarden.job.submit_lines import SITE_CLAUSES, notes

RUN = "DagwardenRun"
GATE = "DagwardenGate"
GATE_SECONDS = 20  # after which a job that we have not reached starts as it is
SITE_MACROS = ("SUBMIT_ATTRS", *SITE_CLAUSES)
# Tools that read a task's end from its own files. To them, a second opinion is a second task.
SEEN_TO_END_BY_A_FILE = r"/\.command\.run\"$"  # Nextflow


def of_run(key: str) -> str:
    """A DAG's jobs have a log of their own, and so are a workflow of their own."""
    is_ours = f"({DAG} ?: {literal(key)}) == {literal(key)}"
    return f"({RUN} =?= {literal(key)} && DAGManJobId is undefined && {is_ours})"


def variables(
    key: str, site: Mapping[str, str], schedd: str, logging: Mapping[str, str], *, observe: bool
) -> dict[str, str]:
    """`site` has the values of `SITE_MACROS`, and `logging` the attributes that name our log."""
    # Another schedd would hold a job whose log it cannot write.
    is_here = f'split(GlobalJobId, "#")[0] =?= {literal(schedd)}'
    attributes = {name: f"{is_here} ? {value} : undefined" for name, value in logging.items()}
    attributes |= {RUN: literal(key), "SubmitEventUserNotes": notes(key, '"0 job:"', "0")}
    if not observe:
        is_exempt = f"{DAG} isnt undefined || member(JobUniverse, {list_of(OFF_THE_POOLS)})"
        attributes[GATE] = f"{is_exempt} || time() - QDate > {GATE_SECONDS}"
    gate = f"(MY.{GATE} =!= false)"
    clauses = {name: f"({site[name]}) && {gate}" for name in SITE_CLAUSES if site[name]}
    macros = {
        **attributes,
        SITE_CLAUSES[0]: gate,
        **clauses,
        "DAGWARDEN_ATTRS_": " ".join(attributes),
    }
    macros = {name: value.replace("$", "$(DOLLAR)") for name, value in macros.items()}
    # A job that has copied these has a slot, which makes the name that of no macro.
    macros["SUBMIT_ATTRS"] = f"{site['SUBMIT_ATTRS']} $(DAGWARDEN_ATTRS_$ENV(_CONDOR_SLOT:))"
    return {f"_CONDOR_{name}": value for name, value in macros.items()}
