"""Every way in which HTCondor really ends an attempt, and who is blamed for it."""

import json

from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from tests.support import gated, reference, slow_inputs
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

REMOVE_WHEN_HELD = (
    "periodic_remove = JobStatus == 5 && HoldReasonCode != 15\nshould_transfer_files = yes"
)
SAVE_ONCE = "test -e saved && exit 0; touch saved; exit 85"
# Without a list, a checkpoint takes the startd's .update.ad.tmp too, which may vanish meanwhile.
CHECKPOINTING = (
    "checkpoint_exit_code = 85\ntransfer_checkpoint_files = saved\nshould_transfer_files = yes"
)


def shell(script):
    return f"executable = /bin/sh\narguments = \"-c '{script}'\""


def tallies(dag):
    return {p["name"]: (p["successes"], p["failures"], p["neutral"]) for p in dag["pools"]}


def running(ap, node):
    jobs = ap.queue(f'DAGNodeName == "{node}"', "ClusterId")
    log = (ap.work / "gated.dag.nodes.log").read_text() if jobs else ""
    return jobs and f"001 ({jobs[0]['ClusterId']:03}." in log and jobs[0]["ClusterId"]


def test_what_post_never_hears_is_counted_where_it_ran(start_pool):
    cases = {
        "requeued": (f"{shell('exit 3')}\nmax_retries = 2", (0, 3, 0)),
        "procs": (f"{shell('exit 0')}\nqueue 3", (3, 0, 0)),
        "signal": (shell("kill -9 $$"), (0, 1, 0)),
        # This one waits for the others, because it stalls the whole startd for a while.
        "no_output": (
            f"hold = true\ntransfer_output_files = nothing\n{REMOVE_WHEN_HELD}",
            (0, 1, 0),
        ),
        "no_input": (f"transfer_input_files = nothing\n{REMOVE_WHEN_HELD}", (0, 0, 1)),
        "checkpoint": (f"{shell(SAVE_ONCE)}\n{CHECKPOINTING}", (1, 0, 0)),
        "own_fault": (shell("exit 77"), (0, 0, 1)),
        "condemned": ("", (0, 1, 0)),
        "forgiven": (shell("exit 1"), (1, 0, 0)),
        "held": (gated.waits_for, (0, 0, 1)),
        "removed": (gated.waits_for, (0, 0, 1)),
    }
    ap = start_pool([{POOL_ATTRIBUTE: name} for name in cases], QUICK_DAGMAN)
    ap.configure("job_fault_exit_codes = [77]\nmax_refunds = 0")
    nodes = {
        name: f"{gated.on(name)}\n{lines(ap, 'never') if callable(lines) else lines}"
        for name, (lines, _) in cases.items()
    }
    posts = "SCRIPT POST condemned /bin/false\nSCRIPT POST forgiven /bin/true"
    cluster = ap.submit(gated.write(ap, nodes, extra=posts))
    gated.open_gate(ap)

    ap.run("condor_rm", wait_until(lambda: running(ap, "removed")))
    ap.run("condor_hold", held := wait_until(lambda: running(ap, "held")))
    wait_until(lambda: "held" in tallies(ap.dag_status(cluster)), every=1)
    ap.run("condor_rm", held)
    ap.run("condor_release", "-constraint", 'DAGNodeName == "no_output"')

    ap.wait_for_exit(cluster)
    dag = reference.settled(ap, cluster)
    assert tallies(dag) == {name: expected for name, (_, expected) in cases.items()}
    assert not any(dag["unknown"].values())  # the gate runs on the access point, in no pool
    causes = {pool["name"]: pool["cause"] for pool in dag["pools"]}
    assert (causes["requeued"], causes["signal"]) == ("exit 3", "signal 9")
    assert causes["no_output"].startswith("hold 12")


def test_a_job_that_runs_twice_is_charged_to_each_place_for_what_befell_it_there(start_pool):
    """One is evicted at pool0 and fails at pool1. The other's starter dies at pool2."""
    ap = start_pool(sites(3, 1), QUICK_DAGMAN)
    script = "grep -q Site.=..pool1 $_CONDOR_MACHINE_AD && exit 1; exec sleep 600"
    moves = f'requirements = {POOL_ATTRIBUTE} == (NumJobStarts > 0 ? "pool1" : "pool0")'
    once = f"test -e {ap.work}/died && exit 0; touch {ap.work}/died; sleep 1; kill -9 $PPID"
    nodes = {"a": f"{shell(script)}\n{moves}", "b": f"{shell(once)}\n{gated.on('pool2')}"}
    cluster = ap.submit(gated.write(ap, nodes))
    gated.open_gate(ap)

    ap.run("condor_vacate_job", "-fast", wait_until(lambda: running(ap, "a")))

    ap.wait_for_exit(cluster)
    dag = reference.settled(ap, cluster)
    assert tallies(dag) == {"pool0": (0, 0, 1), "pool1": (0, 1, 0), "pool2": (1, 1, 0)}
    causes = {pool["name"]: pool["cause"] for pool in dag["pools"]}
    assert causes["pool2"] in ("shadow exception", "lost connection")
    assert ap.history('DAGNodeName == "b"', "ExitCode") == [{"ExitCode": 0}]


