"""The POST shim: it reports a node's try, and ends with the try's result.

    post.py KEY SCOPE SPOOL ENDPOINT report RESULT NODE RETRY JOBID
    post.py KEY SCOPE SPOOL ENDPOINT post REFUND_FILE RETRIES SPARE RETRY JOB_RESULT CONFIG NODE
        JOBID DAG_STATUS -- SCRIPT
    post.py KEY SCOPE SPOOL ENDPOINT pre REFUND_FILE RETRIES SPARE RETRY CONFIG -- SCRIPT
    post.py KEY SCOPE SPOOL ENDPOINT end RESULT

`report` is for a node with no POST script. script.sh calls the others for a node that has one: a
failure that only that script sees may be refunded, or wait for the service's decision.
One of these runs for every try, so it imports only what the interpreter has built in.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import posix
import sys
import time

SUBMIT_FAILED, REMOVED, PRE_FAILED = -1001, -1002, -1004
LOWEST_SIGNAL = -128  # results below it are DAGMan's own codes, which no process can end with
DAG_IS_ENDING = ("3", "4")  # $DAG_STATUS after ABORT-DAG-ON and condor_rm
RETRY_MARK = ":dagwarden-retry:"  # stands for $RETRY among the arguments of the user's scripts
TO_SCRIPT_SH = 3  # a pipe
SPOOL_SECONDS, DELIVERY_SECONDS = 0.2, 0.44
ASKING_AGAIN_SECONDS = 2.0  # only a node that would otherwise fail waits so long for one answer
SLOW_SECONDS = 6  # for which a node on its last try asks a silent Redis again
LONGEST_WAIT_SECONDS = 3660  # the service ends a wait sooner, unless it is stuck
# The service's decision on a failed try is one letter. With any other, the try is charged.
REFUND, PENDING, SUSPECT, NOT_SEEN = "r", "p", "d", "?"
REFUND_FILE_FORMAT = "dagwarden-ledger-2"
JSON_ESCAPES = {34: '\\"', 92: "\\\\"}


class RetryConfig:
    """What the DAG file says of one node. An exit code of 0 means that there is none."""

    def __init__(self, retries: str, spare: str, text: str) -> None:
        self.retries, self.spare = int(retries), int(spare)
        numbers = [int(number) for number in text.split(",")]
        self.max_refunds, self.unless, self.abort, self.pre_skip, self.pre_defer = numbers[:5]
        self.defer, self.defer_is_users, self.patience, self.lease = numbers[5:9]
        self.waits_in_place = numbers[9]

    def ends_node(self, result: int) -> bool:
        return result in (self.unless, self.abort)

    def for_spare_tries(self, result: int) -> int:
        """What fails the tries that a spent node has left: its result, if that means no more."""
        has_meaning = result in (0, self.unless, self.pre_skip, self.pre_defer, self.defer)
        return self.spare if has_meaning else result


class RefundFile:
    """One node's failed tries under one DAGMan job, which keeps its id when it restarts."""

    def __init__(self, path: str, dagman: str | None) -> None:
        self.path, self.dagman = path, dagman
        self.unrefunded: list[int] = []
        self.refunded: list[int] = []
        self.waiting: list[int] = []  # cluster, result, since when, and until when if told to
        try:
            heading, *rows = read(path).decode().split("\n")
            if dagman is None or heading.startswith(f"{REFUND_FILE_FORMAT} {dagman} "):
                numbers = [[int(word) for word in row.split()] for row in rows]
                self.unrefunded, self.refunded, self.waiting = numbers
        except (OSError, ValueError):
            pass

    def save(self, for_spare_tries: int) -> bool:
        """script.sh reads the first line."""
        heading = [REFUND_FILE_FORMAT, self.dagman, len(self.refunded), for_spare_tries]
        rows = heading, self.unrefunded, self.refunded, self.waiting
        text = "\n".join(" ".join(map(str, row)) for row in rows)
        try:
            write(f"{self.path}.new", text.encode(), sync=False)
            posix.rename(f"{self.path}.new", self.path)
        except OSError:
            return False
        return True


class Reporter:
    """Takes records to the spool and to Redis. Threads do the work, since either may hang."""

    def __init__(self, key: str, node: str, spool: str, endpoint: str) -> None:
        self.key, self.node, self.spool, self.endpoint = key, node, spool, endpoint
        self.began, self.is_repeat = 0.0, False
        self.spooling: list[TimedCall] = []

    def complete(
        self, job: str, retry: int, job_result: int, result: int, asked: list[int], more: str = ""
    ) -> str | None:
        """Starts the time that all of a try's records may take."""
        cluster, proc = job_of(job, job_result)
        name = f"c{cluster}" if cluster > 0 else f"n{digest(self.node)}.{dagman_id()}.{retry}"
        fields = (
            f'"cluster":{cluster},"proc":{proc},"retry":{retry},'
            f'"job_result":{job_result},"result":{result}{more}'
        )
        self.began = time.monotonic()
        return self.send("completion", name, fields, asked, spool=not self.is_repeat)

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
    """One try of a node, from the user's script to the decision on its retry."""

    def __init__(self, refund_file: RefundFile, config: RetryConfig, retry: int) -> None:
        self.refund_file, self.config, self.retry = refund_file, config, retry

    @property
    def own_retry(self) -> int:
        return min(self.retry - len(self.refund_file.refunded), self.config.retries)

    def run_pre(self, script: list[str]) -> None:
        tell(result := run_script(script))
        if result not in (0, self.config.pre_skip, self.config.pre_defer):
            self.end(result)

    def run_post(self, reporter: Reporter, job_result: int, words: list[str]) -> None:
        job, dag_status, _, *script = words
        config, refund_file = self.config, self.refund_file
        self.cluster = job_of(job, job_result)[0]
        reporter.is_repeat = refund_file.waiting[:-3] == [self.cluster]
        if reporter.is_repeat:
            self.result, self.since, self.told_until = refund_file.waiting[1:]
        else:
            self.result, self.since, self.told_until = run_script(script), int(time.time()), 0
            if config.defer_is_users and self.result == config.defer:
                return tell(self.result)
        tell(config.spare if self.result and self.result == config.defer else self.result)
        is_final = job_result == SUBMIT_FAILED or dag_status in DAG_IS_ENDING
        may_ask = self.result and not (is_final or config.ends_node(self.result))
        # Any other failure of the job has been refunded or charged in the queue.
        is_new = self.cluster not in refund_file.unrefunded + refund_file.refunded
        if may_ask and job_result in (0, REMOVED) and is_new:
            refund_file.unrefunded.append(self.cluster)
        while self.must_wait(self.report(reporter, job, job_result, bool(may_ask))):
            if not config.waits_in_place:
                return tell(config.defer)
            time.sleep(1)  # the user's own DEFER would keep the node away for too long
            reporter.is_repeat = True
        return self.end(self.result) if self.result else None

    def report(self, reporter: Reporter, job: str, job_result: int, may_ask: bool) -> str | None:
        """Returns the decisions, or None if they are slow to come. Refunds are granted here."""
        refunded, most = self.refund_file.refunded, self.config.max_refunds
        asked = list(self.refund_file.unrefunded) if may_ask and len(refunded) < most else []
        more = ',"has_retry":true' if asked and not self.is_spent() else ""
        retry = self.own_retry + (self.cluster in refunded)
        decisions = reporter.complete(job, retry, job_result, self.result, asked, more)
        for cluster, decision in zip(asked, decisions or "", strict=False):
            if decision == REFUND and len(refunded) < most:
                reporter.send("refund", f"r{cluster}", f'"clusters":[{cluster}]', [], spool=True)
                self.refund_file.unrefunded.remove(cluster)
                refunded.append(cluster)
        reporter.finish()
        return decisions if asked else ""

    def is_spent(self) -> bool:
        return self.own_retry == self.config.retries

    def must_wait(self, decisions: str | None) -> bool:
        """With the service down or slow, a wait lasts as long as its last answer allowed."""
        now, config = int(time.time()), self.config
        if decisions:
            self.told_until = self.end_of_wait(decisions, now)
        # A busy access point makes one answer slow, and that must not cost the node.
        is_slow = decisions is None and not config.waits_in_place
        until = max(self.told_until, self.since + is_slow * min(SLOW_SECONDS, config.patience))
        if not (self.is_spent() and self.since <= now < until):
            return False
        self.refund_file.waiting = [self.cluster, self.result, self.since, self.told_until]
        return self.refund_file.save(config.for_spare_tries(self.result))

    def end_of_wait(self, decisions: str, now: int) -> int:
        """While the place is suspect, each answer renews the wait, unless we hold a POST place."""
        if SUSPECT in decisions and not self.config.waits_in_place:
            return min(now + self.config.lease, self.since + LONGEST_WAIT_SECONDS)
        if set(decisions) & {PENDING, SUSPECT, NOT_SEEN}:
            return max(self.told_until, self.since + self.config.patience)
        return 0

    def end(self, failure: int) -> None:
        config = self.config
        self.refund_file.waiting = []
        if config.max_refunds:
            self.refund_file.save(config.for_spare_tries(failure))
        # UNLESS-EXIT on a last try means nothing. With tries left, it would spare the descendants.
        has_spare_tries = self.retry < config.retries + config.max_refunds
        if failure == config.unless and self.is_spent() and has_spare_tries:
            tell(failure if failure == config.abort else config.spare)


def main(arguments: list[str]) -> None:
    key, scope, spool, endpoint, role, *rest = arguments
    if role == "report":
        result, node, retry, job = rest
        reporter = Reporter(key, scope + node, spool, endpoint)
        reporter.complete(job, int(retry), int(result), int(result), [])
        reporter.finish()
    if role in ("report", "end"):
        end_with(int(rest[0]))
    path, retries, spare, retry, *rest = rest
    job_result = int(rest.pop(0)) if role == "post" else 0
    config = RetryConfig(retries, spare, rest[0])
    this_try = Try(RefundFile(path, dagman_id()), config, int(retry))
    posix.set_inheritable(TO_SCRIPT_SH, False)
    TimedCall(end_with_script_sh)
    if role == "post":
        this_try.run_post(Reporter(key, scope + rest[1], spool, endpoint), job_result, rest[2:])
    else:
        this_try.run_pre(rest[2:])
    posix._exit(0)


def tell(status: int) -> None:
    posix.write(TO_SCRIPT_SH, b" %d" % status)


def end_with_script_sh() -> None:
    """DAGMan kills only that, when it means to kill the user's script."""
    import select

    watcher = select.poll()
    watcher.register(TO_SCRIPT_SH, select.POLLERR)
    watcher.poll()
    posix._exit(1)


def dagman_id() -> str:
    return posix.environ.get(b"CONDOR_ID", b"0").decode().split(".")[0]


def job_of(job: str, job_result: int) -> list[int]:
    """Where nothing was submitted, $JOBID may still name the job of the try before."""
    is_submitted = job_result not in (SUBMIT_FAILED, PRE_FAILED)
    return [int(number) for number in job.split(".")] if is_submitted else [-1, -1]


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
    if LOWEST_SIGNAL < status < 0:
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
