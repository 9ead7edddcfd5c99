"""What the guard adds to each job: lines for its submit file, and settings for DAGMan."""

from __future__ import annotations

from collections.abc import Mapping

from dagwarden.dag.guard import dagman_jobs, parking_rules
from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.parking import HELD

CLAUSE = "(MY.DagwardenAvoid =!= true)"
# Submit appends one of these to a job's requirements: the most specific that is set.
SITE_CLAUSES = ("APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA", "APPEND_REQ_VM")
LOG_SETTING = "DAGWARDEN_LOG_"
MACROS = ("Folder", "Scope", "Report", "FinalCodes")
KIND_ATTRIBUTES = (
    "ContainerImage",
    "DockerImage",
    "RequestCpus",
    "RequestMemory",
    "RequestDisk",
    "RequestGPUs",
    "RequireGPUs",
    "Requirements",
)


def submit_lines(manifest: Manifest, scope: Scope) -> str:
    """Included before each queue line. Macros expand late, so VARS and queue items count too."""
    attributes = list(dict.fromkeys((manifest.pool_attribute, manifest.host_attribute)))
    clause = [
        "if defined MY.Requirements",
        f"MY.Requirements = ($(MY.Requirements)) && {CLAUSE}",
        "endif",
    ]
    lines = [
        "Dagwarden.local = true",
        "Dagwarden.scheduler = true",
        "if ! defined Dagwarden.$(universe:vanilla)",
        f'MY.DagwardenDag = "{manifest.key}"',
        f"DagwardenFolder = {manifest.folder}",
        f"DagwardenScope = {scope.name}",
        "DagwardenEpoch = 0",
        *([] if manifest.observe else clause),
        *_extend_list("job_machine_attrs", "JobMachineAttrs", attributes),
        *_extend_list("ulog_execute_attrs", "UserLogExecuteEventAttrs", attributes),
        *parking_rules.submit_lines(manifest),
        "if defined submit_event_user_notes",
        "elif defined MY.SubmitEventUserNotes",
        "else",
        f"MY.SubmitEventUserNotes = {_notes(manifest.key)}",
        "endif",
        "include ifexist : $(DagwardenFolder)/template.sub",
        "endif",
        *dagman_jobs.submit_lines(scope),
        "# Using a macro spares the user a warning that it is unused.",
        *(f"if defined Dagwarden{name}\nendif" for name in MACROS),
    ]
    return "\n".join(lines) + "\n"


def _notes(key: str) -> str:
    """Built by the schedd from the job's ad: a macro may hold a newline, which fails the submit.

    The program counts by its name, since each node's DIR gives the same file another path.
    """
    parts = ['replace(".*/", strcat("/", Cmd), "")', *(f"unparse({a})" for a in KIND_ATTRIBUTES)]
    kind = f'replaceAll("[[:space:]]+", join("|", {", ".join(parts)}), " ")'
    heading = f'"dagwarden {key} $(DagwardenEpoch) $(DagwardenReport):", $Fq(RETRY)'
    on_hold = f'JobStatus =?= {HELD} ? ":held " : " "'  # no event tells of such a hold
    success = '(JobSuccessExitCode ?: 0) =?= 0 ? "" : strcat(":ok", JobSuccessExitCode)'
    return f"strcat({heading}, {success}, {on_hold}, {kind})"


def _extend_list(command: str, attribute: str, names: list[str]) -> list[str]:
    """The schedd shifts the history of a name twice if it is listed twice, so add only new ones."""

    def extended(listed: str) -> str:
        added = (f'stringListIMember("{name}", {listed}, " ,") ? "" : ",{name}"' for name in names)
        return f"MY.{attribute} = strcat({listed}, {', '.join(added)})"

    return [
        f"if defined MY.{attribute}",
        extended(f"$(MY.{attribute})"),
        f"elif defined {command}",
        extended(f"$Fq({command})"),
        "else",
        extended(f'"$({command}) $({attribute})"'),
        "endif",
    ]


def site_clauses(values: Mapping[str, str]) -> dict[str, str]:
    """Ours goes where the site's own go, which no submit file or VARS can overwrite."""
    clauses = {name: f"({values[name]}) && {CLAUSE}" for name in SITE_CLAUSES if values[name]}
    return {SITE_CLAUSES[0]: CLAUSE} | clauses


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