def test_a_job_whose_input_stalls_is_running_there_and_is_counted_once(start_pool, tmp_path):
    slots = [{POOL_ATTRIBUTE: "stalls"} | slow_inputs.NEVER, {POOL_ATTRIBUTE: "works"}]
    ap = start_pool(slots, QUICK_DAGMAN + slow_inputs.config(tmp_path))
    moves = f'requirements = {POOL_ATTRIBUTE} == (MY.Moved =?= true ? "works" : "stalls")'
    ap.write("a.sub", f"executable = /bin/true\n{slow_inputs.submit_lines()}\n{moves}\nqueue\n")
    cluster = ap.submit(ap.write("x.dag", "JOB a a.sub\n"))

    wait_until(lambda: ap.dag_status(cluster)["jobs"]["running"], every=1)

    assert ap.dag_status(cluster)["jobs"]["idle"] == 0
    assert "Job executing" not in (ap.work / "x.dag.nodes.log").read_text()
    ap.run("condor_qedit", "-constraint", "JobUniverse == 5", "Moved", "true")
    ap.run("condor_vacate_job", "-constraint", "JobUniverse == 5")
    assert ap.wait_for_exit(cluster) == 0
    dag = reference.settled(ap, cluster)
    assert tallies(dag) == {"stalls": (0, 0, 1), "works": (1, 0, 0)}
    assert not any(dag["unknown"].values())


def test_where_the_log_lacks_the_pool_one_history_query_finds_it(start_pool):
    ap = start_pool(sites(2, 1), QUICK_DAGMAN)
    nodes = {f"n{n}": gated.on(f"pool{n % 2}") for n in range(6)}
    nodes["last"] = "hold = true"
    cluster = ap.submit_plain(gated.write(ap, nodes))
    gated.open_gate(ap)
    wait_until(lambda: len(gated.pools_used(ap, cluster)) == 6, every=1)
    assert POOL_ATTRIBUTE not in (ap.work / "gated.dag.nodes.log").read_text()
    spy = ap.write(
        "spies/condor_history",
        f'#!/bin/sh\necho >> {ap.work}/asked\nPATH=${{PATH#*:}} exec condor_history "$@"\n',
        0o755,
    )

    ap.dagwarden("watch", cluster, env={"PATH": f"{spy.parent}:{ap.pool.env['PATH']}"})

    expected = {"pool0": (3, 0, 0), "pool1": (3, 0, 0)}
    wait_until(lambda: tallies(ap.dag_status(cluster)) == expected, every=1)
    assert (ap.work / "asked").read_text() == "\n"


def test_replay_reads_each_of_htcondors_log_formats(start_pool):
    started = {}
    for style in ("LEGACY", "XML", "JSON UTC SUB_SECOND"):
        started[style] = start_pool(sites(3, 2), f"DEFAULT_USERLOG_FORMAT_OPTIONS = {style}")
        submit_beside_a_hole(started[style], style)
    for style, ap in started.items():
        assert_replay_finds_the_hole(ap, style)


def submit_beside_a_hole(ap, style):
    script = "grep -q Site.=..pool1 $_CONDOR_MACHINE_AD && exit 1; exec sleep 4"
    log = "log = jobs.log\n" + (
        f"job_machine_attrs = {POOL_ATTRIBUTE}\njob_ad_information_attrs = {gated.WHERE}"
        if style == "LEGACY"
        else f"ulog_execute_attrs = {POOL_ATTRIBUTE}\n+UserLogUseXML = {1 if style == 'XML' else 2}"
    )
    ap.run("condor_submit", ap.write("jobs.sub", f"{shell(script)}\n{log}\nqueue 24\n"))


def assert_replay_finds_the_hole(ap, style):
    wait_until(lambda: len(ap.history("true", "ClusterId")) == 24, every=1)
    failed = len(ap.history("ExitCode == 1", "ClusterId"))
    text = (ap.work / "jobs.log").read_text()
    assert {"L": "/", "X": "<c>", "J": "{"}[style[0]] in text[:200]
    ap.write("cut.log", text + text[: text.index("\n", 300) - 3][:150])

    replayed = json.loads(ap.dagwarden("replay", "--json", "cut.log").stdout)

    assert {p["name"]: p["failures"] for p in replayed["pools"] if p["failures"]} == {
        "pool1": failed
    }
    assert sum(pool["successes"] for pool in replayed["pools"]) == 24 - failed
    assert [(each["pool"], each["state"]) for each in reference.from_exclusion(replayed)] == [
        ("pool1", "excluded")
    ]
