"""`land`."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Invocation, Output, Withheld, pass_invocation, tool
from gitledger.cli.runner import setting_options
from gitledger.text import count

with lazy.imports():
    from gitledger.runner.progress import Progress

if TYPE_CHECKING:
    from gitledger.runner import Landed


@tool(
    "is final",
    "Merge tasks in review into the base, once the repository's checks pass on the result. By default, all that may.",
    check=Withheld(),
    setup=Withheld(),
    copy=Withheld(),
    check_retries=Withheld(),
    timeout=Withheld(),
    worktrees=Withheld(),
    verbose=Withheld(),
)
@click.command(cls=Command)
@click.argument("tasks", nargs=-1, metavar="[TASK]...")
@setting_options(for_landing=True)
@click.option("-v", "--verbose", is_flag=True, help="Show what the checks print.")
@pass_invocation
def land(call: Invocation, /, tasks: tuple[str, ...], verbose: bool, **flags: Any) -> Output:
    """Check tasks in review together, and merge those that pass.

    By default it takes all that may land. One that fails or conflicts goes back to its agent. The checks in
    .polaris.toml on the base branch always run; --check and git config polaris.run.check add to them. What the other
    flags leave out comes from git config polaris.run.*, then from that file.
    """
    given = {key: value for key, value in flags.items() if value != ()}
    with Progress(sys.stderr if verbose else None) as progress:
        call.mentions_approvals()
        done = call.polaris.land(tasks, watcher=progress, **given)
    payload = {key: value for key, value in vars(done).items() if key != "error"}
    return Output(payload, _summary(done), done.error)


def _summary(done: "Landed") -> Iterator[str]:
    if done.landed:
        how = f"after {count(done.check_runs, 'run')} of the checks" if done.has_checks else "with no checks set"
        yield f"landed {count(len(done.landed), 'task')}, {how}: {', '.join(done.landed)}"
    for task in done.returned:
        yield f"{task} went back: {done.reasons[task]}"
    for each in done.waiting:
        yield f"{each.task} did not land: {each.reason}"
        if each.command and not done.error:
            yield f"  next: {each.command}"
    for name in done.flaky:
        yield f"flaky: {name} failed, and then passed"
    if not (done.landed or done.returned or done.waiting or done.error):
        yield "nothing to land"
