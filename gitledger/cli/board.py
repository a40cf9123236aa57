"""`board` and `stats`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Invocation, Output, note, pass_invocation, progress_bar
from gitledger.cli.render import census, verbatim
from gitledger.cli.watch import check_interval
from gitledger.display import GATE_NAMES
from gitledger.errors import InputError
from gitledger.system import files
from gitledger.system.terminal import table
from gitledger.text import count, duration
from gitledger.tickets.report import Terminated

with lazy.imports():
    import webbrowser

    from gitledger.board import feed, page, server


if TYPE_CHECKING:
    from gitledger.api.stats import Spread, Stats


@click.command(cls=Command)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Where to write the page; - is standard output. By default, polaris/board.html in the git folder.",
)
@click.option("--serve", is_flag=True, help="Keep it live at 127.0.0.1, read-only, until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="With --serve: 7652, or else any free one.")
@click.option("--interval", type=float, metavar="SECONDS", help="With --serve: the pause between fetches (5).")
@click.option("--open", "browse", is_flag=True, help="Open it in your browser.")
@pass_invocation
def board(
    call: Invocation, output: Path | None, serve: bool, port: int | None, interval: float | None, browse: bool
) -> Output:
    """Show tasks, dependencies, locks and approvals on one web page.

    The page is one file, and makes no outside request.
    """
    if serve and output:
        raise click.UsageError("--serve writes no file, so it takes no --output", click.get_current_context())
    if not serve and (port, interval) != (None, None):
        raise click.UsageError("--port and --interval go with --serve", click.get_current_context())
    return _serve(call, port, check_interval(interval), browse) if serve else _write(call, output, browse)


def _write(call: Invocation, output: Path | None, browse: bool) -> Output:
    html = page.page(page.PageData.of(feed.read(call.polaris)))
    if output == Path("-"):
        return verbatim("html", html)
    path = (output or call.polaris.repository.home / "board.html").expanduser().resolve()
    if path.exists() and not path.is_file():
        raise InputError("bad_output", f"{output} is not a regular file", "name a file, or - for standard output")
    files.write_atomically(path, html.encode())
    if browse:
        _browse(path.as_uri())
    step = [] if browse else ["next: git polaris board --open, or git polaris board --serve to keep it live"]
    return call.read({"path": path}, [f"wrote the board to {path}", *step])


def _serve(call: Invocation, port: int | None, interval: float, browse: bool) -> Output:
    served = {}

    def announce(url: str) -> None:
        served["url"] = url
        note(f"the board is at {url} (Ctrl-C stops it)")
        if browse:
            _browse(url)

    with contextlib.suppress(KeyboardInterrupt, Terminated):
        server.serve(call.polaris, port, interval, announce)
    return Output({"url": served.get("url")})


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
