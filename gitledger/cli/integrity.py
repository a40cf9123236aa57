"""Commands that check and mend: `verify`, `repair`, `upgrade`, `tickets`, `recover` and `doctor`."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gitledger import lazy
from gitledger.api.integrity import ProblemView, Repaired, Upgraded
from gitledger.cli.frame import Command, Invocation, Output, Withheld, pass_invocation, progress_bar, tool
from gitledger.errors import InputError, OutcomeUnknown, Refused
from gitledger.system import files
from gitledger.system.terminal import indented, show, table
from gitledger.system.textfile import read_text
from gitledger.text import count
from gitledger.tickets.ticket import Ticket

with lazy.imports():
    from gitledger.doctor import examine

if TYPE_CHECKING:
    from gitledger.doctor import Diagnosis
    from gitledger.sandbox.commands import Program


@click.command(cls=Command)
@click.option("--full", is_flag=True, help="Replay from the first event, even what this clone has verified before.")
@click.option("--forge", is_flag=True, help="Also check the recorded evidence against the forge.")
@click.option("--expect", metavar="COMMIT", help="Fail unless the ledger still contains this tip.")
@click.option(
    "--remember",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the verified tip in this file, and expect it next time.",
)
@pass_invocation
def verify(call: Invocation, full: bool, forge: bool, expect: str | None, remember: Path | None) -> Output:
    """Replay the ledger, and report every commit that the rules would not have written."""
    if expect is None and remember and remember.exists():
        expect = read_text(remember).strip()
        if not re.fullmatch("[0-9a-fA-F]{40}", expect):
            raise InputError("bad_commit", f"{remember} does not hold a commit id", "delete it, to start afresh")
    found = call.polaris.verify(full=full, expect=expect, progress=progress_bar("replaying"))
    if forge and not found.problems:
        found = replace(found, problems=call.polaris.verify_forge())
    notes = [f"voided by a repair: {commit}" for commit in found.voided]
    notes += [f"not carried over by a repair: {commit}" for commit in found.lost]
    if found.problems:
        return Output(vars(found), notes, _refusal(found.problems, _next_step(found.problems[0], expect)))
    if remember:
        files.write_atomically(remember.absolute(), f"{found.tip}\n".encode())
    return Output(
        vars(found), [*notes, f"the ledger is sound at {found.tip}; replayed {count(found.checked, 'event')}"]
    )


@click.command(cls=Command)
@click.option("--yes", is_flag=True, help="Do it without asking.")
@click.option("--follow", is_flag=True, help="Instead, give up what this clone has seen and follow the remote.")
@click.option("--issue", metavar="N", help="The issue on which a listed person confirmed the repair of a fork.")
@pass_invocation
def repair(call: Invocation, yes: bool, follow: bool, issue: str | None) -> Output:
    """Restore a ledger that vanished, was rewound or forked, or has an invalid tip.

    It shows what it will do, and does it only with --yes or your answer at a terminal.
    """
    if follow:
        if not (yes or _agrees(call, "Give up this clone's ledger for the remote's?")):
            raise Refused(
                "not_confirmed",
                "this would give up the ledger that this clone has seen",
                "git polaris repair --follow --yes",
            )
        forgotten = call.polaris.follow_remote()
        return Output(
            {"forgotten": forgotten}, [f"this clone now follows the remote; it had {forgotten or 'no ledger'}"]
        )
    found = call.polaris.repair(apply=yes, issue=issue, progress=progress_bar("replaying"))
    if found.problems and not yes and _agrees(call, "Repair?", [found.problems[0].message, *_plan(found)]):
        found = call.polaris.repair(apply=True, issue=issue, agreed=found)
    if not found.problems:
        return Output(vars(found), ["the ledger is sound; there is nothing to repair"])
    if not found.applied:
        return Output(vars(found), _plan(found), _refusal(found.problems, "git polaris repair --yes"))
    return Output(vars(found), [*_plan(found), "repaired", "next: git polaris verify"])


@click.command(cls=Command)
@click.option("--yes", is_flag=True, help="Do it without asking.")
@click.option("--issue", metavar="N", help="The issue on which a listed person confirmed the upgrade.")
@pass_invocation
def upgrade(call: Invocation, yes: bool, issue: str | None) -> Output:
    """Move the ledger to the newest format, once every machine has this release.

    It shows what it will do, and does it only with --yes or your answer at a terminal. Claims and leases run on.
    """
    found = call.polaris.upgrade(apply=yes, issue=issue)
    if found.format < found.newest:
        if not _agrees(call, "Upgrade?", _upgrade_plan(found)):
            message = f"the ledger still has format {found.format}"
            refusal = Refused("not_confirmed", message, "git polaris upgrade --yes")
            return Output(vars(found), _upgrade_plan(found), refusal)
        found = call.polaris.upgrade(issue=issue)
    if not found.applied:
        return Output(vars(found), [f"the ledger has format {found.format}, the newest; there is nothing to do"])
    return Output(vars(found), [*(_upgrade_plan(found) if yes else ()), f"upgraded to format {found.format}"])


def _upgrade_plan(found: Upgraded) -> Iterator[str]:
    yield f"move the ledger from format {found.previous} to format {found.newest}, for good:"
    yield from indented(found.gains)
    yield "every machine, CI job and pre-receive hook then needs this release: an older one refuses the ledger"
    if found.claims:
        yield f"keep {count(len(found.claims), 'claim')}, held on {', '.join(found.nodes)}"


def _next_step(problem: ProblemView, expect: str | None) -> str:
    if problem.code == "forge_disagrees":
        # Such an event follows the rules, so there is nothing for a repair to void.
        return "git polaris log shows who recorded it; check that event on the forge"
    if problem.commit == expect:
        return "git polaris repair, in a clone that has seen the missing commit"
    return "git polaris repair"


def _agrees(call: Invocation, question: str, plan: Iterable[str] = ()) -> bool:
    if call.json or not sys.stdin.isatty():
        return False
    show(plan)
    return click.confirm(question)


def _refusal(problems: list[ProblemView], hint: str) -> Refused:
    rows = [[problem.commit[:12], problem.message] for problem in problems]
    return Refused("ledger_invalid", f"the ledger has {count(len(problems), 'problem')}", hint, rows=rows)


def _plan(found: Repaired) -> Iterator[str]:
    yield f"continue the ledger from {found.restores}"
    if found.kept:
        yield f"keep the other tip, {found.kept}, reachable"
    if found.upgrades_to:
        yield f"upgrade it to format {found.upgrades_to}, for good: every machine then needs this release"
    for what, side_commits in (("void", found.voided), ("carry over", found.carried), ("leave behind", found.lost)):
        if side_commits:
            yield f"{what} {count(len(side_commits), 'commit')}:"
            rows = [
                [
                    each.commit[:12],
                    each.type,
                    " ".join(each.tasks),
                    f"now {' '.join(each.now)}" if each.now else each.reason or "",
                ]
                for each in side_commits
            ]
            yield from indented(table(rows))
    if found.ended_claims:
        yield f"void the claims on {', '.join(found.ended_claims)}"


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
        raise click.UsageError("--abandon and --reason go together")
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


@click.command(cls=Command)
@pass_invocation
def doctor(call: Invocation) -> Output:
    """Check git, the remote, the clock, open tickets, the hooks and the sandbox, and say how to fix what is wrong.

    It runs the base's setup and checks, and the agent's version command, in the sandbox. It changes nothing on the
    remote. It exits 1 when it finds a problem; a warning alone is exit 0.
    """

    def announce(command: "Program") -> None:
        if sys.stderr.isatty():
            show([f"trying the {command.role}: {command}"], sys.stderr)

    findings = examine(offline=call.offline, starting=announce)
    problems = [finding for finding in findings if finding.status == "problem"]
    text = table(_rows(findings), styles={"ok": "green", "warning": "yellow", "problem": "red", "unknown": "dim"})
    if not problems:
        return Output({"findings": findings}, text)
    error = Refused("problems_found", f"doctor found {count(len(problems), 'problem')}", problems[0].fix)
    return Output({"findings": findings}, text, error)


def _rows(findings: "list[Diagnosis]") -> Iterator[list[str]]:
    for finding in findings:
        yield [finding.status, finding.check, finding.message]
        if finding.fix:
            yield ["", "", f"fix: {finding.fix}"]
