"""The POST shim: it reports a node's try, and ends with the try's result.

    post.py KEY SCOPE SPOOL ENDPOINT report RESULT NODE RETRY JOBID
    post.py KEY SCOPE SPOOL ENDPOINT run [JOB_RESULT NODE RETRY JOBID DEFER] -- SCRIPT
    post.py KEY SCOPE SPOOL ENDPOINT end RESULT

`report` is for a node with no POST script. script.sh calls the others for a node that has one.
One of these runs for every try, so it imports only what the interpreter has built in.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import posix
import sys
import time

SUBMIT_FAILED, PRE_FAILED = -1001, -1004
LOWEST_SIGNAL = -128  # results below it are DAGMan's own codes, which no process can end with
TO_SCRIPT_SH = 3  # a pipe
SPOOL_SECONDS, DELIVERY_SECONDS = 0.2, 0.44
JSON_ESCAPES = {34: '\\"', 92: "\\\\"}


class Reporter:
    """Takes a record to the spool and to Redis. Threads do the work, since either may hang."""

    def __init__(self, key: str, scope: str, spool: str, endpoint: str) -> None:
        self.key, self.scope, self.spool, self.endpoint = key, scope, spool, endpoint

    def complete(self, job_result: str, node: str, retry: str, job: str, result: int) -> None:
        node, (cluster, proc) = self.scope + node, job_of(job, int(job_result))
        name = f"c{cluster}" if cluster > 0 else f"n{digest(node)}.{dagman_id()}.{retry}"
        record = (
            f'{{"v":1,"type":"completion","dag":"{self.key}","id":"{name}",'
            f'"node":"{escape(node)}","cluster":{cluster},"proc":{proc},"retry":{int(retry)},'
            f'"job_result":{int(job_result)},"result":{result},"time":{time.time():.3f}}}'
        ).encode()
        began = time.monotonic()
        spooling = TimedCall(write, f"{self.spool}/{self.key}.{name}.json", record + b"\n")
        spooling.wait(began + SPOOL_SECONDS)
        TimedCall(call_redis, self.endpoint, record).wait(began + DELIVERY_SECONDS)
        spooling.wait(began + DELIVERY_SECONDS)


class TimedCall:
    """A call that may fail or never return, without the node's result depending on it."""

    def __init__(self, *call: object) -> None:
        self.busy = _thread.allocate_lock()
        self.busy.acquire()
        try:
            _thread.start_new_thread(self.run, call)
        except RuntimeError:  # the user's process limit is reached
            self.busy.release()

    def run(self, *call: object) -> None:
        try:
            call[0](*call[1:])  # type: ignore[operator]
        except Exception:  # fail open, and keep out of the output of the user's script
            pass
        self.busy.release()

    def wait(self, deadline: float) -> None:
        if self.busy.acquire(timeout=max(0.0, deadline - time.monotonic())):
            self.busy.release()


def call_redis(endpoint: str, record: bytes) -> None:
    version, transport, place, port, *tls, skipped, head = read(endpoint).split(b"\n", 9)
    if version != b"dagwarden-endpoint 2":
        return
    import _socket

    if transport == b"unix":
        link = _socket.socket(_socket.AF_UNIX)
        link.connect(place)
    else:
        link = connect(place, int(port), tls if transport == b"tls" else [])  # type: ignore[assignment]
    link.sendall(head + b"$%d\r\n%s\r\n" % (len(record), record))
    replies = b""
    while replies.count(b"\r\n") <= int(skipped) and (more := link.recv(4096)):
        replies += more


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
    key, scope, spool, endpoint, role, *rest = arguments
    reporter = Reporter(key, scope, spool, endpoint)
    if role == "report":
        job_result, node, retry, job = rest
        reporter.complete(job_result, node, retry, job, int(job_result))
    if role != "run":
        end_with(int(rest[0]))
    posix.set_inheritable(TO_SCRIPT_SH, False)
    TimedCall(end_with_script_sh)
    is_post = rest[0] != "--"
    result = run_script(rest[6 if is_post else 1 :])
    posix.write(TO_SCRIPT_SH, b"%d" % result)
    if is_post and not (result and rest[4] == str(result)):
        reporter.complete(rest[0], rest[1], rest[2], rest[3], result)
    posix._exit(0)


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


def write(path: str, data: bytes) -> None:
    file = posix.open(path, posix.O_WRONLY | posix.O_CREAT | posix.O_TRUNC, 0o600)
    try:
        if posix.write(file, data) < len(data):
            raise OSError("the disk is full")
        posix.fsync(file)
    except OSError:
        posix.unlink(path)
        raise
    finally:
        posix.close(file)


if __name__ == "__main__":
    main(sys.argv[1:])
