"""Mirroring a task's state and holder to its issue's labels. Labels that are not ours are never touched."""

import re
from functools import cached_property
from typing import get_args

from gitledger.forge.github import issues
from gitledger.forge.github.changes import Changes, seen
from gitledger.forge.github.client import Reply
from gitledger.forge.github.replies import Label, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue
from gitledger.format.models import Task, TaskState
from gitledger.text import shorten
from gitledger.tickets.ticket import Finding, Ticket

ADD, REMOVE, CREATE = "add-labels", "remove-label", "create-label"
_STATES = {f"polaris:{state}" for state in get_args(TaskState)}
_HOLDER = "polaris:held-by:"
_LONGEST = 50


class Labels:
    name = "labels"

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.site = changes.site

    def show(self, task: Task, issue: Issue) -> bool:
        """Returns whether anything had to change."""
        wanted, number = _labels_for(task), issue.fact.number
        if not _missing(wanted, issue) and not _outdated(wanted, issue):
            return False
        with self.changes.turn(f"labels-{number}") as turn:
            found = issues.read(self.site, number)
            if found.issue is None or found.fact.state == "transferred":
                return False
            now = found.as_issue()
            if missing := _missing(wanted, now):
                self._create(missing)
                call = self.site.call("POST", f"/issues/{number}/labels", {"labels": missing})
                intent = {"issue": number, "labels": missing}
                self.changes.send(turn, ADD, f"labelling #{number}", intent, call, lambda reply: _has(reply, missing))
            outdated = _outdated(wanted, now)
            for label in (each for each in found.issue.labels if each.name in outdated):
                intent, call = {"issue": number, "label": label.name}, self.site.remove_label(number, label)
                self.changes.send(turn, REMOVE, f"taking a label off #{number}", intent, call)
        return True

    @cached_property
    def _existing(self) -> set[str]:
        return _names(self.site)

    def _create(self, names: list[str]) -> None:
        if self.site.creates_labels_on_use or self._existing.issuperset(names):
            return
        with self.changes.turn("new-labels") as turn:
            for name in sorted(set(names) - _names(self.site)):
                call = self.site.call("POST", "/labels", {"name": name, "color": "#c5def5"})
                self.changes.send(turn, CREATE, "creating a label", {"label": name}, call)
        self._existing.update(names)


def search_add(site: Site, ticket: Ticket) -> Finding | None:
    issue = issues.read(site, ticket.intent["issue"]).as_issue()
    return seen(not _missing(ticket.intent["labels"], issue), "the issue has the labels")


def search_remove(site: Site, ticket: Ticket) -> Finding | None:
    issue = issues.read(site, ticket.intent["issue"]).issue
    return seen(issue and not issue.has_label(ticket.intent["label"]), "the label is off the issue")


def search_create(site: Site, ticket: Ticket) -> Finding | None:
    return seen(ticket.intent["label"] in _names(site), "the label exists")


def _labels_for(task: Task) -> list[str]:
    holder = [_HOLDER + re.sub(r"[^\w.@+-]+", "-", task.claim.agent)] if task.claim else []
    return [shorten(name, _LONGEST) for name in (f"polaris:{task.state}", *holder)]


def _missing(wanted: list[str], issue: Issue) -> list[str]:
    return [name for name in wanted if name.casefold() not in map(str.casefold, issue.labels)]


def _outdated(wanted: list[str], issue: Issue) -> list[str]:
    ours = [name for name in issue.labels if name in _STATES or name.startswith(_HOLDER)]
    return [name for name in ours if name.casefold() not in map(str.casefold, wanted)]


def _names(site: Site) -> set[str]:
    return {label.name for label in site.pages(Label, "/labels")}


def _has(reply: Reply, names: list[str]) -> Finding:
    now = {parse(Label, each).name.casefold() for each in reply.data} if isinstance(reply.data, list) else set()
    if now.issuperset(map(str.casefold, names)):
        return Finding("SUCCEEDED", "the issue has the labels")
    return Finding("REJECTED", "the forge took the call and left the labels off")
