"""Beads' `.beads/issues.jsonl`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from gitledger.importers.items import Item, Source, StateWords, sectioned
from gitledger.importers.records import SourceRecord
from gitledger.importers.states import set_state, word

_KEPT = (
    "priority", "issue_type", "labels", "assignee", "created_by", "close_reason", "external_ref",
    "created_at", "updated_at", "started_at", "closed_at", "due_at", "defer_until",
)  # fmt: skip
_SECTIONS = {"design": "Design", "acceptance_criteria": "Acceptance criteria", "notes": "Notes"}
_BOOKKEEPING = {"message", "event", "agent", "role", "rig", "convoy", "slot", "queue", "mergerequest"}
"""Types of record in which Beads, and Gas Town on top of it, keep their own affairs. Gas Town also uses labels."""
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def read(records: list[SourceRecord], states: StateWords) -> Source:
    source = Source("beads", states=states)
    issues = [(record, _item(record, source)) for record in _work(_latest(_issues(records, source), source), source)]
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


def _item(record: SourceRecord, source: Source) -> Item:
    sections = {heading: record.text(name) for name, heading in _SECTIONS.items()}
    item = Item(record.id(), record.place, record.line("title"), sectioned(record.text("description"), sections))
    set_state(item, record.line("status"), source)
    item.fields = record.keep(*_KEPT)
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
    kind, target = link.line("type") or "blocks", link.line("depends_on_id")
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
