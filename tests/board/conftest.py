import queue
import re
import subprocess
import threading
import time

import pytest

from tests.board.browser import Browser
from tests.support.world import PROGRAM

URL = r"http://127\.0\.0\.1:\d+/\?token=[\w-]+"


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.driver.quit()


class Running:
    """A command that goes on until it is stopped, and what it has printed."""

    def __init__(self, clone, arguments):
        self.process = subprocess.Popen(
            [*PROGRAM, *map(str, arguments)], cwd=clone.path, encoding="utf-8",
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(None)

    def wait_for(self, pattern):
        seen = []
        while line := self._lines.get(timeout=120):
            if found := re.search(pattern, line):
                return found[0]
            seen.append(line)
        raise AssertionError(f"it ended without {pattern}: {seen}")

    def stop(self):
        self.process.terminate()
        return self.process.wait(timeout=120)


@pytest.fixture
def running():
    started = []

    def start(clone, *arguments):
        started.append(Running(clone, arguments))
        return started[-1]

    yield start
    for each in started:
        each.stop()


class Clock:
    def __init__(self, now):
        self.now = now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """This process's time of day, stopped an hour ago. Commands in other processes keep the real one."""
    stopped = Clock(float(int(time.time()) - 3600))
    monkeypatch.setattr(time, "time", lambda: stopped.now)
    return stopped
