"""What the guard adds to each job: lines for its submit file, and settings for DAGMan."""

from __future__ import annotations

from dagwarden.dag.guard import dagman_jobs
from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.job.submit_lines import MACROS, SITE_CLAUSES, for_each_job, site_clauses

LOG_SETTING = "DAGWARDEN_LOG_"


def submit_lines(manifest: Manifest, scope: Scope) -> str:
    """Included before each queue line. Macros expand late, so VARS and queue items count too."""
    lines = [
        "Dagwarden.local = true",
        "Dagwarden.scheduler = true",
        "if ! defined Dagwarden.$(universe:vanilla)",
        f"DagwardenFolder = {manifest.folder}",
        f"DagwardenScope = {scope.name}",
        *for_each_job(manifest.key, manifest, observe=manifest.observe),
        "include ifexist : $(DagwardenFolder)/template.sub",
        "endif",
        *dagman_jobs.submit_lines(scope),
        "# Using a macro spares the user a warning that it is unused.",
        *(f"if defined {name}\nendif" for name in ("DagwardenFolder", "DagwardenScope", *MACROS)),
    ]
    return "\n".join(lines) + "\n"


def dagman_config(manifest: Manifest, scope: Scope, settings: DagmanSettings) -> str:
    lines = [f"include : {settings.config}"] if settings.config else []
    lines.append(f"DAGMAN_CONDOR_SUBMIT_EXE = {scope.condor_submit}")
    # A sub-DAG inherits this file, so the wrapper names the log for one DAGMan job only.
    # $Fn drops the ".0": the shell of a user's own -dagman would drop a variable with a dot.
    own_log = f"{LOG_SETTING}$Fn(DAGWARDEN_JOB)"
    lines.append("DAGWARDEN_JOB = $ENV(CONDOR_ID)")
    lines += [f"if defined {own_log}", f"DAGMAN_DEFAULT_NODE_LOG = $({own_log})", "endif"]
    if not manifest.observe:
        # By reference, since the values may use macros of the site that we have not asked for.
        references = {name: settings.values[name] and f"$({name})" for name in SITE_CLAUSES}
        lines += [f"{name} = {clause}" for name, clause in site_clauses(references).items()]
    return "\n".join(lines) + "\n"
