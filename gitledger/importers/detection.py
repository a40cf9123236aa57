"""Telling the formats apart, by what a file holds. Only for a checklist do its name and its place count too."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gitledger.errors import InputError
from gitledger.importers import backlog, checklists, exports, markdown, spreadsheet, trackers
from gitledger.importers.items import Source, SourceRecord, StateWords, at_most, word
from gitledger.system.jsonfile import field_name, json_values, looks_like_json
from gitledger.system.textfile import read_text

FORMATS = ("mergegate", "beads", "backlog", "taskmaster", "csv", "polaris", "trello", *checklists.DIALECTS)
_SYNONYMS = {
    "miyabi": "mergegate", "backlogmd": "backlog", "tsv": "csv", "jira": "csv", "linear": "csv", "json": "polaris",
    "gitpolaris": "polaris", "todomd": "todo", "markdown": "todo", "checklist": "todo",
}  # fmt: skip
_USUAL_FILES = {
    "mergegate": ("project_memory/tasks.json",),
    "beads": (".beads/issues.jsonl", "issues.jsonl"),
    "taskmaster": (".taskmaster/tasks/tasks.json", "tasks/tasks.json"),
}
_MERGEGATE = {
    "current_state",
    "state",
    "issue_number",
    "lock",
    "impact",
    "dependents",
    "soft_dependencies",
    "pr_number",
}
_TASKMASTER = {"status", "details", "test_strategy", "subtasks"}


class ReadOptions(NamedTuple):
    """How the user asked for the source to be read."""

    format: str | None
    encoding: str | None
    columns: Mapping[str, str]
    tags: Sequence[str]
    states: StateWords
    most_records: int


def read_source(path: Path, how: ReadOptions) -> Source:
    how = how._replace(format=how.format and _known(how.format))
    try:
        source = _read_folder(path, how) if path.is_dir() else _read_file(path, how)
    except InputError as error:
        if error.code == "bad_encoding" and "line" in error.details:
            error.hint = "save it as UTF-8, or name its encoding: --encoding cp1252 (Western Excel), cp932 (Japanese)"
        raise
    for option, given, format in (("--column", how.columns, "csv"), ("--tag", how.tags, "taskmaster")):
        if given and source.format != format:
            raise InputError("usage", f"{option} is for {format}, and {path} is {source.format}", f"leave {option} out")
    return source


def _known(typed: str) -> str:
    format = _SYNONYMS.get(word(typed), word(typed))
    if format not in FORMATS:
        raise InputError("unknown_format", f"there is no format {typed!r}", f"give one of {', '.join(FORMATS)}")
    return format


def _read_folder(path: Path, how: ReadOptions) -> Source:
    """A tracker comes before the project's checklists, and a tool's checklists before a TODO.md."""
    lists = checklists.lists_in(path)
    source = None if how.format in checklists.DIALECTS else _read_tracker(path, how)
    # Any folder called tasks looks like Backlog.md's, and Ralph keeps its documents in one.
    if source is None or (lists and not source.items and how.format is None):
        source = _read_checklists(path, lists, how)
    for format, files in lists.items() if how.format is None else ():
        for file in files:
            source.losses.add(file.relative_to(path).as_posix(), "another list", f"--format {format} imports it")
    return source


def _read_checklists(path: Path, lists: dict[str, list[Path]], how: ReadOptions) -> Source:
    """Those that are read are taken out of `lists`."""
    formats = [format for format in lists if how.format in (None, format)]
    if len(formats) > 1 and checklists.TODO in formats:
        formats.remove(checklists.TODO)
    _require_one(formats, path)
    if not formats:
        message = f"the folder {path} holds no tasks of {how.format or 'a tool that is known'}"
        raise InputError("unknown_format", message, "name the file itself; for Beads, bd export writes it")
    files = lists.pop(formats[0])
    if formats[0] == checklists.TODO:
        # No tool's folder says what such a file is, so its content does.
        source = _read_page(read_text(files[0], how.encoding), files[0], how)
        for file in files[1:]:
            source.losses.add(file.name, "another list", "name the file itself to import it")
        return source
    source = Source(formats[0], states=how.states)
    for file in files:
        source.add(_read_file(file, how._replace(format=source.format)))
        at_most(how.most_records, source.items, str(path))
    return source


def _require_one(formats: list[str], path: Path) -> None:
    if len(formats) > 1:
        message = f"{path} holds tasks of several tools: {', '.join(formats)}"
        raise InputError("ambiguous_format", message, f"choose one, such as --format {formats[0]}")


def _read_tracker(path: Path, how: ReadOptions) -> Source | None:
    usual = {
        format: [path / name for name in names if (path / name).is_file()] for format, names in _USUAL_FILES.items()
    }
    found = {format: files[0] for format, files in usual.items() if files}
    if how.format in (None, "backlog") and (folder := backlog.folder_in(path, how.encoding)):
        found["backlog"] = folder
    found = {format: place for format, place in found.items() if how.format in (None, format)}
    _require_one(list(found), path)
    if "backlog" in found:
        return backlog.read_folder(found["backlog"], how.encoding, how.states)
    file = next(iter(found.values()), path / "tasks.json")
    return _read_file(file, how) if file.is_file() else None


def _read_file(path: Path, how: ReadOptions) -> Source:
    text = read_text(path, how.encoding)
    name = str(path)
    if _is_a_checklist(text, path, how):
        return _read_page(text, path, how)
    if not text.strip():
        raise InputError("no_tasks", f"{name} is empty", "export it again")
    if how.format == "backlog" or (how.format is None and backlog.is_task_file(text)):
        return backlog.read_file(text, path, how.encoding, how.states)
    if how.format == "csv" or (how.format in (None, "trello") and not looks_like_json(text)):
        return spreadsheet.read(text, name, how.columns, how.states, how.most_records)
    # Most of Beads' records can be its own bookkeeping.
    values = at_most(5 * how.most_records, json_values(text, name), name)
    if how.format in (None, checklists.RALPH) and len(values) == 1 and checklists.is_ralph(values[0][1]):
        return checklists.read_ralph(SourceRecord(values[0][1], name), how.states)
    if how.format == checklists.RALPH:
        message = f"{name} is not Ralph's: it has no userStories with the field passes"
        raise InputError("wrong_format", message, "name another file, or leave --format out")
    if how.format in (None, "trello") and len(values) == 1 and trackers.is_trello_board(values[0][1]):
        return trackers.read_trello(SourceRecord(values[0][1], name), how.states)
    if how.format == "trello":
        raise InputError("wrong_format", f"{name} is no Trello board: it lacks cards or lists", "leave --format out")
    found = _json_format([value for _, value in values], name, how.format)
    if found == "beads":
        return trackers.read_beads([SourceRecord(value, f"{name}, line {line}") for line, value in values], how.states)
    document = values[0][1] if _is_a_document(values[0][1]) else {"tasks": [value for _, value in values]}
    if found == "taskmaster":
        return trackers.read_taskmaster(document, name, how.tags, how.states)
    return (trackers.read_mergegate if found == "mergegate" else exports.read)(SourceRecord(document, name), how.states)


def _is_a_checklist(text: str, path: Path, how: ReadOptions) -> bool:
    """A table's cell, and a Backlog.md task, can hold boxes too."""
    if how.format:
        return how.format in checklists.DIALECTS and how.format != checklists.RALPH
    if backlog.has_id(text):
        return False
    text = markdown.as_typed(text)
    box = markdown.BOX.search(text)
    is_markdown = path.suffix.lower() in (".md", ".markdown")
    if box is None:
        return is_markdown and not (looks_like_json(text) or backlog.is_task_file(text) or _is_a_table(text, how))
    above = text[: box.start()]
    return is_markdown or not (looks_like_json(above) or _is_a_table(above, how))


