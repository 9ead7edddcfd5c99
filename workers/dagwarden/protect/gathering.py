"""Under `watch --all`, a program's one-job clusters are one workflow: a tool submits them so."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from dagwarden.condor import dagman, tools
from dagwarden.condor.log import own_log
from dagwarden.condor.tools import Ad
from dagwarden.job.any_tool import RUN
from dagwarden.job.expressions import DAG, literal
from dagwarden.pipeline.discover.attach import ON_A_POOL, Attacher
from dagwarden.pipeline.push.template import Template
from dagwarden.protect import common
from dagwarden.protect.watcher import Watcher, work_of
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry

IS_LONE = (
    f"TotalSubmitProcs == 1 && {ON_A_POOL} && DAGManJobId is undefined && InteractiveJob =!= true"
)
OF_A_JOB = ["ClusterId", "Cmd", "Iwd", "QDate", "TotalSubmitProcs"]
SLACK_SECONDS = 60  # by which the history may trail a job's end


class Unlogged:
    """The lone jobs that end, from now on, before they have had our log."""

    def __init__(self) -> None:
        self._began = self._looked = int(time.time())
        self._seen: set[int] = set()

    def take(self, environment: tools.Environment) -> list[Ad]:
        now, since = int(time.time()), max(self._looked - SLACK_SECONDS, self._began)
        has_no_log = f"{own_log.PATH} is undefined && ({DAG} is undefined || {RUN} isnt undefined)"
        has_run = f"JobCurrentStartDate > 0 && CompletionDate >= {since}"
        jobs = " && ".join([dagman.of_this_user(), IS_LONE, has_no_log, has_run])
        command = [
            "condor_history",
            "-since",
            f"CompletionDate > 0 && CompletionDate < {since - SLACK_SECONDS}",
        ]
        ads = tools.ads(environment, command, jobs, [*OF_A_JOB, "ProcId", *own_log.OF_AN_ENDED_JOB])
        new = [ad for ad in reversed(ads) if ad["ClusterId"] not in self._seen]
        self._seen, self._looked = {ad["ClusterId"] for ad in ads}, now
        return new


def gather(watcher: Watcher, queued: Sequence[Ad], ended: Sequence[Ad]) -> Registration | None:
    """Jobs of one program, in the calls that one cluster takes. Returns a workflow that is new."""
    first, registry = min([*queued, *ended], key=lambda ad: ad["ClusterId"]), Registry(watcher.home)
    known = next((each for each in registry.running() if each.program == first["Cmd"]), None)
    run = known or _register(registry, watcher, first)
    assert run.log
    notes, schedd, attacher = f"dagwarden {run.key} 0 job: alike", watcher.schedd, Attacher(run)
    own_log.add_ended(run.log, ended, notes)
    if clusters := [ad["ClusterId"] for ad in queued]:
        new = f"ClusterId >= {min(clusters)} && ClusterId <= {max(clusters)}"
        its = f"{dagman.of_this_user()} && {IS_LONE} && Cmd =?= {literal(first['Cmd'])}"
        schedd.edit(f"{new} && {its} && ({DAG} ?: {RUN}) is undefined", {RUN: literal(run.key)})
        own_log.begin(run.log, f"{new} && {run.jobs}", schedd, notes)
        while attacher.attach(schedd, Template(run, registry.folder_of(run.key)).pushed.attributes):
            pass
    return None if known else run


def _register(registry: Registry, watcher: Watcher, first: Ad) -> Registration:
    run = watcher.register(WorkflowKind.GATHERED_JOBS, work_of(first), first)
    log = registry.folder_of(run.key) / own_log.NAME
    registry.save(run := replace(run, program=first["Cmd"], log=log))
    common.announce_start(watcher.home, first["ClusterId"], run.dag)
    return run
