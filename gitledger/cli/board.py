"""`status --watch`, `board` and `stats`."""

import contextlib
import json
import os
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitledger import lazy
from gitledger.api.views import TaskView, task_view
from gitledger.cli.frame import Command, Invocation, Output, note, pass_invocation, progress_bar
from gitledger.cli.render import BUSIEST_FIRST, census, shown_state, task_details, task_table, verbatim
from gitledger.display import GATE_NAMES
from gitledger.errors import InputError
from gitledger.system import files
from gitledger.system.terminal import show, styled, table, width
from gitledger.text import count, duration
from gitledger.tickets.journal import Report, Terminated

with lazy.imports():
    import webbrowser

    from gitledger.api.polaris import Polaris
    from gitledger.board import feed, page, server


if TYPE_CHECKING:
    from gitledger.api.report import Spread, Stats
    from gitledger.board.feed import FeedState

# `status --watch`: the board, for a terminal.


_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[2K", "\x1b[J"
_COLOUR_OR_CHARACTER = re.compile(r"(\x1b\[\d+m)|(.)")


def check_interval(seconds: float | None) -> float:
    if seconds is not None and not 0.1 <= seconds <= 3600:
        raise click.UsageError("--interval takes from 0.1 to 3600 seconds")
    return seconds or 5


def watch(call: Invocation, task: str | None, finished: bool, interval: float | None) -> Output:
    """Until interrupted. A terminal is redrawn; anything else gets the table again whenever the ledger changes."""
    if call.json:
        raise click.UsageError("--json prints one object, so it cannot go with --watch")
    pause, redraws = check_interval(interval), _can_redraw()
    reading, printed = feed.reread(call.polaris), None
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
            reading = feed.reread(call.polaris, reading)
    return Output({})


def _task_id(call: Invocation, typed: str) -> str:
    session = Polaris(call.polaris.repository.cwd, offline=True).session
    return session.find(session.snapshot().state, typed).id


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


# `board` and `stats`.


@click.command(cls=Command)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Where to write the page; - is standard output. By default, polaris/board.html in the git folder.",
)
@click.option("--serve", is_flag=True, help="Keep it live at 127.0.0.1 until Ctrl-C, with buttons to decide.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="With --serve: by default, any free one.")
@click.option("--interval", type=float, metavar="SECONDS", help="With --serve: the pause between fetches (5).")
@click.option("--since", metavar="WHEN", help="Start the totals at this age, date or time.")
@click.option("--open", "browse", is_flag=True, help="Open it in your browser.")
@pass_invocation
def board(
    call: Invocation,
    output: Path | None,
    serve: bool,
    port: int | None,
    interval: float | None,
    since: str | None,
    browse: bool,
) -> Output:
    """Show tasks, their diffs and what waits for a person on one web page.

    The written page is one read-only file, and makes no outside request. With --serve you can also decide there. The
    address that it prints holds a secret token.
    """
    if serve and output:
        raise click.UsageError("--serve writes no file, so it takes no --output")
    if not serve and (port, interval) != (None, None):
        raise click.UsageError("--port and --interval go with --serve")
    if serve:
        return _serve(call, port, check_interval(interval), since, browse)
    return _write(call, output, since, browse)


def _write(call: Invocation, output: Path | None, since: str | None, browse: bool) -> Output:
    edition = page.PageData.of(feed.read(call.polaris), feed.History(since))
    html = page.page(edition.with_work(call.polaris))
    if output == Path("-"):
        return verbatim("html", html)
    path = (output or call.polaris.repository.home / "board.html").expanduser().resolve()
    if path.exists() and not path.is_file():
        raise InputError("bad_output", f"{output} is not a regular file", "name a file, or - for standard output")
    files.write_atomically(path, html.encode())
    if browse:
        _browse(path.as_uri())
    step = [] if browse else ["next: git polaris board --open, or git polaris board --serve to decide there"]
    return call.read({"path": path}, [f"wrote the board to {path}", *step])


def _serve(call: Invocation, port: int | None, interval: float, since: str | None, browse: bool) -> Output:
    def announce(url: str) -> None:
        if call.json:
            print(json.dumps({**Report(False, []).as_json(), "url": url}), flush=True)
            call.json = False  # That was the one object.
        else:
            note(f"the board is at {url} (Ctrl-C stops it)")
            note("whoever has that address can decide in your name")
        if browse:
            _browse(live.launcher(url))

    live = server.LiveBoard(lambda: Polaris(offline=call.offline, **call.who), interval, since)
    with contextlib.suppress(KeyboardInterrupt, Terminated):
        live.serve(port, announce, note)
    return Output({})


def _browse(url: str) -> None:
    if not webbrowser.open(url):
        note(f"no browser could be started; open {url}")


@click.command(cls=Command)
@click.option(
    "--top", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="How many locked paths to list."
)
@pass_invocation
def stats(call: Invocation, top: int) -> Output:
    """Show lead time, time at each gate, takeovers and the most locked paths."""
    found = call.polaris.stats(top=top, progress=progress_bar("reading the history"))
    return call.read({"stats": found}, _stats_text(found))


def _stats_text(found: "Stats") -> Iterator[str]:
    if not found.states:
        yield from ("no task has been registered", "next: git polaris register -h")
        return
    yield f"{count(sum(found.states.values()), 'task')} in {count(found.events, 'event')}: {census(found.states)}"
    rows = [["lead (registered to done)", *_cells(found.lead_time), ""]]
    rows += [["cycle (claimed to done)", *_cells(found.cycle_time), ""]]
    rows += [[f"at gate {at.gate} ({GATE_NAMES[at.gate]})", *_cells(at), at.waiting] for at in found.gates]
    yield from ["", *table(rows, ["TIME", "TASKS", "MEDIAN", "90%", "LONGEST", "THERE NOW"]), ""]
    ends = f"{count(found.takeovers, 'takeover')}, {count(found.forced_releases, 'forced release')}"
    yield f"{count(found.claims, 'claim')}: {ends}"
    if found.agents:
        agents = [[each.agent, each.claims, each.merged, each.taken_over] for each in found.agents]
        yield from ["", *table(agents, ["AGENT", "CLAIMS", "MERGED", "TAKEN OVER"])]
    if found.most_locked:
        locked = [[each.path, each.locks, duration(each.seconds)] for each in found.most_locked]
        yield from ["", *table(locked, ["MOST LOCKED", "TIMES", "HELD FOR"])]


def _cells(spread: "Spread") -> list[object]:
    spans = (spread.median, spread.p90, spread.longest)
    return [spread.tasks, *(None if seconds is None else duration(seconds) for seconds in spans)]
