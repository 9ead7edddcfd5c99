"""A real Redis of the test's own, on a unix socket and, on request, a loopback port."""

import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, *options):
        # Not tmp_path: a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        self.socket = self.folder / "redis.sock"
        self.url = f"unix://{self.socket}"
        self.options = [str(option) for option in options]
        self.process = None

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "redis-server is not on PATH. Run: make tools"
        fixed = ["--port", "0", "--bind", "127.0.0.1", "--unixsocket", self.socket, "--save", ""]
        self.process = subprocess.Popen(
            [program, *fixed, "--logfile", "redis.log", *self.options], cwd=self.folder
        )
        wait_until(self._answers, every=0.02)
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "redis.log").read_text()
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(str(self.socket)):
                return False
            connection.sendall(b"PING\r\n")
            return not connection.recv(100).startswith(b"-LOADING")
