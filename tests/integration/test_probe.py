"""The probe as a machine runs it: one copied file, against real commands, mounts and sockets."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import classad2
import psutil
import pytest

from tests.support.access_point import DAGWARDEN
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "deploy/htcondor/dagwarden-probe.checks"
HEALTHY = {"Fault": False, "Broken": False, "Failed": "", "Message": "All checks passed"}
SMALL_DISK = "mount -t tmpfs -o size=4m small 'a disk'"
# A FUSE file system whose server never replies: each call on it blocks in the kernel.
HUNG_MOUNT = (
    "exec 3<>/dev/fuse && "
    "mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 silent 'a disk'"
)


class Result(NamedTuple):
    status: int
    ad: dict
    separator: str
    errors: str


def result_of(done):
    text, _, separator = done.stdout.partition("\n- ")
    old, new = (
        dict(classad2.parseOne(text, classad2.ParserType.Old)),
        dict(classad2.ClassAd("[" + ";".join(text.splitlines()) + "]")),
    )
    assert old == new
    assert set(old) == set(HEALTHY)
    return Result(done.returncode, old, separator.strip(), done.stderr)


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    """The command that runs a lone copy of the probe, with no package in reach."""
    path = tmp_path_factory.mktemp("machine") / "dagwarden-probe"
    path.write_bytes(subprocess.check_output([DAGWARDEN, "probe", "--print-script"]))
    return [sys.executable, "-IS", path]


@pytest.fixture
def probe(copied, tmp_path):
    """Runs the checks in tmp_path. `mounts` is a shell line, run first in a private namespace."""
    (tmp_path / "a disk").mkdir()

    def run(checks, *arguments, mounts=None, program=copied, **options):
        if checks is not None:
            data = checks if isinstance(checks, bytes) else checks.encode()
            (tmp_path / "checks").write_bytes(data)
        private = ["unshare", "-Urm", "sh", "-c", f'{mounts} && exec "$@"', "sh"] if mounts else []
        command = [*private, *program, "checks", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=120, **options
        )
        assert done.stdout, done.stderr
        return result_of(done)

    return run


def assert_healthy(result):
    assert (result.status, result.ad, result.errors) == (0, HEALTHY, "")


def assert_fault(result, failed, message):
    assert result.ad == {"Fault": True, "Broken": False, "Failed": failed, "Message": message}
    assert result.status == 1


def assert_broken(result, *words):
    assert (result.status, result.ad["Fault"], result.ad["Broken"]) == (2, True, True)
    for word in words:
        assert word in result.errors
        assert word in result.ad["Message"]


def pid_in(path):
    return int(wait_until(lambda: path.exists() and path.read_text(), 60))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_command_is_consumed_by_its_exit_code_alone(probe):
    assert_healthy(probe("gpu 60s command echo error; echo failure >&2"))
    assert_fault(probe("gpu 60s command exit 3"), "gpu", "gpu: exit code 3")


def test_a_failed_commands_last_words_are_in_the_message(probe):
    result = probe("gpu 60s command seq 100000; echo no device >&2; false")
    assert result.ad["Message"].startswith("gpu: exit code 1 (")
    assert result.ad["Message"].endswith("99999 100000 no device)")


def test_a_missing_program_is_a_fault(probe):
    assert probe("gpu 60s command ./absent").ad["Message"].startswith("gpu: exit code 127")


def test_exit_codes_are_read_though_the_parent_ignores_children(probe):
    def ignore_children():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    result = probe("gpu 60s command exit 3", preexec_fn=ignore_children)
    assert_fault(result, "gpu", "gpu: exit code 3")


def test_a_mount_passes_only_while_something_is_mounted(probe, tmp_path):
    checks = f"home 60s mount {tmp_path}/a disk/"
    assert_healthy(probe(checks, mounts=SMALL_DISK))
    assert_fault(probe(checks), "home", f"home: nothing is mounted on {tmp_path}/a disk/")


@pytest.mark.parametrize("kind", ["mount", "disk 1K"])
def test_a_missing_folder_is_a_fault(probe, tmp_path, kind):
    result = probe(f"home 60s {kind} {tmp_path}/absent")
    assert_fault(result, "home", "home: No such file or directory")


@pytest.mark.parametrize(
    ("enough", "too_much", "free"),
    [("1M", "1.5M", "1.0M"), ("1024K", "1025K", "1024.0K"), ("25%", "26%", "25.0%")],
)
def test_free_disk_is_held_against_the_amount(probe, tmp_path, enough, too_much, free):
    disk = tmp_path / "a disk"
    result = probe(
        f"low 60s disk {enough} {disk}\nhigh 60s disk {too_much} {disk}",
        mounts=f"{SMALL_DISK} && head -c 3M /dev/zero > 'a disk/data'",
    )
    assert_fault(result, "high", f"high: {free} free on {disk}, under {too_much}")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[127.0.0.1]"])
def test_a_tcp_address_passes_only_while_it_listens(probe, host):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        checks = f"squid 60s tcp {host}:{server.getsockname()[1]}"
        assert probe(checks).ad["Failed"] == "squid"
        server.listen()
        assert_healthy(probe(checks))


def test_a_tcp_address_that_never_answers_is_a_fault(probe):
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        # This fills the backlog, so the kernel ignores the next caller.
        stack.enter_context(socket.create_connection(server.getsockname()))
        result = probe(f"squid 1s tcp 127.0.0.1:{server.getsockname()[1]}")
    assert_fault(result, "squid", "squid: no answer in 1 s")


def test_a_hung_mount_is_a_fault_and_does_not_hang_the_probe(probe, tmp_path):
    disk = tmp_path / "a disk"
    checks = f"home 1s mount {disk}\nls 1s command ls '{disk}'\nroom 1s disk 1K {disk}\n"
    result = probe(checks + "proc 60s mount /proc", mounts=HUNG_MOUNT)
    message = "home: no answer in 1 s; ls: no answer in 1 s; room: no answer in 1 s"
    assert_fault(result, "home,ls,room", message)


def test_a_hung_command_is_a_fault_and_is_killed_with_its_children(probe, tmp_path):
    result = probe("gpu 2s command trap '' TERM; sleep 500 & echo $! > pid; wait")
    assert_fault(result, "gpu", "gpu: no answer in 2 s")
    wait_until(lambda: has_ended(pid_in(tmp_path / "pid")), 60)


def test_a_hung_command_ends_even_if_the_probe_is_killed(copied, tmp_path):
    (tmp_path / "checks").write_text("gpu 2s command echo $$ > pid; exec sleep 500")
    with subprocess.Popen([*copied, "checks"], cwd=tmp_path) as running:
        pid = pid_in(tmp_path / "pid")
        running.kill()
    wait_until(lambda: has_ended(pid), 60)


def test_a_background_child_does_not_keep_a_passing_check_waiting(probe):
    assert_healthy(probe("gpu 60s command sleep 500 &"))


def test_a_stuck_run_is_not_joined_by_another(probe, tmp_path):
    # In a session of its own it outlives the kill, as a process stuck in a driver does.
    stuck = "gpu 2s command setsid sh -c 'echo $$ > pid; exec sleep 500' & wait"
    probe(stuck, "--state", "state")
    try:
        result = probe("gpu 2s command touch ran", "--state", "state")
    finally:
        os.kill(pid_in(tmp_path / "pid"), signal.SIGKILL)
    assert_fault(result, "gpu", "gpu: an earlier run is still stuck")
    assert not (tmp_path / "ran").exists()
    assert_healthy(probe("gpu 60s command true", "--state", "state"))


@pytest.mark.parametrize(
    ("command", "problem"),
    [("kill -SEGV $$", "killed by signal 11"), ("kill -KILL $PPID", "crashed")],
)
def test_a_crashing_check_is_a_fault_and_spares_the_others(probe, command, problem):
    result = probe(f"gpu 60s command ulimit -c 0; {command}\nproc 60s mount /proc")
    assert_fault(result, "gpu", f"gpu: {problem}")


def test_checks_run_side_by_side(probe):
    """None can end until all have begun."""
    meet = "until [ -e a -a -e b -a -e c ]; do sleep 0.05; done"
    assert_healthy(probe("\n".join(f"{n} 30s command touch {n}; {meet}" for n in "abc")))


def test_each_check_has_its_own_limit(probe):
    outlast = "until [ -s pid ] && grep -q ') Z' /proc/$(cat pid)/stat; do sleep 0.05; done"
    hang = "echo $PPID > pid; sleep 500"
    result = probe(f"patient 60s command {outlast}\nhasty 2s command {hang}")
    assert_fault(result, "hasty", "hasty: no answer in 2 s")


def test_the_message_names_every_failed_check_and_stays_small(probe):
    names = [f"{number:040}" for number in range(100)]
    result = probe("\n".join(f"{name} 60s command seq 100; false" for name in names))
    assert result.ad["Failed"].split(",") == names
    assert [name for name in names if f"{name}: exit code 1" not in result.ad["Message"]] == []
    assert len(result.ad["Message"]) < 8000


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (b'"\nFault = false\n- update:true\n', "' Fault = false - update:true"),
        (b'" + strcat("a") + "', "' + strcat('a') + '"),
        (b"C:\\new\\", "C:/new/"),
        (b"]; [ $(START) /* {0} %s", "]; [ $(START) /* {0} %s"),
        (b"a\x00b\x1b[0m\xff caf\xc3\xa9\r", "a?b?[0m? caf?"),
    ],
)
def test_a_checks_output_stays_text(probe, tmp_path, said, shown):
    (tmp_path / "said").write_bytes(said)
    result = probe("gpu 60s command cat said; false")
    assert_fault(result, "gpu", f"gpu: exit code 1 ({shown})")
    assert result.separator == ""


@pytest.mark.parametrize(
    ("line", "cause", "remedy"),
    [
        ("home mount /home", "not a check", "Write NAME LIMIT KIND TARGET"),
        ("home,tmp 5s mount /home", "bad name 'home,tmp'", "letters, digits"),
        ("../home 5s mount /home", "bad name '../home'", "letters, digits"),
        ("home 5 mount /home", "bad time limit '5'", "1s to 999s"),
        ("home 0s mount /home", "bad time limit '0s'", "1s to 999s"),
        ("home 5s mnout /home", "unknown kind 'mnout'", "command, mount, disk, tcp"),
        ("home 5s mount home", "bad mount target 'home'", "like this: /home"),
        ("room 5s disk 10 /tmp", "bad disk target '10 /tmp'", "like this: 10G /scratch"),
        ("room 5s disk 101% /tmp", "bad disk target '101% /tmp'", "like this: 10G /scratch"),
        ("squid 5s tcp localhost", "bad tcp target 'localhost'", "like this: squid"),
        ("squid 5s tcp localhost:65536", "bad tcp target", "like this: squid"),
        ("gpu 5s command # to do", "bad command target", "like this: nvidia-smi"),
        ("first 5s command true", "the name 'first' is taken", "Choose another"),
        ("gpu 5s command test\u00a0-e /", "invisible character U+00A0", "Type the line again"),
        ("gpu 5s command true\0", "invisible character U+0000", "Type the line again"),
    ],
)
def test_a_bad_line_is_reported_with_its_place_and_remedy(probe, tmp_path, line, cause, remedy):
    result = probe(f"# Checks\nfirst 5s command touch ran\n\n{line}\n")
    assert_broken(result, "checks:4: ", cause, remedy)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        (None, ["checks: No such file or directory", "Give the probe a file"]),
        ("# None yet\n", ["checks: holds 0 checks", "List 1 to 100"]),
        ("".join(f"c{n} 5s command true\n" for n in range(101)), ["101 checks", "List 1 to 100"]),
        ("#" * (1 << 20) + "\na 5s command true", ["checks: larger than 1 MiB", "Give the probe"]),
    ],
    ids=["missing", "empty", "too many", "too large"],
)
def test_an_unusable_file_is_reported_with_its_remedy(probe, checks, words):
    assert_broken(probe(checks), *words)


def test_a_file_of_checks_that_never_answers_does_not_hang_the_probe(probe, tmp_path):
    os.mkfifo(tmp_path / "checks")
    assert_broken(probe(None), "checks: no answer in 5 s")


@pytest.mark.parametrize("arguments", [["--stat", "x"], ["--max-age", "soon"]])
def test_wrong_usage_still_prints_an_ad(probe, arguments):
    assert_broken(probe("a 5s command true", *arguments), arguments[0], "--help")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_any_editors_file_reads_the_same_in_an_ascii_locale(
    probe, copied, tmp_path, encoding, line_end
):
    (tmp_path / "café").touch()
    lines = ["a\t60s\tcommand\ttest -e café ", "  # Für später", " ", "b 60s command exit 3", ""]
    program = [sys.executable, "-X", "utf8=0", *copied[1:]]
    env = {**os.environ, "LC_ALL": "C"}
    result = probe(line_end.join(lines).encode(encoding), program=program, env=env)
    assert_fault(result, "b", "b: exit code 3")


def test_a_file_in_utf_16_is_refused_with_the_remedy(probe):
    assert_broken(probe("a 5s command true\n".encode("utf-16")), "checks:1: ", "as UTF-8")


def test_a_comment_may_follow_a_check_and_a_command_keeps_its_quoted_hash(probe):
    checks = "proc 60s mount /proc  # always there\nsay 60s command echo 'a # b'; false # why"
    assert_fault(probe(checks), "say", "say: exit code 1 (a # b)")


def test_an_update_is_asked_for_only_when_the_result_changes(probe):
    steps = [
        ("a 60s command true", "true"),
        ("a 60s command true", "false"),
        ("a 60s command exit 1", "true"),
        ("a 60s command exit 2", "false"),
        ("a 60s command false\nb 60s command false", "true"),
        ("a 60s command true", "true"),
        ("nonsense", "true"),
        ("nonsense", "false"),
        ("a 60s command true", "true"),
    ]
    asked = [probe(checks, "--state", "state").separator for checks, _ in steps]
    assert asked == [f"update:{expected}" for _, expected in steps]


def test_a_result_that_had_lapsed_is_published_again(probe, tmp_path):
    probe("a 60s command true", "--state", "state")
    os.utime(tmp_path / "state/result", (0, 0))
    asked = [probe(None, "--state", "state").separator for _ in range(2)]
    assert asked == ["update:true", "update:false"]


def test_a_change_is_published_though_the_state_folders_disk_has_filled(probe, copied, tmp_path):
    earlier_run = shlex.join([*map(str, copied), "checks", "--state", "a disk"])
    fill = "! cat /dev/zero > 'a disk/data' 2>/dev/null"
    mounts = f"{SMALL_DISK} && {earlier_run} > /dev/null && {fill}"
    result = probe(f"room 60s disk 1M {tmp_path}/a disk", "--state", "a disk", mounts=mounts)
    assert (result.ad["Failed"], result.separator, result.errors) == ("room", "update:true", "")


def test_an_unusable_state_folder_is_named_and_sends_no_stray_update(probe):
    result = probe("a 60s command true", "--state", "checks/state")
    assert (result.status, result.ad["Fault"], result.separator) == (0, False, "update:false")
    assert "checks/state: Not a directory. Let the probe write" in result.ad["Message"]


def test_the_dagwarden_command_is_the_same_probe_and_needs_no_service(probe, tmp_path):
    env = {**os.environ, "DAGWARDEN_HOME": str(tmp_path / "home")}
    result = probe("a 60s command exit 3", "--state", "s", program=[DAGWARDEN, "probe"], env=env)
    assert_fault(result, "a", "a: exit code 3")
    assert result.separator == "update:true"
    assert not (tmp_path / "home").exists()


def test_the_shipped_checks_pass_on_a_healthy_machine(probe):
    assert_healthy(probe(EXAMPLE.read_text()))
