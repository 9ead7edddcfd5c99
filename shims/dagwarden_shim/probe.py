#!/usr/bin/env python3
"""Run a machine's health checks side by side and print the result as one ClassAd."""

# This file is copied to execute machines alone: standard library only, Linux, Python 3.6 and up.
# Whatever can block runs in a child, which is killed at its time limit and never waited for.

import argparse
import fcntl
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

DEFAULT_CHECKS = "/etc/condor/dagwarden-probe.checks"
FILE_SECONDS = 5
FILE_BYTES = 1 << 20
MESSAGE_ROOM = 2000  # The message travels in the ad of every slot.
# Control codes, and the no-break space, zero-width space and byte-order mark of pasted text.
INVISIBLE = rb"[\x00-\x08\x0a-\x1f\x7f]|\xc2\xa0|\xe2\x80\x8b|\xef\xbb\xbf"


class Fault(Exception):
    """Why a check failed, or why the checks cannot be run."""


class Check(NamedTuple):
    name: str
    seconds: int
    run: "Callable[[], None]"


def check_command(command: str) -> None:
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(0, signal.SIGKILL))
    output, sink = os.pipe()
    # The command inherits the check's lock, so a part of it that cannot be killed keeps it.
    shell = subprocess.Popen(["/bin/sh", "-c", command], stdout=sink, stderr=sink, close_fds=False)
    tail, status = b"", None
    while status is None:  # Not until the output ends: a forked child may hold it open.
        status = shell.poll()
        if select.select([output], [], [], 0.02)[0]:
            tail = (tail + os.read(output, 1 << 20))[-160:]
    if status:
        ending = f"exit code {status}" if status > 0 else f"killed by signal {-status}"
        said = tail.decode(errors="replace").strip()
        raise Fault(f"{ending} ({said})" if said else ending)


def check_mount(path: str) -> None:
    os.statvfs(path + "/.")  # Wakes the automounter, and asks the server where stat asks a cache.
    wanted = os.fsencode(os.path.realpath(path))
    with open("/proc/self/mounts", "rb") as mounts:
        for _, place, kind, *_ in (line.split(b" ") for line in mounts):
            unescaped = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), place)
            if unescaped == wanted and kind != b"autofs":
                return
    raise Fault(f"nothing is mounted on {path}")


def check_disk(amount: str, unit: str, path: str) -> None:
    disk = os.statvfs(path)
    one = disk.f_blocks * disk.f_frsize / 100 if unit == "%" else 1024 ** " KMGT".index(unit)
    free = disk.f_bavail * disk.f_frsize / one if one else 0
    if free < float(amount):
        raise Fault(f"{free:.1f}{unit} free on {path}, under {amount}{unit}")


def check_tcp(host: str, port: str) -> None:
    socket.create_connection((host.strip("[]"), int(port))).close()


KINDS: "dict[str, tuple[Callable[..., None], str, str]]" = {
    "command": (check_command, r"([^#].*)", "nvidia-smi -L"),
    "mount": (check_mount, r"(/.*)", "/home"),
    "disk": (check_disk, r"([0-9]+(?:\.[0-9]+)?)([KMGT%])\s+(/.*)", "10G /scratch"),
    "tcp": (check_tcp, r"([^\s:/]+|\[\S+\]):([1-9][0-9]{0,4})", "squid.example.org:3128"),
}


def parse_check(line: str, place: str) -> Check:
    hidden = re.search(INVISIBLE, os.fsencode(line))
    if hidden:
        code = ord(hidden[0].decode())
        remedy = "Type the line again, and save the file as UTF-8."
        raise Fault(f"{place}: holds the invisible character U+{code:04X}. {remedy}")
    fields = line.split(None, 3)
    if len(fields) < 4:
        raise Fault(f"{place}: not a check. Write NAME LIMIT KIND TARGET: home 10s mount /home")
    name, limit, kind, target = fields
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", name):
        raise Fault(f"{place}: bad name '{name}'. Use up to 40 letters, digits and inner _ . -")
    if not re.fullmatch(r"[1-9][0-9]{0,2}s", limit):
        raise Fault(f"{place}: bad time limit '{limit}'. Write whole seconds, from 1s to 999s.")
    return Check(name, int(limit[:-1]), parse_target(kind, target, place))


