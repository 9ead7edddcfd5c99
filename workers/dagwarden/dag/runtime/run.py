"""One run of the real DAGMan on the guarded copy, from its start to the files that it leaves."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dagwarden.dag.guard import hand_back, resume
from dagwarden.dag.guard.job_rules import LOG_SETTING
from dagwarden.dag.guard.plan import GuardedCopy
from dagwarden.dag.invocation import Invocation, dagman_options
from dagwarden.dag.layout import USE_DAG_DIR_TOOLS, Manifest, Scope, point_link
from dagwarden.dag.parse.settings import DagmanSettings
from dagwarden.dag.runtime.backup import Backup
from dagwarden_shim.post import dagman_id, first_environment, spawn

CONFIG_VARIABLE = "_CONDOR_DAGMAN_CONFIG_FILE"
PASSED_ON = {signal.SIGUSR1, signal.SIGTERM, signal.SIGQUIT, signal.SIGINT, signal.SIGHUP}
POLL_SECONDS = 0.5


@dataclass
class Run:
    invocation: Invocation
    scope: Scope
    written: GuardedCopy
    log: Path
    old_log: tuple[int, int] | None  # the size and time of a log that this run will not recover
    exported: dict[Path, tuple[int, int]] = field(default_factory=dict)  # each file's size and time

    @classmethod
    def begin(
        cls,
        invocation: Invocation,
        scope: Scope,
        written: GuardedCopy,
        settings: DagmanSettings,
        job: Mapping[str, str],
    ) -> Self:
        """Links the halt file that DAGMan names after the copy to the user's own."""
        copy = written.dags[0]
        log = settings.nodes_log(invocation.dags[0], invocation.cwd, job)
        log.open("ab").close()
        point_link(Path(f"{copy}.halt"), invocation.beside_dag(".halt"))
        resume.retire_later_rescues(invocation, settings)
        scope.started.touch()
        is_old = log.stat().st_size and not invocation.is_recovering
        if is_old or scope.nodes_log.resolve() != log.resolve():
            scope.nodes_log.unlink(missing_ok=True)
        run = cls(invocation, scope, written, log, _stamp(log) if is_old else None)
        run._show_log()
        return run

    def arguments(self, given: list[str], manifest: Manifest) -> list[str]:
        values = {"-dag": list(map(str, self.written.dags)), "-dagman": [manifest.dagman]}
        values |= {flag: [str(self.written.progress)] for flag in ("-load_save", "-rescuefile")}
        # Without the flag, which only a JOB's DAGMan can lack, the lock is named after the copy.
        lock = [] if self.invocation.has("-lockfile") else ["-Lockfile", str(self.invocation.lock)]
        return rewrite(given, values, manifest.folder) + lock

    def settings(self, manifest: Manifest) -> dict[str, str]:
        """What DAGMan's environment gains."""
        own_log = f"_CONDOR_{LOG_SETTING}{dagman_id()}"
        settings = {CONFIG_VARIABLE: str(self.written.config), own_log: str(self.log)}
        tools = f"{Path(manifest.folder) / USE_DAG_DIR_TOOLS}:"
        path = os.fsdecode(first_environment().get(b"PATH", os.defpath.encode()))
        if manifest.use_dag_dir and self.written.has_subdags:
            settings["PATH"] = tools + path
        elif tools in path:  # a parent's, which is not for a DAGMan without -UseDagDir
            settings["PATH"] = path.replace(tools, "")
        return settings

    def supervise(self, command: list[str], settings: Mapping[str, str], backup: Backup) -> int:
        awaited = PASSED_ON | {signal.SIGCHLD}
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        gained = {os.fsencode(name): os.fsencode(value) for name, value in settings.items()}
        child = spawn(command, first_environment() | gained)
        while True:
            received = signal.sigtimedwait(awaited, POLL_SECONDS)
            if received and received.si_signo in PASSED_ON:
                os.kill(child, received.si_signo)
            ended, status = os.waitpid(child, os.WNOHANG)
            with suppress(OSError):
                backup.restore()
            if ended:
                return os.waitstatus_to_exitcode(status)
            with suppress(Exception):  # tried again at the end, where a failure is reported
                self._show_log()
                self._export(only_changed=True)

    def _show_log(self) -> None:
        """Only DAGMan may empty an old log. Until it has, the service would take it for new."""
        if not self.scope.nodes_log.is_symlink() and _stamp(self.log) != self.old_log:
            point_link(self.scope.nodes_log, self.log)

    def _export(self, *, only_changed: bool) -> None:
        """Also while DAGMan runs: a FINAL node may look for the rescue file."""
        dag = self.invocation.dags[0]
        present = set(self.scope.saves.iterdir())
        saves = {
            path: target for path, target in self.written.save_files.items() if path in present
        }
        for path, target in (hand_back.rescue_targets(self.scope, dag) | saves).items():
            stamp = _stamp(path)
            if path in saves and path not in self.exported:
                _make_way(target)
            if not only_changed or stamp != self.exported.get(path):
                hand_back.export(path, target, self.scope, dag)
                self.exported[path] = stamp

    def finish(self, restart: Path) -> None:
        self._export(only_changed=False)
        self._show_log()
        copy = self.written.dags[0]
        for saved in self.scope.saves.iterdir():
            saved.unlink()
        if not self.invocation.lock.exists():  # else it is held, and will be back
            resume.clear(copy)
            restart.unlink(missing_ok=True)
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


def rewrite(given: list[str], values: Mapping[str, list[str]], folder: str) -> list[str]:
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
