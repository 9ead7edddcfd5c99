"""The exporter's HTTP server. It only reads."""

from __future__ import annotations

import logging
import re
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from prometheus_client import generate_latest

from dagwarden.report.grounds import Grounds
from dagwarden.report.logged import Logged
from dagwarden.report.ticket import NOT_DUE, ticket
from dagwarden.state.service_plan import ServicePlan
from dagwarden.status.snapshot import StatusReader
from dagwarden.status.workflow import by_interest
from dagwarden.web import labels, page
from dagwarden.web.failed import failed_nodes
from dagwarden.web.metrics import Metrics
from dagwarden.web.rendering import STATIC

# Another site's script could reach us through a name of its own that points at loopback.
# Any port will do, since an SSH tunnel may change it.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
FILES = {
    "/page.css": "text/css",
    "/page.js": "text/javascript",
    "/patch.js": "text/javascript",
    "/icon.svg": "image/svg+xml",
}
METRICS_TYPE = "text/plain; version=0.0.4"
log = logging.getLogger(__name__)


class Reply(NamedTuple):
    status: HTTPStatus
    media_type: str
    body: bytes
    cost: float = 0.0  # the processor's seconds, by which the page paces itself


def serve(listener: socket.socket, plan: ServicePlan) -> None:
    """For ever, on a socket that is already listening."""
    on_socket(listener, plan).serve_forever(poll_interval=3600)  # it polls only for a shutdown


def on_socket(listener: socket.socket, plan: ServicePlan) -> Server:
    server = Server(listener.getsockname(), partial(Handler, Site(plan)), bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    return server


class Site:
    def __init__(self, plan: ServicePlan) -> None:
        self._reader, self._metrics = StatusReader(plan), Metrics()
        # One thread builds every reply, so that many readers cost the memory of one.
        self._builder = ThreadPoolExecutor(1)
        self._log_reader = ThreadPoolExecutor(1)  # a ticket may take seconds, and delays no scrape

    def get(self, target: str) -> Reply:
        path, _, query = target.partition("?")
        if path == "/":
            return self._built(partial(self._page, query))
        if path == "/ticket":
            return self._built(partial(self._ticket, query), self._log_reader)
        if path == "/metrics":
            return self._built(self._scrape)
        if path in FILES:
            return Reply(HTTPStatus.OK, FILES[path], STATIC[path[1:]])
        return _refusal(HTTPStatus.NOT_FOUND, "The page is at /, and the metrics at /metrics.")

    def _built(self, build: Callable[[], Reply], by: ThreadPoolExecutor | None = None) -> Reply:
        try:
            return (by or self._builder).submit(build).result()
        except Exception:  # whatever it was, the reader gets an answer and the log the cause
            log.exception("Cannot build a reply")
            return _refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "See the service's exporter.log.")

    def _scrape(self) -> Reply:
        known = self._reader.registry.all()
        current = labels.current(known, time.time())
        snapshot = self._reader.snapshot(current[: labels.MOST_DAGS])
        self._metrics.update(snapshot, known, omitted=len(current[labels.MOST_DAGS :]))
        return Reply(HTTPStatus.OK, METRICS_TYPE, generate_latest(self._metrics))

    def _page(self, query: str) -> Reply:
        began, choice = time.thread_time(), page.Choice.parse(query)
        known = by_interest(self._reader.registry.all())
        snapshot = self._reader.snapshot(choice.among(known), history=True)
        states = self._reader.states(page.listed(known, choice))
        folder_of = self._reader.registry.folder_of
        failed = [n for dag in snapshot.dags for n in failed_nodes(dag.run, folder_of(dag.run.key))]
        html = page.render(snapshot, choice, known, states, failed)
        status = HTTPStatus.NOT_FOUND if choice.dag and not snapshot.dags else HTTPStatus.OK
        return Reply(status, "text/html", html.encode(errors="replace"), time.thread_time() - began)

    def _ticket(self, query: str) -> Reply:
        """Without stderr, since any user of the access point may ask."""
        reader, choice = StatusReader(self._reader.plan), page.Choice.parse(query)
        for dag in reader.snapshot(choice.among(by_interest(reader.registry.all())), True).dags:
            if not (place := page.chosen_place(dag, choice)):
                break
            if not (case := Grounds(dag, Logged(dag.run, time).runs).against(place)).is_due:
                return Reply(HTTPStatus.CONFLICT, "text/plain", f"{NOT_DUE}\n".encode())
            text = ticket(dag, case, reader.plan.home.host)
            return Reply(HTTPStatus.OK, "text/plain", f"{text}\n".encode())
        return _refusal(HTTPStatus.NOT_FOUND, "No decision of that DAG names such a place.")


class Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a reader may leave at any time
            log.exception("Cannot answer a request")


class Handler(BaseHTTPRequestHandler):
    timeout = 30  # for a client that connects and says nothing

    def __init__(self, site: Site, *connection: Any) -> None:
        self._site = site
        super().__init__(*connection)

    def do_GET(self) -> None:
        if OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(self._site.get(self.path))
        else:
            advice = "Ask for 127.0.0.1 or localhost, through an SSH tunnel if you are elsewhere."
            self._send(_refusal(HTTPStatus.MISDIRECTED_REQUEST, advice))

    def _refuse_change(self) -> None:
        self._send(_refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This server only reads."))

    do_HEAD = do_GET
    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse_change

    def version_string(self) -> str:
        return "dagwarden"

    def log_message(self, format: str, *args: Any) -> None:
        """An open page would fill the log."""

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", f"{reply.media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Server-Timing", f"cpu;dur={reply.cost * 1000:.0f}")
        self.send_header("Allow", "GET, HEAD")
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)


def _refusal(status: HTTPStatus, advice: str) -> Reply:
    return Reply(status, "text/plain", f"{status.phrase}. {advice}\n".encode())
