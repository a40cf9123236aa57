"""`tickets` and `recover`."""

from collections.abc import Sequence

import click

from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.cli.offer import Withheld, tool
from gitledger.errors import OutcomeUnknown
from gitledger.system.terminal import table
from gitledger.text import count
from gitledger.tickets.ticket import Ticket


@tool("reads", "List this clone's changes whose outcome is not settled.", only_open=Withheld(lambda _: True))
@click.command(cls=Command)
@click.option("--open", "only_open", is_flag=True, help="Only those whose outcome is not settled.")
@pass_invocation
def tickets(call: Invocation, only_open: bool) -> Output:
    """List this clone's tickets: the changes that it has tried to send."""
    return _listing([each for each in call.polaris.tickets() if not (only_open and each.is_settled)], "no ticket")


@tool(
    "changes",
    "Settle every unknown outcome by looking at the remote. Call it when `effect_dispatched` was null.",
    abandon=Withheld(),
    reason=Withheld(),
)
@click.command(cls=Command)
@click.option("--abandon", metavar="ID", help="As a person, close a ticket that nothing can settle. Needs --reason.")
@click.option("--reason", metavar="TEXT", help="Why; it is logged.")
@pass_invocation
def recover(call: Invocation, abandon: str | None, reason: str | None) -> Output:
    """Settle every unknown outcome by looking at the remote. Nothing is applied twice."""
    if (abandon is None) != (reason is None):
        raise click.UsageError("--abandon and --reason go together", click.get_current_context())
    found = [call.polaris.abandon(abandon, reason or "")] if abandon is not None else []
    found += call.polaris.recover()
    result = _listing(found, "no ticket is open")
    still_open = [ticket for ticket in found if not ticket.is_settled]
    if not still_open:
        return result
    hint = (
        f"git polaris recover later; or, as a last resort, git polaris recover --abandon {still_open[0].id} --reason R"
    )
    message = f"{count(len(still_open), 'ticket')} could not be settled"
    return result._replace(
        error=OutcomeUnknown("open_ticket", message, hint, details={"ticket": still_open[0].as_json()})
    )


def _listing(found: Sequence[Ticket], if_none: str) -> Output:
    rows = [[each.id, each.state, each.summary or None, each.evidence or ""] for each in found]
    text = table(rows, ["TICKET", "STATE", "CHANGE", "EVIDENCE"]) if rows else [if_none]
    return Output({"tickets": [each.as_json() for each in found]}, text)
