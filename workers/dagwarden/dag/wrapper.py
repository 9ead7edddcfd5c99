"""The program that the schedd starts in place of DAGMan, for the root DAG and each sub-DAG.

It guards the DAG as its files now stand, runs the real DAGMan on the copy, passes signals on, and
hands back what DAGMan names after the copy. If guarding fails, DAGMan runs the user's own files.
"""

from __future__ import annotations

import gc
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from dagwarden.dag import gaps, rescue
from dagwarden.dag.invocation import Invocation, dagman_options
from dagwarden.dag.layout import USE_DAG_DIR_TOOLS, Manifest, Scope, point_link
from dagwarden.dag.plan import Plan, Written, nodes_log
from dagwarden.dag.settings import DagmanSettings
from dagwarden_shim.post import end_with, first_environment, spawn

CONFIG_VARIABLE = "_CONDOR_DAGMAN_CONFIG_FILE"
PASSED_ON = {signal.SIGUSR1, signal.SIGTERM, signal.SIGQUIT, signal.SIGINT, signal.SIGHUP}
POLL_SECONDS = 1
OF_THIS_JOB = re.compile(r"_CONDOR_|CONDOR_(?!CONFIG$)", re.IGNORECASE)


@dataclass
class Run:
    invocation: Invocation
    scope: Scope
    written: Written
    log: Path
    old_log: tuple[int, int] | None  # the size and time of a log that this run will not recover
    exported: dict[Path, tuple[int, int]] = field(default_factory=dict)  # each file's size and time

    def arguments(self, given: list[str], manifest: Manifest) -> list[str]:
        values = {"-dag": list(map(str, self.written.dags)), "-dagman": [manifest.dagman]}
        values |= {flag: [str(self.written.progress)] for flag in ("-load_save", "-rescuefile")}
        return _rewrite(given, values, manifest.folder)

    def environment(self, manifest: Manifest) -> dict[bytes, bytes]:
        environment = first_environment() | {CONFIG_VARIABLE.encode(): bytes(self.written.config)}
        if manifest.use_dag_dir and self.written.has_subdags:
            tools = bytes(Path(manifest.folder) / USE_DAG_DIR_TOOLS)
            environment[b"PATH"] = b"%s:%s" % (tools, environment.get(b"PATH", os.defpath.encode()))
        return environment

    def show_log(self) -> None:
        """Only DAGMan may empty an old log. Until it has, the service would take it for new."""
        if not self.scope.nodes_log.is_symlink() and _stamp(self.log) != self.old_log:
            point_link(self.scope.nodes_log, self.log)

    def hand_back(self, *, only_changed: bool) -> None:
        """Also while DAGMan runs: a FINAL node may look for the rescue file."""
        dag = self.invocation.dags[0]
        present = set(self.scope.saves.iterdir())
        saves = {
            path: target for path, target in self.written.save_files.items() if path in present
        }
        for path, target in (rescue.rescue_targets(self.scope, dag) | saves).items():
            stamp = _stamp(path)
            if path in saves and path not in self.exported:
                _make_way(target)
            if not only_changed or stamp != self.exported.get(path):
                rescue.export(path, target, self.scope, dag)
                self.exported[path] = stamp

    def finish(self) -> None:
        self.hand_back(only_changed=False)
        self.show_log()
        copy = self.written.dags[0]
        rescue.clear(copy)
        for saved in self.scope.saves.iterdir():
            saved.unlink()
        if not self.invocation.lock.exists():
            self.scope.started.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            Path(f"{copy}.metrics").replace(self.invocation.beside_dag(".metrics"))


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def _make_way(save_file: Path) -> None:
    """What DAGMan does before it writes a save file."""
    save_file.parent.mkdir(exist_ok=True)
    if save_file.exists():
        save_file.replace(f"{save_file}.old")


def main(manifest: Manifest, arguments: list[str]) -> None:
    role, parent, *given = arguments
    invocation = Invocation.of_dagman(given, Path.cwd(), os.environ.get(CONFIG_VARIABLE, ""))
    dagman, run = manifest.dagman, None
    with _failing_open("DAGMan runs unguarded"):
        if role == "root":
            _revive(manifest.revive)
        else:
            dagman = _subdag_program(invocation, manifest)
        run = _guard(invocation, manifest, dagman, None if role == "root" else parent)
    if run is None:
        plain = _rewrite(given, {"-dagman": [manifest.dagman]}, manifest.folder)
        plain += ["-UseDagDir"] if manifest.use_dag_dir else []
        os.execve(dagman, [dagman, *plain], first_environment())
    status = _supervise([dagman, *run.arguments(given, manifest)], run.environment(manifest), run)
    with _failing_open(f"rescue files may be left in {run.scope.copies}"):
        run.finish()
    end_with(status)