def _is_a_table(text: str, how: ReadOptions) -> bool:
    return spreadsheet.has_header(re.sub(r"(?m)^#+ \w+$", "", text), how.columns)


def _read_page(text: str, path: Path, how: ReadOptions) -> Source:
    text = markdown.as_typed(text)
    if how.format == checklists.TODO and not markdown.BOX.search(text):
        text = markdown.with_boxes(text)
    page = markdown.read_page(text, str(path))
    return checklists.read_page(page, path, how.format or checklists.dialect_of(page, path), how.states)


def _json_format(values: list[Any], name: str, stated: str | None) -> str:
    if not values:
        raise InputError("no_tasks", f"{name} holds no task", "export it again")
    if len(values) > 1 and any(map(_is_a_document, values)):
        raise InputError("bad_file", f"{name} holds several lists of tasks, one after another", "import each by itself")
    evident = _evident(values)
    if stated and evident and stated != evident:
        raise InputError("wrong_format", f"{name} is a {evident} file, not {stated}", "leave --format out")
    if found := stated or evident:
        return found
    if _is_a_document(values[0]):
        message = f"{name} could be mergegate's or Task Master's"
        raise InputError("ambiguous_format", message, "give --format mergegate, or --format taskmaster")
    message = f"{name} is JSON in no known format: it has no list named tasks, and no records with an id"
    raise InputError(
        "unknown_format", message, "for plain tasks with a title and files, use git polaris register --from"
    )


def _evident(values: list[Any]) -> str | None:
    """The format, where the fields leave no doubt."""
    first = values[0]
    if not _is_a_document(first):
        fields = _fields(values)
        if "id" not in fields:
            return None
        if fields & {"subtasks", "test_strategy"}:
            return "taskmaster"
        return "mergegate" if fields & _MERGEGATE else "beads"
    tasks = first.get("tasks")
    if first.get("format") == exports.NAME:
        return "polaris"
    if not isinstance(tasks, list):
        return "taskmaster" if trackers.taskmaster_tags(first) else "mergegate"
    fields = _fields(tasks)
    if {"waiting_on", "next"} <= fields:
        return "polaris"
    if bool(fields & _MERGEGATE) != bool(fields & _TASKMASTER):
        return "mergegate" if fields & _MERGEGATE else "taskmaster"
    if fields & _MERGEGATE:
        return None
    is_numbered = all(isinstance(task, dict) and str(task.get("id")).isdigit() for task in tasks)
    return "taskmaster" if is_numbered and "version" not in first else "mergegate"


def _is_a_document(value: Any) -> bool:
    if not isinstance(value, dict) or "title" in value:
        return False
    return "tasks" in value or "version" in value or bool(trackers.taskmaster_tags(value))


def _fields(records: list[Any]) -> set[str]:
    return set(map(field_name, {name for record in records if isinstance(record, dict) for name in record}))
