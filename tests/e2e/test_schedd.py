"""Sparing a real schedd, and outlasting one that is silent or gone.

Edits are counted in the schedd's own transaction log.
"""

import shlex
import shutil
import signal
import time
from contextlib import ExitStack

import pytest

from dagwarden.condor.schedd import Schedd
from dagwarden.demo.pool import AS_ORDINARY_USER, sites
from dagwarden.errors import CondorError
from dagwarden.job import expressions
from tests.support import load
from tests.support.rig import Rig
from tests.support.waiting import wait_until


@pytest.fixture
def start(start_pool):
    with ExitStack() as stack:

        def start(settings="", first_on_path=None):
            ap = start_pool(sites(2, 1))
            env = {"PATH": f"{first_on_path}:{ap.pool.env['PATH']}"} if first_on_path else {}
            rig = stack.enter_context(Rig(ap.work, settings, ap.pool, env))
            traffic = rig.follow(failing=0)
            rig.submit(f'hold = true\n+DagwardenDag = "{traffic.key}"', count=5)
            rig.submit('hold = true\n+DagwardenDag = "another"')
            return ap, rig, traffic

        yield start


def schedd_of(ap):
    """For calls from the test's own process, as the pool's user."""
    for tool in ("condor_q", "condor_qedit", "condor_release"):
        real = shlex.join([*AS_ORDINARY_USER, shutil.which(tool)])
        folder = ap.write(f"tools/{tool}", f'#!/bin/sh\nexec {real} "$@"\n', 0o755).parent
    return Schedd(ap.pool.env | {"PATH": f"{folder}:{ap.pool.env['PATH']}"}, 60)


def edits(ap, attribute):
    lines = (ap.pool.folder / "spool/job_queue.log").read_text().splitlines()
    return sum(line.startswith("103 ") and f" {attribute} " in line for line in lines)


def order(rig, traffic, *words):
    rig.dagwarden(words[0], str(rig.registry.get(traffic.key).cluster), *words[1:])


def avoiding(ap, pool):
    return len(ap.queue(f'regexp("{pool}", unparse(DagwardenAvoid))', "ClusterId"))


def wait_for_calls(rig, more):
    calls = rig.report().service.count("schedd_calls")
    wait_until(lambda: rig.report().service.count("schedd_calls") >= calls + more, every=0.5)


def test_only_differences_are_sent_and_counts_at_most_once_a_second(start):
    ap, rig, traffic = start()
    began = time.monotonic()

    with load.flowing(rig, traffic, tries_at_once=10):
        order(rig, traffic, "exclude", "pool1")
        wait_until(lambda: edits(ap, "DagwardenStatus") >= 6)
    shown = f"DagwardenStatus.Successes == {traffic.truth.total()}"
    wait_until(lambda: ap.queue(shown, "ClusterId"))

    ad_edits = edits(ap, "DagwardenStatus")
    assert ad_edits <= time.monotonic() - began + 1
    assert avoiding(ap, "pool1") == edits(ap, "DagwardenAvoid") == 5
    wait_for_calls(rig, 3)
    assert (edits(ap, "DagwardenAvoid"), edits(ap, "DagwardenStatus")) == (5, ad_edits)


def test_a_saturated_schedd_gets_its_exclusions_and_little_else(start, tmp_path):
    # Two cores cannot keep a real schedd saturated beside the other tests.
    (tool := tmp_path / "condor_status").write_text(
        '#!/bin/sh\n[ "$1" = -schedd ] || PATH=${PATH#*:} exec condor_status "$@"\n'
        f"""touch {tmp_path}/asked; echo '[{{"RecentDaemonCoreDutyCycle": 0.98}}]'\n"""
    )
    tool.chmod(0o755)
    ap, rig, traffic = start(first_on_path=tmp_path)
    wait_until((tmp_path / "asked").exists)
    before, began = edits(ap, "DagwardenStatus"), time.monotonic()

    with load.flowing(rig, traffic):
        for pool in ("pool1", "pool2", "pool3", "pool4"):
            order(rig, traffic, "exclude", pool)
            wait_until(lambda pool=pool: avoiding(ap, pool) == 5)

    assert edits(ap, "DagwardenStatus") - before <= (time.monotonic() - began) // 25 + 1


