import json
import os
import re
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

UNTOUCHED = st.sampled_from(
    [
        *(b"", b"\r", b" \t", b"# caf\xe9 \\", b'vars\ta  x = "\\"1\xff"\r', b"PRIORITY a \\\n 2"),
        *(b"FUTURE-COMMAND a 1", b"Dot x.dot", b"SCRIPT HOLD a h  $JOB", b"ABORT-DAG-ON a 3"),
    ]
)
ONE_NODE = {"x.dag": "JOB a a.sub\n", "a.sub": "queue\n"}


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
            'x.dag:3: node "z" gets no further try when only its POST',
        ),
        ('JOB b "make b |"', "", 'x.dag:3: node "b" takes its submit file from a command'),
        (
            "JOB b {\nmax_retries = 0\n}\nSCRIPT POST b p",
            "",
            'x.dag:3: node "b" gets no further try',
        ),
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
    written = "DONE a\nRETRY a 1 UNLESS-EXIT 214\nRETRY b 3 UNLESS-EXIT -9\n"
    Path(f"{copy}.rescue001").write_text(written)
    guard({})
    assert (tmp_path / "x.dag.rescue001").read_text() == "DONE a\nRETRY b 2 UNLESS-EXIT -9\n"


@settings(seeded, max_examples=60)
@given(st.text(" '\"\\$`*?;&|(){}<>#~!aé", min_size=1))
def test_any_path_survives_dagmans_splitting_at_blanks(word):
    command = [*command_words("/usr/bin/printf", "[%s]", word).split(), b"*"]
    assert subprocess.check_output(command) == os.fsencode(f"[{word}][*]")


JOB = "executable = work\nrequirements = OpSysMajorVer == 9\nqueue\n"
STYLES = {
    "splices in folders": (
        {
            "x.dag": "SPLICE l half.dag DIR l\nSPLICE r half.dag DIR r\nPARENT l CHILD r",
            "l/half.dag": "JOB a j.sub\nSPLICE deep leaf.dag DIR d\nPARENT a CHILD deep\n",
            "l/d/leaf.dag": "JOB b j.sub\n",
            "r/half.dag": "JOB a j.sub DIR ../l\n",
            "l/j.sub": JOB,
            "l/d/j.sub": JOB,
        },
        3,
        [],
    ),
    "by hand, in any case, with no last newline": (
        {
            "x.dag": "Job\ta j.sub\njob b j.sub\nRetry a 3 Unless-Exit 2\nScript Post b ok $RETURN",
            "j.sub": JOB,
        },
        2,
        [],
    ),
    "a planner's, with scripts and limits on each node": (
        {
            "x.dag": "MAXJOBS stage 2\n"
            + "".join(
                f"JOB {n} 00/{n}.sub\nSCRIPT POST {n} /opt/check -r $RETURN /runs/{n}.out\n"
                f'RETRY {n} 1\nVARS {n} +Try="$(RETRY)"\nPRIORITY {n} 10\nCATEGORY {n} stage\n'
                for n in ("fetch", "fit")
            )
            + "PARENT  fetch CHILD fit\n",
            "00/fetch.sub": JOB,
            "00/fit.sub": JOB,
        },
        2,
        [],
    ),
    "a library's, with one file yet to be written": (
        {
            "x.dag": "# BEGIN\nJOB fit:0 j.sub\nJOB fit:1 j.sub\nJOB __JOIN__:0 none.sub NOOP\n"
            'VARS fit:0 site="\\"A\\""\nPARENT fit:0 fit:1 CHILD __JOIN__:0\nFINAL end end.sub\n',
            "j.sub": JOB,
            "none.sub": "",
        },
        3,
        ["end.sub"],
    ),
}


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_dag_is_guarded_or_told_what_it_lacks(guard, style):
    files, jobs, lacking = STYLES[style]

    prepared = guard(files)

    assert [re.findall(r"names (\S+), which", each) for each in prepared.unprotected] == [
        [name] for name in lacking
    ]
    copies = b"\n".join(tree(prepared.folder / "root").values())
    assert len(re.findall(rb'(?m)^(JOB|FINAL) .*filter\.awk .* \|"', copies)) == jobs


@pytest.mark.parametrize(
    "line", ["requirements = Memory > 1", "+Requirements = true", "# requirements = NumJobStarts"]
)
def test_plain_requirements_rule_out_no_second_opinion(guard, line):
    files = {
        "x.dag": "JOB a a.sub\nSCRIPT POST a p",
        "a.sub": f"{line}\nrank = NumJobStarts\nqueue",
    }

    assert guard(files).unprotected == ()


def added_lines(guard, dag, text="", **options):
    copy = guard({"x.dag": f"JOB a a.sub\n{dag}", "a.sub": f"{text}\nqueue"}, **options).dag
    return copy.read_text().split("# Added by dagwarden\n")[1].splitlines()[:-1]


@pytest.mark.parametrize("options", [{"max_refunds": 0}, {"observe": True}])
def test_with_no_refunds_no_retry_is_raised_and_no_pre_script_is_touched(guard, options):
    dag = "RETRY a 2\nSCRIPT PRE a before $RETRY\nSCRIPT POST a after"

    (line,) = added_lines(guard, dag, **options)

    assert line.startswith("SCRIPT POST a ")


@pytest.mark.parametrize(
    ("text", "lines", "has_spare"),
    [
        ("", "", True),
        ("max_retries = 1", "", True),
        ("max_retries = 05", "", True),
        ("# max_retries = 0", "", True),
        ("periodic_hold = NumJobStarts > 10", "", True),
        ("output = out\ntransfer_input_files = osdf:///in", "", True),
        ("Max_Retries=0\r", "", False),
        ("", 'VARS a max_retries="0"', False),
        ("retry_until = 3", "", False),
        ("requirements = NumJobStarts == 0", "", False),
        ("periodic_remove = JobStatus == 1 && NumJobStarts > 0", "", False),
        ("+PeriodicHold = NumShadowStarts >= 2", "", False),
        ("output_destination = osdf:///out", "", False),
        ('transfer_output_remaps = "a = osdf:///a"', "", False),
        ("", "RETRY a 2147483647", False),
    ],
)
def test_a_job_that_may_have_to_run_once_gets_no_spare_try(guard, text, lines, has_spare):
    added = added_lines(guard, f"SCRIPT POST a p\n{lines}", text)

    assert [line for line in added if line.startswith("RETRY")] == has_spare * [
        "RETRY a 1 UNLESS-EXIT 214"
    ]


def test_a_node_whose_submit_file_is_missing_gains_no_post_script_to_take_the_blame(guard):
    added = added_lines(guard, 'JOB b absent.sub\nJOB c {\n}\nJOB d "make d |"\nJOB e a.sub DIR e')

    assert [line.split()[2] for line in added] == ["a", "c", "d"]


def test_a_job_on_the_access_point_gets_no_spare_try_and_no_notice(guard):
    prepared = guard({"x.dag": "JOB a a.sub\nSCRIPT POST a p", "a.sub": "Universe = local\nqueue"})

    assert ("RETRY a" in prepared.dag.read_text(), prepared.unprotected) == (False, ())


def test_a_recovery_goes_by_the_submit_files_as_the_first_start_found_them(guard, tmp_path):
    dag = "JOB a a.sub\nJOB b b.sub\nJOB c c.sub\nSCRIPT POST c p"
    first = guard({"x.dag": dag, "a.sub": "queue", "c.sub": "queue"}).dag.read_text()
    (tmp_path / "a.sub").rename(tmp_path / "b.sub")
    (tmp_path / "c.sub").write_text("max_retries = 0")

    assert [guard({}, "-dorecov", "x.dag").dag.read_text() for _ in range(2)] == [first, first]
    added = guard({}).dag.read_text().split("# Added by dagwarden\n")[1]
    assert re.findall(r"(?m)^(?:RETRY|SCRIPT POST) \w", added) == ["SCRIPT POST b", "SCRIPT POST c"]


def test_a_retry_for_all_nodes_is_raised_only_on_those_with_a_post_script(guard):
    added = added_lines(guard, "JOB b a.sub\nRETRY ALL_NODES 2\nSCRIPT POST a p")

    retries = [line for line in added if line.startswith("RETRY")]
    assert retries == ["RETRY a 3 UNLESS-EXIT 214", "RETRY b 2"]


def test_the_guard_folder_keeps_format_3(guard):
    prepared = guard(ONE_NODE | {"x.dag": "JOB a a.sub\nRETRY a 3\nSCRIPT POST a p $RETRY"})
    root = prepared.folder / "root"
    assert (
        " ".join(sorted(os.listdir(prepared.folder)))
        == "condor_dagman descriptions guard.json lib root"
    )
    assert (prepared.folder / "descriptions/root").read_text() == "dagwarden-descriptions 1"
    assert " ".join(sorted(os.listdir(root))) == (
        "budgets condor_dagman condor_submit copy dagman.config failed_pre filter.awk job job.sub "
        "nodes.log parts post.py progress saves script.sh services"
    )
    assert " ".join(json.loads((prepared.folder / "guard.json").read_text())) == (
        "pool_attribute host_attribute trait_attributes max_refunds park_seconds long_run_seconds "
        "job_fault_exit_codes job_fault_hold_codes pool_fault_hold_codes site "
        "key observe post_shim spool endpoint revive folder python dagman use_dag_dir format"
    )
    assert (root / "budgets").read_text() == "dagwarden-budgets 1\na 3 1 0"
    assert prepared.dag.read_text().splitlines()[-4:-1] == [
        "# Added by dagwarden",
        "RETRY a 4 UNLESS-EXIT 214",
        f"SCRIPT POST a /bin/sh {root}/script.sh post 3 $RETRY 214 215 0,0 $RETURN $JOB $JOBID "
        "-- p :dagwarden-retry:",
    ]


def test_no_copy_of_the_users_text_is_for_others_to_read(guard):
    dag = "INCLUDE part.dag\nJOB secret {\narguments = secret\n}\nSERVICE secret2 a.sub\n"
    files = {"x.dag": dag, "part.dag": "# secret\n", "x.dag.rescue001": "DONE secret\n"}

    copies = [
        path for path, text in tree(guard(files).folder / "root").items() if b"secret" in text
    ]

    assert len(copies) >= 6
    assert {path.stat().st_mode & 0o777 for path in copies} == {0o600}
