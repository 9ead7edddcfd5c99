import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import classad2
import pytest
from click.testing import CliRunner

from dagwarden.cli import main
from dagwarden.condor.history import these
from dagwarden.condor.submit_arguments import SubmitArguments
from dagwarden.config import Settings, load_settings
from dagwarden.pipeline.ingest.log_reader import LogReader
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.watch_order import WatchOrder
from tests.support.clock import ManualClock


@pytest.mark.parametrize(
    ("words", "file", "options"),
    [
        ("x=1 -ter a.sub", "a.sub", {"terse"}),
        ("-a b.sub -b name a.sub -dry:full out", "a.sub", {"append", "batch-name", "dry-run"}),
        ("a.sub -q x matching b.dat c.dat - --verbose", "a.sub", {"queue", "verbose"}),
        ("-fi a.sub -fa -i -novel", "a.sub", {"file", "factory", "interactive", "-novel"}),
        ("- -n other", "-", {"name"}),
    ],
)
def test_the_submit_file_is_the_one_that_condor_submit_takes(words, file, options):
    assert SubmitArguments.parse(words.split()) == (file, options, None)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("submit-jobs missing.sub", "missing.sub: Cannot read"),
        ("submit-jobs a.sub -batch-name", "-batch-name needs a value"),
        ("submit-jobs a.sub --exlude x", "--exlude"),
        ("submit-jobs a.sub -remote other", "-remote: dagwarden cannot follow"),
        ("watch", "one of them"),
        ("watch 12 --all", "one of them"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(tmp_path, words, said):
    done = CliRunner().invoke(main, words.split(), env={"DAGWARDEN_HOME": str(tmp_path / "home")})

    assert done.exit_code and said in done.output
    assert not (tmp_path / "home").exists()


def test_a_constraint_names_runs_of_jobs_briefly_and_no_other_job():
    jobs = {*((7, proc) for proc in range(2, 500)), (7, 501), (8, 502), (9, 0)}
    wanted = classad2.ExprTree(text := these(jobs))

    near = ((cluster, proc) for cluster in (7, 8, 9) for proc in range(504))
    ads = {(c, p): classad2.ClassAd({"ClusterId": c, "ProcId": p}) for c, p in near}
    assert {job for job, ad in ads.items() if wanted.eval(ad) is True} == jobs
    assert len(text) < 200


def test_a_clusters_jobs_are_counted_once_across_restarts_and_apart_from_others(tmp_path):
    log = tmp_path / "shared.log"
    watched = Registration(
        key="0" * 32,
        dag=log,
        kind=WorkflowKind.WATCHED_JOBS,
        size=4,
        log=log,
        cluster=7,
        settings=Settings(),
        environment={},
        created=0,
    )
    exits = "Job terminated.\n\t(1) Normal termination (return value {})".format
    events = [
        *(("000", job, "Job submitted") for job in ("7.0", "7.1", "7.2", "8.0")),
        ("005", "8.0", exits(0)),
        ("005", "7.0", exits(0)),
        ("005", "7.1", exits(3)),
        ("009", "7.1", "Job was aborted.\n\tvia condor_rm"),  # on its way out of the queue
        ("009", "7.2", "Job was aborted.\n\tvia condor_rm"),
    ]
    cursors, jobs, records = {}, {}, []
    for second, (kind, job, text) in enumerate(events):
        with log.open("a") as file:
            file.write(f"{kind} ({job}.0) 2026-01-01 00:00:0{second} {text}\n...\n")
        reader = LogReader(watched, cursors, jobs, ThreadPoolExecutor(1), ManualClock())
        reader.read()
        progress = reader.take_progress()
        cursors |= progress.cursors
        jobs = {name: state for name, state in (jobs | progress.jobs).items() if state}
        records += progress.records

    notes = reader.take_notes()
    names = ("total", "done", "failed", "removed", "queued")
    assert [notes[f"nodes_{name}"] for name in names] == ["4", "1", "1", "1", "0"]
    assert sum('"completion"' in record for record in records) == 3


def test_an_order_of_format_1_opens(tmp_path):
    home = Home(tmp_path, "ap")
    home.create()
    shutil.copy(Path(__file__).parents[1] / "data/watch-all-1.json", WatchOrder.file(home).path)

    settings = load_settings(home.settings, flags=WatchOrder.file(home).load_if_sound().flags)

    assert (settings.exclude, settings.max_refunds) == (("MIT*",), 3)
