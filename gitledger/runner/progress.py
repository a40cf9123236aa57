"""Live progress on standard error: a line for each event, and on a terminal a last line that shows what runs."""

import contextlib
import shutil
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import TextIO

from gitledger.agents.formats import Narrator
from gitledger.format.times import seconds_of
from gitledger.runner.pool import Watcher
from gitledger.runner.records import Run
from gitledger.system.terminal import has_colour, show
from gitledger.text import duration, redact, shorten, uncoloured


class Progress(Watcher):
    def __init__(self, echo: TextIO | None, labelled: bool = False, *, raw: bool = False) -> None:
        """`echo` is where the commands' output goes. With `labelled`, each line of it names its task.

        An agent's JSON is put into words, unless it is wanted `raw`.
        """
        self._echo, self._labelled, self._raw = echo, labelled, raw
        self._narrators: defaultdict[str, Narrator] = defaultdict(Narrator)
        self._lock = threading.Lock()
        self._can_redraw = has_colour(sys.stderr)
        self._status = ""

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.tick([])

    def event(self, task: str | None, text: str) -> None:
        self._print(["  ".join(filter(None, [time.strftime("%H:%M:%S"), task, text]))], sys.stderr)

    def output(self, task: str, lines: Sequence[str]) -> None:
        if self._echo:
            if not self._raw:
                lines = list(self._narrators[task].tell(lines))
            label = f"{task} | " if self._labelled else ""
            self._print([label + uncoloured(line).expandtabs(4) for line in lines], self._echo)

    def tick(self, running: Sequence[Run]) -> None:
        if self._can_redraw:
            jobs = [f"{run.task} {run.step} {duration(time.time() - seconds_of(run.started_at))}" for run in running]
            status = f"{len(jobs)} running: {', '.join(jobs)}" if jobs else ""
            with self._lock, contextlib.suppress(OSError):
                self._draw(shorten(status, max(2, shutil.get_terminal_size().columns - 1)))

    def _print(self, lines: Sequence[str], stream: TextIO) -> None:
        # A reader that has gone is no reason to drop the work.
        with self._lock, contextlib.suppress(OSError):
            status = self._status
            self._draw("")
            show(map(redact, lines), stream)
            self._draw(status)

    def _draw(self, status: str) -> None:
        if status != self._status:
            self._status = status
            sys.stderr.write(f"\r\x1b[K{status}")
            sys.stderr.flush()
