"""`demo`."""

import sys
from pathlib import Path

import click

from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.system.terminal import show


@click.command(cls=Command)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@pass_invocation
def demo(call: Invocation, folder: Path | None) -> Output:
    """Watch agents on three clones race, wait, get refused and merge.

    It runs offline, in under a minute. With DIR, a new or empty folder, the remote and the clones are kept there.
    """
    from gitledger.demo.story import play

    steps = play(folder, lambda lines: show(lines, sys.stderr if call.json else sys.stdout))
    kept = folder.resolve() if folder else None
    return Output({"path": kept, "steps": steps}, ["", f"the remote and its clones are in {kept}"] if kept else [])
