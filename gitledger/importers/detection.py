"""Telling the formats apart, by what a file holds and never by its name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gitledger.errors import InputError
from gitledger.importers import backlog, exports, spreadsheet, trackers
from gitledger.importers.items import Source, SourceRecord, StateWords, word
from gitledger.system.jsonfile import field_name, json_values, looks_like_json
from gitledger.system.textfile import read_text

FORMATS = ("mergegate", "beads", "backlog", "taskmaster", "csv", "polaris", "trello")
_SYNONYMS = {
    "miyabi": "mergegate", "backlogmd": "backlog", "tsv": "csv", "jira": "csv", "linear": "csv", "json": "polaris",
    "gitpolaris": "polaris",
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
    usual = {
        format: [path / name for name in names if (path / name).is_file()] for format, names in _USUAL_FILES.items()
    }
    found = {format: files[0] for format, files in usual.items() if files}
    if how.format in (None, "backlog") and (folder := backlog.folder_in(path, how.encoding)):
        found["backlog"] = folder
    found = {format: place for format, place in found.items() if how.format in (None, format)}
    if len(found) > 1:
        message = f"{path} holds tasks of several tools: {', '.join(found)}"
        raise InputError("ambiguous_format", message, f"choose one, such as --format {next(iter(found))}")
    if "backlog" in found:
        return backlog.read_folder(found["backlog"], how.encoding, how.states)
    file = next(iter(found.values()), path / "tasks.json")
    if not file.is_file():
        message = f"the folder {path} holds no tasks of {how.format or 'Backlog.md, Beads, Task Master or mergegate'}"
        raise InputError("unknown_format", message, "name the file itself; for Beads, bd export writes it")
    return _read_file(file, how)


def _read_file(path: Path, how: ReadOptions) -> Source:
    text = read_text(path, how.encoding)
    name = str(path)
    if not text.strip():
        raise InputError("no_tasks", f"{name} is empty", "export it again")
    if how.format == "backlog" or (how.format is None and backlog.is_task_file(text)):
        return backlog.read_file(text, path, how.encoding, how.states)
    if how.format == "csv" or (how.format in (None, "trello") and not looks_like_json(text)):
        return spreadsheet.read(text, name, how.columns, how.states)
    values = list(json_values(text, name))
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
