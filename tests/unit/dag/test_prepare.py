import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagwarden.dag.guard import guard_folder, key_of, node_logs
from dagwarden.dag.guard.quoting import command_words
from dagwarden.errors import DagError
from tests.unit.dag.test_reader import seeded

SAMPLES = Path(__file__).parents[4] / "shared" / "dags"
SAMPLE_FILES = {
    "condor-splice-dirs/job_dagman_splice-N.dag": [],
    "condor-unless-exit/job_dagman_unlessexit.dag": [],
    "jobsub-dataset/dataset.dag": [],
    "osg-pinned-sites/submit.dag": [],
    "pegasus-process/process-0.dag": [],
    "gen-htcondor2-dags/dagfile.dag": ["fin.sub"],
}
UNTOUCHED = st.sampled_from(
    [
        *(b"", b"\r", b" \t", b"# caf\xe9 \\", b'vars\ta  x = "\\"1\xff"\r', b"PRIORITY a \\\n 2"),
        *(b"FUTURE-COMMAND a 1", b"Dot x.dot", b"SCRIPT HOLD a h  $JOB", b"ABORT-DAG-ON a 3"),
    ]
)
ONE_NODE = {"x.dag": "JOB a a.sub\n", "a.sub": "queue\n"}
OLD_PARSER = {"c": "DAGMAN_USE_OLD_FILE_PARSER = true\n"}


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@settings(seeded, max_examples=25)
@given(st.lists(UNTOUCHED, max_size=12))
def test_other_lines_reach_the_copy_byte_for_byte(guard, lines):
    text = b"\n".join(lines)
    copy = guard({"x.dag": b"JOB a a.sub\n" + text}).dag.read_bytes()
    assert copy.partition(b"\n")[2].startswith(text + b"\n")


