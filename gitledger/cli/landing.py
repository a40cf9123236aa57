"""`land` and `revert`."""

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
    from gitledger.api.undoing import Reverted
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


@click.command(cls=Command)
@click.argument("task")
@click.option("--reason", required=True, metavar="TEXT", help="Why; it is kept in the ledger.")
@pass_invocation
def revert(call: Invocation, task: str, reason: str) -> Output:
    """As a person, undo a done task, through the ordinary landing.

    Open tasks that depend on it wait, and done ones are named. For a task that you have reverted by hand, it records
    why, which takes the task out of the inbox.
    """
    with Progress(None) as progress:
        call.mentions_approvals()
        done = call.polaris.revert(task, reason, watcher=progress)
    return Output(dict(vars(done)), _undone(done))


def _undone(done: "Reverted") -> Iterator[str]:
    name = done.task.id
    if done.through:
        yield f"reverted {name}: {done.through.id} landed as {(done.through.merge_commit or '')[:12]}"
    else:
        yield f"{name} counts as reverted; the base was without its work already"
    if done.left:
        yield f"its entry stays in {', '.join(done.left)}, where later ones touch it"
    if done.done_dependants:
        yield f"these done tasks depend on it, and stay: {', '.join(done.done_dependants)}"
    if done.waiting:
        yield f"these open tasks now wait: {', '.join(done.waiting)}"
    yield f"to have it done again: git polaris reopen {name} --reason TEXT"
