"""Mirroring a task's state to a single-select field of a GitHub project. Projects have only a GraphQL API."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gitledger.errors import InputError
from gitledger.forge.github.changes import Changes, seen
from gitledger.forge.github.client import Reply
from gitledger.forge.github.replies import unexpected
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue
from gitledger.format.models import FINISHED, Task, TaskState
from gitledger.tickets.ticket import Finding, Ticket

ADD, SET = "add-to-project", "set-project-field"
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
                item = self.changes.send(turn, ADD, f"adding #{number} to the project", intent, call, _added).result
            value = {"fieldId": board.field, "value": {"singleSelectOptionId": option}}
            call = self.site.graphql(_SET, input={"projectId": board.id, "itemId": item, **value})
            self.changes.send(turn, SET, f"moving #{number} in the project", {**intent, "option": option}, call)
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


def search_add(site: Site, ticket: Ticket) -> Finding | None:
    item, _ = _read_board(site, ticket.intent["project"]).items.get(ticket.intent["issue"], (None, None))
    return seen(item, "the issue is in the project", item)


def search_set(site: Site, ticket: Ticket) -> Finding | None:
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
