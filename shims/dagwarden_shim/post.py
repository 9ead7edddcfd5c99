"""The POST script of a guarded node: it reports the try, and decides whether another follows.

    post.py KEY SCOPE SPOOL ENDPOINT REFUNDS post CONFIG NODE RETRY JOBID RETURN PRE STATUS [SCRIPT]
    post.py KEY SCOPE SPOOL ENDPOINT REFUNDS pre CONFIG NODE RETRY SCRIPT

REFUNDS is the folder of `RefundFile`s, and CONFIG a `RetryConfig`. DAGMan is given more retries
than the user asked for, and stops at the exit code `RetryConfig.stop`.
One of these runs for every try, so it imports only what the interpreter has built in.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import posix
import sys
import time

SUBMIT_FAILED, PRE_FAILED = -1001, -1004
LOWEST_SIGNAL = -128  # results below it are DAGMan's own codes, which no process can end with
DAG_IS_ENDING = ("3", "4")  # $DAG_STATUS after ABORT-DAG-ON and condor_rm
RETRY_MARK = ":dagwarden-retry:"  # stands for $RETRY among the arguments of the user's POST
SPOOL_SECONDS, DELIVERY_SECONDS = 0.2, 0.44
ASKING_AGAIN_SECONDS = 2.0  # only a node that would otherwise fail waits so long for one answer
SLOW_SECONDS = 6  # for which a node on its last try asks a silent Redis again
LONGEST_WAIT_SECONDS = 3660  # the service ends a wait sooner, unless it is stuck
# The service's decision on a failed try is one letter. With any other, the try is charged.
REFUND, PENDING, SUSPECT, NOT_SEEN = "r", "p", "d", "?"
REFUND_FILE_FORMAT = "dagwarden-ledger-1"
JSON_ESCAPES = {34: '\\"', 92: "\\\\"}


class RetryConfig:
    """What the DAG file says of one node. An exit code of 0 means that there is none."""

    def __init__(self, text: str) -> None:
        numbers = [int(number) for number in text.split(",")]
        self.budget, self.max_refunds, self.unless, self.abort, self.pre_skip = numbers[:5]
        self.stop, self.spare, self.defer, self.defer_is_users = numbers[5:9]
        self.patience, self.waits_in_place = numbers[9:]

    def ends_node(self, result: int) -> bool:
        return result in (self.unless, self.abort)

    def exit_status(self, result: int, retry: int, refunds: int) -> int:
        """The result itself, unless DAGMan would misread it or retry a node that is spent."""
        if result == 0 or (result == self.abort and result > LOWEST_SIGNAL):
            return result
        dagman_would_retry = self.stop and retry < self.budget + self.max_refunds
        if dagman_would_retry and (self.ends_node(result) or retry - refunds >= self.budget):
            return self.stop
        misread = result in (self.stop, self.defer) and result != self.unless
        return self.spare if misread or result < LOWEST_SIGNAL else result


class RefundFile:
    """One node's failed tries under one DAGMan job, which keeps its id when it restarts."""

    def __init__(self, folder: str, node: str, dagman: str | None) -> None:
        self.path, self.dagman = f"{folder}/{digest(node)}", dagman
        self.heading = f"{REFUND_FILE_FORMAT} {dagman}"
        self.unrefunded: list[int] = []
        self.refunded: list[int] = []
        self.waiting: list[int] = []  # cluster, result, since when, and until when if told to
        try:
            heading, *rows = read(self.path).decode().split("\n")
            if heading == self.heading or dagman is None:
                numbers = [[int(word) for word in row.split()] for row in rows]
                self.unrefunded, self.refunded, self.waiting = numbers
        except (OSError, ValueError):
            pass

    def save(self) -> bool:
        rows = [" ".join(map(str, row)) for row in (self.unrefunded, self.refunded, self.waiting)]
        try:
            write(f"{self.path}.new", "\n".join([self.heading, *rows]).encode(), sync=False)
            posix.rename(f"{self.path}.new", self.path)
        except OSError:
            return False
        return True


