"""What a person at a terminal sees."""

import io
import sys
import time

from gitledger.format.times import stamp
from gitledger.runner import Run
from gitledger.runner.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    run = Run("0a1b2c3d", "codex", "mac", stamp(time.time() - 7200), "log", task="task-001", step="checks")
    with Progress(stream, labelled=True) as progress:
        progress.tick([run])
        progress.output("task-001", ["\x1b[31mred\x1b[0m \x07 https://me:secret@example.com"])
    return stream.getvalue()


def test_a_terminal_keeps_a_last_line_with_what_runs_and_loses_it_at_the_end(monkeypatch):
    status, line = "1 running: task-001 checks 2h 0m", "task-001 | red \\x07 https://***@example.com\n"

    assert shown(Terminal(), monkeypatch).split("\r\x1b[K") == ["", status, line, status, ""]


def test_a_pipe_gets_only_whole_lines(monkeypatch):
    assert shown(io.StringIO(), monkeypatch) == "task-001 | red \\x07 https://***@example.com\n"
