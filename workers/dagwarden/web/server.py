"""The exporter's HTTP server."""

from __future__ import annotations

import re
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import generate_latest

from dagwarden.report import Reporter
from dagwarden.service_plan import ServicePlan
from dagwarden.web.metrics import Metrics

OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def serve(listener: socket.socket, plan: ServicePlan) -> None:
    metrics, turn = Metrics(Reporter(plan)), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if not OWN_HOST.fullmatch(self.headers.get("Host", "")):
                return self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
            if self.path != "/metrics":
                return self.send_error(HTTPStatus.NOT_FOUND)
            with turn:
                body = generate_latest(metrics)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)
            return None

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.serve_forever()