class Reporter:
    """Takes records to the spool and to Redis. Threads do the work, since either may hang."""

    def __init__(self, key: str, node: str, spool: str, endpoint: str) -> None:
        self.key, self.node, self.spool, self.endpoint = key, node, spool, endpoint
        self.began = 0.0
        self.spooling: list[TimedCall] = []

    def send(
        self, kind: str, name: str, fields: str, clusters: list[int], spool: bool
    ) -> str | None:
        """The service's decision on each cluster: none if it is down, None if it is slow."""
        record = (
            f'{{"v":1,"type":"{kind}","dag":"{self.key}","id":"{name}",'
            f'"node":"{escape(self.node)}",{fields},"time":{time.time():.3f}}}'
        ).encode()
        if spool:
            path = f"{self.spool}/{self.key}.{name}.json"
            self.spooling.append(TimedCall(write, path, record + b"\n"))
            self.spooling[-1].wait(self.began + SPOOL_SECONDS)
        asked = " ".join(map(str, clusters)).encode()
        reply = TimedCall(call_redis, self.endpoint, record, self.key.encode(), asked)
        decisions = reply.wait(self.began + (DELIVERY_SECONDS if spool else ASKING_AGAIN_SECONDS))
        return decisions if decisions is None or len(decisions) == len(clusters) else ""

    def finish(self) -> None:
        for call in self.spooling:
            call.wait(self.began + DELIVERY_SECONDS)


class TimedCall:
    """A call that may fail or never return, without the node's result depending on it."""

    def __init__(self, *call: object) -> None:
        self.answer = ""
        self.busy = _thread.allocate_lock()
        self.busy.acquire()
        try:
            _thread.start_new_thread(self.run, call)
        except RuntimeError:  # the user's process limit is reached
            self.busy.release()

    def run(self, *call: object) -> None:
        try:
            self.answer = call[0](*call[1:]) or ""  # type: ignore[operator]
        except Exception:  # fail open, and keep out of the output of the user's script
            pass
        self.busy.release()

    def wait(self, deadline: float) -> str | None:
        if not self.busy.acquire(timeout=max(0.0, deadline - time.monotonic())):
            return None
        self.busy.release()
        return self.answer


def call_redis(endpoint: str, *arguments: bytes) -> str:
    version, transport, place, port, *tls, skipped, head = read(endpoint).split(b"\n", 9)
    if version != b"dagwarden-endpoint 1":
        return ""
    import _socket

    if transport == b"unix":
        link = _socket.socket(_socket.AF_UNIX)
        link.connect(place)
    else:
        link = connect(place, int(port), tls if transport == b"tls" else [])  # type: ignore[assignment]
    link.sendall(head + b"".join(b"$%d\r\n%s\r\n" % (len(each), each) for each in arguments))
    replies = b""
    while replies.count(b"\r\n") <= int(skipped) and (more := link.recv(4096)):
        replies += more
    reply = replies.split(b"\r\n")[int(skipped)]
    return reply[4:].decode() if reply.startswith(b"+up ") else ""


def connect(host: bytes, port: int, tls: list[bytes]) -> object:
    import _socket

    for family, kind, _, _, address in _socket.getaddrinfo(host, port, 0, _socket.SOCK_STREAM):
        link = _socket.socket(family, kind)
        if link.connect_ex(address) == 0:
            break
    if not tls:
        return link
    import socket
    import ssl

    authority, certificate, key, verify = tls
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify == b"0":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(authority)
    else:
        context.load_default_certs()
    if certificate:
        context.load_cert_chain(certificate, key or None)
    return context.wrap_socket(socket.socket(fileno=link.detach()), server_hostname=host.decode())