def _guard(
    invocation: Invocation, manifest: Manifest, dagman: str, parent: str | None
) -> Run | None:
    job = _own_job_ad()
    name = "" if parent is None else manifest.scope(parent).name_for_subdag(job["DAGNodeName"])
    scope = manifest.scope(name)
    settings = DagmanSettings.find(invocation, dagman)
    rescue.hand_back(scope, invocation.dags[0])  # one that a crash left behind
    if reason := gaps.obstacle(invocation, settings, scope):
        _say(f"DAGMan runs unguarded, because {reason}")
        return None
    written = Plan.make(invocation, manifest, scope, settings).write()
    gc.collect()  # this process lives as long as DAGMan, and a large DAG's nodes need not
    copy = written.dags[0]
    log, copys = (
        nodes_log(settings, dag, invocation.cwd, job) for dag in (invocation.dags[0], copy)
    )
    _share_log(log, copys)
    point_link(Path(f"{copy}.halt"), invocation.beside_dag(".halt"))
    rescue.retire_later_rescues(invocation, settings)
    scope.started.touch()
    scope.nodes_log.unlink(missing_ok=True)
    is_old = log.stat().st_size and not gaps.is_recovering(invocation)
    run = Run(invocation, scope, written, log, _stamp(log) if is_old else None)
    run.show_log()
    return run


def _share_log(users: Path, copys: Path) -> None:
    users.open("ab").close()
    if copys != users:
        copys.parent.mkdir(parents=True, exist_ok=True)
        point_link(copys, users)


def _rewrite(given: list[str], values: Mapping[str, list[str]], folder: str) -> list[str]:
    """DAGMan's arguments, with new values for some flags and without -UseDagDir."""
    fresh = {flag: iter(replacements) for flag, replacements in values.items()}
    rewritten = []
    for flag, words in dagman_options(given):
        is_users_dagman = flag == "-dagman" and not words[-1].startswith(folder)
        if flag in fresh and not is_users_dagman:
            words[-1] = next(fresh[flag], words[-1])
        if flag != "-usedagdir":
            rewritten += words
    return rewritten


def _supervise(command: list[str], environment: dict[bytes, bytes], run: Run) -> int:
    awaited = PASSED_ON | {signal.SIGCHLD}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = spawn(command, environment)
    while True:
        received = signal.sigtimedwait(awaited, POLL_SECONDS)
        if received and received.si_signo in PASSED_ON:
            os.kill(child, received.si_signo)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        with suppress(Exception):  # tried again at the end, where a failure is reported
            run.show_log()
            run.hand_back(only_changed=True)


def _subdag_program(invocation: Invocation, manifest: Manifest) -> str:
    """The program that the sub-DAG's own submit file names, which may be Pegasus's wrapper."""
    text = os.fsdecode(invocation.beside_dag(".condor.sub").read_bytes())
    named = re.findall(r"(?im)^\s*executable\s*=\s*(.*\S)", text)
    usable = named and not named[-1].startswith(manifest.folder) and os.access(named[-1], os.X_OK)
    return str(named[-1]) if usable else manifest.dagman


def _own_job_ad() -> dict[str, str]:
    text = os.fsdecode(Path(os.environ["_CONDOR_JOB_AD"]).read_bytes())
    return dict(re.findall(r'(?m)^(\w+) = "?(.*?)"?$', text))


def _revive(program: str) -> None:
    """Detached through a shell that leaves at once, so that DAGMan never waits for the service."""
    if os.access(program, os.X_OK):
        # By these variables HTCondor would take the service for DAGMan's child, and end it.
        own = {name: value for name, value in os.environ.items() if not OF_THIS_JOB.match(name)}
        silent = subprocess.DEVNULL
        with suppress(OSError):
            subprocess.call(
                ["/bin/sh", "-c", '"$0" &', program],
                env=own,
                stdin=silent,
                stdout=silent,
                stderr=silent,
                start_new_session=True,
            )


@contextmanager
def _failing_open(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # whatever went wrong with us, the DAG goes on
        _say(f"{consequence}: {error}")


def _say(message: str) -> None:
    with suppress(OSError):
        print(f"dagwarden: {message}", file=sys.stderr, flush=True)
