"""What a command may do in a run's checkout, and handing it to the runner.

The checkout parses the command, so whatever depends on its folder, files or standard input is settled with the caller's
own rights. The runner believes none of it: `gitledger.broker` judges each call by these tables.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from gitledger import lazy
from gitledger.cli.frame import Invocation, Output, default_of, note
from gitledger.errors import PolarisError
from gitledger.system import mailbox
from gitledger.system.terminal import Line

with lazy.imports():
    from gitledger.hooks import contact


# What the runner carries out: each command, with the parameters that it may be given. Any other is refused.

READS = {
    "context": "task lines",
    "dag": "form finished",
    "diff": "task",
    "dispatchable": "has",
    "inbox": "",
    "locks": "",
    "log": "task limit since",
    "memo list": "task archived",
    "memo review": "task",
    "policy": "",
    "report": "since",
    "stats": "top",
    "status": "task finished",
    "tickets": "only_open",
    "verify": "full forge",
}
ON_ITS_OWN_TASK = {
    "ask": "task text",
    "heartbeat": "task publish",
    "impact": "task risk symbols auto named",
    "lock": "task paths",
    "memo add": "task text",
    "note": "task text",
    "park": "task reason",
    "recover": "",
    "release": "task reason files",
    "unlock": "task paths",
}
"""For the agent alone."""
PATHS = {"lock": "paths", "unlock": "paths", "release": "files"}
"""These reach the runner as locks, so that it need not look into the checkout."""

# What stays in the checkout, offline, since it uses the files or revisions there.

NEEDS_NO_LEDGER = (
    "", "completion", "connect", "demo", "guard", "guard begin", "guard check", "guard commit", "guard end",
    "guard run", "help", "hooks", "hooks install", "hooks status", "hooks uninstall", "man", "mcp", "memo", "skill",
)  # fmt: skip


def reads_the_checkout(name: str, given: Mapping[str, Any]) -> bool:
    if name == "board":
        return "serve" not in given
    return name in ("check", "export") or (name == "context" and "at" in given)


def carry_out(
    folder: Path,
    call: Invocation,
    name: str,
    command: click.Command,
    values: Mapping[str, Any],
    here: Callable[[], Any],
) -> Any:
    """`folder` is the checkout's mailbox, and `here` runs the command in this process."""
    given = {key: value for key, value in values.items() if _is_given(command, key, value)}
    if name in NEEDS_NO_LEDGER or (name == "impact" and "diff" in given):
        return here()
    if reads_the_checkout(name, given):
        if not call.offline:
            contact.fresh_snapshot(call.polaris.session.location)
        call.polaris.offline = True
        return here()
    if (key := PATHS.get(name)) and key in given:
        given[key] = call.polaris.session.resolve_paths(given[key])
    request = {"command": name, "values": given, "who": call.who, "json": call.json, "offline": call.offline}
    answer = mailbox.call(folder, request)
    for line in answer.get("notes", ()):
        note(line)
    error = PolarisError.unpack(answer["error"]) if answer["error"] else None
    return Output(answer.get("document", {}), map(Line, answer.get("text", ())), error)


def _is_given(command: click.Command, key: str, value: object) -> bool:
    if value is None:
        return False
    return value != default_of(next(each for each in command.params if each.name == key))