class Try:
    """One ended try of a node, from the user's POST script to the decision on its retry."""

    def __init__(
        self, config: RetryConfig, refund_file: RefundFile, reporter: Reporter, arguments: list[str]
    ):
        self.config, self.refund_file, self.reporter = config, refund_file, reporter
        retry, job, job_result, pre_result, self.dag_status, *script = arguments
        self.retry, self.job_result = int(retry), int(job_result)
        # Where nothing was submitted, $JOBID may still name the job of the try before.
        submitted = self.job_result not in (SUBMIT_FAILED, PRE_FAILED)
        self.cluster, self.proc = map(int, job.split(".")) if submitted else (-1, -1)
        self.has_waited = refund_file.waiting[:-3] == [self.cluster]
        self.told_until = refund_file.waiting[3] if self.has_waited else 0
        if self.has_waited:
            self.result, self.since = refund_file.waiting[1:3]
        else:
            self.result, self.since = self.find_result(script, int(pre_result)), int(time.time())

    def find_result(self, script: list[str], pre_result: int) -> int:
        if not script:
            return pre_result if self.job_result == PRE_FAILED else self.job_result
        # A failed submit makes DAGMan skip to the last retry, which is ours and not the user's.
        skipped = self.job_result == SUBMIT_FAILED and self.config.stop
        retry = str(self.config.budget if skipped else self.retry)
        result = run_script([retry if word == RETRY_MARK else word for word in script])
        if self.config.defer_is_users and result == self.config.defer:
            end_with(result)
        return result

    def settle(self) -> None:
        """Returns once the try is reported and any refund is on disk."""
        final = self.job_result == SUBMIT_FAILED or self.dag_status in DAG_IS_ENDING
        capped = len(self.refund_file.refunded) >= self.config.max_refunds
        if self.result == 0 or self.config.ends_node(self.result) or final or capped:
            self.report([])
            return
        unrefunded = self.refund_file.unrefunded
        if self.cluster > 0 and self.cluster not in unrefunded + self.refund_file.refunded:
            unrefunded.append(self.cluster)
        while self.must_wait(self.report(unrefunded)):
            if not self.config.waits_in_place:
                end_with(self.config.defer)
            time.sleep(1)  # the user's own DEFER would keep the node away for too long
            self.has_waited = True

    def report(self, asked: list[int]) -> str | None:
        reporter, refund_file = self.reporter, self.refund_file
        jobless = f"n{digest(reporter.node)}.{refund_file.dagman}.{self.retry}"
        name = f"c{self.cluster}" if self.cluster > 0 else jobless
        fields = (
            f'"cluster":{self.cluster},"proc":{self.proc},"retry":{self.retry},'
            f'"job_result":{self.job_result},"result":{self.result}'
        )
        if asked and not self.is_spent():
            fields += ',"has_retry":true'
        reporter.began = time.monotonic()
        decisions = reporter.send("completion", name, fields, asked, spool=not self.has_waited)
        for cluster, decision in zip(list(asked), decisions or "", strict=False):
            if decision == REFUND and len(refund_file.refunded) < self.config.max_refunds:
                reporter.send("refund", f"r{cluster}", f'"clusters":[{cluster}]', [], spool=True)
                refund_file.unrefunded.remove(cluster)
                refund_file.refunded.append(cluster)
        reporter.finish()
        return decisions

    def is_spent(self) -> bool:
        return self.retry - len(self.refund_file.refunded) >= self.config.budget

    def must_wait(self, decisions: str | None) -> bool:
        now = time.time()
        if decisions is not None:
            until = self.told_until = self.end_of_wait(decisions, int(now))
        else:  # a busy access point makes one answer slow, and that must not cost the node
            slow = 0 if self.config.waits_in_place else min(SLOW_SECONDS, self.config.patience)
            until = max(self.told_until, self.since + slow)
        waits = self.is_spent() and self.since <= now < until
        wait = [self.cluster, self.result, self.since, self.told_until]
        self.refund_file.waiting = wait if waits else []
        return self.refund_file.save() and waits

    def end_of_wait(self, decisions: str, now: int) -> int:
        """While the place is suspect, each answer renews the wait, unless we hold a POST place."""
        patience = self.config.patience
        if SUSPECT in decisions and not self.config.waits_in_place:
            return min(now + patience, self.since + LONGEST_WAIT_SECONDS)
        return self.since + patience if set(decisions) & {PENDING, SUSPECT, NOT_SEEN} else 0