def parse_target(kind: str, target: str, place: str) -> "Callable[[], None]":
    if kind not in KINDS:
        raise Fault(f"{place}: unknown kind '{kind}'. Use one of: {', '.join(KINDS)}.")
    if kind != "command":  # The shell knows better where a command's comment begins.
        target = re.split(r"\s#", target)[0].rstrip()
    run, pattern, example = KINDS[kind]
    parts = re.fullmatch(pattern, target)
    if not parts or out_of_range(kind, parts.groups()):
        raise Fault(f"{place}: bad {kind} target '{target}'. Write it like this: {example}")
    return partial(run, *parts.groups())


def out_of_range(kind: str, parts: "tuple[str, ...]") -> bool:
    if kind == "disk":
        return parts[1] == "%" and float(parts[0]) > 100
    return kind == "tcp" and int(parts[1]) > 65535


def load_checks(path: str) -> "list[Check]":
    problem, text = Child(partial(read_text, path), FILE_SECONDS).finish()
    if problem:
        raise Fault(f"{path}: {problem}. Give the probe a file of checks that it can read.")
    checks: dict[str, Check] = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and not line.startswith("#"):
            check = parse_check(line, f"{path}:{number}")
            if checks.setdefault(check.name, check) is not check:
                raise Fault(f"{path}:{number}: the name '{check.name}' is taken. Choose another.")
    if not 1 <= len(checks) <= 100:
        raise Fault(f"{path}: holds {len(checks)} checks. List 1 to 100, one a line.")
    return list(checks.values())


def read_text(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(FILE_BYTES + 1)
    if len(text) > FILE_BYTES:
        raise Fault("larger than 1 MiB")
    # Its paths and commands keep their bytes in any locale.
    return os.fsdecode(text.encode(errors="surrogateescape"))


class Child:
    """A task with a time limit, started at once in a process group of its own."""

    def __init__(self, task: "Callable[[], str | None]", seconds: int) -> None:
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self.pipe, reply = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._detach()
                with open(reply, "w") as file:
                    json.dump(self._attempt(task), file)
                os.killpg(0, signal.SIGKILL)
            finally:
                os._exit(1)
        os.close(reply)

    def finish(self) -> "tuple[str, str]":
        """What went wrong, if anything did, and what the task returned."""
        try:
            problem, value = json.loads(b"".join(iter(self._read, b"")))
        except Fault as late:
            problem, value = str(late), ""
        except ValueError:
            problem, value = "crashed", ""
        for kill in (os.kill, os.killpg):
            with suppress(OSError):
                kill(self.pid, signal.SIGKILL)
        os.close(self.pipe)
        return problem, value

    def _read(self) -> bytes:
        if not select.select([self.pipe], [], [], max(0, self.deadline - time.monotonic()))[0]:
            raise Fault(f"no answer in {self.seconds} s")
        return os.read(self.pipe, 1 << 16)

    def _detach(self) -> None:
        os.setsid()
        signal.alarm(self.seconds + 2)  # The limit holds even if the probe is killed.
        null = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):  # A stuck child must not keep the probe's reader waiting.
            os.dup2(null, stream)

    @staticmethod
    def _attempt(task: "Callable[[], str | None]") -> "tuple[str, str]":
        try:
            return "", task() or ""
        except OSError as error:
            return error.strerror or repr(error), ""
        except Exception as error:
            return str(error) or repr(error), ""