def test_counting_goes_on_while_the_schedd_is_silent_or_gone_and_the_push_converges(start):
    ap, rig, traffic = start("schedd_seconds = 4")
    order(rig, traffic, "exclude", "pool1")
    wait_until(lambda: avoiding(ap, "pool1") == 5)
    schedd = ap.pool.daemon("condor_schedd")

    with load.flowing(rig, traffic):
        schedd.send_signal(signal.SIGSTOP)
        order(rig, traffic, "exclude", "pool2")
        wait_until(lambda: "did not answer" in (rig.dag(traffic).push_error or ""))
        load.wait_for_progress(rig, traffic)
        schedd.send_signal(signal.SIGCONT)
        wait_until(lambda: avoiding(ap, "pool2") == 5)

        errors = rig.report().service.count("push_errors")
        ap.run("condor_off", "-fast", "-daemon", "schedd")
        wait_until(lambda: not schedd.is_running())
        order(rig, traffic, "readmit", "pool1")
        wait_until(lambda: rig.report().service.count("push_errors") > errors)
        ap.run("condor_on", "-daemon", "schedd")
        wait_until(lambda: not ap.run("condor_q", check=False).returncode)

    wait_until(lambda: avoiding(ap, "pool1") == 0 and not rig.dag(traffic).push_error)
    assert avoiding(ap, "pool2") == 5
    load.assert_counted_once(rig, traffic)


def test_a_late_push_undoes_no_newer_one_and_a_straggler_gets_the_newest(start):
    ap, rig, traffic = start()
    order(rig, traffic, "exclude", "pool1")
    wait_until(lambda: avoiding(ap, "pool1") == 5)
    ours = expressions.of_dag(traffic.key)

    late = f"{ours} && {expressions.behind(1)}"
    ap.run(
        "condor_qedit",
        "-constraint",
        late,
        "DagwardenAvoid",
        expressions.avoid(1, "false"),
        check=False,
    )
    assert avoiding(ap, "pool1") == 5

    rig.submit(f'hold = true\n+DagwardenDag = "{traffic.key}"')
    traffic.write(1)  # its submit event, which tells of an old template
    wait_until(lambda: avoiding(ap, "pool1") == 6)
    assert edits(ap, "DagwardenAvoid") == 6


def test_edits_keep_text_as_text_at_any_length_and_only_a_refusal_is_a_fault(start_pool):
    ap = start_pool(sites(1, 1), "IMMUTABLE_JOB_ATTRS = Fixed\nTOOL.IMMUTABLE_JOB_ATTRS =")
    ap.write("a.sub", "executable = /bin/true\nhold = true\n+Fixed = 1\nqueue\n")
    ap.run("condor_submit", "a.sub")
    schedd = schedd_of(ap)
    texts = [
        'a "b"',
        "a\\",
        'a\\"b',
        "\\\\n\t'",
        "Zürich ☃",
        "$$(X) $(Y)",
        "-x = [#]",
        "x" * 300_000,
    ]
    values = {f"Text{n}": expressions.literal(text) for n, text in enumerate(texts)}

    schedd.edit("true", values)
    (read,) = schedd.query_texts("true", list(values), 1)
    schedd.edit(["1.0"], {f"Again{name}": value for name, value in read.items()})

    for names in (values, [f"Again{name}" for name in values]):
        assert [ap.run("condor_q", "-af", name).stdout[:-1] for name in names] == texts
    for nobody in ("false", ["9.0"], ["9"]):
        schedd.edit(nobody, {"Fixed": "2"})
    schedd.release("false")
    with pytest.raises(CondorError, match="refused to change Fixed"):
        schedd.edit("true", {"Fixed": "2"})
