"""A real, disposable HTCondor pool on loopback, with one startd that plays many sites."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from dagwarden.errors import CondorError

POOL_ATTRIBUTE = "GLIDEIN_Site"
START_SECONDS = 120

# HTCondor refuses root's jobs. In this namespace root is an ordinary user that keeps its files.
AS_ORDINARY_USER = (
    ["unshare", "-U", "--map-user=nobody", "--map-group=nogroup"] if os.geteuid() == 0 else []
)

BASE_CONFIG = """\
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
LOG = $(LOCAL_DIR)/log
SPOOL = $(LOCAL_DIR)/spool
EXECUTE = $(LOCAL_DIR)/execute
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/lock
LOCAL_DISK_LOCK_DIR = $(LOCAL_DIR)/lock
CREATE_LOCKS_ON_LOCAL_DISK = false
LOCAL_CONFIG_DIR =
USER_CONFIG_FILE =

NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:0
COLLECTOR_ADDRESS_FILE = $(LOG)/.collector_address
USE_SHARED_PORT = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
MAIL = /bin/true
PREEN =

SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_CLIENT_AUTHENTICATION_METHODS = FS
SEC_DEFAULT_AUTHENTICATION = REQUIRED
FS_LOCAL_DIR = $(LOCK)
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/lock
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/lock/tokens
COLLECTOR_BOOTSTRAP_SSL_CERTIFICATE = false
ALLOW_READ = *
ALLOW_WRITE = $(USERNAME)@*
ALLOW_DAEMON = $(ALLOW_WRITE)
ALLOW_NEGOTIATOR = $(ALLOW_WRITE)
ALLOW_ADMINISTRATOR = $(ALLOW_WRITE)

RUNBENCHMARKS = false
# Without it the daemons can crash on a job's orphaned child.
USE_PROCD = true
PROCD_ADDRESS = $(LOCK)/procd
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
SINGULARITY = /bin/false
DOCKER =
JAVA =
ENABLE_URL_TRANSFERS = false
STARTD_CRON_JOBLIST =
STARTD_DETECT_GPUS =
CONDOR_FSYNC = false
JOB_EPOCH_HISTORY = $(SPOOL)/epoch_history
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
UPDATE_INTERVAL = 2
# DAGMan otherwise refuses to run under /tmp.
DAGMAN_AVOID_SLASH_TMP = false
"""
QUICK_SCHEDD = """\
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
PERIODIC_EXPR_INTERVAL = 1
SCHEDULER_UNIVERSE_COOL_DOWN_DURATION = 1
"""


def sites(pools: int, slots_each: int) -> list[dict[str, str]]:
    """Slots for `pools` pools, named pool0, pool1 and so on."""
    return [{POOL_ATTRIBUTE: f"pool{n}"} for n in range(pools) for _ in range(slots_each)]


class LocalPool:
    """`slots` gives each slot its string attributes; `config` has the last word.

    A slot with one core is static, and one with more is partitionable.
    """

    def __init__(
        self,
        folder: Path,
        slots: Sequence[Mapping[str, str]],
        path: str,
        config: str = "",
        *,
        cores: int = 1,
        quick_schedd: bool = True,
    ) -> None:
        self.folder = folder
        self._slots = slots
        self._cores = cores
        self._quick_schedd = quick_schedd
        self._config = config
        self._master: subprocess.Popen[bytes] | None = None
        inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("_CONDOR_")}
        self.env = inherited | {"PATH": path, "CONDOR_CONFIG": str(folder / "condor_config")}

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(
        self, *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a client of this pool, as the pool's user."""
        return subprocess.run(
            [*AS_ORDINARY_USER, *command],
            cwd=cwd,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            check=False,
        )

    def start(self) -> None:
        for name in ("log", "spool", "execute", "lock"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "condor_config").write_text(self._configuration())
        with (self.folder / "log/master.out").open("ab") as output:
            self._master = subprocess.Popen(
                [*AS_ORDINARY_USER, "condor_master", "-f"],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_SECONDS
        while not self._is_ready():
            if self._master.poll() is not None or time.monotonic() > deadline:
                raise CondorError(
                    f"The disposable pool did not start: {self._last_words()}",
                    "Check that HTCondor's daemons run on this machine.",
                )
            time.sleep(0.25)

    def stop(self) -> None:
        """End the master and everything under it: daemons, DAGMan and jobs."""
        if self._master is None:
            return
        family = self._freeze_family(self._master.pid) if self._master.poll() is None else []
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._master.wait()
        self._master = None
        while any(map(_is_running, family)):
            time.sleep(0.02)

    def daemon(self, name: str) -> psutil.Process:
        """The running daemon of this pool with that name, such as condor_schedd."""
        assert self._master is not None
        return next(p for p in psutil.Process(self._master.pid).children() if p.name() == name)

    @staticmethod
    def _freeze_family(pid: int) -> list[psutil.Process]:
        """Stop each process before looking for its children, so that none forks out of sight."""
        family, waiting = [], [psutil.Process(pid)]
        while waiting:
            process = waiting.pop()
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGSTOP)
                family.append(process)
                waiting += process.children()
        return family

    def _is_ready(self) -> bool:
        if not (self.folder / "log/.collector_address").exists():
            return False
        kinds = self.run("condor_status", "-any", "-af", "MyType").stdout.split()
        return "Scheduler" in kinds and kinds.count("Machine") >= len(self._slots)

    def _last_words(self) -> str:
        logs = (self.folder / "log" / name for name in ("MasterLog", "master.out"))
        lines = [line for log in logs if log.exists() for line in log.read_text().splitlines()]
        return " ".join(lines[-3:]) or "it logged nothing."

    def _configuration(self) -> str:
        programs = {name: self._folder_of(name) for name in ("condor_master", "condor_dagman")}
        release = programs["condor_master"].parent
        lines = [
            f"LOCAL_DIR = {self.folder}",
            f"RELEASE_DIR = {release}",
            f"SBIN = {programs['condor_master']}",
            f"BIN = {programs['condor_dagman']}",
            f"LIBEXEC = {release}/libexec/condor",
            BASE_CONFIG,
            QUICK_SCHEDD if self._quick_schedd else "",
            *self._slot_lines(),
            self._config,
        ]
        return "\n".join(lines) + "\n"

    def _slot_lines(self) -> list[str]:
        count = max(len(self._slots), 1)
        names = sorted({name for slot in self._slots for name in slot})
        lines = [
            f"NUM_CPUS = {count * self._cores}",
            f"MEMORY = {count * self._cores * 1024}",
            f"SLOT_TYPE_1 = cpus={self._cores}",
            f"SLOT_TYPE_1_PARTITIONABLE = {self._cores > 1}",
            f"NUM_SLOTS_TYPE_1 = {count}",
            f"STARTD_ATTRS = {' '.join(names)}",
        ]
        for number, slot in enumerate(self._slots, start=1):
            lines += [f"SLOT{number}_{name} = {_literal(value)}" for name, value in slot.items()]
        return lines

    def _folder_of(self, program: str) -> Path:
        found = shutil.which(program, path=self.env["PATH"])
        if found is None:
            remedy = "Install HTCondor with its daemons, or run `make demo` in dagwarden's source."
            raise CondorError(f"{program} is not on PATH.", remedy)
        return Path(found).resolve().parent


def _literal(text: str) -> str:
    """A ClassAd string that the configuration language leaves alone."""
    escaped = text.replace('"', '\\"').replace("$(", "$(DOLLAR)(")
    return f'"{escaped}"'


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
