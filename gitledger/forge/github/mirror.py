"""Mirroring a task's state to its issue's labels, and to a project."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from gitledger.errors import InputError
from gitledger.forge.github import issues
from gitledger.forge.github.changes import Changes, seen
from gitledger.forge.github.client import Declined, Reply
from gitledger.forge.github.replies import Label, parse, unexpected
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue
from gitledger.format.models import FINISHED, Task, TaskState
from gitledger.text import shorten
from gitledger.tickets.ticket import Finding, Ticket

# Labels show the state and the holder. Those that are not ours are never touched.

ADD_LABELS, REMOVE_LABEL, CREATE_LABEL = "add-labels", "remove-label", "create-label"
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
        wanted = _labels_for(task)
        number = issue.fact.number
        if not _missing(wanted, issue) and not _outdated(wanted, issue):
            return False
        found = issues.read(self.site, number)
        if found.issue is None or found.fact.state == "transferred":
            return False
        now = found.as_issue()
        if missing := _missing(wanted, now):
            self.add(number, missing)
        outdated = _outdated(wanted, now)
        for label in (each for each in found.issue.labels if each.name in outdated):
            self.remove(number, label)
        return True

    def add(self, number: int, names: list[str]) -> None:
        with self.changes.turn(f"labels-{number}") as turn:
            self._create(names)
            call = self.site.call("POST", f"/issues/{number}/labels", {"labels": names})
            intent = {"issue": number, "labels": names}
            self.changes.send(turn, ADD_LABELS, f"labelling #{number}", intent, call, lambda reply: _has(reply, names))

    def remove(self, number: int, label: Label) -> None:
        with self.changes.turn(f"labels-{number}") as turn:
            intent = {"issue": number, "label": label.name}
            call = self.site.remove_label(number, label)
            try:
                self.changes.send(turn, REMOVE_LABEL, f"taking a label off #{number}", intent, call)
            except Declined as error:
                # Another process has taken it off meanwhile.
                if error.reply.status != 404:
                    raise

    @cached_property
    def _existing(self) -> set[str]:
        return _names(self.site)

    def _create(self, names: list[str]) -> None:
        if self.site.creates_labels_on_use or self._existing.issuperset(names):
            return
        with self.changes.turn("new-labels") as turn:
            for name in sorted(set(names) - _names(self.site)):
                call = self.site.call("POST", "/labels", {"name": name, "color": "#c5def5"})
                self.changes.send(turn, CREATE_LABEL, "creating a label", {"label": name}, call)
        self._existing.update(names)


def search_added_labels(site: Site, ticket: Ticket) -> Finding | None:
    issue = issues.read(site, ticket.intent["issue"]).as_issue()
    return seen(not _missing(ticket.intent["labels"], issue), "the issue has the labels")


def search_removed_label(site: Site, ticket: Ticket) -> Finding | None:
    issue = issues.read(site, ticket.intent["issue"]).issue
    return seen(issue and not issue.has_label(ticket.intent["label"]), "the label is off the issue")


def search_created_label(site: Site, ticket: Ticket) -> Finding | None:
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


# A project shows the state in a single-select field. Projects have only a GraphQL API.

ADD_TO_PROJECT, SET_FIELD = "add-to-project", "set-project-field"
_PROJECT = re.compile(r"(?:(?:https?://[^/]+/(?:orgs|users)/)?([\w.-]+)/(?:projects/)?)?#?([0-9]{1,9})(?:[/?#].*)?")
# After an option that has the state's own name, those of GitHub's templates.
_OPTIONS: dict[TaskState, tuple[str, ...]] = {
    "ready": ("todo",),
    "implementing": ("inprogress",),
    "reviewing": ("inreview", "inprogress"),
    "merged": ("inreview", "inprogress"),
    "done": (),
    "cancelled": ("canceled", "done"),
}
_NOT_STARTED = ("backlog", "todo")

_BOARD = """query Board($owner: String!, $number: Int!, $field: String!, $after: String) {
  repositoryOwner(login: $owner) { __typename ... on ProjectV2Owner { projectV2(number: $number) {
    id
    field(name: $field) { __typename ... on ProjectV2SingleSelectField { id options { id name } } }
    items(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes {
        id
        content { __typename ... on Issue { id } }
        fieldValueByName(name: $field) { __typename ... on ProjectV2ItemFieldSingleSelectValue { optionId } }
      }
    }
  } } }
}"""
_ADD = """mutation Add($input: AddProjectV2ItemByIdInput!) {
  addProjectV2ItemById(input: $input) { item { id } }
}"""
_SET = """mutation Set($input: UpdateProjectV2ItemFieldValueInput!) {
  updateProjectV2ItemFieldValue(input: $input) { projectV2Item { id } }
}"""


@dataclass(frozen=True)
class _Board:
    id: str
    field: str
    options: dict[str, str]
    items: dict[str, tuple[str, str | None]]
    """Each issue's node id, with its item and the option that it has."""


