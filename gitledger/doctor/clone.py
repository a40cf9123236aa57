"""Checks that need no network: git itself, the clone's config, its tickets and its hooks."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from gitledger.doctor.finding import Diagnosis
from gitledger.git.command import run_git
from gitledger.git.repository import Repository
from gitledger.hooks.agents import AGENTS
from gitledger.hooks.installation import Installation
from gitledger.ledger import queue
from gitledger.ledger.identity import identify
from gitledger.ledger.location import LedgerLocation
from gitledger.system.filelock import is_held
from gitledger.text import argument, count
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Ticket

_OLDEST_GIT = (2, 39)
_HOOK_FAULTS = {
    "missing": "is not installed, so this clone's work is first checked at gate 6",
    "outdated": "was edited, or comes from another version",
    "broken": "cannot run: a file or the program that it needs is gone, or is not executable",
}


def git_version() -> Iterator[Diagnosis]:
    said = run_git(["--version"], cwd=Path.cwd()).text.strip()
    found = re.search(r"(\d+)\.(\d+)", said)
    if found and (int(found[1]), int(found[2])) >= _OLDEST_GIT:
        yield Diagnosis("git", "ok", said)
    else:
        yield Diagnosis("git", "problem", f"{said} is too old", "install git 2.39 or newer")


def configuration(location: LedgerLocation) -> Iterator[Diagnosis]:
    repository, key = location.repository, f"remote.{location.remote_name}"
    who = identify(repository)
    yield Diagnosis("repository", "ok", f"{repository.root}, as {who.agent}@{who.node}")
    if repository.run("config", "--type=bool", f"{key}.mirror", check=False).text == "true":
        message = f"{key}.mirror makes every git push a mirror push, which deletes or rewinds the ledger"
        yield Diagnosis("repository", "problem", message, f"git config --unset {argument(key + '.mirror')}")
    for refspec in repository.config_values(f"{key}.fetch"):
        source, _, target = refspec.lstrip("+").partition(":")
        if source == target and fnmatchcase(location.ref, source):
            message = (
                f"{key}.fetch keeps a copy of {location.ref} here, with which a forced push could rewind the ledger"
            )
            fix = f"git config --fixed-value --unset {argument(key + '.fetch')} {argument(refspec)}"
            yield Diagnosis("repository", "warning", message, fix)


def open_tickets(location: LedgerLocation) -> Iterator[Diagnosis]:
    tickets = Tickets(location.home / "tickets")
    found = tickets.open()
    left = [ticket for ticket in found if not _is_in_use(tickets, ticket) and not tickets.reread(ticket).is_settled]
    left = [ticket for ticket in left if ticket.path.exists()]
    for ticket in left:
        if ticket.state == "UNKNOWN":
            fix = f"look at {ticket.path}; then git polaris recover --abandon {ticket.id} --reason TEXT"
            yield Diagnosis("tickets", "problem", f"ticket {ticket.id} cannot be read", fix)
        else:
            message = f"the outcome of {ticket.summary or 'a change'} is open (ticket {ticket.id}, {ticket.state})"
            yield Diagnosis(
                "tickets", "warning" if ticket.state == "ADMITTED" else "problem", message, "git polaris recover"
            )
    if not left:
        in_use = f"only those of running commands are open ({count(len(found), 'ticket')})"
        yield Diagnosis("tickets", "ok", in_use if found else "none is open")


def hooks(repository: Repository) -> Iterator[Diagnosis]:
    server = repository.work_tree is None
    found = Installation(repository, server=server).status().hooks
    faulty = [hook for hook in found if hook.state != "installed"]
    for hook in faulty:
        option = " --server" if server else ""
        option += f" --agent {hook.through}" if hook.through in AGENTS else ""
        fault = "is not installed" if server and hook.state == "missing" else _HOOK_FAULTS[hook.state]
        fix = f"git polaris hooks install{option}"
        yield Diagnosis("hooks", "problem" if hook.state == "broken" else "warning", f"{hook.name} {fault}", fix)
    if not faulty:
        yield Diagnosis("hooks", "ok", f"installed: {', '.join(hook.name for hook in found)}")


def _is_in_use(tickets: Tickets, ticket: Ticket) -> bool:
    return is_held(queue.presence(tickets, ticket.id)) or effects.is_being_changed(tickets, ticket)
