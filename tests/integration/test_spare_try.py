"""A node that has its own POST script, from its first try to its last, by the copy's real lines."""

import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

from dagwarden.files import replace_file
from tests.unit.dag.conftest import guard  # noqa: F401 (a fixture)

SUBMIT_FAILED, REMOVED, PRE_FAILED, STOP = -1001, -1002, -1004, 214
# It writes down its call, and ends with the next of its results. The last one repeats.
SCRIPT = """#!/bin/sh
echo "${0##*/}" "$@" >>calls
read -r result rest <"$0.results"
[ "$rest" ] && echo "$rest" >"$0.results"
[ "$result" -lt 0 ] && kill "$result" $$
exit "$result"
"""
PRE, POST = "SCRIPT PRE a pre $RETRY", "SCRIPT POST a post $RETRY"


class Ending(NamedTuple):
    result: int
    jobs: int
    calls: str
    aborts: bool = False


class Dagman:
    """What DAGMan does with the lines of node a."""

    def __init__(self, folder, prepare):
        self.folder, self.prepare, self.id = folder, prepare, "5.0"

    def guard(self, *lines, **options):
        files = {"x.dag": "\n".join(["JOB a a.sub", POST, *lines]), "a.sub": "queue"}
        self.guarded = self.prepare(files, **options)
        return self

    def find(self, pattern):
        found = re.findall(f"(?m)^{pattern}", self.guarded.dag.read_text())
        return found[-1] if found else None

    def script(self, kind, retry, job_result=0):
        if not (line := self.find(rf"SCRIPT (?:DEFER (\d+) \d+ )?{kind} a (.*)")):
            return 0
        macros = {"$RETRY": retry, "$RETURN": job_result, "$JOB": "a", "$JOBID": f"{7 + retry}.0"}
        words = [str(macros.get(word, word)) for word in line[1].split()]
        words[0] = self.folder / words[0]
        for _ in range(5):
            done = subprocess.run(words, cwd=self.folder, env={"CONDOR_ID": self.id})
            if str(done.returncode) != line[0]:
                return done.returncode
        raise AssertionError("It defers for ever.")

    def will(self, **results):
        (self.folder / "calls").write_text("")
        for name, codes in results.items():
            replace_file(self.folder / name, SCRIPT, mode=0o755)
            (self.folder / f"{name}.results").write_text(" ".join(map(str, codes)) + "\n")

    def calls(self):
        return ", ".join((self.folder / "calls").read_text().splitlines())

    def run(self, post, pre=(0,), job=0):
        self.will(post=post, pre=pre)
        retries, unless = self.find(r"RETRY a (\d+)(?: UNLESS-EXIT (\S+))?") or (0, "")
        abort_on, jobs = self.find(r"ABORT-DAG-ON a (\S+)"), 0
        for retry in range(int(retries) + 1):
            if not (result := self.script("PRE", retry)):
                jobs, result = jobs + 1, self.script("POST", retry, job)
            if str(result) in ("0", unless, abort_on):
                break
        return Ending(result, jobs, self.calls(), str(result) == abort_on)


@pytest.fixture
def dagman(guard, tmp_path):  # noqa: F811
    return Dagman(tmp_path, guard)


@pytest.fixture(params=["with the shim", "without our Python"])
def run(request, dagman):
    def guard_and_run(*lines, post, pre=(0,), job=0, **options):
        dagman.guard(*lines, **options)
        if request.param == "without our Python":
            shutil.rmtree(dagman.guarded.folder / "lib")
        return dagman.run(post, pre, job)

    return guard_and_run


def test_a_node_that_succeeds_runs_once(run):
    assert run(PRE, post=[0], job=3) == Ending(0, 1, "pre 0, post 0")


def test_a_failure_that_only_the_post_sees_gets_one_more_try(run):
    assert run(post=[1, 0]) == Ending(0, 2, "post 0, post 0")


def test_there_is_one_spare_try_over_all_retries_and_scripts_see_the_last_retry_again(run):
    calls = "pre 0, post 0, pre 1, post 1, pre 1, post 1"
    assert run("RETRY a 1", PRE, post=[3, 4, 5]) == Ending(5, 3, calls)


def test_with_no_refunds_a_node_has_its_own_tries_and_its_own_results(run):
    ending = run("RETRY a 1", post=[STOP], job=REMOVED, max_refunds=0)
    assert ending == Ending(STOP, 2, "post 0, post 1")


@pytest.mark.parametrize("job", [REMOVED, PRE_FAILED, 42])
def test_a_final_result_of_the_job_leaves_out_the_spare_try_but_none_of_the_users(run, job):
    ending = run("RETRY a 1", post=[1], job=job, job_fault_exit_codes=(42,))
    assert ending == Ending(STOP, 2, "post 0, post 1")


@pytest.mark.parametrize("job", [4, 2, 142, -42])
def test_a_result_that_only_resembles_a_final_one_is_not_final(run, job):
    assert run(post=[1], job=job, job_fault_exit_codes=(42,)).jobs == 2


def test_a_post_script_may_still_forgive_a_final_result(run):
    assert run(post=[0], job=REMOVED) == Ending(0, 1, "post 0")


