"""The SCRIPT and RETRY lines of the guarded copy, which hand a node's budget to the shim."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from dagwarden.dag.parse.commands import LARGEST_NUMBER
from dagwarden.dag.parse.workflow import Node, NodeCommand
from dagwarden_shim.post import LOWEST_SIGNAL, RETRY_MARK

PATIENCE = 20  # seconds to wait for a decision; the service leaves none open for so long
DEFER_SECONDS = 3  # a node may ask for an hour, so a short log scan must not set its pace
RARE_CODES = range(213, 223)
NO_POST = NodeCommand(b"POST", 0, 0)
POST_MACROS = b"$JOB $RETRY $JOBID $RETURN $PRE_SCRIPT_RETURN $DAG_STATUS"


class Codes(NamedTuple):
    stop: int  # the UNLESS-EXIT that ends the inflated retries
    defer: int  # asks DAGMan to run the shim again later
    spare: int  # stands for a failure that no exit code can carry, or that would be misread


@lru_cache(maxsize=1024)
def pick_codes(unless: int, *meaningful: int) -> Codes:
    """Exit codes that mean nothing else to this node. The user's UNLESS-EXIT can be the stop."""
    stop, defer = [code for code in RARE_CODES if code not in (unless, *meaningful)][:2]
    spare = next(code for code in range(1, 10) if code not in (unless, *meaningful))
    return Codes(unless if 0 < unless < 256 and unless not in meaningful else stop, defer, spare)


@dataclass
class ScriptWriter:
    shim: bytes  # the command that starts it
    max_refunds: int
    always_run_post: bool
    may_add_post: bool
    scan_seconds: int
    _configs: dict[tuple[int, ...], bytes] = field(default_factory=dict)

    def replaces(self, statement: NodeCommand) -> bool:
        """Whether the statement gives way to lines of ours, one for each node that it names."""
        if not statement.reaches_job:
            return False
        if statement.kind == b"HOLD":
            return self.max_refunds > 0 and b"$MAX_RETRIES" in statement.command.upper()
        return statement.kind == b"POST" or self.max_refunds > 0

    def has_shim(self, node: Node) -> bool:
        return node.runs_job and (self.may_add_post or node.post is not None)

    def extra_retries(self, node: Node) -> int | None:
        """None where DAGMan can keep the node's budget by itself."""
        if node.kind != b"JOB" or not self.has_shim(node):
            return None
        if self.max_refunds or min(node.unless_exit, node.abort_on) < LOWEST_SIGNAL:
            return min(self.max_refunds, LARGEST_NUMBER - node.retries)
        return None

    def lines(self, node: Node) -> list[bytes]:
        extra = self.extra_retries(node)
        pre, post, hold = node.pre, node.post, node.hold
        defers = (pre.defer_status if pre else 0, post.defer_status if post else 0)
        codes = pick_codes(node.unless_exit, node.abort_on, node.pre_skip, *defers)
        lines = []
        if extra is not None:
            lines.append(retry_line(node.name, node.retries + extra, codes.stop))
        elif node.retry and self.replaces(node.retry):
            lines.append(retry_line(node.name, node.retries, node.unless_exit))
        if self.has_shim(node):
            lines.append(self._post(node, extra, codes))
        elif post and self.replaces(post):
            lines.append(_script_line(node, post, post.command))
        # Unless POST runs after a failed PRE, the PRE must keep the budget too.
        if pre and extra is not None and not self.always_run_post:
            lines.append(self._pre(node, pre, extra, codes))
        elif pre and self.replaces(pre):
            lines.append(_script_line(node, pre, _with_budget(pre, node, extra)))
        if hold and self.replaces(hold):
            lines.append(_script_line(node, hold, _with_budget(hold, node, extra)))
        return lines

    def _post(self, node: Node, extra: int | None, codes: Codes) -> bytes:
        post = node.post or NO_POST
        status, seconds = post.defer_status, post.defer_seconds
        if extra and not status:
            status, seconds = codes.defer, DEFER_SECONDS
        # DAGMan looks at deferred scripts once in each scan of its log.
        waits_in_place = seconds + self.scan_seconds > PATIENCE
        waiting = (status, post.defer_status > 0, PATIENCE, waits_in_place)
        config = self._retry_config(node, extra, codes, waiting)
        own = _with_budget(post, node, extra, RETRY_MARK.encode())
        deferral = b"DEFER %d %d " % (status, seconds) if status else b""
        words = (deferral, post.debug, node.name, self.shim, config, POST_MACROS, own)
        return (b"SCRIPT %s%sPOST %s %s post %s %s %s" % words).rstrip()

    def _pre(self, node: Node, pre: NodeCommand, extra: int, codes: Codes) -> bytes:
        config = self._retry_config(node, extra, codes, (pre.defer_status, 1, 0, 0))
        own = _with_budget(pre, node, extra)
        return _script_line(node, pre, b"%s pre %s $JOB $RETRY %s" % (self.shim, config, own))

    def _retry_config(
        self, node: Node, extra: int | None, codes: Codes, waiting: tuple[int, ...]
    ) -> bytes:
        """In the order that the shim's RetryConfig reads them."""
        users = (node.retries, extra or 0, node.unless_exit, node.abort_on, node.pre_skip)
        config = (*users, 0 if extra is None else codes.stop, codes.spare, *waiting)
        if config not in self._configs:
            self._configs[config] = b",".join(b"%d" % number for number in config)
        return self._configs[config]


def retry_line(node: bytes, count: int, unless: int) -> bytes:
    return b"RETRY %s %d%s" % (node, count, b" UNLESS-EXIT %d" % unless if unless else b"")


def _script_line(node: Node, script: NodeCommand, command: bytes) -> bytes:
    status = script.defer_status
    deferral = b"DEFER %d %d " % (status, script.defer_seconds) if status else b""
    return b"SCRIPT %s%s%s %s %s" % (deferral, script.debug, script.kind, node.name, command)


def _with_budget(
    script: NodeCommand, node: Node, extra: int | None, retry: bytes = b"$RETRY"
) -> bytes:
    """The script's command, with the user's own number for $MAX_RETRIES."""
    return _substituted(script.command, node.retries, retry) if extra else script.command


@lru_cache(maxsize=1024)
def _substituted(command: bytes, budget: int, retry: bytes) -> bytes:
    known = {b"$MAX_RETRIES": b"%d" % budget, b"$RETRY": retry}
    return b" ".join([known.get(word.upper(), word) for word in command.split()])
