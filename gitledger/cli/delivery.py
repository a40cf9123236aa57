"""Commands at gates 5 to 8."""

from collections.abc import Iterator

import click

from gitledger.api.sync import Synced
from gitledger.cli.frame import Command, Invocation, Output, Withheld, pass_invocation, tool
from gitledger.cli.render import changed
from gitledger.errors import OutcomeUnknown, PolarisError, Refused
from gitledger.text import argument, count


@tool(
    "changes",
    "Record the branch of a task that you hold (gate 5), such as feature/issue-45-slug. Then create it with git.",
)
@click.command(cls=Command)
@click.argument("task")
@click.argument("name")
@pass_invocation
def branch(call: Invocation, task: str, name: str) -> Output:
    """Record the branch of a task that you hold (gate 5).

    By default it is feature/, fix/ or hotfix/, then issue-N-slug. Your HEAD is left alone.
    """
    found = call.polaris.branch(task, name)
    step = f"next: git switch -c {argument(found.branch or '')}; commit, then git polaris pr {found.id} --create"
    return Output({"task": found}, [f"the branch of {found.id} is {found.branch}", step])


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.argument("number", required=False)
@click.option("--create", is_flag=True, help="Push the branch, and open the pull request, if that is not yet done.")
@pass_invocation
def pr(call: Invocation, task: str, number: str | None, create: bool) -> Output:
    """Check and record a task's pull request (gate 6).

    On the git forge, a pull request is the branch itself, pushed and ahead of the base.
    """
    found = call.polaris.pr(task, number, create=create)
    pull = found.pull_request
    assert pull
    return changed(found, f"{found.id} is in review: {pull.url or f'{found.branch} at {pull.head[:12]}'}")


@click.command(cls=Command)
@click.argument("task")
@click.option("--head", metavar="COMMIT", help="Only if the branch is still at this commit.")
@pass_invocation
def review(call: Invocation, task: str, head: str | None) -> Output:
    """As a person, record your approving review of a task's branch.

    It matters when policy has require_review. On GitHub, a review of the pull request serves as well.
    """
    found = call.polaris.review(task, head=head)
    pull = found.pull_request
    assert pull and pull.reviewed_head
    return changed(found, f"{pull.reviewed_by} reviewed {found.id} at {pull.reviewed_head[:12]}")


@tool(
    "is final",
    "Check that a task is merged, and finish it (gates 7 and 8).",
    accept=Withheld(),
    reason=Withheld(),
    pr=Withheld(),
    commit=Withheld(),
)
@click.command(cls=Command)
@click.argument("task")
@click.option("--integrate", is_flag=True, help="Land it first: run the checks, and merge it if they pass.")
@click.option("--accept", is_flag=True, help="As a person, count a merge that gate 7 refuses, or someone else's.")
@click.option("--reason", metavar="TEXT", help="Why you accept it.")
@click.option("--pr", metavar="N", help="Accept this merged pull request.")
@click.option("--commit", metavar="COMMIT", help="Accept this commit of the base branch.")
@pass_invocation
def merge(
    call: Invocation, task: str, integrate: bool, accept: bool, reason: str | None, pr: str | None, commit: str | None
) -> Output:
    """Check that a task is merged, and finish it (gates 7 and 8).

    What you accept must be on the base branch already. The task need not be in review.
    """
    call.mentions_approvals()
    found = call.polaris.merge(task, integrate=integrate, accept=accept, reason=reason, pr=pr, commit=commit)
    return changed(
        found, f"{found.id} is {found.state}" + (f"; merged as {found.merge_commit[:12]}" if found.merge_commit else "")
    )


@tool("changes")
@click.command(cls=Command)
@click.argument("task")
@click.option("--reason", required=True, metavar="TEXT", help="What went wrong. The next agent reads it.")
@pass_invocation
def reopen(call: Invocation, task: str, reason: str) -> Output:
    """Give a done task's issue a new task, as after a revert.

    Unclaimed tasks that depended on the old one wait for the new one.
    """
    found = call.polaris.reopen(task, reason)
    return changed(found, f"issue #{found.issue} is open again as {found.id}, which is {found.state}")


# `sync`.


@click.command(cls=Command)
@click.option("--no-mirror", is_flag=True, help="Leave labels and the project alone.")
@click.option("--full", is_flag=True, help="Also mirror to issues that were closed over two weeks ago.")
@pass_invocation
def sync(call: Invocation, no_mirror: bool, full: bool) -> Output:
    """Bring the ledger up to the forge's facts, and mirror it to labels.

    It finishes tasks that were merged, and follows closed pull requests, closed and reopened issues, and approving
    comments. It exits 1 when something is left for a person to decide. A failed mirror is only reported.
    """
    result = call.polaris.sync(mirror=not no_mirror, full=full)
    return Output(vars(result), _lines(result), _verdict(result))


def _lines(result: Synced) -> Iterator[str]:
    yield from (f"{note.task}: {note.message}" for note in result.changes)
    if result.mirrored:
        yield f"mirrored {count(len(result.mirrored), 'task')}"
    yield from (
        f"warning: could not mirror {note.task} to {note.message}; {note.hint}" for note in result.mirror_failures
    )
    if not result.changes and not result.unreconciled:
        yield "the ledger agrees with the forge"


def _verdict(result: Synced) -> PolarisError | None:
    left = result.unreconciled
    if not left:
        return None
    message = f"sync could not reconcile {count(len(left), 'task')}"
    rows = [[note.task, note.message] for note in left]
    if any(note.code == "outcome_unknown" for note in left):
        return OutcomeUnknown("outcome_unknown", message, "git polaris recover", rows=rows)
    return Refused("unreconciled", message, left[0].hint, rows=rows)
