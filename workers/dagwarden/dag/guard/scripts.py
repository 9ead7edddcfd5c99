"""The SCRIPT and RETRY lines of the guarded copy.

A node with no POST script keeps its lines, and may gain the POST shim. A node that has one gets
extra retries, to pay for the failures that only its POST sees, and script.sh keeps its limit.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import lru_cache

from dagwarden.dag.parse.commands import LARGEST_NUMBER
from dagwarden.dag.parse.workflow import Node, NodeCommand
from dagwarden_shim.post import RETRY_MARK, digest

PATIENCE = 20  # seconds to wait for a decision; the service leaves none open for so long
DEFER_SECONDS = 3  # a node may ask for an hour, so a short log scan must not set its pace
RARE_CODES = range(214, 223)
NO_PRE = NodeCommand(b"PRE", 0, 0)
# $0 is the job's result, and the rest is the shim's command. It runs in the background, so that
# nothing that befalls it or its files can change the result. Only it can pass on a signal.
REPORT = b"/bin/sh -c " + b'[ $0 -lt 0 ]&&exec "$@";("$@")2>/dev/null&exit $0'.replace(
    b" ", b"${IFS}"
)


@dataclass(frozen=True)
class ScriptWriter:
    shim: bytes  # the command that starts it
    script_sh: bytes  # likewise
    max_refunds: int
    park_seconds: int
    may_wrap_post: bool
    may_add_post: bool
    may_add_pre: bool
    always_run_post: bool
    scan_seconds: int

    def wraps(self, node: Node) -> bool:
        return self.may_wrap_post and node.runs_job and node.post is not None

    def adds_post(self, node: Node) -> bool:
        """Not where DAGMan would act on a POST's result otherwise than on the job's or PRE's."""
        differs = node.unless_exit or (node.pre and self.always_run_post)
        return self.may_add_post and node.runs_job and not (node.post or differs)

    def ends_with(self, node: Node) -> bytes:
        """What tells of the end of the node's try: the shim, or an event in the log."""
        if self.wraps(node) or self.adds_post(node) or not node.runs_job:
            return b"shim"
        return b"post" if node.post else b"job"

    def extra_retries(self, node: Node) -> int:
        if node.kind == b"JOB" and self.wraps(node) and (node.pre or self.may_add_pre):
            return min(self.max_refunds, LARGEST_NUMBER - node.retries)
        return 0

    def replaced(self, node: Node) -> list[NodeCommand]:
        """The statements that give way to lines of ours, for all the nodes that they name."""
        if not self.wraps(node):
            return []
        statements = [node.post]
        if self.extra_retries(node):
            statements += [node.retry, node.pre, node.hold if _reads_retries(node.hold) else None]
        return [statement for statement in statements if statement]

    def lines(self, node: Node, replaced: set[NodeCommand]) -> list[bytes]:
        extra, lines = self.extra_retries(node), []
        if extra or node.retry in replaced:
            lines.append(retry_line(node.name, node.retries + extra, node.unless_exit))
        if self.adds_post(node):
            words = node.name, REPORT, self.shim
            lines.append(b"SCRIPT POST %s %s $RETURN %s report $RETURN $JOB $RETRY $JOBID" % words)
        ours = self.replaced(node) + ([NO_PRE] if extra and not node.pre else [])
        for script in (node.pre or NO_PRE, node.post, node.hold):
            if script and script in ours:
                lines.append(self._wrapped(node, script, extra))
            elif script and script in replaced:
                lines.append(_script_line(node, script, script.command))
        return lines

    def _wrapped(self, node: Node, script: NodeCommand, extra: int) -> bytes:
        assert node.post
        pre_defer, own_defer = (node.pre or NO_PRE).defer_status, node.post.defer_status
        taken = node.unless_exit, node.abort_on, node.pre_skip, pre_defer
        rare, spare = _unused_codes(*taken, own_defer)
        defer, seconds = own_defer, node.post.defer_seconds
        if extra and not defer:
            defer, seconds = rare, DEFER_SECONDS
        # DAGMan looks at deferred scripts once in each scan of its log.
        waits_in_place = seconds + self.scan_seconds > PATIENCE
        waiting = defer, own_defer > 0, PATIENCE, self.park_seconds, waits_in_place
        for_shim = _listed(extra, *taken, *waiting) if script.command else b""
        own = _substituted(script.command, node.retries, node.pre is not None)
        if script.kind == b"POST":
            for_shim = b"$RETURN %s $JOB $JOBID $DAG_STATUS" % for_shim
            script = NodeCommand(b"POST", 0, 0, b"", defer, seconds, script.debug)
        elif script.kind == b"HOLD":
            for_shim = b""
        words = self.script_sh, script.kind.lower(), refund_file_name(node.full_name), node.retries
        command = b"%s %s %s %d %d $RETRY %s -- %s" % (*words, spare, for_shim, own)
        return _script_line(node, script, command.rstrip())


def refund_file_name(full_name: bytes) -> bytes:
    return digest(os.fsdecode(full_name)).encode()


def retry_line(node: bytes, count: int, unless: int) -> bytes:
    return b"RETRY %s %d%s" % (node, count, b" UNLESS-EXIT %d" % unless if unless else b"")


def _script_line(node: Node, script: NodeCommand, command: bytes) -> bytes:
    status = script.defer_status
    deferral = b"DEFER %d %d " % (status, script.defer_seconds) if status else b""
    return b"SCRIPT %s%s%s %s %s" % (deferral, script.debug, script.kind, node.name, command)


def _reads_retries(script: NodeCommand | None) -> bool:
    return bool(script and {b"$RETRY", b"$MAX_RETRIES"} & set(script.command.upper().split()))


@lru_cache(maxsize=1024)
def _unused_codes(*taken: int) -> tuple[int, int]:
    """One to defer with, and one for a failure whose own code DAGMan would misread."""
    rare, spare = (min(set(codes) - set(taken)) for codes in (RARE_CODES, range(1, 10)))
    return rare, spare


@lru_cache(maxsize=1024)
def _listed(*numbers: int) -> bytes:
    """In the order that the shim's RetryConfig reads them."""
    return b",".join(b"%d" % number for number in numbers)


@lru_cache(maxsize=1024)
def _substituted(command: bytes, retries: int, has_pre: bool) -> bytes:
    """The user's script sees the user's own numbers, and no PRE script of ours."""
    known = {b"$MAX_RETRIES": b"%d" % retries, b"$RETRY": RETRY_MARK.encode()}
    known |= {} if has_pre else {b"$PRE_SCRIPT_RETURN": b"-1"}
    return b" ".join([known.get(word.upper(), word) for word in command.split()])