def main(arguments: list[str]) -> None:
    key, scope, spool, endpoint, refund_folder, role, config_text, node, *rest = arguments
    config = RetryConfig(config_text)
    dagman = posix.environ.get(b"CONDOR_ID", b"0").decode().split(".")[0]
    refund_file = RefundFile(refund_folder, node, dagman)
    if role == "post":
        ended = Try(config, refund_file, Reporter(key, scope + node, spool, endpoint), rest)
        ended.settle()
        result = ended.result
    elif (result := run_script(rest[1:])) in (config.pre_skip, config.defer):
        end_with(result)
    end_with(config.exit_status(result, int(rest[0]), len(refund_file.refunded)))


def run_script(command: list[str]) -> int:
    try:
        child = spawn(command, first_environment())
    except OSError:
        return 1  # what DAGMan makes of a script that it cannot start
    return posix.waitstatus_to_exitcode(posix.waitpid(child, 0)[1])


def spawn(command: list[str], environment: dict[bytes, bytes]) -> int:
    """Start a child that dies with us: the kernel signals it when our end of a pipe closes."""
    import fcntl

    watched, _held = posix.pipe()
    posix.set_inheritable(watched, True)
    ignored_by_python = (_signal.SIGXFSZ,)  # so is SIGPIPE, but by DAGMan's scripts as well
    child = posix.posix_spawn(
        command[0], command, environment, setsigdef=ignored_by_python, setsigmask=()
    )
    fcntl.fcntl(watched, fcntl.F_SETOWN, child)
    fcntl.fcntl(watched, fcntl.F_SETSIG, _signal.SIGKILL)
    fcntl.fcntl(watched, fcntl.F_SETFL, posix.O_ASYNC)
    return child


def first_environment() -> dict[bytes, bytes]:
    """The environment that we were given. Python adds LC_CTYPE to its own in the C locale."""
    try:
        pairs = [entry.partition(b"=") for entry in read("/proc/self/environ").split(b"\0")]
    except OSError:
        return dict(posix.environ)
    return {name: value for name, _, value in pairs if name}


def end_with(status: int) -> None:
    """Exit with that code or, if it is negative, die of that signal."""
    if status < 0:
        import resource

        # At 1, no core goes to a file or to a collector, where 0 stops only the first.
        least = 1 if resource.getrlimit(resource.RLIMIT_CORE)[1] else 0
        resource.setrlimit(resource.RLIMIT_CORE, (least, least))
        if -status != _signal.SIGKILL:
            _signal.signal(-status, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        posix.kill(posix.getpid(), -status)
    posix._exit(status if status >= 0 else 1)


def digest(text: str) -> str:
    """A short, file-safe name for a node. Importing hashlib would double the shim's cost."""
    number = int.from_bytes(text.encode(errors="surrogateescape"), "big")
    return f"{number % 0xC2B2AE3D27D4EB4F165667B19E3779FB:x}"


def escape(text: str) -> str:
    valid = text.encode(errors="surrogateescape").decode(errors="replace").translate(JSON_ESCAPES)
    return "".join(f"\\u{ord(letter):04x}" if letter < " " else letter for letter in valid)


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def write(path: str, data: bytes, sync: bool = True) -> None:
    file = posix.open(path, posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600)
    try:
        if posix.write(file, data) < len(data):
            raise OSError("the disk is full")
        if sync:
            posix.fsync(file)
    except OSError:
        posix.unlink(path)
        raise
    finally:
        posix.close(file)


if __name__ == "__main__":
    main(sys.argv[1:])
