"""Runs each case plain and guarded, all side by side on one pool.

Guarded with no refunds, it is exactly alike. By default it is alike but for the extra runs.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter

from dagwarden.dag.guard import node_logs
from tests.e2e.differential.workspace import Workspace, exit_codes

AVOIDED = "pool0"
# What the service writes, with the include of a file that seldom exists.
TEMPLATE = f"""\
DagwardenEpoch = 7
MY.DagwardenAvoid = TARGET.GLIDEIN_Site =?= "{AVOIDED}"
include ifexist : $(DagwardenFolder)/retry/$(DagwardenScope)$(JOB).sub
"""
REFUNDS = (0, 10)
LOCAL_UNIVERSES = (7, 12)
by_cluster = itemgetter("ClusterId")


@dataclass
class Case:
    name: str
    dag: str | None
    exit_code: int
    files: dict = field(default_factory=dict)
    arguments: tuple = ("x.dag",)
    options: dict = field(default_factory=dict)
    outputs: tuple = ()  # further files that must come out the same


class Comparison:
    def __init__(self, access_point):
        self.access_point = access_point
        self.plain = {}

    def check(self, *cases):
        """Returns the guarded workspaces by their case's name, once for each of REFUNDS."""
        guarded = {refunds: {} for refunds in REFUNDS}
        for case in cases:
            self.plain[case.name] = self._submit(case, None)
            for refunds in REFUNDS:
                guarded[refunds][case.name] = self._submit(case, refunds)
        self.ended = exit_codes(self.access_point)
        self.jobs = self.access_point.history("true")
        for case in cases:
            for refunds in REFUNDS:
                self._compare(case, guarded[refunds][case.name], refunds)
        return list(guarded.values())

    def _compare(self, case, workspace, refunds):
        plain, guarded = (
            _outcome(each, case, self.ended[each.cluster])
            for each in (self.plain[case.name], workspace)
        )
        assert plain["exit code"] == case.exit_code, case.name
        assert plain["trace"], case.name
        assert max(workspace.reruns().values(), default=0) <= min(refunds, 2), case.name
        if refunds:
            _drop_spare_tries(guarded, plain, case)
        assert guarded == plain, (case.name, refunds)
        self._check_protection(workspace, case)

    def jobs_of(self, workspace):
        """The ads of the node jobs that were meant for a pool."""
        mine = [ad for ad in self.jobs if f"{ad['Iwd']}/".startswith(f"{workspace.folder}/")]
        return [ad for ad in mine if ad["JobUniverse"] not in LOCAL_UNIVERSES]

    def _submit(self, case, refunds):
        """None: plain."""
        files = {"x.dag": case.dag, **case.files} if case.dag else case.files
        name = "plain" if refunds is None else f"guarded{refunds}"
        workspace = Workspace(self.access_point, f"{case.name}/{name}", files)
        workspace.originals = {name: text.encode() for name, text in files.items()}
        if refunds is None:
            workspace.cluster = workspace.submit_plain(*case.arguments)
        else:
            options = {"max_refunds": refunds} | case.options
            workspace.cluster = workspace.submit(*case.arguments, template=TEMPLATE, **options)
        return workspace

    def _check_protection(self, workspace, case):
        """Failing open would pass the comparison, so see that each job was guarded."""
        jobs = self.jobs_of(workspace)
        assert jobs, case.name
        (guard_folder,) = workspace.folder.rglob("*.dagwarden")
        logs = "".join(path.read_text() for _, path in node_logs(guard_folder) if path.exists())
        # A sub-DAG that is retried starts its log anew.
        latest = {ad["DAGManNodesLog"]: ad["DAGManJobId"] for ad in sorted(jobs, key=by_cluster)}
        for ad in jobs:
            place = (case.name, ad["DAGNodeName"])
            assert ad.get("DagwardenDag") == workspace.key, place
            assert ("DagwardenAvoid" in ad["Requirements"]) != case.options.get("observe", False)
            pool = ad.get("MachineAttrGLIDEIN_Site0")
            assert pool != AVOIDED or case.options.get("observe"), place
            if ad["NumJobStarts"] and ad["DAGManJobId"] == latest[ad["DAGManNodesLog"]]:
                start = rf"001 \({ad['ClusterId']:03}\.{ad['ProcId']:03}.*\n(\t.*\n)*"
                assert re.search(rf'{start}\tGLIDEIN_Site = "{pool}"\n(\t.*\n)*\tMachine = ', logs)
        for name, text in workspace.originals.items():
            if not re.search("edited|rescue", name):
                assert (workspace.folder / name).read_bytes() == text


def _outcome(workspace, case, exit_code):
    folder = workspace.folder
    names = [str(path.relative_to(folder)) for path in folder.rglob("*")]
    names = sorted(name for name in names if ".dagwarden" not in name)
    return {
        "exit code": exit_code,
        "trace": sorted(re.sub(r"\b\d+\.(\d+)\b", r"id.\1", line) for line in workspace.trace()),
        "files": names,
        "rescue": {n: workspace.statements(n) for n in names if re.search(r"\.(rescue|save)", n)},
        "counts": {n: _node_counts(folder / n) for n in names if n.endswith(".metrics")},
        "errors": {n: (folder / n).read_text() for n in names if n.endswith(".lib.err")},
        "outputs": {n: _without_headings(folder / n) for n in case.outputs},
    }


def _drop_spare_tries(guarded, plain, case):
    """Each repeats its node's last try."""
    extra = Counter(guarded["trace"]) - Counter(plain["trace"])
    assert extra.keys() <= set(plain["trace"]), case.name
    assert all(n <= plain["trace"].count(line) for line, n in extra.items()), case.name
    guarded["trace"] = sorted((Counter(guarded["trace"]) - extra).elements())
    for outcome in (guarded, plain):
        for counts in outcome["counts"].values():
            for name in ("jobs_submitted", "jobs_failed", "jobs_succeeded"):
                counts.pop(name, None)


def _node_counts(metrics):
    counts = json.loads(metrics.read_text())
    return {name: n for name, n in counts.items() if re.search("jobs|nodes|(?i:status)", name)}


def _without_headings(path):
    """The heading that SCRIPT DEBUG writes holds the time and our command."""
    return [line for line in path.read_text().splitlines() if not line.startswith("***")]