class Project:
    name = "project"

    def __init__(self, changes: Changes, project: str, field: str) -> None:
        self.changes = changes
        self.site = changes.site
        self.project = project
        self.field = field

    def show(self, task: Task, issue: Issue) -> bool:
        """Returns whether anything had to change. A finished task that was taken off the board stays off it."""
        board, number = self._board, issue.fact.number
        item, current = board.items.get(issue.node_id or "", (None, None))
        if item is None and task.state in FINISHED:
            return False
        option = self._option(task.state)
        if current == option:
            return False
        intent = {"project": self._place, "issue": issue.node_id}
        with self.changes.turn(f"project-{number}") as turn:
            if item is None:
                call = self.site.graphql(_ADD, input={"projectId": board.id, "contentId": issue.node_id})
                item = self.changes.send(
                    turn, ADD_TO_PROJECT, f"adding #{number} to the project", intent, call, _added
                ).result
            value = {"fieldId": board.field, "value": {"singleSelectOptionId": option}}
            call = self.site.graphql(_SET, input={"projectId": board.id, "itemId": item, **value})
            self.changes.send(turn, SET_FIELD, f"moving #{number} in the project", {**intent, "option": option}, call)
        return True

    @cached_property
    def _place(self) -> dict[str, Any]:
        found = _PROJECT.fullmatch(self.project.strip())
        if not found:
            message = f"policy project is {self.project!r}, which names no project"
            raise InputError("bad_project", message, "git polaris policy set project OWNER/NUMBER, or its URL")
        return {"owner": found[1] or self.site.repo.partition("/")[0], "number": int(found[2]), "field": self.field}

    @cached_property
    def _board(self) -> _Board:
        return _read_board(self.site, self._place)

    def _option(self, state: TaskState) -> str:
        for name in (state, *_OPTIONS.get(state, _NOT_STARTED)):
            if name in self._board.options:
                return self._board.options[name]
        message = f"the project's field {self.field} has no option for a task that is {state}"
        raise InputError("no_such_option", message, f"add an option named {state}")


def search_project_item(site: Site, ticket: Ticket) -> Finding | None:
    item, _ = _read_board(site, ticket.intent["project"]).items.get(ticket.intent["issue"], (None, None))
    return seen(item, "the issue is in the project", item)


def search_project_field(site: Site, ticket: Ticket) -> Finding | None:
    _, option = _read_board(site, ticket.intent["project"]).items.get(ticket.intent["issue"], (None, None))
    return seen(option == ticket.intent["option"], "the field has the option")


def _read_board(site: Site, place: dict[str, Any]) -> _Board:
    items, after = {}, None
    try:
        while True:
            project = _project(site, place, after)
            for node in filter(None, project["items"]["nodes"]):
                if issue := (node["content"] or {}).get("id"):
                    items[issue] = (node["id"], (node["fieldValueByName"] or {}).get("optionId"))
            page = project["items"]["pageInfo"]
            if not page["hasNextPage"]:
                options = {
                    re.sub("[^a-z]", "", each["name"].lower()): each["id"] for each in project["field"]["options"]
                }
                return _Board(project["id"], project["field"]["id"], options, items)
            after = page["endCursor"]
    except (KeyError, TypeError, AttributeError):
        raise unexpected("a project") from None


def _project(site: Site, place: dict[str, Any], after: str | None) -> Any:
    project = (site.query(_BOARD, **place, after=after)["repositoryOwner"] or {}).get("projectV2")
    if not project or "options" not in (project["field"] or {}):
        message = f"there is no project {place['owner']}/{place['number']} with a single-select field {place['field']}"
        raise InputError("bad_project", message, "check policy project and project_field, and the token's access")
    return project


def _added(reply: Reply) -> Finding | None:
    try:
        return seen(True, "the issue is in the project", reply.data["data"]["addProjectV2ItemById"]["item"]["id"])
    except (KeyError, TypeError):
        return None