def test_a_new_prepare_keeps_only_the_evidence(guard, tmp_path):
    folder = guard(ONE_NODE).folder
    (folder / "retry").mkdir()
    for name in ("evidence.json", "template.sub", "retry/a.sub"):
        (folder / name).write_text("old")
    again = guard({}, key="b" * 32)
    assert (again.folder, again.nodes, again.unprotected) == (
        guard_folder(tmp_path / "x.dag"),
        1,
        (),
    )
    assert [path.name for path, text in tree(folder).items() if text == b"old"] == ["evidence.json"]
    assert (key_of(folder), key_of(tmp_path)) == ("b" * 32, None)
    assert [scope for scope, _ in node_logs(folder)] == [""]


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        ({"x.dag": "JOB a a.sub\nRETRY b 1"}, [], 'x.dag:2: No node is named "b"'),
        ({"x.dag": "JOB a a.sub".encode("utf-16")}, [], "x.dag:1: .*byte-order mark"),
        ({"x.dag": "CONFIG a.sub\rJOB a a.sub\r"}, [], "x.dag:1: .*a lone CR"),
        ({"x.dag": "\nCONFIG absent"}, [], "x.dag:2: Cannot read the configuration"),
        ({"x.dag": "CONFIG a.sub\nCONFIG x.dag"}, [], "x.dag:2: .*already the DAG's CONFIG"),
        (
            OLD_PARSER | {"x.dag": "JOB a a.sub DIR absent\nCONFIG c"},
            [],
            "x.dag:1: The folder .*absent does not exist",
        ),
        ({"x.dag": "JOB a a.sub DIR ."}, ["-usedagdir", "x.dag"], "x.dag:1: .*DIR under"),
        ({}, ["absent.dag"], "Cannot read .*absent.dag: No such file"),
        ({}, ["."], "is not a file"),
        ({}, ["x.dag", "-dorescuefrom", "2"], "rescue002: -DoRescueFrom names a file that"),
        ({}, ["x.dag", "-remote", "elsewhere"], "another schedd"),
        ({"$(x).dag": "JOB a a.sub"}, ["$(x).dag"], "no way to spell"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(guard, tmp_path, files, arguments, message):
    folder = guard(ONE_NODE).folder
    before = tree(folder)
    with pytest.raises(DagError, match=message):
        guard(files, *arguments, key="b" * 32)
    assert tree(folder) == before
    assert list(tmp_path.glob("*.dagwarden")) == [folder]


def test_a_live_lock_is_refused_without_a_schedd(guard, tmp_path):
    command = [sys.executable, "-c", "input()", "-Lockfile", "x.dag.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as dagman:
        with pytest.raises(DagError, match=f"already runs, as process {dagman.pid}"):
            guard(ONE_NODE | {"x.dag.lock": f"PPID = 1\nPID = {dagman.pid}\n"})
        dagman.communicate(b"\n")
    with pytest.raises(DagError, match="the schedd does not say"):
        guard({})


@pytest.mark.parametrize(
    ("text", "config", "sentence"),
    [
        ("JOB b b.sub", "", 'x.dag:3: node "b" names b.sub, which does not exist'),
        (
            "FINAL z a.sub\nSCRIPT POST z p",
            "",
            'x.dag:3: node "z" gets no refund when only its POST',
        ),
        ('JOB b "make b |"', "", 'x.dag:3: node "b" takes its submit file from a command'),
        ("FUTURE a", "", "x.dag:3: FUTURE is not a command that dagwarden knows"),
        ("SCRIPT POST a p", "DAGMAN_SUBMIT_DEPTH_FIRST = True", 'x.dag:2: node "a" gets no refund'),
        ("JOB b {\nUniverse = grid\n}", "", 'x.dag:3: node "b" avoids excluded pools, but `Univ'),
        ("JOB b {\nrequirements = NumJobStarts == 0\n}", "", 'x.dag:3: node "b" avoids excluded'),
        (
            "JOB b {\nuniverse = local\nexecutable = /x/condor_dagman\narguments = -Dag y\n}",
            "",
            'x.dag:3: node "b" seems to start a DAG outside the scheduler universe',
        ),
        ("", "not a setting", "The whole DAG runs unguarded, because condor_config_val"),
    ],
)
def test_what_is_not_protected_is_listed(guard, text, config, sentence):
    prepared = guard(ONE_NODE | {"x.dag": f"CONFIG c\nJOB a a.sub\n{text}", "c": config})
    (listed,) = prepared.unprotected
    assert listed.startswith(sentence)


@pytest.mark.parametrize(
    ("text", "config", "options", "has_shim"),
    [
        ("", "", {}, True),
        ("SCRIPT PRE a p", "", {}, True),
        ("", "", {"post_shim": False}, False),
        ("SCRIPT POST a p", "", {"post_shim": False}, False),
        ("RETRY a 2 UNLESS-EXIT 3", "", {}, False),
        ("JOB b a.sub\nABORT-DAG-ON b 0", "", {}, False),
        ("JOB b a.sub\nPRIORITY b 1", "", {}, False),
        ("SCRIPT PRE a p", "DAGMAN_ALWAYS_RUN_POST = True", {}, False),
        ("", "DAGMAN_PUT_FAILED_JOBS_ON_HOLD = True", {}, False),
        ("", "DAGMAN_NODE_JOB_FAILURE_TOLERANCE = 1", {}, False),
        ("", "DAGMAN_RETRY_NODE_FIRST = True", {}, False),
        ("", "DAGMAN_SUBMIT_DEPTH_FIRST = True", {}, False),
    ],
)
def test_the_shim_is_added_only_where_it_changes_nothing(guard, text, config, options, has_shim):
    own = f"RETRY a 2\n{text}\n"
    copy = guard(ONE_NODE | {"x.dag": f"CONFIG c\nJOB a a.sub\n{own}", "c": config}, **options).dag

    kept, added = copy.read_text().split("# Added by dagwarden\n")
    assert [line.split()[:3] for line in added.splitlines()[:-1]] == has_shim * [
        ["SCRIPT", "POST", "a"]
    ]
    assert set(own.splitlines()) - set(kept.splitlines()) <= {"JOB b a.sub"}


def test_a_recovery_keeps_the_scripts_that_its_log_was_written_with(guard):
    guard(ONE_NODE)
    assert "SCRIPT POST" in guard({}, "-dorecov", "x.dag", post_shim=False).dag.read_text()
    assert "SCRIPT POST" not in guard({}, post_shim=False).dag.read_text()


def test_a_python_that_needs_the_users_environment_is_refused(guard, tmp_path, monkeypatch):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$NEEDED" ] && exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("NEEDED", "yes")
    monkeypatch.setattr(sys, "executable", str(python))

    with pytest.raises(DagError, match="starts only with your environment"):
        guard(ONE_NODE)


def test_full_rescue_files_are_an_obstacle_only_where_dagman_still_writes_them(guard, version):
    files = {"x.dag": "CONFIG c\nJOB a a.sub", "c": "DAGMAN_WRITE_PARTIAL_RESCUE = False"}
    listed = [sentence.split(",")[0] for sentence in guard(ONE_NODE | files).unprotected]
    assert listed == (["The whole DAG runs unguarded"] if version < (25, 8) else [])


def test_a_version_that_cannot_park_jobs_is_named(guard, monkeypatch):
    monkeypatch.setattr("dagwarden.dag.parse.settings._version", lambda _: (23, 0))
    (listed,) = guard(ONE_NODE).unprotected
    assert listed == "Jobs avoid excluded pools, but their refunds need HTCondor 23.8, not 23.0."


def test_a_wait_is_planned_for_the_scan_interval_that_dagman_will_use(guard, monkeypatch, version):
    monkeypatch.setenv("_CONDOR_DAGMAN_USER_LOG_SCAN_INTERVAL", "60")
    dag = "CONFIG c\nJOB a a.sub\nSCRIPT POST a p"
    files = {"x.dag": dag, "c": "DAGMAN_USER_LOG_SCAN_INTERVAL = 1"}
    (waits_in_place,) = re.findall(r",(\d) \$JOB", guard(ONE_NODE | files).dag.read_text())
    assert waits_in_place == ("1" if version >= (25, 10) else "0")


def test_the_recovery_of_a_plain_run_is_not_guarded(guard):
    log = "000 (007.000.000) 2026-01-01 00:00:00 Job submitted\n    DAG Node: a\n...\n"
    (listed,) = guard(ONE_NODE | {"x.dag.nodes.log": log}, "-dorecov", "x.dag").unprotected
    assert "recovers an unguarded run" in listed


@pytest.mark.parametrize(
    ("line", "words", "is_listed"),
    [
        ("exec condor_dagman -f -Dag y.dag", "", True),
        ("condor_submit_dag y.dag", "", True),
        ('exec condor_dagman "$@"', "-Lockfile y.lock -Dag y.dag", False),
        ('exec condor_dagman -f "$@"', "-Dag y.dag", True),
        ("# not condor_dagman", "", False),
    ],
)
def test_a_script_that_starts_a_dag_of_its_own_choice_is_listed(guard, line, words, is_listed):
    files = {"x.dag": f'JOB a a.sub DIR d\nVARS a words="{words}"', "d/run": f"#!/bin/sh\n{line}\n"}
    files["d/a.sub"] = "universe = scheduler\nexecutable = run\narguments = $(words)\nqueue\n"

    assert ("that DAG's jobs are not guarded" in "".join(guard(files).unprotected)) == is_listed


@pytest.mark.parametrize("option", [("-append", "executable=mine"), ("-insert_sub_file", "more")])
def test_an_executable_in_place_of_the_launcher_is_listed(guard, option):
    prepared = guard(ONE_NODE | {"more": "+a = 1\r\nExecutable = mine"}, "x.dag", *option)
    assert "because you set its `executable`" in prepared.unprotected[0]


def test_a_long_list_of_gaps_is_cut_short(guard):
    listed = guard({"x.dag": "".join(f"JOB n{n} {n}.sub\n" for n in range(50))}).unprotected
    assert listed[5:] == ("There are 45 more like the last.",)


def test_a_rescue_file_left_by_a_crash_is_handed_back(guard, tmp_path):
    dag = "JOB a a.sub\nJOB b a.sub\nRETRY b 2 UNLESS-EXIT -9\nSCRIPT POST ALL_NODES p"
    copy = guard(ONE_NODE | {"x.dag": dag}).dag
    written = "DONE a\nRETRY a 10\nRETRY b 12 UNLESS-EXIT -9\n"
    Path(f"{copy}.rescue001").write_text(written)
    guard({})
    assert (tmp_path / "x.dag.rescue001").read_text() == "DONE a\nRETRY b 2 UNLESS-EXIT -9\n"


@settings(seeded, max_examples=60)
@given(st.text(" '\"\\$`*?;&|(){}<>#~!aé", min_size=1))
def test_any_path_survives_dagmans_splitting_at_blanks(word):
    command = [*command_words("/usr/bin/printf", "[%s]", word).split(), b"*"]
    assert subprocess.check_output(command) == os.fsencode(f"[{word}][*]")


@pytest.mark.skipif(not SAMPLES.exists(), reason="the samples are kept outside the repository")
@pytest.mark.parametrize(("name", "lacking"), SAMPLE_FILES.items())
def test_each_sample_is_guarded_or_told_what_it_lacks(guard, tmp_path, name, lacking):
    sample, _, dag = name.partition("/")
    folder = shutil.copytree(SAMPLES / sample, tmp_path / sample)
    prepared = guard({}, dag, folder=folder)
    assert re.findall(r"names (\S+), which", " ".join(prepared.unprotected)) == lacking
    copies = b"".join(tree(prepared.folder / "root").values())
    assert len(re.findall(rb'(?m)^JOB .*filter\.awk .* \|"', copies)) > 0


def test_the_guard_folder_keeps_format_2(guard):
    prepared = guard(ONE_NODE | {"x.dag": "JOB a a.sub\nRETRY a 3\nSCRIPT POST a p $RETRY"})
    root = prepared.folder / "root"
    assert " ".join(sorted(os.listdir(prepared.folder))) == "condor_dagman guard.json lib root"
    assert " ".join(sorted(os.listdir(root))) == (
        "budgets condor_dagman condor_submit copy dagman.config filter.awk job job.sub ledgers "
        "nodes.log parts post.py progress saves script.sh services"
    )
    assert " ".join(json.loads((prepared.folder / "guard.json").read_text())) == (
        "key folder pool_attribute host_attribute max_refunds observe post_shim park_seconds "
        "job_fault_exit_codes heartbeat spool endpoint revive python dagman use_dag_dir format"
    )
    assert (root / "budgets").read_text() == "dagwarden-budgets 1\na 3 10 0"
    assert prepared.dag.read_text().splitlines()[-4:-1] == [
        "RETRY a 13",
        f"SCRIPT PRE a /bin/sh {root}/script.sh pre 61 3 1 $RETRY  --",
        f"SCRIPT DEFER 214 3 POST a /bin/sh {root}/script.sh post 61 3 1 $RETRY $RETURN "
        "10,0,0,0,0,214,0,20,120,0 $JOB $JOBID $DAG_STATUS -- p :dagwarden-retry:",
    ]


def test_no_copy_of_the_users_text_is_for_others_to_read(guard):
    dag = "INCLUDE part.dag\nJOB secret {\narguments = secret\n}\nSERVICE secret2 a.sub\n"
    files = {"x.dag": dag, "part.dag": "# secret\n", "x.dag.rescue001": "DONE secret\n"}

    copies = [
        path for path, text in tree(guard(files).folder / "root").items() if b"secret" in text
    ]

    assert len(copies) >= 6
    assert {path.stat().st_mode & 0o777 for path in copies} == {0o600}
