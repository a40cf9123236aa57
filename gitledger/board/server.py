"""Serving the board: read-only, and to this machine alone."""

import contextlib
import re
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NoReturn

from gitledger.api.polaris import Polaris
from gitledger.board.feed import History, reread
from gitledger.board.page import PageData, page
from gitledger.errors import InputError

USUAL_PORT = 7652
# Any port, since an SSH tunnel may use another. The name is what a site that rebinds its DNS to us cannot forge.
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(polaris: Polaris, port: int | None, interval: float, on_ready: Callable[[str], None]) -> NoReturn:
    """Until interrupted. Requests are answered from memory, so a slow remote never holds one up."""
    reading = reread(polaris)
    history = History()
    with _bound(port) as server:
        server.edition, server.interval = PageData.of(reading, history), interval
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            on_ready(f"http://127.0.0.1:{server.server_address[1]}/")
            while True:
                time.sleep(interval)
                reading = reread(polaris, reading)
                server.edition = PageData.of(reading, history)
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    # On Windows this option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    edition: PageData
    interval: float


def _bound(port: int | None) -> _Server:
    if port is None:
        with contextlib.suppress(OSError):
            return _Server(("127.0.0.1", USUAL_PORT), _Handler)
    try:
        return _Server(("127.0.0.1", port or 0), _Handler)
    except OSError as error:
        message = f"the board cannot listen on port {port or 0}: {error.strerror}"
        raise InputError("port_unavailable", message, "give another --port, or none") from None


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        hosts = self.headers.get_all("Host") or []
        if len(hosts) != 1 or not _OUR_HOST.fullmatch(hosts[0].strip()):
            self._answer(HTTPStatus.FORBIDDEN, "The board answers only at 127.0.0.1 or localhost.\n")
        elif path == "/":
            self._answer(HTTPStatus.OK, page(self.server.edition, self.server.interval), "text/html")
        elif path == "/board.json":
            message = self.server.edition.message(self.server.interval, query.removeprefix("have="))
            self._answer(HTTPStatus.OK, message, "application/json")
        else:
            self._answer(HTTPStatus.NOT_FOUND, "The board is at /.\n")

    def do_POST(self) -> None:
        self._answer(HTTPStatus.METHOD_NOT_ALLOWED, "The board is read-only.\n", Allow="GET, HEAD")

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        """Each open page asks every few seconds, which is not worth a line."""

    def _answer(self, status: HTTPStatus, text: str, kind: str = "text/plain", **more: str) -> None:
        body = text.encode()
        self.send_response(status)
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body)), **_HEADERS, **more}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
