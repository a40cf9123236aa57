"""`status --watch`: the board, for a terminal."""

import contextlib
import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from gitledger import lazy
from gitledger.api.views import TaskView, task_view
from gitledger.cli.frame import Invocation, Output
from gitledger.cli.render import BUSIEST_FIRST, census, shown_state, task_details, task_table
from gitledger.system.terminal import show, styled, width
from gitledger.text import count, duration
from gitledger.tickets.report import Terminated

with lazy.imports():
    from gitledger.api.polaris import Polaris
    from gitledger.board.feed import reread


if TYPE_CHECKING:
    from gitledger.board.feed import FeedState

_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"
_COLOUR_OR_CHARACTER = re.compile(r"(\x1b\[\d+m)|(.)")


def check_interval(seconds: float | None) -> float:
    if seconds is not None and not 0.1 <= seconds <= 3600:
        raise click.UsageError("--interval takes from 0.1 to 3600 seconds", click.get_current_context())
    return seconds or 5


def watch(call: Invocation, task: str | None, finished: bool, interval: float | None) -> Output:
    """Until interrupted. A terminal is redrawn; anything else gets the table again whenever the ledger changes."""
    if call.json:
        raise click.UsageError("--json prints one object, so it cannot go with --watch", click.get_current_context())
    pause, redraws = check_interval(interval), _can_redraw()
    reading, printed = reread(call.polaris), None
    name = None if task is None else _task_id(call, task)
    with contextlib.suppress(KeyboardInterrupt, Terminated, BrokenPipeError), _own_screen(redraws):
        while True:
            next_fetch = time.monotonic() + pause
            while (left := next_fetch - time.monotonic()) > 0:
                if redraws:
                    _draw(list(_frame(reading, name, finished, call.offline)))
                elif printed != (printed := (reading.snapshot.commit, reading.trouble)):
                    show([*_frame(reading, name, finished, call.offline), ""])
                time.sleep(min(1, left))
            reading = reread(call.polaris, reading)
    return Output({})


def _task_id(call: Invocation, typed: str) -> str:
    return Polaris(call.polaris.repository.cwd, offline=True).status(typed).id


def _frame(reading: "FeedState", name: str | None, finished: bool, offline: bool) -> Iterator[str]:
    state = reading.snapshot.state
    leases = reading.leases() if reading.trouble or offline else reading.snapshot.leases(time.time())
    age = "at an unknown time" if reading.as_of is None else f"{duration(time.time() - reading.as_of)} ago"
    if reading.trouble:
        yield styled(f"STALE: last read {age}; {reading.trouble}", "red")
    else:
        clock = time.strftime("%H:%M:%S", time.localtime(reading.as_of))
        yield styled(f"{f'offline, as seen {age}' if offline else f'as of {clock}'}; Ctrl-C stops watching", "dim")
    if name:
        yield from task_details(task_view(state.task(name), state, leases))
        return
    records = state.open_tasks() + (state.finished_tasks() if finished else [])
    tasks = [task_view(task, state, leases) for task in records]
    yield census(Counter(map(shown_state, tasks))) or "no open task"
    if tasks:
        yield from ["", *task_table(sorted(tasks, key=_urgency))]


def _urgency(task: TaskView) -> tuple[bool, int]:
    wants_a_person = task.next is not None and task.next.needs_person
    return not wants_a_person, BUSIEST_FIRST.index(shown_state(task))


def _can_redraw() -> bool:
    # The old Windows console would print the escape sequences.
    capable = os.environ.get("TERM") != "dumb" and (sys.platform != "win32" or "WT_SESSION" in os.environ)
    return capable and sys.stdout.isatty()


@contextlib.contextmanager
def _own_screen(wanted: bool) -> Iterator[None]:
    sys.stdout.write(_ENTER if wanted else "")
    try:
        yield
    finally:
        print(_LEAVE if wanted else "", end="", flush=True)


def _draw(lines: list[str]) -> None:
    columns, rows = shutil.get_terminal_size()
    if len(lines) > rows:
        lines = [*lines[: rows - 1], styled(f"and {count(len(lines) - rows + 1, 'more line')}", "dim")]
    body = "\n".join(_CLEAR_LINE + _clipped(styled(line, None), columns - 1) for line in lines)
    print(_HOME + body + _CLEAR_BELOW, end="", flush=True)


def _clipped(line: str, columns: int) -> str:
    """Colours take no room and are all kept, so that each is also ended."""
    kept = []
    for colour, character in _COLOUR_OR_CHARACTER.findall(line):
        columns -= width(character)
        kept.append(colour or (character if columns >= 0 else ""))
    return "".join(kept)
