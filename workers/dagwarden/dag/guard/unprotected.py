"""What the guard cannot protect, as notices for the user."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dagwarden.dag.guard import dagman_jobs
from dagwarden.dag.guard.descriptions import is_filtered, name_of, submit_file_of, text_at, text_of
from dagwarden.dag.guard.plan import Plan
from dagwarden.dag.invocation import Invocation
from dagwarden.dag.layout import Scope
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.parse.syntax import shown
from dagwarden.dag.parse.workflow import NESTED, Node
from dagwarden.job.second_opinion import RUN_COUNTERS

MOST_OF_A_KIND = 5
MOST_FILES_READ = 1000
LOG_SAMPLE_BYTES = 1 << 20
_NO_RERUN = re.compile(
    rb"(?im)^[ \t]*(universe\s*=\s*(grid|parallel|vm)\b|(\+|MY\.)?requirements\s*=.*(%s).*)"
    % RUN_COUNTERS.encode()
)


def obstacle(invocation: Invocation, settings: DagmanSettings, scope: Scope) -> str | None:
    """Why this DAGMan has to run the user's own files, unguarded."""
    if invocation.has("-dumprescue") or settings.writes_full_rescue:
        return "a full rescue DAG would hold the guard's lines in place of yours"
    if not settings.is_known:
        return "condor_config_val cannot read HTCondor's or the DAG's configuration"
    if invocation.has("-valgrind"):
        return "-valgrind is meant for DAGMan itself"
    log = settings.nodes_log(invocation.dags[0], invocation.cwd)
    if invocation.is_recovering and not scope.started.exists() and _is_from_plain_run(log):
        return "it recovers an unguarded run, whose log lacks the POST events that we add"
    return None


def _is_from_plain_run(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            sample = file.read(LOG_SAMPLE_BYTES)
    except OSError:
        return False
    return bool(sample) and b"\n    dagwarden " not in sample


def gaps(plan: Plan) -> list[str]:
    if reason := obstacle(plan.invocation, plan.settings, plan.scope):
        return [f"The whole DAG runs unguarded, because {reason}."]
    if _replaces_launcher(plan.invocation):
        return ["The whole DAG runs unguarded, because you set its `executable`. Use -dagman."]
    nodes = [node for node in plan.workflow.nodes.values() if not (node.noop or node.done)]
    notices = [] if plan.invocation.may_run_elsewhere else _some(_missing_files(nodes))
    texts = _descriptions(nodes)
    notices += _some(_special_nodes(nodes, plan)) + _some(_own_dagmans(texts))
    if plan.manifest.max_refunds and not plan.manifest.observe:
        notices += _some(_jobs_that_run_once(texts))
    return notices


def _replaces_launcher(invocation: Invocation) -> bool:
    lines = [os.fsencode(value or "") for flag, value in invocation.options if flag == "-append"]
    if inserted := invocation.value("-insert_sub_file"):
        lines.append(text_at(invocation.cwd / inserted))
    return bool(re.search(rb"(?im)^\s*executable\s*=", b"\n".join(lines)))


def _some(notices: Iterator[str]) -> list[str]:
    first = [notice for _, notice in zip(range(MOST_OF_A_KIND), notices, strict=False)]
    more = sum(1 for _ in notices)
    return [*first, f"There are {more:,} more like the last."] if more else first


def _missing_files(nodes: list[Node]) -> Iterator[str]:
    """No refusal, since an earlier node may write the file, and DAGMan runs the others anyway."""
    seen = set()
    for node in nodes:
        if node.pre or node.description or name_of(node) in seen or b"|" in node.source:
            continue
        seen.add(name_of(node))
        if not os.path.exists(submit_file_of(node).removesuffix(NESTED)):
            yield (
                f"{_about(node)} names {shown(node.source)}, which does not exist. "
                "The node fails unless something writes that file first. Check the node's DIR."
            )


def _special_nodes(nodes: list[Node], plan: Plan) -> Iterator[str]:
    scripts, manifest = plan.script_writer(), plan.manifest
    wants_spare = manifest.max_refunds and not manifest.observe
    for node in nodes:
        if not node.is_dag and not is_filtered(node):
            yield f"{_about(node)} takes its submit file from a command, so it avoids no pool."
        elif wants_spare and scripts.wraps(node) and not scripts.has_spare_try(node):
            if plan.descriptions.is_local(node):
                continue
            why = "its job may have to run once" if plan.may_add_tries else "the DAG has WEAK links"
            why = "DAGMan does not retry it" if node.kind == b"FINAL" else why
            yield f"{_about(node)} gets no further try when only its POST script fails: {why}."


def _own_dagmans(texts: dict[Node, bytes]) -> Iterator[str]:
    for node, text in texts.items():
        folder = os.path.join(node.file.run_folder, node.directory)
        if why := dagman_jobs.why_unguarded(text, b" ".join(node.variables), folder):
            yield (
                f"{_about(node)} seems to start a DAG {why}, so that DAG's jobs are not guarded. "
                "Make it a SUBDAG EXTERNAL, or run `dagwarden watch --all`."
            )


def _jobs_that_run_once(texts: dict[Node, bytes]) -> Iterator[str]:
    """As far as their text shows it. The job's own ad has the last word."""
    for node, text in texts.items():
        if found := _NO_RERUN.search(text):
            line = shown(found[0].strip())
            yield f"{_about(node)} avoids excluded pools, but `{line}` rules out a second opinion."


def _descriptions(nodes: list[Node]) -> dict[Node, bytes]:
    """Each submit description, by the first node that uses it."""
    firsts: dict[object, Node] = {}
    for node in filter(is_filtered, nodes):
        firsts.setdefault(name_of(node), node)
        if len(firsts) == MOST_FILES_READ:
            break
    return {node: text_of(node) for node in firsts.values()}


def _about(node: Node) -> str:
    return f'{node.file.place(node.first)}: node "{shown(node.name)}"'
