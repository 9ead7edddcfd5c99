"""The submit lines that let a job park. They build on the user's own policy, wherever it is set.

VARS and queue items can set a command after these lines, so `if defined` may miss one. Macros
expand late, so the exit policy asks in ClassAd terms: a list that holds an unset macro is empty.
Only functions look into it: in a daemon's cache, `{...}[0]` cannot see the job's attributes.
"""

from __future__ import annotations

from dagwarden import parking
from dagwarden.dag.layout import Manifest
from dagwarden.parking import ON_EXIT_REMOVE, REFUNDS

IF_FIRST = f"if ! defined MY.{REFUNDS}"  # only before the first of several queue lines


def submit_lines(manifest: Manifest) -> list[str]:
    if manifest.observe or not manifest.max_refunds:
        return []
    shared = parking.attributes(manifest.park_seconds)
    return [
        *(line for name in parking.POLICIES for line in _other_policy(name, manifest.max_refunds)),
        IF_FIRST,
        *(f"MY.{name} = {value}" for name, value in shared.items()),
        *_exit_policy(manifest),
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
    futile = f"identicalMember(ExitCode, {until}) || identicalMember(true, {until})"
    spent = f"NumJobCompletions - {REFUNDS} > JobMaxRetries"
    succeeded = "ExitCode =?= (JobSuccessExitCode ?: 0)"
    removes = f"size({own}) > 0 ? {_removes(own)} : !({has_retries})"
    composed = f"{has_retries} && ({spent} || {succeeded} || {futile}) || ({removes})"
    forced = _removes(f"{{$(MY.{ON_EXIT_REMOVE})}}")
    final = f"{parking.codes(manifest.job_fault_exit_codes)}, $(DagwardenFinalCodes)"

    def line(ends: str) -> str:
        value = parking.on_exit_remove(ends, manifest.max_refunds, final, futile)
        return f"MY.{ON_EXIT_REMOVE} = {value}"

    return [f"if defined MY.{ON_EXIT_REMOVE}", line(forced), "else", line(composed), "endif"]


def _removes(listed: str) -> str:
    """HTCondor keeps a job only if its exit policy is false: an undefined one removes it."""
    return parking.without_refunds(f"!member(false, {listed})")


def _other_policy(command: str, max_refunds: int) -> list[str]:
    """A command may first be set between two queue lines."""
    attribute = parking.POLICIES[command]

    def line(name: str) -> str:
        fires = f'anyCompare("!=", {{$({name})}}, 0)'
        return f"MY.{attribute} = {parking.policy(attribute, fires, max_refunds)}"

    return [
        *(f"if defined MY.{attribute}", IF_FIRST, line(f"MY.{attribute}"), "endif"),
        *(f"elif defined {command}", line(command)),
        *(f"elif defined {attribute}", line(attribute)),
        "endif",
    ]


def _listed(command: str, attribute: str) -> str:
    """Submit takes either name for a command."""
    return f"{{$({command}:$({attribute}))}}"
