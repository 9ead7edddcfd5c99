"""Evaluates ClassAds in a child process, `matching`. One line of JSON goes in, and one comes out.

The bindings are large and hold the GIL, so they run only when needed, where they can be killed.
"""

from __future__ import annotations

import json
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dagwarden.condor import tools
from dagwarden.errors import CondorError

ANSWER_SECONDS = 20.0
REINSTALL = "If it happens again, run: pip install --upgrade htcondor"


class Bindings:
    def __init__(self, environment: tools.Environment) -> None:
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None

    def first_match(self, job: Mapping[str, str], machines: Sequence[str]) -> int | None:
        index: int | None = self._ask("first_match", job, machines) if machines else None
        return index

    def is_expression(self, text: str) -> bool:
        return bool(self._ask("is_expression", text))

    def edit_clusters(self, constraint: str, values: Mapping[str, str]) -> None:
        """Their own ads, and none of their jobs'."""
        self._ask("edit_clusters", constraint, values)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(BrokenPipeError):
                process.communicate()

    def _ask(self, *request: Any) -> Any:
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dagwarden.condor.matching"],
                env=tools.applied(self._environment),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        try:
            reply = json.loads(_exchange(self._process, json.dumps(request).encode() + b"\n"))
        except BaseException:
            self.close()
            raise
        if "error" in reply:
            raise CondorError(
                f"HTCondor's Python bindings have failed ({reply['error']}).", REINSTALL
            )
        return reply["result"]


def _exchange(process: subprocess.Popen[bytes], line: bytes) -> bytes:
    """A reply is short enough to be written whole."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(line)
        process.stdin.flush()
    if not select.select([process.stdout], [], [], ANSWER_SECONDS)[0]:
        problem = f"HTCondor's Python bindings did not answer within {ANSWER_SECONDS:g} s."
        raise CondorError(problem, "Check this machine's load.")
    if not (reply := process.stdout.readline()):
        raise CondorError("HTCondor's Python bindings crashed.", REINSTALL)
    return reply
