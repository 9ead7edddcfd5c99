"""condor_submit_dag's options and DAGMan's settings, and the DAGs that DAGMan refuses."""

import re

import pytest

from dagwarden.demo.pool import sites
from dagwarden.state.registry import Registry
from tests.e2e.differential.comparison import Case
from tests.e2e.differential.workspace import JOB, QUICK, Workspace, exit_codes, home_of

FAILING = 'JOB a job.sub\nJOB b job.sub\nVARS b end="3"\nRETRY b 1\nPARENT a CHILD b\n'
RESCUED = {"x.dag.rescue001": "DONE a\nRETRY b 2\n", "x.dag.rescue002": "DONE a\nRETRY b 0\n"}
IN_FOLDERS = {
    "one/x.dag": FAILING + "CONFIG own.config\nSUBDAG EXTERNAL s deep/y.dag\n",
    "one/own.config": "DAGMAN_MAX_JOBS_SUBMITTED = 2\n",
    "one/job.sub": "up = ..\n" + JOB + "queue\n",
    "one/deep/y.dag": "CONFIG y.config\nJOB y job.sub\n",
    "one/deep/y.config": "DAGMAN_MAX_JOBS_SUBMITTED = 3\n",
    "one/deep/job.sub": "up = ../..\n" + JOB + "queue\n",
    "two/x.dag": "JOB a job.sub\nSCRIPT POST a ../act post:two 0 $JOB\n",
    "two/job.sub": "up = ..\n" + JOB + "queue\n",
}
CONFIGURED = {
    "own.config": "DAGMAN_DEFAULT_NODE_LOG = @(DAG_DIR)/@(DAG_FILE).events\n"
    "DAGMAN_RESET_RETRIES_UPON_RESCUE = false\nDAGMAN_USE_STRICT = 2\n"
    "DAGMAN_ALWAYS_RUN_POST = true\nDAGMAN_DEFAULT_APPEND_VARS = true\n"
}
PARTLY_SPENT = (
    'JOB c job.sub\nVARS c end="3,4" +Requirements="true"\nRETRY c 5 UNLESS-EXIT 4\n'
    "JOB d job.sub\nSCRIPT PRE d act pre:d 1\nSCRIPT POST d act post:d 0 $RETURN\n"
)
SAVING = (
    FAILING + "SAVE_POINT_FILE b\nJOB c job.sub\nPARENT a CHILD c\nSAVE_POINT_FILE c ./c.save\n"
)
SUB_DAG = "CONFIG c\nSUBDAG EXTERNAL s y.dag\n"
OWN_DAGMAN = {
    "mine": '#!/bin/sh\n./act dagman 0 > /dev/null 2>&1\nexec condor_dagman "$@"\n',
    "c": "DAGMAN_GENERATE_SUBDAG_SUBMITS = false\n",
    "y.dag": FAILING,
}
UNMUNGED = {
    "c": "DAGMAN_MUNGE_NODE_NAMES = false\nDAGMAN_RESET_RETRIES_UPON_RESCUE = false\n",
    "y.dag": 'JOB c job.sub\nVARS c end="3,4"\nRETRY c 3 UNLESS-EXIT 4\n',
}
# Sub-DAGs are told the number of the file that -RescueFile names.
RESCUED_INSIDE = RESCUED | {
    "y.dag": "JOB c job.sub\nJOB d job.sub\n",
    "y.dag.rescue001": "DONE c\n",
    "y.dag.rescue002": "DONE d\n",
}
# The guard cannot read these, or its copy would mend them. Each has the line that it names.
REFUSED = {
    "byte-order-mark": ("\ufeffJOB a job.sub\n", 1),
    "unknown-node": ("JOB a job.sub\nRETRY A 1\n", 2),
    "no-script": ("JOB a job.sub\n\nSCRIPT POST a\n", 3),
    "negative-retry": ("JOB a job.sub\nRETRY a -1\n", 2),
    "open-block": ("JOB a {\nexecutable = act\n", 1),
    "no-include": ("JOB a job.sub\nINCLUDE absent.dag\n", 2),
}
LEFT_TO_DAGMAN = {
    "twice": "JOB a job.sub\nJOB a job.sub\n",
    "reserved": "JOB child job.sub\n",
    "plus": "JOB a+b job.sub\n",
    "unknown-child": "JOB a job.sub\nPARENT a CHILD A\n",
    "unknown-command": "JOB a job.sub\nFUTURE a\n",
    "final-retry": "JOB a job.sub\nFINAL z job.sub\nRETRY z 1\nSCRIPT POST z act p 0\n",
    "final-in-splice": "JOB a job.sub\nSPLICE s y.dag\n",
    "open-quote": 'JOB a job.sub\nVARS a x="1\n',
    "stray-word": "JOB a job.sub # comment\n",
    "bad-stream": "JOB a job.sub\nSCRIPT DEBUG log BOTH POST a act p 0\n",
    "nested-job": "JOB a y.dag.condor.sub\n",
    "rejected": "JOB a job.sub\nREJECT\n",
}


