"""From a DAG's log to the user's mail, step by step on a real Redis, with a manual clock."""

import json
import os
import time
import uuid
from pathlib import Path

import pytest

from dagwarden.errors import NotifyError
from dagwarden.model import Action, Override, Place
from dagwarden.notify import outbox, receivers
from dagwarden.notify.notifier import Notifier
from dagwarden.notify.receivers import Message
from dagwarden.pipeline.monitor import Monitor
from dagwarden.state import notices
from dagwarden.state.standing_overrides import StandingOverrides
from dagwarden.store import dag_state, records
from tests.integration.test_monitor import GOOD_POOLS, Loop
from tests.support import rig
from tests.support.receivers import TOKEN, Mailer, chat
from tests.support.sketch import HOSTILE
from tests.support.traffic import Traffic, exited, started, submitted
from tests.support.waiting import wait_until

ME = "me@example.org"


class Telling(Loop):
    def __init__(self, exhibit, folder):
        super().__init__(exhibit, folder)
        self.mailer, self.registry = Mailer(folder / "mail"), exhibit.registry
        self.environment = rig.NO_POOL | {"PATH": os.environ["PATH"]}
        self.environment["_CONDOR_SENDMAIL"] = str(self.mailer.program)
        self.restart()

    def restart(self):
        self.monitor = Monitor(self.exhibit.plan, self.clock)
        self.notifier = Notifier(self.exhibit.plan, self.clock)

    def dag(self, *others):
        key, log = rig.register(
            self.registry, self.folder, self.environment, 1, notify=(ME, *others)
        )
        self.registry.update(self.registry.get(key), created=self.clock.time() - 1000)
        self.run(turns=3, seconds=6)
        return Traffic(key, log, failing=0)

    def exclude(self, traffic, *pools):
        overrides = (Override(Action.EXCLUDE, Place(pool), self.clock.time()) for pool in pools)
        made = (records.from_override(traffic.key, uuid.uuid4().hex, each) for each in overrides)
        self.exhibit.count(*map(records.encode, made))
        self.run(turns=3, seconds=3)

    def end(self, traffic, exit_code=0, ago=0):
        ended = self.clock.time() - ago
        self.registry.update(self.registry.get(traffic.key), ended=ended, exit_code=exit_code)

    def close(self, traffic):
        def is_closed():
            self.run(seconds=2)
            return dag_state.is_closed(self.exhibit.client, traffic.key)

        wait_until(is_closed, every=0.01)

    def wait(self, seconds=0):
        """Returns the letters so far, once all that is due by then has been tried."""
        self.notifier.step()
        self.clock.advance(seconds)

        def is_idle():
            self.notifier.step()
            sending = [each._sending for each in self.notifier._outboxes.values()]
            return not (self.notifier._leaving or any(sending))

        wait_until(is_idle, every=0.01)
        return self.mailer.letters()

    def kinds(self, traffic):
        return [each.kind for each in notices.load(self.registry.folder_of(traffic.key))]

    def events(self, kind):
        found = self.exhibit.service.events_after("0")
        return [event["text"] for _, event in found if event["type"] == kind]


@pytest.fixture
def telling(exhibit, tmp_path):
    return Telling(exhibit, tmp_path)


def test_a_storm_over_several_dags_is_one_message_and_the_next_keeps_its_distance(telling):
    first, second = telling.dag(), telling.dag()
    telling.exclude(first, *(f"pool{n}" for n in range(50)))
    telling.exclude(second, "pool1", HOSTILE + "\nBcc: you@example.org\n.\n~!id")
    assert telling.wait(outbox.GATHER_SECONDS - 1) == []

    (letter,) = telling.wait(2)

    assert (letter["To"], letter["Bcc"]) == (ME, None)
    assert letter["Subject"] == "dagwarden: 2 runs: 51 places excluded"
    text = letter.get_content()
    assert "- pool0 is excluded." in text and "- And 42 more." in text
    assert "\x1b" not in text and "\n~" not in text and "<img src=x" in text
    telling.exclude(first, "late")
    assert len(telling.wait(outbox.GAP_SECONDS - 9)) == 1
    assert "late is excluded" in telling.wait(9)[1].get_content()


def test_an_exclusion_that_stood_before_the_run_is_no_news(telling):
    StandingOverrides(telling.exhibit.home).add(None, Override(Action.EXCLUDE, Place("old"), 1.0))

    traffic = telling.dag()

    assert list(telling.states(traffic)) == ["old"] and telling.kinds(traffic) == []


def test_a_restart_or_a_lost_redis_neither_repeats_nor_loses_a_message(telling):
    traffic = telling.dag()
    telling.exclude(traffic, "told")
    assert len(telling.wait(30)) == 1
    telling.exclude(traffic, "untold", "told")

    telling.exhibit.client.flushall()
    telling.exhibit.inbox.take_abandoned()
    telling.restart()
    telling.run(turns=6, seconds=6)

    assert set(telling.states(traffic)) == {"told", "untold"}
    _, letter = telling.wait(30)
    assert letter["Subject"].endswith("1 place excluded") and "untold" in letter.get_content()


def test_a_receiver_that_refuses_is_tried_again_and_then_given_up(telling):
    traffic = telling.dag()
    (telling.mailer.folder / "refuse").touch()
    telling.exclude(traffic, "lost")
    for _ in range(outbox.MOST_TRIES - 1):
        telling.wait(outbox.LONGEST_RETRY_SECONDS)
    telling.exclude(traffic, "kept")
    telling.wait(outbox.LONGEST_RETRY_SECONDS)
    (telling.mailer.folder / "refuse").unlink()

    (letter,) = telling.wait(outbox.GAP_SECONDS)

    assert "kept" in letter.get_content() and "lost is" not in letter.get_content()
    assert len(telling.events("notify_error")) == outbox.MOST_TRIES


