"""The JSON files of other trackers: Beads, mergegate, Task Master and Trello."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from gitledger.errors import InputError
from gitledger.importers.items import (
    Item,
    Source,
    SourceRecord,
    Standing,
    StateWords,
    drop_approval,
    park_with_parent,
    sectioned,
    set_archived,
    set_risk,
    set_state,
    word,
)

# Beads' `.beads/issues.jsonl`.

_BEADS_KEPT = (
    "priority", "issue_type", "labels", "assignee", "created_by", "close_reason", "external_ref",
    "created_at", "updated_at", "started_at", "closed_at", "due_at", "defer_until",
)  # fmt: skip
_BEADS_SECTIONS = {"design": "Design", "acceptance_criteria": "Acceptance criteria", "notes": "Notes"}
_BOOKKEEPING = {"message", "event", "agent", "role", "rig", "convoy", "slot", "queue", "mergerequest"}
"""Types of record in which Beads, and Gas Town on top of it, keep their own affairs. Gas Town also uses labels."""
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def read_beads(records: list[SourceRecord], states: StateWords) -> Source:
    source = Source("beads", states=states)
    issues = [(record, _bead(record, source)) for record in _work(_latest(_issues(records, source), source), source)]
    source.items = [item for _, item in issues]
    links = [(item, link) for record, item in issues for link in record.parts("dependencies")]
    children = defaultdict(list)
    for item, link in links:
        if word(link.line("type")) == "parentchild":
            children[link.line("depends_on_id")].append(item)
    for item, link in links:
        _link(item, link, children, source)
    is_ranked = any("priority" in item.fields for item in source.items)
    for record, item in issues:
        if is_ranked and not record.has("priority"):
            # Some versions leave out a 0, as they do every empty field.
            item.fields["priority"] = "0"
        record.report_rest(item.id, source.losses)
    return source


def _issues(records: list[SourceRecord], source: Source) -> Iterator[SourceRecord]:
    for record in records:
        if word(record.line("_type")) in ("", "issue"):
            yield record
        else:
            source.losses.add(record.place.rpartition(", ")[2], f"{record.line('_type')} record", "it is no task")


def _latest(records: Iterator[SourceRecord], source: Source) -> dict[str, SourceRecord]:
    """A merge of two exports can leave two versions of one issue."""
    latest: dict[str, SourceRecord] = {}
    for record in records:
        earlier = latest.setdefault(record.id(), record)
        if earlier is not record:
            source.losses.add(record.id(), "an older line with the same id", "the latest one counts")
            latest[record.id()] = max(record, earlier, key=lambda each: _time(each.text("updated_at")))
    return latest


def _work(records: dict[str, SourceRecord], source: Source) -> Iterator[SourceRecord]:
    kinds = {name: _other_than_work(record) for name, record in records.items()}
    parents = {name: _parent(record) for name, record in records.items()}
    with_steps = set(parents.values())
    for name, record in records.items():
        kind = kinds[name]
        if kinds.get(parents[name]) in ("template", "ephemeral"):
            kind = kinds[parents[name]]
        elif word(record.line("issue_type")) == "molecule" and name not in with_steps:
            kind = "molecule"
        if kind:
            source.leave_out(name, f"{kind} record")
        else:
            yield record


def _parent(record: SourceRecord) -> str:
    links = (link for link in record.parts("dependencies") if word(link.line("type")) == "parentchild")
    return next((link.line("depends_on_id") for link in links), "")


def _other_than_work(record: SourceRecord) -> str | None:
    kinds = list({word(record.line("status"))} & {"tombstone", "pinned"})
    kinds += [name.removeprefix("is_") for name in ("ephemeral", "is_template", "pinned") if record.flag(name)]
    if record.flag("wisp") or "-wisp-" in record.id():
        kinds.append("ephemeral")
    labels = [label[3:] for label in record.texts("labels") if label.startswith("gt:")]
    kinds += [kind for kind in (record.line("issue_type"), *labels) if word(kind) in _BOOKKEEPING]
    return kinds[0] if kinds else None


def _bead(record: SourceRecord, source: Source) -> Item:
    sections = {heading: record.text(name) for name, heading in _BEADS_SECTIONS.items()}
    item = Item(record.id(), record.place, record.line("title"), sectioned(record.text("description"), sections))
    item.has_unique_id = True
    set_state(item, record.line("status"), source)
    item.fields = record.keep(*_BEADS_KEPT)
    record.skip("dependency_count", "dependent_count", "comment_count", "content_hash")
    if issue := re.fullmatch(r"gh-([0-9]+)|(https?://\S+/issues/[0-9]+)", item.fields.get("external_ref", "")):
        item.issue = issue[1] or issue[2]
    is_gate = word(record.line("issue_type")) == "gate"
    if not item.is_finished and (is_gate or _time(record.text("defer_until")) > datetime.now(UTC)):
        item.standing = "parked"
        what = "the condition of a gate" if is_gate else "defer_until"
        source.losses.add(item.id, what, "nothing here watches it, so the task arrives parked")
    return item


def _link(item: Item, link: SourceRecord, children: dict[str, list[Item]], source: Source) -> None:
    kind = link.line("type") or "blocks"
    target = link.line("depends_on_id")
    if not target:
        raise link.fault("it has no depends_on_id")
    if word(kind) == "parentchild":
        if item.parent not in (None, target):
            source.losses.add(item.id, "a second parent", "only the first waits for the task")
        item.parent = item.parent or target
    elif word(kind) == "waitsfor":
        item.depends_on += [child.id for child in children.get(target, ()) if child is not item]
        if "any-children" in str(link.get("metadata")):
            source.losses.add(item.id, "waiting for any one child", "the task waits for all of them")
    elif word(kind) in ("blocks", "conditionalblocks"):
        item.depends_on.append(target)
        if word(kind) != "blocks":
            source.losses.add(item.id, "the condition of conditional-blocks", "it becomes a plain dependency")
    else:
        item.fields[kind] = ", ".join(filter(None, [item.fields.get(kind), target]))
        source.losses.add(item.id, f"{kind} link", "it blocks nothing, and is only noted in the task's origin")


def _time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return _LONG_AGO
    return time if time.tzinfo else time.replace(tzinfo=UTC)


# mergegate's `project_memory/tasks.json`, in its snapshot and its legacy shape.

_MERGEGATE_KEPT = (
    "priority",
    "branch_name",
    "pr_number",
    "merge_commit",
    "completion_mode",
    "created_at",
    "updated_at",
)
_EVIDENCE = ("pr_number", "pr_head_ref", "pr_state", "merge_commit_sha", "merged_at", "review_decision", "issue_state")


def read_mergegate(document: SourceRecord, states: StateWords) -> Source:
    source = Source("mergegate", states=states)
    tasks = [(record, _mergegate_task(record, source)) for record in document.parts("tasks")]
    source.items = [item for _, item in tasks]
    by_id = {item.id: item for item in source.items}
    for record, item in tasks:
        for dependant in filter(None, map(by_id.get, record.texts("dependents"))):
            dependant.depends_on.append(item.id)
        record.report_rest(item.id, source.losses)
    locks = document.get("file_locks")
    for path, lock in locks.items() if isinstance(locks, dict) else ():
        holder = SourceRecord(lock, f"{document.place}, the lock on {path}").line("task_id")
        source.losses.add(holder or path, "lock", "a lock is taken only by assign")
        if holder in by_id:
            by_id[holder].files.append(path)
    return source


def _mergegate_task(record: SourceRecord, source: Source) -> Item:
    losses = source.losses
    lock = record.part("lock")
    impact = record.part("impact")
    item = Item(record.id(), record.place, record.line("title"), record.text("description"))
    set_state(item, record.line("current_state") or record.line("state"), source)
    record.skip("state")
    item.issue = None if record.line("issue_number") in ("", "0") else record.line("issue_number")
    item.depends_on = record.texts("dependencies")
    item.files = lock.texts("affected_files")
    item.fields = record.keep(*_MERGEGATE_KEPT, "soft_dependencies") | record.part("github_evidence").keep(*_EVIDENCE)
    if record.get("lock"):
        losses.add(item.id, "lock", "a lock is taken only by assign")
    if "soft_dependencies" in item.fields:
        losses.add(item.id, "soft_dependencies", "they block nothing, and are only noted in the task's origin")
    if record.get("context_attachments"):
        losses.add(item.id, "context_attachments", "they are copies; add references with git polaris attach")
    set_risk(item, impact.line("risk_level"), impact.count("affected_symbols"), losses)
    if impact.get("depth1"):
        losses.add(item.id, "the impact's list of dependants", "impact --auto computes it for this repository")
    approval = record.part("human_approval")
    drop_approval(item, losses, given=bool(approval.get("approved_by")), required=approval.flag("required"))
    return item


# Task Master's `tasks.json`, with tags or without.

_TASKMASTER_KEPT = ("priority", "assignee", "tags", "complexity", "created_at", "updated_at")
_TASKMASTER_SECTIONS = {
    "details": "Details",
    "test_strategy": "Test strategy",
    "acceptance_criteria": "Acceptance criteria",
}
_DEFAULT_TAG = "master"


def taskmaster_tags(document: dict[str, Any]) -> dict[str, Any]:
    tagged = {tag: part for tag, part in document.items() if isinstance(part, dict) and "tasks" in part}
    return tagged | ({_DEFAULT_TAG: document} if isinstance(document.get("tasks"), list) else {})


def read_taskmaster(document: dict[str, Any], name: str, wanted: Sequence[str], states: StateWords) -> Source:
    source = Source("taskmaster", states=states)
    tags = taskmaster_tags(document)
    if missing := [tag for tag in wanted if tag not in tags]:
        raise InputError("no_such_tag", f"{name} has no tag {missing[0]!r}", f"give one of {', '.join(tags)}")
    for tag in sorted(tags, key=lambda tag: (tag != _DEFAULT_TAG, tag)):
        if wanted and tag not in wanted:
            source.losses.add(f"tag {tag}", "a tag's tasks", "--tag did not name it")
            continue
        # The default tag's ids stay bare, so that they survive Task Master's own move to the tagged shape.
        scope = "" if tag == _DEFAULT_TAG else f"{tag}/"
        for record in SourceRecord(tags[tag], f"{name}, tag {tag}" if scope else name).parts("tasks"):
            _add_task(record, scope, source)
    return source


def _add_task(record: SourceRecord, scope: str, source: Source) -> None:
    task = _taskmaster_task(record, scope + record.id(), source)
    task.depends_on = [scope + other for other in record.texts("dependencies")]
    parts = list(record.parts("subtasks"))
    siblings = {part.id() for part in parts}
    for part in parts:
        subtask = _taskmaster_task(part, scope + part.id() if "." in part.id() else f"{task.id}.{part.id()}", source)
        for other in part.texts("dependencies"):
            # Task Master's own code disagrees about a bare number. Where no sibling has it, it can only be a task.
            subtask.depends_on.append(f"{task.id}.{other}" if other in siblings and "." not in other else scope + other)
        _subordinate(subtask, task, source)
        part.skip("parent_id", "parent_task_id")
        part.report_rest(subtask.id, source.losses)
    record.report_rest(task.id, source.losses)


def _subordinate(subtask: Item, task: Item, source: Source) -> None:
    subtask.parent = task.id
    if "priority" in task.fields:
        subtask.fields.setdefault("priority", task.fields["priority"])
    # Task Master offers no subtask of a finished task.
    if task.is_finished:
        park_with_parent(subtask, task, source)


def _taskmaster_task(record: SourceRecord, name: str, source: Source) -> Item:
    sections = {heading: "\n".join(record.texts(field)) for field, heading in _TASKMASTER_SECTIONS.items()}
    item = Item(name, record.place, record.line("title"), sectioned(record.text("description"), sections))
    set_state(item, record.line("status"), source)
    item.fields = record.keep(*_TASKMASTER_KEPT)
    for each in record.values("relevant_files"):
        file = SourceRecord(each if isinstance(each, dict) else {"path": each}, f"{record.place}, relevantFiles")
        if word(file.line("action")) == "reference":
            source.losses.add(name, "files for reference", "only files to change are locked; see git polaris attach")
        else:
            item.files += file.texts("path")
    source.items.append(item)
    return item


# A Trello board's JSON export. Its CSV export is read as a spreadsheet.


def is_trello_board(value: Any) -> bool:
    return isinstance(value, dict) and {"cards", "lists"} <= {name.lower() for name in value}


def read_trello(board: SourceRecord, states: StateWords) -> Source:
    source = Source("trello", states=states)
    lists = {each.id(): each for each in board.parts("lists")}
    members = {each.id(): each.line("username") for each in board.parts("members")}
    checklists = defaultdict(list)
    for checklist in board.parts("checklists"):
        checklists[checklist.line("id_card")].append(_checklist(checklist))
    for card in board.parts("cards"):
        if card.flag("is_template") or card.line("card_role"):
            source.leave_out(card.id(), "a template, separator or link card")
            continue
        text = sectioned(card.text("desc"), {"Checklists": "\n\n".join(checklists[card.id()])})
        item = Item(card.id(), card.place, card.line("name"), text, has_unique_id=True)
        people = {
            "labels": [label.line("name") for label in card.parts("labels")],
            "assignee": [members.get(each, each) for each in card.texts("id_members")],
        }
        item.fields = card.keep("due", "short_url")
        item.fields |= {name: ", ".join(filter(None, values)) for name, values in people.items() if any(values)}
        _set_standing(item, card, lists.get(card.line("id_list")), source)
        _report_rest(card, source)
        source.items.append(item)
    return source


def _checklist(checklist: SourceRecord) -> str:
    steps = [(word(step.line("state")) == "complete", step.line("name")) for step in checklist.parts("check_items")]
    return "\n".join([checklist.line("name"), *(f"- [{'x' if is_done else ' '}] {name}" for is_done, name in steps)])


def _set_standing(item: Item, card: SourceRecord, column: SourceRecord | None, source: Source) -> None:
    if column is None:
        raise card.fault("its list is not on the board")
    is_archived = card.flag("closed") or column.flag("closed")
    fallback: Standing | None = "cancelled" if is_archived else None
    set_state(item, "done" if card.flag("due_complete") else column.line("name"), source, fallback)
    if is_archived:
        set_archived(item, source)


def _report_rest(card: SourceRecord, source: Source) -> None:
    """Most of a card's other fields say how it is drawn."""
    badges = card.part("badges")
    for name in ("comments", "attachments"):
        if badges.count(name):
            source.losses.add(card.id(), name)
    if card.get("custom_field_items"):
        source.losses.add(card.id(), "custom fields")