def test_options_keep_their_effect(start_comparison):
    comparison = start_comparison()
    runs = comparison.check(
        Case("several", FAILING, 1, {"y.dag": FAILING}, ("-maxj", "2", "x.dag", "y.dag")),
        Case("usedagdir", None, 1, IN_FOLDERS, ("-usedagdir", "one/x.dag")),
        Case("usedagdir-several", None, 1, IN_FOLDERS, ("-use", "two/x.dag", "one/x.dag")),
        Case("config-line", f"CONFIG own.config\n{FAILING}{PARTLY_SPENT}", 1, CONFIGURED),
        Case("config-flag", PARTLY_SPENT, 1, CONFIGURED, ("-config", "own.config", "x.dag")),
        Case("rescued", FAILING, 1, RESCUED),
        Case("rescued-from", FAILING, 1, RESCUED, ("-DoRescueFrom", "1", "x.dag")),
        Case("forced", FAILING, 1, RESCUED, ("-f", "-batch-name", "my run", "x.dag")),
        Case("own-dagman", SUB_DAG, 1, OWN_DAGMAN, ("-dagman", "./mine", "-do_recurse", "x.dag")),
        Case("unmunged", "CONFIG c\n" + FAILING, 1, UNMUNGED, ("x.dag", "y.dag")),
        Case("ignored", FAILING, 1, {}, ("-DryRun", "-Dot", "-Lockfile", "job.sub", "x.dag")),
        Case("saving", SAVING, 1),
        Case(
            "loading",
            FAILING,
            1,
            {"save_files/b.save": "DONE a\nRETRY b 2\n"},
            ("-load_save", "b.save", "x.dag"),
        ),
    )
    for guarded in runs:
        assert guarded["own-dagman"].calls("dagman") == 2
        assert guarded["rescued"].calls("job:b") == 1
        assert guarded["rescued-from"].calls("job:b") == 3


def test_what_dagman_refuses_is_refused_and_runs_nothing(start_pool):
    access_point = start_pool(sites(1, 2), QUICK)
    plain, guarded = {}, {}
    for name, text in (LEFT_TO_DAGMAN | {n: text for n, (text, _) in REFUSED.items()}).items():
        files = {"x.dag": text, "y.dag": "FINAL z job.sub\n"}
        plain[name] = Workspace(access_point, f"{name}/plain", files)
        plain[name].submitted = plain[name].run("condor_submit_dag", "x.dag", check=False)
        guarded[name] = Workspace(access_point, f"{name}/guarded", files)
        guarded[name].submitted = guarded[name].guard("x.dag", check=False)

    assert 0 not in exit_codes(access_point).values()

    assert [name for name in plain if plain[name].trace() or guarded[name].trace()] == []
    for name, (_, line) in REFUSED.items():
        assert guarded[name].submitted.stderr.startswith(f"x.dag:{line}: "), name
        assert not (guarded[name].folder / "x.dag.dagwarden").exists()
    for name in LEFT_TO_DAGMAN:
        assert complaints(guarded[name]) == complaints(plain[name]) != [], name


def complaints(workspace):
    """What condor_submit_dag has said or, if that let it pass, DAGMan. Less the place."""
    said = workspace.submitted.stderr
    if not workspace.submitted.returncode:
        said = (workspace.folder / "x.dag.dagman.out").read_text().partition("Parsing 1")[2]
    lines = re.findall(r"(?i)\b(?:error\b|rejected).*", re.sub(r"\S*\.dag(:\d+)?", "FILE", said))
    return [line for line in lines if "' '" not in line]  # that one quotes a call of condor_rm


def test_a_named_rescue_file_retires_the_later_ones(start_comparison, version):
    if version < (25, 6):
        pytest.skip("-RescueFile came with HTCondor 25.6")
    comparison = start_comparison()
    nested = FAILING + "SUBDAG EXTERNAL s y.dag\n"
    renamed = RESCUED | {"mine.rescue": "DONE a\n"}
    runs = comparison.check(
        Case("numbered", nested, 1, RESCUED_INSIDE, ("-RescueFile", "x.dag.rescue001", "x.dag")),
        Case("renamed", FAILING, 1, renamed, ("-RescueFile", "mine.rescue", "x.dag")),
    )
    for guarded in runs:
        numbered = guarded["numbered"]
        assert [numbered.calls(f"job:{node}") for node in "abcd"] == [0, 3, 0, 1]
        retired = sorted(path.name for path in numbered.folder.glob("*.old"))
        assert retired == ["x.dag.rescue002.old", "y.dag.rescue002.old"]


def test_terse_prints_only_the_id_and_setup_only_runs_nothing(start_pool, version):
    if version < (25, 14):
        pytest.skip("-terse came with HTCondor 25.14")
    access_point = start_pool(sites(1, 2), QUICK)
    plain, guarded = (Workspace(access_point, n, {"x.dag": FAILING}) for n in ("plain", "guarded"))
    arguments = ("-terse", "-SetupOnly", "x.dag")
    expected = plain.run("condor_submit_dag", *arguments).stdout
    printed = access_point.dagwarden("submit", *arguments, cwd=guarded.folder).stdout
    assert re.sub(r"\d+", "N", printed) == re.sub(r"\d+", "N", expected)
    cluster = int(re.findall(r"\d+", printed)[0])
    assert [each.cluster for each in Registry(home_of(access_point)).all()] == [cluster]
    assert list(exit_codes(access_point).values()) == [0, 0]
    assert plain.trace() == guarded.trace() == []
