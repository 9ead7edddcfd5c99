"""The DAGMan that will run a DAG: its version, and the settings that the guard depends on."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dagwarden.dag.invocation import Invocation
from dagwarden.dag.parse.limits import load
from dagwarden.dag.parse.syntax import Dialect, Refusal, check_encoding
from dagwarden.errors import CondorError, DagError

TOOL_SECONDS = 30
DEFAULTS = {
    "APPEND_REQUIREMENTS": "",
    "APPEND_REQ_VANILLA": "",
    "APPEND_REQ_VM": "",
    "DAGMAN_ALWAYS_RUN_POST": "false",
    "DAGMAN_AUTO_RESCUE": "true",
    "DAGMAN_CONDOR_SUBMIT_EXE": "condor_submit",
    "DAGMAN_CONFIG_FILE": "",
    "DAGMAN_DEFAULT_APPEND_VARS": "false",
    "DAGMAN_DEFAULT_NODE_LOG": "@(DAG_DIR)/@(DAG_FILE).nodes.log",
    "DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING": "false",
    "DAGMAN_MAX_RESCUE_NUM": "100",
    "DAGMAN_MUNGE_NODE_NAMES": "true",
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE": "0",
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD": "false",
    "DAGMAN_RETRY_NODE_FIRST": "false",
    "DAGMAN_SUBMIT_DEPTH_FIRST": "false",
    "DAGMAN_USE_OLD_FILE_PARSER": "",
    "DAGMAN_USER_LOG_SCAN_INTERVAL": "5",
    "DAGMAN_WRITE_PARTIAL_RESCUE": "true",
}
_ANSWER = re.compile(r"(?ms)^(?:DAGMAN\.)?([A-Z_]+) (?:= ([^\n]*)|@=end\n(.*?)\n@end)")
_CONFIG_LINE = re.compile(rb"(?im)^[ \t]*CONFIG[ \t]+(\S.*?)\s*$")


@dataclass(frozen=True)
class DagmanSettings:
    version: tuple[int, ...]
    is_known: bool  # False if these are only HTCondor's defaults
    config: Path | None  # the DAG's own
    site: Mapping[str, str]
    values: Mapping[str, str]  # the site's, overridden by the DAG's own

    @classmethod
    def find(cls, invocation: Invocation, dagman: str) -> DagmanSettings:
        version = _version(dagman)
        answer = _ask(os.environ)
        site = DEFAULTS | answer
        config = _config_file(invocation) or site["DAGMAN_CONFIG_FILE"]
        if not config:
            return cls(version, bool(answer), None, site, site)
        path = invocation.cwd / config
        text = "".join(f"{name} = {value}\n" for name, value in site.items())
        env = {name: v for name, v in os.environ.items() if not name.upper().startswith("_CONDOR_")}
        own = _ask(env | {"CONDOR_CONFIG": "/dev/stdin"}, f"{text}include : {path}\n")
        return cls(version, bool(answer and own), path, site, DEFAULTS | own)

    @property
    def dialect(self) -> Dialect:
        knob = "DAGMAN_USE_OLD_FILE_PARSER"  # it came with 25.5, and was on by default there only
        is_old = self.is_on(knob) if self.values[knob] else self.version < (25, 6)
        return Dialect(self.version, new_parser=self.version >= (25, 5) and not is_old)

    @property
    def numbers_names(self) -> bool:
        """Whether nodes of several DAG files are told apart. Before 24.1 the knob is ignored."""
        return self.version < (24, 1) or self.is_on("DAGMAN_MUNGE_NODE_NAMES")

    @property
    def writes_full_rescue(self) -> bool:
        return self.version < (25, 8) and not self.is_on("DAGMAN_WRITE_PARTIAL_RESCUE")

    @property
    def scan_seconds(self) -> int:
        """From 25.10, a DAG cannot have its log scanned more often than the site allows."""
        site, knob = replace(self, values=self.site), "DAGMAN_USER_LOG_SCAN_INTERVAL"
        if self.version < (25, 10) or site.is_on("DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING"):
            return self.number(knob)
        return max(self.number(knob), site.number(knob))

    def nodes_log(self, dag: Path, cwd: Path, job: Mapping[str, str] | None = None) -> Path:
        """Where a DAGMan with this primary DAG file and job ad has its jobs logged."""
        job = job or {}
        macros = {"DAG_DIR": str(dag.parent), "DAG_FILE": dag.name}
        macros |= {"CLUSTER": job.get("ClusterId", ""), "OWNER": job.get("Owner", "")}
        macros |= {"NODE_NAME": job.get("DAGNodeName", "undef")}
        path = self.values["DAGMAN_DEFAULT_NODE_LOG"]
        for name, value in macros.items():
            path = path.replace(f"@({name})", value)
        return cwd / path

    def is_on(self, name: str) -> bool:
        return self.values[name].lower() not in ("", "false", "f", "no", "0")

    def number(self, name: str) -> int:
        value = self.values[name]
        return int(value if value.isascii() and value.isdigit() else DEFAULTS[name])


def find_dagman(invocation: Invocation) -> str:
    given = invocation.value("-dagman")
    found = shutil.which(invocation.cwd / given if given else "condor_dagman")
    if found is None:
        raise CondorError(
            f"Cannot find the program {given or 'condor_dagman'}.",
            "Check -dagman." if given else "Put HTCondor's programs on PATH.",
        )
    return os.path.abspath(found)


def run_tool(*command: str, env: Mapping[str, str] | None = None, text: str = "") -> str | None:
    """What the tool printed, or None if it failed and printed nothing."""
    try:
        done = subprocess.run(
            [shutil.which(command[0]) or command[0], *command[1:]],
            env=env,
            input=os.fsencode(text),
            capture_output=True,
            timeout=TOOL_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode and not done.stdout else os.fsdecode(done.stdout)


def _ask(env: Mapping[str, str], text: str = "") -> dict[str, str]:
    command = ("condor_config_val", "-subsystem", "DAGMAN", "-verbose", *DEFAULTS)
    answer = run_tool(*command, env=env, text=text) or ""
    return {name: line or block.replace("\n", " ") for name, line, block in _ANSWER.findall(answer)}


def _version(dagman: str) -> tuple[int, ...]:
    beside = Path(dagman).resolve().with_name("condor_version")
    answer = run_tool(str(beside)) or run_tool("condor_version") or ""
    if not (found := re.search(r"CondorVersion: (\d+)\.(\d+)", answer)):
        raise CondorError("condor_version does not answer.", "Put HTCondor's programs on PATH.")
    return int(found[1]), int(found[2])


def _config_file(invocation: Invocation) -> str:
    """The one file that -config and the CONFIG lines of the top DAG files may name."""
    chosen = invocation.value("-config")
    if invocation.is_dagmans:  # condor_submit_dag has already chosen
        return chosen or ""
    found = [(invocation.cwd / chosen, "-config")] if chosen else []
    for name, dag in zip(invocation.names, invocation.dags, strict=True):
        found += _config_lines(
            name, dag, dag.parent if invocation.has("-usedagdir") else invocation.cwd
        )
    for path, place in found:
        if path != found[0][0]:
            raise DagError(f"{found[0][0]} is already the DAG's CONFIG.", "Keep only one.", place)
        if not path.name.endswith("|") and not os.access(path, os.R_OK):
            raise DagError(f"Cannot read the configuration {path}.", "Check the path.", place)
    return str(found[0][0]) if found else ""


def _config_lines(name: str, dag: Path, folder: Path) -> list[tuple[Path, str]]:
    try:
        text = load(dag)
    except Refusal as refusal:
        raise DagError(*refusal.args) from None
    check_encoding(name, text)
    if b"config" not in text.lower():
        return []
    lines = [
        (found[1], text.count(b"\n", 0, found.start(1))) for found in _CONFIG_LINE.finditer(text)
    ]
    return [
        (folder / os.fsdecode(path.strip(b"\"'")), f"{name}:{index + 1}")
        for path, index in lines
        if not path.startswith(b"=")  # a macro of an inline submit description
    ]
