"""Serving the board to one person. Agents can reach loopback too, so every request needs the token."""

import contextlib
import json
import re
import secrets
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from gitledger.api.polaris import Polaris
from gitledger.board import decisions
from gitledger.board.feed import History, reread
from gitledger.board.page import PageData, page, run_of
from gitledger.board.work import work_of
from gitledger.errors import InputError
from gitledger.system import files
from gitledger.text import printable
from gitledger.tickets import journal

_LARGEST_DECISION = 1_000_000
# Any port, since an SSH tunnel may use another. The name is what a site that rebinds its DNS to us cannot forge.
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class LiveBoard:
    """`connect` makes a `Polaris` for the person. Each request has its own, since one serves one thread."""

    def __init__(self, connect: Callable[[], Polaris], interval: float, since: str | None) -> None:
        self.connect, self.interval = connect, interval
        # Not a cookie, which a browser would also send to whatever listens on another port.
        self.token = secrets.token_urlsafe(32)
        self._polaris, self._history = connect(), History(since)
        self._reading = reread(self._polaris)
        self.edition = PageData.of(self._reading, self._history)
        self._refreshing = threading.Lock()
        self._deciding: set[threading.Thread] = set()
        self._launcher: Path | None = None

    def refresh(self) -> None:
        with self._refreshing:
            self._reading = reread(self._polaris, self._reading)
            self.edition = PageData.of(self._reading, self._history)

    def decide(self, body: bytes) -> dict[str, Any]:
        self._deciding.add(threading.current_thread())
        try:
            return {"remark": decisions.carry_out(self.connect(), body)}
        finally:
            self._deciding.discard(threading.current_thread())
            self.refresh()

    def task(self, name: str) -> dict[str, Any]:
        polaris = self.connect()
        runs = [run_of(run, with_words=True) for run in polaris.run_summaries(name)]
        return {"work": work_of(polaris, name), "runs": runs}

    def launcher(self, url: str) -> str:
        """The address of a private file that leads to `url`, since anyone can list a browser's command line.

        The sandbox hides its folder, and it is removed as soon as the page has been loaded.
        """
        self._launcher = self._polaris.repository.home / f"board-{secrets.token_hex(8)}.html"
        text = f'<!doctype html><meta http-equiv="refresh" content="0; url={escape(url)}">'
        files.write_atomically(self._launcher, text.encode(), mode=0o600)
        return self._launcher.as_uri()

    def remove_launcher(self) -> None:
        if self._launcher:
            self._launcher.unlink(missing_ok=True)

    def serve(self, port: int | None, on_ready: Callable[[str], None], say: Callable[[str], None]) -> NoReturn:
        """Until interrupted. The page and its updates are answered from memory, so a slow remote holds up neither."""
        with _bound(port) as server:
            server.board = self
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                on_ready(f"http://127.0.0.1:{server.server_address[1]}/?token={self.token}")
                while True:
                    time.sleep(self.interval)
                    self.refresh()
            finally:
                self.remove_launcher()
                server.shutdown()
                for thread in list(self._deciding):
                    say("waiting for a decision that is under way; Ctrl-C again leaves it to git polaris recover")
                    thread.join()


class _Server(socketserver.ThreadingTCPServer):
    # On Windows this option would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    board: LiveBoard


def _bound(port: int | None) -> _Server:
    """There is no usual port.

    An agent could listen there while the board is down. A tab that is reloaded would then run its service worker, which
    would be handed the next token.
    """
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
        given = dict(parse_qsl(query))
        hosts = self.headers.get_all("Host") or []
        if len(hosts) != 1 or not _OUR_HOST.fullmatch(hosts[0].strip()):
            self._answer(HTTPStatus.FORBIDDEN, "The board answers only at 127.0.0.1 or localhost.\n")
        elif not secrets.compare_digest(given.get("token", "").encode(), self.server.board.token.encode()):
            self._answer(HTTPStatus.FORBIDDEN, "Open the whole address that git polaris board --serve printed.\n")
        elif self.command in ("GET", "HEAD"):
            self._read(path, given)
        elif (self.command, path) == ("POST", "/decide"):
            self._decide(hosts[0].strip())
        else:
            self._answer(HTTPStatus.METHOD_NOT_ALLOWED, "A decision is a POST to /decide.\n", Allow="GET, HEAD")

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line holds the token."""

    def _read(self, path: str, given: dict[str, str]) -> None:
        board = self.server.board
        if path == "/":
            board.remove_launcher()
            self._answer(HTTPStatus.OK, page(board.edition, board.interval), "text/html")
        elif path == "/board.json":
            self._answer(HTTPStatus.OK, board.edition.message(board.interval, given.get("have")), "application/json")
        elif path == "/task.json":
            self._report(lambda: board.task(given.get("id", "")))
        else:
            self._answer(HTTPStatus.NOT_FOUND, "The board is at /.\n")

    def _decide(self, host: str) -> None:
        length = self.headers.get("Content-Length", "")
        if self.headers.get_all("Origin") != [f"http://{host}"]:
            self._answer(HTTPStatus.FORBIDDEN, "Only the board's own page can decide.\n")
        elif not re.fullmatch("[0-9]{1,9}", length) or int(length) > _LARGEST_DECISION:
            self._answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A decision is at most {_LARGEST_DECISION:,} bytes.\n")
        else:
            body = self.rfile.read(int(length))
            self._report(lambda: self.server.board.decide(body))

    def _report(self, operation: Callable[[], dict[str, Any]]) -> None:
        """As a command's end is reported: from its tickets, so that an unknown outcome is never called a failure."""
        with journal.recording() as tickets:
            try:
                answer, error = operation(), None
            except Exception as exception:
                answer, error = {}, journal.report(tickets, exception).error
        if error is None:
            self._answer(HTTPStatus.OK, json.dumps(answer), "application/json")
            return
        words = {"code": error.code, "message": printable(error.message), "hint": printable(error.hint or "")}
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.CONFLICT
        self._answer(status, json.dumps({"error": words}), "application/json")

    def _answer(self, status: HTTPStatus, text: str, kind: str = "text/plain", **more: str) -> None:
        body = text.encode()
        self.send_response(status)
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body)), **_HEADERS, **more}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