def test_a_silent_receiver_holds_up_no_other_and_no_report(telling):
    with chat() as server:
        traffic = telling.dag(server.url)
        (telling.mailer.folder / "hang").touch()
        telling.exclude(traffic, "@everyone <!channel>")
        telling.notifier.step()
        telling.clock.advance(30)
        try:
            wait_until(lambda: telling.notifier.step() or server.received)
            telling.end(traffic, exit_code=1)
            telling.close(traffic)
            wait_until(lambda: telling.notifier.step() or len(server.received) == 2)
        finally:
            (telling.mailer.folder / "hang").unlink()

    excluded, ended = server.received
    assert "@\u200beveryone <\u200b!channel> is excluded" in excluded["message"]
    assert "failed after" in ended["title"]
    assert Path(ended["message"].rpartition("The report is in ")[2].strip()).is_file()


def test_a_failure_to_send_does_not_quote_the_url(telling, caplog, capfd):
    with chat() as server:
        server.status = 500
        traffic = telling.dag(server.url)
        telling.exclude(traffic, "pool1")
        assert len(telling.wait(30)) == 1

    (said,) = telling.events("notify_error")
    assert "json://... did not take the message" in said
    assert TOKEN not in said + caplog.text + str(capfd.readouterr())


def test_a_mail_program_that_hangs_is_killed(telling, monkeypatch):
    monkeypatch.setattr(receivers, "SECONDS", 0.2)
    (telling.mailer.folder / "hang").touch()

    with pytest.raises(NotifyError, match="gave no answer"):
        receivers.send(ME, Message("subject", "text"), telling.environment)


def test_without_sendmail_the_access_points_mail_program_is_used(telling):
    programs = {"_CONDOR_SENDMAIL": "/none", "_CONDOR_MAIL": str(telling.mailer.program)}

    receivers.send(ME, Message("$(id) `id`", "text"), telling.environment | programs)

    assert telling.mailer.calls() == [f"-s $(id) `id` {ME}"]


def test_jobs_that_fail_everywhere_or_hang_are_told_of(telling):
    hanging, failing = telling.dag(), telling.dag()
    notes, long_ago = f"dagwarden {hanging.key} 0 work", time.time() - 900
    for n in range(10, 18):
        hanging.append(
            submitted(n, f"n{n}", notes, long_ago) + started(n, "tar", f"h{n}", long_ago)
        )
    for n in range(100, 160):
        run = submitted(n, f"n{n}", notes) + started(n, GOOD_POOLS[n % 3], f"h{n}") + exited(n, 0)
        hanging.append(run)
    failing.write(60, GOOD_POOLS, code=1)

    def both():
        telling.run(seconds=1)
        return "stuck" in telling.kinds(hanging) and telling.kinds(failing)

    assert wait_until(both, every=0.01) == ["failing_everywhere"]
    (letter,) = telling.wait(30)
    assert letter["Subject"] == "dagwarden: 2 runs: jobs fail everywhere, jobs hang"
    assert "- Jobs hang on tar." in letter.get_content()


def test_work_that_ended_long_ago_with_the_service_down_is_told_before_it_is_forgotten(telling):
    traffic = telling.dag()
    traffic.write(5, ["pool1"])
    telling.end(traffic, ago=30 * 86400)
    telling.restart()
    telling.close(traffic)
    telling.run(seconds=120)
    assert telling.registry.get(traffic.key)

    (letter,) = telling.wait()

    telling.run(seconds=120)
    assert not telling.registry.get(traffic.key)
    (report,) = telling.folder.glob("*report*")
    assert "pool1" in report.read_text() and report.stat().st_mode & 0o777 == 0o600
    assert "succeeded" in letter["Subject"] and str(report) in letter.get_content()


def test_a_report_that_cannot_be_left_does_not_hold_up_the_message_and_is_tried_again(telling):
    traffic, folder = telling.dag(), telling.folder / "unmounted"
    telling.registry.update(telling.registry.get(traffic.key), dag=folder / "a.dag")
    telling.end(traffic)
    telling.close(traffic)

    (letter,) = telling.wait()

    assert "dagwarden report 1" in letter.get_content() and telling.events("report_error")
    folder.mkdir()
    assert len(telling.wait(60)) == 1 and list(folder.glob("*report*"))


def test_hooks_hear_of_the_end_once_and_the_dag_waits_for_them(telling):
    traffic, service = telling.follow(hooks=("mine:hook",)), telling.exhibit.service
    telling.end(traffic, exit_code=2)

    telling.run(turns=20, seconds=60)

    (call,) = service.waiting_calls(10)
    assert json.loads(call)["what"]["exit_code"] == 2
    assert not dag_state.is_closed(telling.exhibit.client, traffic.key)
    service.drop_calls([call])
    telling.run(seconds=2)
    assert dag_state.is_closed(telling.exhibit.client, traffic.key)


def test_format_1_opens():
    folder = Path(__file__).parents[1] / "data/story1"

    assert [each.kind for each in notices.load(folder)] == ["excluded", "ended"]
    assert notices.load_told(folder).receivers == {0: 2, 1: 2}
    assert notices.unfinished(folder) == []
