"""Our own export: writing it as JSON or CSV, and reading the JSON back."""

import csv
import io
import json
import re
import unicodedata
from dataclasses import asdict
from typing import Any

from gitledger.advice.fields import ADVISORY, as_text
from gitledger.api.views import TaskView
from gitledger.errors import InputError
from gitledger.format import acceptance
from gitledger.format.models import GivenFile
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.importers.items import Item, Source, SourceRecord, StateWords, drop_approval, set_risk, set_state

# Cells that stay text in a spreadsheet.

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+@-]")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VALUE = re.compile(
    rf"true|false|#\S+[!?]|#n/a|(?=.*[0-9])(?:[\s0-9.,:/%()$€£¥+etz年月日-]|[ap]m|{_MONTH})++", re.DOTALL
)


def guarded(text: str) -> str:
    """An apostrophe before whatever would be run as a formula, or turned into a number or a date."""
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell


def _needs_guard(text: str) -> bool:
    """Apostrophes of the text's own are looked past, so that the guard can always be told from them."""
    plain = unicodedata.normalize("NFKC", text.lstrip("'")).lower()
    return bool(_FORMULA.match(plain) or _VALUE.fullmatch(plain.strip()))


# The export.

NAME, VERSION = "git-polaris", 1
FORMAT = "polaris"
NOTED = {
    "labels": ("labels", "tags"),
    "due": ("due", "due_at", "due_date"),
    "type": ("type", "issue_type"),
    "parent": ("parent",),
    "resolution": ("resolution",),
}
"""The columns that are only noted in a task's origin, each with its names in the several formats."""
_HEADINGS = (
    "id", "issue", "title", "description", "state", "depends_on", "files", "risk", "assignee",
    "polaris_identity", "polaris_tracker", *ADVISORY, *NOTED,
)  # fmt: skip
_HISTORY = ("reason", "branch", "pr", "merge_commit", "created_at")
_DERIVED = ("next", "waiting_on", "long_review", "issue_url", "updated_at", "pull_request", "proof", "holds")


def tracker_of(policy: Policy) -> str:
    return str(policy.repo).lower() if policy.forge_traits.keeps_issues else policy.forge


def native_id(state: State, task: str) -> str:
    """Every ledger has a task-001."""
    return f"{state.format.ledger[:12]}/{task}"


def document_of(state: State, tasks: list[TaskView]) -> dict[str, Any]:
    records = [_record(state, task) for task in tasks]
    return {"format": NAME, "version": VERSION, "tracker": tracker_of(state.policy), "tasks": records}


def _record(state: State, view: TaskView) -> dict[str, Any]:
    task = state.task(view.id)
    tests = [asdict(each) for each in acceptance.given_files(state, task)]
    return {**asdict(view), "acceptance": tests, "identity": _identity(state, view), "flagged": task.flagged}


def as_json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def as_csv(document: dict[str, Any]) -> str:
    """With a byte-order mark, without which Excel reads UTF-8 as the local code page."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_HEADINGS)
    for task in document["tasks"]:
        # A table has no room to say that a lowered risk still waits for a person, so it leaves that risk out.
        risk = (task["impact"] or {}).get("risk", "")
        fields = (task["origin"] or {}).get("fields") or {}
        cells = [
            task["title"], task["description"], task["state"], ", ".join(task["depends_on"]), "\n".join(task["files"]),
            "" if task["flagged"] and risk in ("LOW", "MEDIUM") else risk,
            (task["claim"] or {}).get("agent") or fields.get("assignee", ""), task["identity"], document["tracker"],
        ]  # fmt: skip
        advisory = [_cell(task[name]) for name in ADVISORY]
        noted = [next(filter(None, map(fields.get, names)), "") for names in NOTED.values()]
        writer.writerow([task["id"], task["issue"] or "", *map(guarded, cells), *advisory, *map(guarded, noted)])
    return "\ufeff" + text.getvalue()


def read(document: SourceRecord, states: StateWords) -> Source:
    if (document.count("version") or VERSION) > VERSION:
        raise InputError("newer_export", f"{document.place} was written by a newer git polaris", "upgrade git polaris")
    source = Source(FORMAT, tracker=document.line("tracker") or None, states=states)
    source.items = [_item(record, source) for record in document.parts("tasks")]
    return source


def _cell(value: object) -> object:
    """A number stays one, so that a spreadsheet can sort by it."""
    return value if isinstance(value, int) else guarded(as_text(value))


def _identity(state: State, task: TaskView) -> str:
    if task.origin:
        return f"{task.origin.format}:{task.origin.id}"
    return f"{FORMAT}:{native_id(state, task.id)}"


def _item(record: SourceRecord, source: Source) -> Item:
    losses = source.losses
    impact = record.part("impact")
    item = Item(record.id(), record.place, _exactly(record, "title"), _exactly(record, "description"))
    item.identity, item.issue = record.text("identity") or None, record.line("issue") or None
    item.files, item.depends_on = record.texts("files"), record.texts("depends_on")
    item.advisory = {name: record.get(name) for name in ADVISORY}
    item.acceptance = tuple(map(_acceptance_test, record.parts("acceptance")))
    earlier = record.part("origin").get("fields")
    noted = {str(name): str(value) for name, value in earlier.items()} if isinstance(earlier, dict) else {}
    item.fields = record.keep(*_HISTORY) | noted
    set_state(item, record.line("state"), source)
    set_risk(item, impact.line("risk"), impact.count("symbols"), losses)
    if item.impact and impact.line("basis") == "verified":
        losses.add(item.id, "the impact's verification", "it arrives as stated; impact --auto computes it again")
    drop_approval(item, losses, given=bool(record.get("approval")), required=record.flag("flagged"))
    if record.get("claim"):
        losses.add(item.id, "lock", "a lock is taken only by assign")
    if record.get("attachments"):
        losses.add(item.id, "attachments", "add them again with git polaris attach")
    record.skip(*_DERIVED)
    record.report_rest(item.id, losses)
    return item


def _acceptance_test(record: SourceRecord) -> GivenFile:
    if record.get("base64") is None:
        raise record.fault("it has no content, under base64")
    replaces = record.line("replaces") or None
    return GivenFile(_exactly(record, "path"), record.text("base64"), record.flag("executable"), replaces)


def _exactly(record: SourceRecord, name: str) -> str:
    given = record.get(name)
    return given if isinstance(given, str) else record.text(name)
