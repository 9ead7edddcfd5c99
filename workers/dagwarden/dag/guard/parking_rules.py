"""The submit lines that let a job park. They build on the user's own policy, wherever it is set.

VARS and queue items can set a command after these lines, so `if defined` may miss one. Macros
expand late, so the exit policy asks in ClassAd terms: a list that holds an unset macro is empty.
"""

from __future__ import annotations

from dagwarden import parking
from dagwarden.dag.layout import Manifest
from dagwarden.parking import ON_EXIT_REMOVE, REFUNDS


def submit_lines(manifest: Manifest) -> list[str]:
    if manifest.observe or not manifest.max_refunds:
        return []
    shared = parking.attributes(manifest.park_seconds)
    return [
        f"if ! defined MY.{REFUNDS}",  # only before the first of several queue lines
        *(f"MY.{name} = {value}" for name, value in shared.items()),
        *_exit_policy(manifest),
        *(line for names in parking.POLICIES.items() for line in _other_policy(*names)),
        "endif",
        f"include ifexist : {manifest.heartbeat}",
    ]


def _exit_policy(manifest: Manifest) -> list[str]:
    """Ours replaces the one that submit makes of max_retries and its kin, so it repeats that."""
    own, until = _listed("on_exit_remove", ON_EXIT_REMOVE), "{$(retry_until)}"
    retry_commands = (
        _listed("max_retries", "JobMaxRetries"),
        _listed("success_exit_code", "JobSuccessExitCode"),
        until,
    )
    has_retries = " + ".join(f"size({each})" for each in retry_commands) + " > 0"
    futile = f"size({until}) > 0 && (isInteger({until}[0]) ? ExitCode =?= {until}[0] : {until}[0])"
    spent = f"NumJobCompletions - {REFUNDS} > JobMaxRetries"
    succeeded = "ExitCode =?= (JobSuccessExitCode ?: 0)"
    removes = f"size({own}) > 0 ? {parking.without_refunds(f'{own}[0]')} : !({has_retries})"
    composed = f"{has_retries} && ({spent} || {succeeded} || {futile}) || ({removes})"
    forced = parking.without_refunds(f"{{$(MY.{ON_EXIT_REMOVE})}}[0]")
    final = f"{parking.codes(manifest.job_fault_exit_codes)}, $(DagwardenFinalCodes)"

    def line(ends: str) -> str:
        value = parking.on_exit_remove(ends, manifest.max_refunds, final, futile)
        return f"MY.{ON_EXIT_REMOVE} = {value}"

    return [f"if defined MY.{ON_EXIT_REMOVE}", line(forced), "else", line(composed), "endif"]


def _other_policy(command: str, attribute: str) -> list[str]:
    lines = []
    for word, name in (("if", f"MY.{attribute}"), ("elif", command), ("elif", attribute)):
        lines += [
            f"{word} defined {name}",
            f"MY.{attribute} = {parking.policy(f'{{$({name})}}[0]')}",
        ]
    return [*lines, "endif"]


def _listed(command: str, attribute: str) -> str:
    """Submit takes either name for a command."""
    return f"{{$({command}:$({attribute}))}}"
