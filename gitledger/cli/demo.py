"""`demo`."""

import sys
from pathlib import Path

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.system.terminal import show

with lazy.imports():
    from gitledger.demo.story import play


@click.command(cls=Command)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--long", is_flag=True, help="Go through each gate and guard instead, with races and refusals.")
@pass_invocation
def demo(call: Invocation, folder: Path | None, long: bool) -> Output:
    """Watch two machines work through a backlog alone, and see what waits in the morning.

    It runs offline, in under a minute. With DIR, a new or empty folder, the remote and the clones are kept there.
    """

    steps = play(folder, lambda lines: show(lines, sys.stderr if call.json else sys.stdout), long=long)
    kept = folder.resolve() if folder else None
    return Output({"path": kept, "steps": steps}, ["", f"the remote and its clones are in {kept}"] if kept else [])
