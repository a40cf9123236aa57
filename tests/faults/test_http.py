"""Over HTTP a lost reply can look like a refusal: when the connection dies, curl posts the same push again."""

import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.faults.scenes import raises, ticket_files, titles


class SmartHttp(BaseHTTPRequestHandler):
    """Git's own `http-backend`, behind a connection that is kept alive."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "tester",
            "REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }  # fmt: skip
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], env=os.environ | request, input=body, capture_output=True)
        if path.endswith("/git-receive-pack"):
            self.server.posts += 1
            if self.server.instead_of_replying:
                self.server.instead_of_replying.pop()()
                self.close_connection = True
                return
        head, _, content = answer.stdout.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(content), content))

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(world, mac):
    with ThreadingHTTPServer(("127.0.0.1", 0), SmartHttp) as server:
        server.root, server.posts, server.instead_of_replying = world.path, 0, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        mac.git("remote", "set-url", "origin", f"http://127.0.0.1:{server.server_port}/remote.git")
        yield server
        server.shutdown()


@pytest.mark.parametrize("copy", ["loses the race", "is declined"])
def test_a_refusal_of_curls_second_post_does_not_hide_that_the_first_was_applied(world, mac, server, copy):
    server.instead_of_replying = [lambda: copy == "is declined" and world.hook("pre-receive", "exit 1")]
    assert mac.ready_task(title="Work") == "task-001"
    assert (titles(mac), server.posts) == (["Work"], 2)


def test_the_same_holds_for_a_branch(world, mac, server):
    task = mac.start_task("src/auth.py")
    head = mac.commit({"src/auth.py": "changed\n"})
    server.instead_of_replying = [lambda: None]
    assert mac.api().push_branch(task.id)
    assert (world.git("rev-parse", task.branch), mac.api().tickets()[-1].state) == (head, "SUCCEEDED")


def test_a_real_refusal_is_still_a_refusal(world, mac, server):
    codex = mac.api(agent="codex")
    codex.assign(mac.ready_task("a"))
    world.hook("pre-receive", "exit 1")
    for attempt in (mac.ready_task, lambda: codex.heartbeat(publish=True)):
        with raises("push_declined"):
            attempt()
    assert ticket_files(mac) == []