@pytest.mark.parametrize(("post", "job"), [(3, 0), (1, REMOVED)])
def test_the_users_unless_exit_stops_the_spare_try_too(run, post, job):
    assert run("RETRY a 0 UNLESS-EXIT 3", post=[post], job=job) == Ending(3, 1, "post 0")


@pytest.mark.parametrize(("post", "job"), [(-9, 0), (1, REMOVED)])
def test_unless_exit_may_be_a_signal(dagman, post, job):
    assert dagman.guard("RETRY a 0 UNLESS-EXIT -9").run([post], job=job) == Ending(-9, 1, "post 0")


@pytest.mark.parametrize("job", [0, REMOVED])
@pytest.mark.parametrize("code", [3, STOP])
def test_abort_dag_on_gets_its_code_at_once(run, code, job):
    assert run(f"ABORT-DAG-ON a {code}", post=[code], job=job) == Ending(code, 1, "post 0", True)


@pytest.mark.parametrize(
    "lines",
    [
        f"ABORT-DAG-ON a {STOP}",
        f"SCRIPT DEFER {STOP} 1 POST a post",
        "RETRY a 0 UNLESS-EXIT 3\nABORT-DAG-ON a 3",
        "RETRY a 0 UNLESS-EXIT 3\nSCRIPT DEFER 3 1 POST a post",
        "RETRY a 0 UNLESS-EXIT 256",
        f"RETRY a 0 UNLESS-EXIT {REMOVED}",
    ],
)
def test_a_removed_node_fails_with_no_code_that_means_more(run, lines):
    ending = run(lines, post=[1], job=REMOVED)

    assert (ending.jobs, ending.aborts, ending.result > 0) == (1, False, True)


@pytest.mark.parametrize("abort_on", range(STOP + 1, STOP + 5))
def test_a_post_script_that_happens_on_our_code_keeps_its_tries(run, abort_on):
    ending = run("RETRY a 1", f"ABORT-DAG-ON a {abort_on}", post=[STOP])
    assert ending == Ending(STOP, 3, "post 0, post 1, post 1")


def test_a_pre_script_that_happens_on_our_code_keeps_its_tries(run):
    ending = run("RETRY a 1", PRE, pre=[STOP], post=[0])
    assert ending == Ending(STOP, 0, "pre 0, pre 1")


def test_pre_skip_gets_its_code(dagman):
    dagman.guard(PRE, f"PRE_SKIP a {STOP}").will(pre=[STOP])

    assert dagman.script("PRE", 0) == STOP


def test_a_deferral_is_no_try(run):
    lines = "SCRIPT DEFER 5 1 PRE a pre", "SCRIPT DEFER 4 1 POST a post"
    ending = run(*lines, pre=[5, 0], post=[4, 1], job=REMOVED)
    assert ending == Ending(STOP, 1, "pre, pre, post, post")


def test_a_pre_script_that_has_used_up_the_retries_does_not_run_again(run):
    assert run("RETRY a 1", PRE, pre=[3, 4, 0], post=[0]) == Ending(4, 0, "pre 0, pre 1")


def test_a_pre_scripts_signal_is_repeated(dagman):
    assert dagman.guard(PRE).run(pre=[-15, 0], post=[0]) == Ending(-15, 0, "pre 0")


def test_an_early_failure_of_the_pre_script_costs_no_spare_try(run):
    assert run("RETRY a 1", PRE, pre=[3, 0], post=[1, 0])[:2] == (0, 2)


def test_a_pre_scripts_failure_is_forgotten_once_it_succeeds_in_a_recovery(dagman):
    dagman.guard(PRE).run(pre=[3], post=[0])

    assert dagman.run(pre=[0], post=[1, 0]) == Ending(0, 2, "pre 0, post 0, pre 0, post 0")


def test_a_pre_scripts_failure_stays_with_its_dagman(dagman):
    dagman.guard(PRE).run(pre=[3, 0], post=[0])
    dagman.id = "6.0"

    assert dagman.script("PRE", retry=1) == 0


def test_a_lost_folder_costs_a_run_of_the_pre_script_and_not_its_result(dagman, capfd):
    (dagman.guard(PRE).guarded.folder / "root/failed_pre").rmdir()

    assert dagman.run(pre=[3], post=[0]) == Ending(3, 0, "pre 0, pre 0")
    assert capfd.readouterr() == ("", "")


def test_after_a_failed_submit_the_post_script_sees_the_users_last_retry(dagman):
    """DAGMan skips to the last try, and then runs the POST script."""
    dagman.guard("RETRY a 2").will(post=[3])

    assert (dagman.script("POST", 3, SUBMIT_FAILED), dagman.calls()) == (3, "post 2")


@pytest.mark.parametrize("kind", ["PRE", "POST", "HOLD"])
def test_each_script_sees_the_users_own_numbers(dagman, kind):
    dagman.guard("RETRY a 2", f"SCRIPT {kind} a own $retry $MAX_RETRIES x$RETRY").will(own=[0])

    assert [dagman.script(kind, retry) for retry in (1, 3)] == [0, 0]
    assert dagman.calls() == "own 1 2 x$RETRY, own 2 2 x$RETRY"
