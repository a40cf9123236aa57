"""`doctor`."""

from collections.abc import Iterator

import click

from gitledger import lazy
from gitledger.cli.frame import Command, Invocation, Output, pass_invocation
from gitledger.doctor.finding import Diagnosis
from gitledger.errors import Refused
from gitledger.system.terminal import table
from gitledger.text import count

with lazy.imports():
    from gitledger.doctor.examination import examine


@click.command(cls=Command)
@pass_invocation
def doctor(call: Invocation) -> Output:
    """Check git, the remote, the clock, open tickets and the hooks, and say how to fix what is wrong.

    It changes nothing on the remote. It exits 1 when it finds a problem; a warning alone is exit 0.
    """

    findings = examine(offline=call.offline)
    problems = [finding for finding in findings if finding.status == "problem"]
    text = table(_rows(findings), styles={"ok": "green", "warning": "yellow", "problem": "red", "unknown": "dim"})
    if not problems:
        return Output({"findings": findings}, text)
    error = Refused("problems_found", f"doctor found {count(len(problems), 'problem')}", problems[0].fix)
    return Output({"findings": findings}, text, error)


def _rows(findings: list[Diagnosis]) -> Iterator[list[str]]:
    for finding in findings:
        yield [finding.status, finding.check, finding.message]
        if finding.fix:
            yield ["", "", f"fix: {finding.fix}"]