def open_state(folder: str, name: str, access: int) -> int:
    os.makedirs(folder, 0o700, exist_ok=True)
    return os.open(os.path.join(folder, name), access | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def run_alone(check: Check, state: "str | None") -> None:
    """Run the check unless an earlier run of it is stuck, so that stuck runs do not pile up."""
    lock = os.open(os.devnull, os.O_RDONLY)
    try:
        if state:
            lock = open_state(state, check.name + ".lock", os.O_RDONLY)
            take_lock(lock, patience=check.seconds / 2)
    except OSError:
        pass  # The check can do without. Saving the result reports the folder.
    os.set_inheritable(lock, True)
    try:
        check.run()
    finally:
        with suppress(OSError):  # Frees it for all who inherited it, such as a new daemon.
            fcntl.flock(lock, fcntl.LOCK_UN)


def take_lock(lock: int, patience: float) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise Fault("an earlier run is still stuck")


def run_checks(checks: "list[Check]", state: "str | None") -> "dict[str, str]":
    """The problem of each check that failed, by name."""
    soonest_first = sorted(checks, key=lambda check: check.seconds)
    children = {c.name: Child(partial(run_alone, c, state), c.seconds) for c in soonest_first}
    problems = {name: child.finish()[0] for name, child in children.items()}
    return {name: problems[name] for name in sorted(problems) if problems[name]}


def save_result(state: str, result: str, max_age: int) -> str:
    """Return "true" if the startd does not hold this result already, or else "false".

    Only then is a collector update asked for: a stray one could overwrite a hibernating ad.
    """
    # The startd's pid and address: a restarted one has forgotten the result.
    startd = os.environ.get("CONDOR_INHERIT", "").split()[:2]
    record = json.dumps([result, startd]).encode()
    # Written in place, since a full disk has no room for a second copy.
    with open(open_state(state, "result", os.O_RDWR), "r+b") as file:
        lapsed = time.time() - os.fstat(file.fileno()).st_mtime > max_age
        changed = file.read() != record
        file.seek(0)
        file.write(record)
        file.truncate()
    return "true" if changed or lapsed else "false"


def describe(problems: "dict[str, str]") -> str:
    """Shortens the reasons, never the list, so that every failed check is named."""
    if not problems:
        return "All checks passed"
    share = MESSAGE_ROOM // len(problems)
    return "; ".join(f"{name}: {problem[:share]}" for name, problem in problems.items())


def quoted(text: str) -> str:
    """A ClassAd string with no escapes, which the old syntax and the new read differently."""
    plain = " ".join(text.split()).replace('"', "'").replace("\\", "/")
    return '"' + re.sub(r"[^ -~]", "?", plain) + '"'


def report(options: argparse.Namespace, failed: str, message: str, broken: bool = False) -> None:
    separator = ""
    if options.state:
        save = partial(save_result, options.state, f"{broken} {failed}", options.max_age)
        problem, update = Child(save, FILE_SECONDS).finish()
        separator = f"- update:{update or 'false'}\n"
        if problem:
            warning = f"{options.state}: {problem}. Let the probe write to this folder."
            print(warning, file=sys.stderr)
            message += f"; {warning}"
    sys.stdout.write(
        f"Fault = {json.dumps(broken or bool(failed))}\nBroken = {json.dumps(broken)}\n"
        f"Failed = {quoted(failed)}\nMessage = {quoted(message)}\n{separator}"
    )


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Fault(f"{message}. See {self.prog} --help.")


def command_line(program: "str | None") -> Parser:
    parser = Parser(prog=program, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("checks", nargs="?", default=DEFAULT_CHECKS, help="a file of checks (%(default)s)")
    add("--state", metavar="DIR", help="keep the last result here; ask for updates on changes")
    add("--max-age", metavar="SECONDS", type=int, default=600, help="when a result lapses (600)")
    add("--print-script", action="store_true", help="print this program, to copy to a machine")
    return parser


def main(arguments: "list[str]", program: "str | None" = None) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, every exit code reads as 0.
    options = argparse.Namespace(state=None)
    try:
        command_line(program).parse_args(arguments, options)
        if options.print_script:
            sys.stdout.write(read_text(__file__))
            return 0
        problems = run_checks(load_checks(options.checks), options.state)
    except (Fault, OSError) as error:
        print(error, file=sys.stderr)
        report(options, "", f"The probe cannot run: {error}"[:MESSAGE_ROOM], broken=True)
        return 2 if isinstance(error, Fault) else 1
    report(options, ",".join(problems), describe(problems))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
