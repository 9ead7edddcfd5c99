"""Where a test's messages go: a web server on loopback, and a mail program that files them."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "t0ken-4711"
MAILER = """\
#!/bin/sh
cd "$(dirname "$0")"
echo "$@" >> calls
while [ -e hang ]; do sleep 0.1; done
[ -e refuse ] && exit 75
cat > draft.$$ && mv draft.$$ "$(wc -l < calls).eml"
"""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append(json.loads(body))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def chat():
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.received, server.status = [], 200
        server.url = f"json://me:{TOKEN}@127.0.0.1:{server.server_port}/{TOKEN}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailer:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.program = folder, folder / "sendmail"
        self.program.write_text(MAILER)
        self.program.chmod(0o755)
        (folder / "calls").touch()

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def letters(self):
        paths = sorted(self.folder.glob("*.eml"), key=lambda path: int(path.stem))
        return [
            email.message_from_bytes(p.read_bytes(), policy=email.policy.default) for p in paths
        ]
