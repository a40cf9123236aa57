"""Task Master's `tasks.json`, with tags or without."""

from collections.abc import Sequence
from typing import Any

from gitledger.errors import InputError
from gitledger.importers.hierarchy import park_with_parent
from gitledger.importers.items import Item, Source, StateWords, sectioned
from gitledger.importers.records import SourceRecord
from gitledger.importers.states import set_state, word

_KEPT = ("priority", "assignee", "tags", "complexity", "created_at", "updated_at")
_SECTIONS = {"details": "Details", "test_strategy": "Test strategy", "acceptance_criteria": "Acceptance criteria"}
_DEFAULT_TAG = "master"


def tags_in(document: dict[str, Any]) -> dict[str, Any]:
    tagged = {tag: part for tag, part in document.items() if isinstance(part, dict) and "tasks" in part}
    return tagged | ({_DEFAULT_TAG: document} if isinstance(document.get("tasks"), list) else {})


def read(document: dict[str, Any], name: str, wanted: Sequence[str], states: StateWords) -> Source:
    source, tags = Source("taskmaster", states=states), tags_in(document)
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
    task = _item(record, scope + record.id(), source)
    task.depends_on = [scope + other for other in record.texts("dependencies")]
    parts = list(record.parts("subtasks"))
    siblings = {part.id() for part in parts}
    for part in parts:
        subtask = _item(part, scope + part.id() if "." in part.id() else f"{task.id}.{part.id()}", source)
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


def _item(record: SourceRecord, name: str, source: Source) -> Item:
    sections = {heading: "\n".join(record.texts(field)) for field, heading in _SECTIONS.items()}
    item = Item(name, record.place, record.line("title"), sectioned(record.text("description"), sections))
    set_state(item, record.line("status"), source)
    item.fields = record.keep(*_KEPT)
    for each in record.values("relevant_files"):
        file = SourceRecord(each if isinstance(each, dict) else {"path": each}, f"{record.place}, relevantFiles")
        if word(file.line("action")) == "reference":
            source.losses.add(name, "files for reference", "only files to change are locked; see git polaris attach")
        else:
            item.files += file.texts("path")
    source.items.append(item)
    return item
