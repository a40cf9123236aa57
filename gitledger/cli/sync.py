"""`sync`."""

from collections.abc import Iterator

import click

from gitledger.api.sync import Synced
from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.errors import OutcomeUnknown, PolarisError, Refused
from gitledger.text import count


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
