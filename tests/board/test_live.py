"""`board --serve` and `status --watch`."""

import os
import re
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from gitledger.system.terminal import width
from tests.board import scenes
from tests.support.tools import leave_out
from tests.support.world import PROGRAM

URL = r"http://127\.0\.0\.1:\d+/"


def ask(url, method="GET", path="/", **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, headers=headers)
    answer = connection.getresponse()
    return answer.status, answer.read().decode()


def test_the_live_page_follows_the_ledger_and_says_when_it_cannot(browser, running, world, mac, linux):
    task = mac.ready_task("src/auth.py")
    server = running(linux, "board", "--serve", "--port", 0, "--interval", 0.4)
    page = browser.open(server.wait_for(URL))
    assert (page.text("#freshness"), page.text("#stale")) == ("Live", "")

    page.act().click_and_hold(page.find("#zoom-fit")).perform()
    mac.api(agent="codex").assign(task)
    page.until(lambda: "codex@mac" in ask(page.driver.current_url, path="/board.json")[1])
    page.driver.execute_async_script("poll().then(arguments[0])")
    assert page.texts(".lane.implementing .card") == []
    page.act().release().perform()
    page.until(lambda: "mac codex" in page.text(".lane.implementing"))
    left = page.text("#machines .lease")
    page.until(lambda: page.text("#machines .lease") != left)
    assert page.complaints() == []

    linux.git("remote", "set-url", "origin", world.path / "gone.git")
    page.until(lambda: "It cannot be read now" in page.text("#stale"))
    assert page.text("#freshness") == "Stale"
    assert "codex" in page.text("#machines")
    linux.git("remote", "set-url", "origin", world.remote)
    page.until(lambda: page.text("#freshness") == "Live")

    assert server.stop() == 0 or sys.platform == "win32"
    page.until(lambda: "server does not answer" in page.text("#stale"))


@pytest.mark.slow
def test_a_board_that_is_served_offline_does_not_say_live(browser, running, mac):
    page = browser.open(running(mac, "board", "--offline", "--serve", "--port", 0).wait_for(URL))
    assert page.text("#freshness").startswith("Offline, ")


def test_the_server_is_read_only_and_for_this_machine_alone(running, world, mac):
    mac.ready_task(title="Private plan")
    tip = world.tip()
    server = running(mac, "board", "--serve", "--port", 0)
    url = server.wait_for(URL)
    family = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children()]
    listening = {each.laddr.ip for process in family for each in process.net_connections() if each.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    for path in ("/", "/board.json"):
        assert "Private plan" in ask(url, path=path, Host="LocalHost:9000")[1]
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
            status, body = ask(url, path=path, Host=host)
            assert (status, "Private plan" in body) == (403, False)
    assert {ask(url, method)[0] for method in ("POST", "PUT", "PATCH", "DELETE")} == {405}
    assert {ask(url, path=path)[0] for path in ("/README.md", "/.git/config", "/../remote.git/HEAD")} == {404}
    assert world.tip() == tip


def test_a_port_that_is_taken_is_named(mac):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = mac.run("board", "--serve", "--port", port, exit=2).error
    assert error["code"] == "port_unavailable"
    assert str(port) in error["message"]


@pytest.mark.parametrize(
    "arguments",
    ["board --port 80", "board --serve -o x", "board --serve --interval nan", "status --watch", "status --interval 2"],
)
def test_options_that_do_not_go_together_are_input_errors(world, arguments):
    assert world.clone("any").run(*arguments.split(), exit=2).error["code"] == "usage"


def test_with_no_ledger_to_show_the_server_does_not_start(world):
    assert world.clone("new").run("board", "--serve", "--port", 0, exit=4).error["code"] == "no_ledger"


def test_a_piped_watch_starts_while_the_remote_is_down_and_prints_each_change(running, world, mac, linux):
    task = mac.ready_task("src/auth.py")
    linux.api().tasks()
    linux.git("remote", "set-url", "origin", world.path / "gone.git")
    watch = running(linux, "status", "--watch", "--interval", 0.3)
    watch.wait_for("^STALE: last read")
    watch.wait_for("task-001 .* ready")
    linux.git("remote", "set-url", "origin", world.remote)
    mac.api(agent="codex").assign(task)
    watch.wait_for("^as of")
    watch.wait_for("task-001 .* implementing .* codex@mac")
    assert watch.stop() == 0 or sys.platform == "win32"


def test_a_stale_watch_of_one_task_does_not_guess_that_its_lease_has_ended(running, world, mac, clock):
    mac.api(agent="codex").assign(mac.ready_task("src/auth.py"))
    mac.git("remote", "set-url", "origin", world.path / "gone.git")
    watch = running(mac, "status", "#1", "--watch")
    watch.wait_for("^STALE: last read 1h")
    assert watch.wait_for("codex@mac, [^;]*") == "codex@mac, lease ends in 5m 0s"


def test_a_watched_terminal_is_filled_to_its_size_and_given_back(mac):
    if sys.platform == "win32":
        leave_out("Windows has no pty")
    scenes.register(mac, [*scenes.SHOP[:10], ("認証" * 30 + "\x1b[2J", [], "HIGH", [])])
    ours, theirs = os.openpty()
    size = {"COLUMNS": "80", "LINES": "8", "TERM": "xterm"}
    process = subprocess.Popen([*PROGRAM, "status", "--watch"], cwd=mac.path, stdout=theirs, env=os.environ | size)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:

        def read_until(end):
            seen = b""
            while end not in seen:
                seen += terminal.read(1) or pytest.fail(f"it ended after {seen}")
            return seen.decode()

        try:
            frame = read_until(b"\x1b[J")
        finally:
            process.terminate()
        read_until(b"\x1b[?25h\x1b[?1049l")
        assert process.wait(timeout=120) == 0
    lines = re.sub(r"\x1b\[[?\d]*[a-zA-Z]", "", frame).splitlines()
    assert len(lines) == 8
    assert 78 <= max(map(width, lines)) < 80
    assert lines[1] == "3 ready, 1 analyzing, 7 blocked"
    assert re.match("task-011 .* approval +認証", lines[4])
    assert lines[-1] == "and 8 more lines"
