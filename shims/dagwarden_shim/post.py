"""The POST script of a guarded node: it reports the try, and decides whether another follows.

    post.py KEY SCOPE SPOOL ENDPOINT LEDGERS post TERMS NODE RETRY JOBID RETURN PRE STATUS [SCRIPT]
    post.py KEY SCOPE SPOOL ENDPOINT LEDGERS pre TERMS NODE RETRY SCRIPT

DAGMan is given more retries than the user asked for, and stops at the exit code `Terms.stop`.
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
LEDGER_FORMAT = "dagwarden-ledger-1"
JSON_ESCAPES = {34: '\\"', 92: "\\\\"}


class Terms:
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


class Ledger:
    """One node's failed tries under one DAGMan job, which keeps its id when it restarts."""

    def __init__(self, folder: str, node: str, dagman: str | None) -> None:
        self.path = f"{folder}/{digest(node)}"
        self.heading = f"{LEDGER_FORMAT} {dagman}"
        self.owed: list[int] = []
        self.refunded: list[int] = []
        self.waiting: list[int] = []  # the cluster, its result, and when the wait began
        try:
            heading, *rows = read(self.path).decode().split("\n")
            if heading == self.heading or dagman is None:
                numbers = [[int(word) for word in row.split()] for row in rows]
                self.owed, self.refunded, self.waiting = numbers
        except (OSError, ValueError):
            pass

    def save(self) -> bool:
        rows = [" ".join(map(str, row)) for row in (self.owed, self.refunded, self.waiting)]
        try:
            write(f"{self.path}.new", "\n".join([self.heading, *rows]).encode(), sync=False)
            posix.rename(f"{self.path}.new", self.path)
        except OSError:
            return False
        return True


class Courier:
    """Takes records to the spool and to Redis. Threads do the work, since either may hang."""

    def __init__(self, key: str, node: str, spool: str, endpoint: str) -> None:
        self.key, self.node, self.spool, self.endpoint = key, node, spool, endpoint
        self.began = time.monotonic()
        self.spooling: list[Errand] = []

    def send(self, kind: str, name: str, fields: str, clusters: list[int], spool: bool) -> str:
        """Returns the service's ruling on each cluster, or nothing if it is down."""
        record = (
            f'{{"v":1,"type":"{kind}","dag":"{self.key}","id":"{name}",'
            f'"node":"{escape(self.node)}",{fields},"time":{time.time():.3f}}}'
        ).encode()
        if spool:
            path = f"{self.spool}/{self.key}.{name}.json"
            self.spooling.append(Errand(write, path, record + b"\n"))
            self.spooling[-1].wait(self.began + SPOOL_SECONDS)
        asked = " ".join(map(str, clusters)).encode()
        reply = Errand(call_redis, self.endpoint, record, self.key.encode(), asked)
        rulings = reply.wait(self.began + DELIVERY_SECONDS)
        return rulings if len(rulings) == len(clusters) else ""

    def finish(self) -> None:
        for errand in self.spooling:
            errand.wait(self.began + DELIVERY_SECONDS)


class Errand:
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

    def wait(self, deadline: float) -> str:
        if self.busy.acquire(timeout=max(0.0, deadline - time.monotonic())):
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


def main(arguments: list[str]) -> None:
    key, scope, spool, endpoint, ledgers, role, terms_text, node, retry_text, *rest = arguments
    terms, retry = Terms(terms_text), int(retry_text)
    dagman = posix.environ.get(b"CONDOR_ID", b"0").decode().partition(".")[0]
    ledger = Ledger(ledgers, node, dagman)
    if role == "pre":
        result = run_script(rest)
        if result in (terms.pre_skip, terms.defer):
            end_with(result)
    else:
        address = (key, scope + node, spool, endpoint)
        result = finish_try(terms, ledger, address, retry, f"{digest(scope + node)}.{dagman}", rest)
    end_with(terms.exit_status(result, retry, len(ledger.refunded)))


def finish_try(
    terms: Terms, ledger: Ledger, address: tuple[str, ...], retry: int, owner: str, rest: list[str]
) -> int:
    """Returns the node's result, once it is reported and any refund is in the ledger."""
    job, job_text, pre_text, dag_status, *script = rest
    job_result = int(job_text)
    # Where nothing was submitted, $JOBID may still name the job of the try before.
    submitted = job_result not in (SUBMIT_FAILED, PRE_FAILED)
    cluster, proc = map(int, job.split(".")) if submitted else (-1, -1)
    if resumed := ledger.waiting[:1] == [cluster]:
        result, since = ledger.waiting[1:]
    else:
        result, since = node_result(terms, script, job_result, int(pre_text), retry), 0
    name = f"c{cluster}" if cluster > 0 else f"n{owner}.{retry}"
    fields = (
        f'"cluster":{cluster},"proc":{proc},"retry":{retry},'
        f'"job_result":{job_result},"result":{result}'
    )
    hopeless = terms.ends_node(result) or job_result == SUBMIT_FAILED or dag_status in DAG_IS_ENDING
    if result == 0 or hopeless or len(ledger.refunded) >= terms.max_refunds:
        courier = Courier(*address)
        courier.send("completion", name, fields, [], spool=True)
        courier.finish()
        return result
    if cluster > 0 and cluster not in ledger.owed + ledger.refunded:
        ledger.owed.append(cluster)
    since = since or int(time.time())
    while True:
        courier = Courier(*address)
        rulings = courier.send("completion", name, fields, ledger.owed, spool=not resumed)
        grant_refunds(terms, ledger, courier, rulings)
        courier.finish()
        spent = retry - len(ledger.refunded) >= terms.budget
        pending = "p" in rulings or "?" in rulings
        waits = spent and pending and 0 <= time.time() - since < terms.patience
        ledger.waiting = [cluster, result, since] if waits else []
        if not ledger.save() or not waits:
            return result
        if not terms.waits_in_place:
            end_with(terms.defer)
        time.sleep(1)  # the user's own DEFER would keep the node away for too long
        resumed = True


def node_result(terms: Terms, script: list[str], job: int, pre: int, retry: int) -> int:
    if not script:
        return pre if job == PRE_FAILED else job
    # A failed submit makes DAGMan skip to the last retry, which is ours and not the user's.
    shown = str(terms.budget if job == SUBMIT_FAILED and terms.stop else retry)
    result = run_script([shown if word == RETRY_MARK else word for word in script])
    if terms.defer_is_users and result == terms.defer:
        end_with(result)
    return result


def grant_refunds(terms: Terms, ledger: Ledger, courier: Courier, rulings: str) -> None:
    for cluster, ruling in zip(list(ledger.owed), rulings, strict=False):
        if ruling == "r" and len(ledger.refunded) < terms.max_refunds:
            courier.send("refund", f"r{cluster}", f'"clusters":[{cluster}]', [], spool=True)
            ledger.owed.remove(cluster)
            ledger.refunded.append(cluster)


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
