"""The stand-in's HTTP side: a log of every request, and faults on demand."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Answer(NamedTuple):
    status: int
    body: Any = None
    headers: tuple = ()


@dataclass
class Request:
    verb: str
    path: str
    query: dict
    headers: dict
    body: Any
    answer: Answer | None = None
    """What the stand-in itself answered; not what a fault put in its place."""

    @property
    def login(self):
        return self.headers.get("authorization", "").rpartition("secret-of-")[2]

    @property
    def line(self):
        """`GET /api/v3/user`, or `mutation Add`."""
        if self.path.endswith("/graphql"):
            return re.match(r"\w+ \w+", self.body["query"])[0]
        return f"{self.verb} {self.path}"


@dataclass
class Server:
    """`serve` turns a `Request` into an `Answer`."""

    serve: Any
    requests: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    tls: Any = None

    def __enter__(self):
        self._lock = threading.RLock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if self.tls:
            self._http.socket = self.tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.faults[:] = [["", lambda serve: None, 10**6]]
        self._http.shutdown()
        self._http.server_close()

    def intercept(self, pattern, fault, times=1):
        """`fault(serve)` answers matching requests instead. It may call `serve()`; `None` cuts the connection."""
        self.faults.append([pattern, fault, times])

    def answer(self, pattern, status, body=None, headers=(), times=1):
        self.intercept(pattern, lambda serve: Answer(status, body or {"message": "A fault"}, headers), times)

    def lose_reply(self, pattern):
        self.intercept(pattern, lambda serve: serve() and None)

    def lose_request(self, pattern):
        self.intercept(pattern, lambda serve: None)

    def seen(self, pattern, login="owner"):
        return [each for each in self.requests if each.login == login and re.search(pattern, each.line)]

    def handle(self, request):
        def serve():
            with self._lock:
                request.answer = self.serve(request)
            return request.answer

        with self._lock:
            self.requests.append(request)
            fault = next((each for each in self.faults if each[2] and re.search(each[0], request.line)), None)
            if fault:
                fault[2] -= 1
        return fault[1](serve) if fault else serve()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        parts, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, parts.path, dict(parse_qsl(parts.query)), headers, json.loads(content or "null")
        )
        answer = self.server.owner.handle(request)
        if answer is None:
            self.close_connection = True
            return
        body = answer.body
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        try:
            self.send_response(answer.status)
            for name, value in (
                *answer.headers,
                ("Content-Type", "application/json"),
                ("Content-Length", len(content)),
            ):
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)
        except OSError:
            self.close_connection = True

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass
