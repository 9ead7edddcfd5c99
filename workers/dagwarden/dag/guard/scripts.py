"""The SCRIPT and RETRY lines of the guarded copy.

A node with no POST script keeps its lines, and may gain the POST shim. A node that has one gets a
spare try, for a failure that only its POST sees. DAGMan cannot be told to skip that try except by
UNLESS-EXIT, which changes what it reports. So it is a real try whatever failed, and script.sh
stops it only after a result that is final. A PRE script of ours could skip it, but would change the
order of submits.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import lru_cache

from dagwarden.dag.guard.descriptions import Descriptions
from dagwarden.dag.parse.commands import LARGEST_NUMBER
from dagwarden.dag.parse.workflow import Node, NodeCommand
from dagwarden_shim.post import LOWEST_SIGNAL, digest

RETRY_MARK = b":dagwarden-retry:"  # script.sh puts the user's own $RETRY in its place
RARE_CODES = range(214, 220)
# $0 is the job's result, and the rest is the shim's command. It runs in the background, so that
# nothing that befalls it or its files can change the result. Only it can pass on a signal.
REPORT = b"/bin/sh -c " + b'[ $0 -lt 0 ]&&exec "$@";("$@")2>/dev/null&exit $0'.replace(
    b" ", b"${IFS}"
)


@dataclass(frozen=True)
class ScriptWriter:
    shim: bytes  # the command that starts it
    script_sh: bytes  # likewise
    may_wrap_post: bool
    may_add_post: bool
    may_add_try: bool
    always_run_post: bool
    descriptions: Descriptions

    def wraps(self, node: Node) -> bool:
        return self.may_wrap_post and node.runs_job and node.post is not None

    def adds_post(self, node: Node) -> bool:
        """Not where DAGMan would act on a POST's result otherwise than on the job's or PRE's.

        Nor where the submit is likely to fail, which DAGMan would report as the POST's failure.
        """
        differs = node.unless_exit or (node.pre and self.always_run_post)
        may_add = self.may_add_post and node.runs_job and not (node.post or differs)
        return may_add and not self.descriptions.is_missing(node)

    def ends_with(self, node: Node) -> bytes:
        """What tells of the end of the node's try: the shim, or an event in the log."""
        if self.wraps(node) or self.adds_post(node) or not node.runs_job:
            return b"shim"
        return b"post" if node.post else b"job"

    def has_spare_try(self, node: Node) -> bool:
        may_retry = self.may_add_try and node.kind == b"JOB" and node.retries < LARGEST_NUMBER
        if not (may_retry and self.wraps(node) and _can_stop(node)):
            return False
        return not (self.descriptions.is_local(node) or self.descriptions.runs_once(node))

    def replaced(self, node: Node) -> list[NodeCommand]:
        """The statements that give way to lines of ours, for all the nodes that they name."""
        if not self.wraps(node):
            return []
        statements = [node.post]
        if self.has_spare_try(node):
            statements += [node.retry, node.pre, node.hold if _reads_retries(node.hold) else None]
        return [statement for statement in statements if statement]

    def lines(self, node: Node, replaced: set[NodeCommand]) -> list[bytes]:
        stop, lines = _stop_code(node) if self.has_spare_try(node) else 0, []
        if stop or node.retry in replaced:
            lines.append(retry_line(node.name, node.retries + bool(stop), stop or node.unless_exit))
        if self.adds_post(node):
            words = node.name, REPORT, self.shim
            lines.append(b"SCRIPT POST %s %s $RETURN %s report $RETURN $JOB $RETRY $JOBID" % words)
        ours = self.replaced(node)
        for script in filter(None, (node.pre, node.post, node.hold)):
            if script in ours:
                lines.append(_script_line(node, script, self._wrapped(node, script, stop)))
            elif script in replaced:
                lines.append(_script_line(node, script, script.command))
        return lines

    def _wrapped(self, node: Node, script: NodeCommand, stop: int) -> bytes:
        """In the words that script.sh reads."""
        stand_in = stop if stop in (0, node.unless_exit) else _rare_codes(node)[1]
        if script.kind == b"POST":
            more = b"%d,%d $RETURN $JOB $JOBID " % (script.defer_status, node.abort_on)
        elif script.kind == b"PRE":
            name = digest(os.fsdecode(node.full_name)).encode()
            more = b"%s %d " % (name, script.defer_status)
        else:
            more = b""
        words = self.script_sh, script.kind.lower(), node.retries, stop, stand_in, more
        return b"%s %s %d $RETRY %d %d %s-- " % words + _substituted(script.command, node.retries)


def retry_line(node: bytes, count: int, unless: int) -> bytes:
    return b"RETRY %s %d%s" % (node, count, b" UNLESS-EXIT %d" % unless if unless else b"")


def _can_stop(node: Node) -> bool:
    """Not if DAGMan takes the user's UNLESS-EXIT, from the POST script, for a deferral."""
    assert node.post
    return not node.unless_exit or node.unless_exit != node.post.defer_status


def _stop_code(node: Node) -> int:
    """The result on which DAGMan leaves out the node's remaining tries, and does no more.

    The user's UNLESS-EXIT is of no effect if it aborts the DAG, or if no script can end with it.
    """
    is_usable = (
        node.unless_exit not in (0, node.abort_on) and LOWEST_SIGNAL < node.unless_exit < 256
    )
    return node.unless_exit if is_usable else _rare_codes(node)[0]


def _rare_codes(node: Node) -> list[int]:
    """Two or more that mean nothing to DAGMan for this node."""
    deferrals = node.pre and node.pre.defer_status, node.post and node.post.defer_status
    return [code for code in RARE_CODES if code not in (node.abort_on, node.pre_skip, *deferrals)]


def _script_line(node: Node, script: NodeCommand, command: bytes) -> bytes:
    return b" ".join(filter(None, (b"SCRIPT", script.options, script.kind, node.name, command)))


def _reads_retries(script: NodeCommand | None) -> bool:
    return bool(script and {b"$RETRY", b"$MAX_RETRIES"} & set(script.command.upper().split()))


@lru_cache(maxsize=1024)
def _substituted(command: bytes, retries: int) -> bytes:
    """The user's script sees the user's own numbers."""
    known = {b"$MAX_RETRIES": b"%d" % retries, b"$RETRY": RETRY_MARK}
    return b" ".join([known.get(word.upper(), word) for word in command.split()])
