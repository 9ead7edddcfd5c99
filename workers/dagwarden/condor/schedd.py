"""Calls to one schedd: one at a time, each killed at its time limit."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from dagwarden.condor import tools
from dagwarden.errors import CondorError
from dagwarden.files import locked

NO_LIMIT = -1
CHANNEL_BINDING_REMEDY = (
    "If condor_q works and the schedd is older than the Python bindings, they insist on FS channel "
    "binding, which it lacks. Have HTCondor upgraded, use a token, or, if you accept the weaker "
    "check, set SEC_FS_ENFORCE_CHANNEL_BINDING = false in ~/.condor/user_config."
)


class Schedd:
    """Processes that share a `turn` file take turns, so the schedd sees one of them at a time."""

    def __init__(
        self, environment: tools.Environment, seconds: float, turn: Path | None = None
    ) -> None:
        self.environment = environment
        self.calls = 0
        self.last_seconds = 0.0  # how long the last call took
        self._seconds = seconds
        self._turn = turn
        self._agent: subprocess.Popen[bytes] | None = None

    def query(
        self, constraint: str, attributes: Sequence[str], most: int = NO_LIMIT
    ) -> list[tools.Ad]:
        return list(self._call("query", constraint, attributes, most, False))

    def groups(self, constraint: str, attributes: Sequence[str], most: int) -> list[tools.Ad]:
        """One ad, with JobCount and some JobIds, for each set of values that jobs have.

        The schedd tries the constraint on the group's ad too, so list what it reads.
        """
        return list(self._call("query", constraint, attributes, most, True))

    def query_texts(
        self, constraint: str, attributes: Sequence[str], most: int
    ) -> list[dict[str, str]]:
        """Expressions as text, by lower-case name. No attributes means all."""
        return list(self._call("query_texts", constraint, attributes, most))

    def edit(self, jobs: str | Sequence[str], attribute: str, value: str) -> int:
        """`jobs` is a constraint, or ids such as "12.0". Returns how many were changed."""
        return int(self._call("edit", jobs, attribute, value))

    def release(self, constraint: str) -> None:
        self._call("release", constraint)

    def reschedule(self) -> None:
        """Ask for a negotiation cycle, as each submission does."""
        self._call("reschedule")

    def first_match(self, job: Mapping[str, str], machines: Sequence[str]) -> int | None:
        """Worked out here, with no call to the schedd."""
        index: int | None = self._ask("first_match", job, machines) if machines else None
        return index

    def is_expression(self, text: str) -> bool:
        return bool(self._ask("is_expression", text))

    def close(self) -> None:
        if agent := self._agent:
            self._agent = None
            agent.kill()
            with suppress(BrokenPipeError):
                agent.communicate()

    def _call(self, *request: Any) -> Any:
        if self._agent is None:
            self.is_expression("true")  # so that loading the bindings counts as no one's latency
        with locked(self._turn) if self._turn else nullcontext():
            self.calls += 1
            started = time.monotonic()
            try:
                return self._ask(*request)
            finally:
                self.last_seconds = time.monotonic() - started

    def _ask(self, *request: Any) -> Any:
        if self._agent is None or self._agent.poll() is not None:
            self.close()
            self._agent = self._start()
        try:
            reply = json.loads(self._exchange(self._agent, json.dumps(request).encode() + b"\n"))
        except BaseException:
            self.close()
            raise
        if "error" in reply:
            self.close()  # the bindings keep a dead schedd's address and sessions
            raise _explained(request[0], reply["error"])
        return reply["result"]

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "dagwarden.condor.agent"],
            env=tools.applied(self.environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def _exchange(self, agent: subprocess.Popen[bytes], line: bytes) -> bytes:
        assert agent.stdin and agent.stdout
        with suppress(BrokenPipeError):
            agent.stdin.write(line)
            agent.stdin.flush()
        deadline, reply = time.monotonic() + self._seconds, bytearray()
        while not reply.endswith(b"\n"):
            if not select.select([agent.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
                problem = f"The schedd did not answer within {self._seconds:g} s."
                raise CondorError(problem, "Check its load with condor_status -schedd.")
            if not (part := os.read(agent.stdout.fileno(), 1 << 20)):
                raise CondorError("HTCondor's Python bindings crashed.", "Run: dagwarden doctor")
            reply += part
        return bytes(reply)


def _explained(call: str, message: str) -> CondorError:
    words = " ".join(message.split()).rstrip(".")[:300]
    if call == "edit" and "Failed to connect" in message:
        return CondorError(f"Cannot edit jobs ({words}).", CHANNEL_BINDING_REMEDY)
    remedy = "Check that condor_q works here. If it does, run: dagwarden doctor"
    return CondorError(f"The schedd did not take the call ({words}).", remedy)
