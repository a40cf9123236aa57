"""`board --serve` and `status --watch`."""

import json
import os
import re
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from gitledger.system.terminal import width
from tests.board import scenes
from tests.board.conftest import URL
from tests.conftest import GIT_CONFIG
from tests.support.tools import leave_out
from tests.support.world import PROGRAM


def ask(url, method="GET", path="/", body=None, **headers):
    """With the token of `url`, if it has one."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, f"{path}?{parts.query}", body and json.dumps(body), headers)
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
    page.driver.execute_async_script("fetchEdition().then(arguments[0])")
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
    page.resize((390, 400))
    assert page.run("scrollTo(0, 500); return [scrollY, byId('stale').getBoundingClientRect().top]") == [500, 0]


@pytest.mark.slow
def test_a_board_that_is_served_offline_does_not_say_live(browser, running, mac):
    page = browser.open(running(mac, "board", "--offline", "--serve", "--port", 0).wait_for(URL))
    assert page.text("#freshness").startswith("Offline, ")
    assert page.texts("[data-decision]") == []


def test_the_server_answers_only_the_token_and_takes_decisions_only_from_its_own_page(world, mac):
    task = mac.ready_task(title="Private plan", risk="HIGH")
    tip = world.tip()
    server = mac.start("board", "--serve", "--port", 0)
    try:
        url = json.loads(server.stdout.readline())["url"]
        bare, origin = url.partition("?")[0], url.partition("/?")[0]
        family = [psutil.Process(server.pid), *psutil.Process(server.pid).children()]
        sockets = [each for process in family for each in process.net_connections() if each.status == "LISTEN"]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        for path in ("/", "/board.json"):
            assert "Private plan" in ask(url, path=path, Host="LocalHost:9000")[1]
            for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com:80", ""):
                assert ask(url, path=path, Host=host)[0] == 403

        pause = {"action": "pause", "text": "Stop."}
        for wrong in (bare, f"{bare}?token=", url[:-1], f"{url}x", f"{bare}?token=%C3%A9"):
            assert {ask(wrong, path=path)[0] for path in ("/", "/board.json", "/task.json", "/none")} == {403}
            assert ask(wrong, "POST", "/decide", pause, Origin=origin)[0] == 403
        for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
            assert ask(url, "POST", "/decide", pause, **headers)[0] == 403
        assert {ask(url, method, "/decide", Origin=origin)[0] for method in ("PUT", "DELETE", "OPTIONS")} == {405}
        assert {ask(url, path=path)[0] for path in ("/decide", "/.git/config", "/../remote.git/HEAD")} == {404}
        for bad in ([1], {"action": "cancel"}, {"action": "pause", "text": 1}, {"action": "approve", "task": task}):
            status, answer = ask(url, "POST", "/decide", bad, Origin=origin)
            assert (status, json.loads(answer)["error"]["code"]) == (400, "bad_decision")
        unseen = {"action": "approve", "task": task, "seen": "0" * 16}
        assert ask(url, "POST", "/decide", unseen, Origin=origin)[0] == 409
        assert world.tip() == tip
        assert ask(url, "POST", "/decide", pause, Origin=origin)[0] == 200
        assert mac.api().inbox()[0].code == "paused"
    finally:
        server.terminate()
        rest = server.communicate(timeout=120)
    assert rest == ("", "")


@pytest.mark.slow
def test_the_token_is_on_no_command_line_and_leaves_the_disk_once_the_page_is_open(
    browser, running, mac, tmp_path, monkeypatch
):
    given = tmp_path / "given"
    (tmp_path / "open.py").write_text(f"import sys\nopen({str(given)!r}, 'w').write(sys.argv[1])\n")
    monkeypatch.setenv("BROWSER", f'"{Path(sys.executable).as_posix()}" "{tmp_path.as_posix()}/open.py" %s')
    token = running(mac, "board", "--serve", "--port", 0, "--open").wait_for(URL).partition("token=")[2]
    address = browser.until(lambda: given.exists() and given.read_text())

    def holders():
        return [file for file in mac.path.rglob("*") if file.is_file() and token.encode() in file.read_bytes()]

    (launcher,) = holders()
    assert (launcher.as_uri(), launcher.parent) == (address, mac.path / ".git/polaris")
    assert token not in address
    assert launcher.stat().st_mode & 0o077 == 0 or sys.platform == "win32"
    # The usual config of the tests grants their whole folder to the sandbox.
    (tmp_path / "gitconfig").write_text(GIT_CONFIG)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    polaris = mac.api()
    reads = polaris.run_settings(agent=[sys.executable, "-c", f"open({str(launcher)!r})"], rounds=1)
    run = polaris.run(mac.ready_task("a.py"), reads).runs[0]
    assert "PermissionError" in Path(run.log).read_text() or run.sandbox == "off"
    browser.open(address).until(lambda: browser.text("#freshness") == "Live")
    assert (holders(), browser.driver.get_cookies()) == ([], [])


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
