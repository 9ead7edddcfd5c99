"""What the guard adds to each job: lines for its submit file, and settings for DAGMan."""

from __future__ import annotations

from collections.abc import Mapping

from dagwarden.dag.layout import Manifest, Scope
from dagwarden.dag.settings import DagmanSettings

CLAUSE = "(MY.DagwardenAvoid =!= true)"
# Submit appends one of these to a job's requirements: the most specific that is set.
SITE_CLAUSES = ("APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA", "APPEND_REQ_VM")
KIND = (
    "executable",
    "container_image",
    "docker_image",
    "request_cpus",
    "request_memory",
    "request_disk",
    "request_gpus",
    "require_gpus",
    "MY.Requirements",
    "requirements",
)


def submit_lines(manifest: Manifest, scope: Scope) -> str:
    """Included before each queue line. Macros expand late, so VARS and queue items count too."""
    attributes = list(dict.fromkeys((manifest.pool_attribute, manifest.host_attribute)))
    kind = "|".join(f"$({name})" for name in KIND)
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
        "if defined submit_event_user_notes",
        "elif defined SubmitEventUserNotes",
        "else",
        f"submit_event_user_notes = dagwarden {manifest.key} $(DagwardenEpoch) {kind}",
        "endif",
        "# Using a macro spares the user a warning that it is unused.",
        "if defined DagwardenFolder",
        "endif",
        "if defined DagwardenScope",
        "endif",
        "include ifexist : $(DagwardenFolder)/template.sub",
        "endif",
    ]
    return "\n".join(lines) + "\n"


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
    for name in () if manifest.observe else SITE_CLAUSES:
        otherwise = ["else", f"{name} = {CLAUSE}"] if name == SITE_CLAUSES[0] else []
        lines += [f"if defined {name}", f"{name} = ($({name})) && {CLAUSE}", *otherwise, "endif"]
    return "\n".join(lines) + "\n"
