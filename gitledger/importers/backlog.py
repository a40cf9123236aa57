"""A Backlog.md folder: one Markdown file a task, with YAML in front."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gitledger import lazy
from gitledger.errors import InputError
from gitledger.importers.items import (
    Item,
    Source,
    SourceRecord,
    StateWords,
    set_state,
    standing_of,
    stated_standing,
    word,
)
from gitledger.system.jsonfile import bad_line
from gitledger.system.textfile import composed, read_text, unfenced

with lazy.imports():
    import yaml


_FOLDERS = ("tasks", "completed", "drafts", "archive/tasks", "archive/drafts")
_ROOT_CONFIG = "backlog.config.yml"
_KEPT = (
    "priority", "type", "project", "labels", "assignee", "reporter", "milestone", "references", "documentation",
    "created_date", "updated_date", "due_date",
)  # fmt: skip
_FRONT = re.compile(r"\s*---[ \t]*(\n.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_MARKER = re.compile(r"^[ \t]*<!-- (?:SECTION:\w+|AC|DOD):(?:BEGIN|END) -->[ \t]*(?:\n|\Z)", re.MULTILINE)
_COMMENTS = re.compile(
    r"(?:^## Comments\s*)?^<!-- COMMENTS:BEGIN -->.*?^<!-- COMMENTS:END -->", re.MULTILINE | re.DOTALL
)
_PEOPLE = re.compile(r"^(?:assignee|reporter):.*(?:\n[ \t]*-.*)*", re.MULTILINE)
_ID = re.compile(r"(?:(.*?)-)?([0-9]{1,9}(?:\.[0-9]{1,9})*)")


def is_task_file(text: str) -> bool:
    return bool(_FRONT.match(unfenced(text)))


def has_id(text: str) -> bool:
    """A checklist can have front matter too."""
    front = _FRONT.match(unfenced(text))
    return bool(front and re.search(r"""(?im)^["']?id["']?\s*:""", front[1]))


def folder_in(path: Path, encoding: str | None) -> Path | None:
    """The backlog of a project, given the project, the backlog, or its folder of tasks."""
    named = _settings(path, [_ROOT_CONFIG], encoding).text("backlog_directory")
    for folder in [*([path / named] if named else []), path / "backlog", path / ".backlog", path]:
        if any(_task_files(folder / name) for name in _FOLDERS):
            return folder
    if path.resolve().name in _FOLDERS and _task_files(path):
        return path.resolve().parent
    return None


def read_folder(folder: Path, encoding: str | None, states: StateWords) -> Source:
    source = Source("backlog", states=states)
    statuses = _statuses(folder, encoding)
    subtasks: dict[str, str] = {}
    for name in _FOLDERS:
        for path in _files(folder / name):
            text = read_text(path, encoding) if _is_markdown(path) and not path.is_symlink() else ""
            if is_task_file(text):
                item, listed = _item(text, str(path), name, statuses, source)
                subtasks |= dict.fromkeys(listed, item.id)
            else:
                why = "it is a symbolic link" if path.is_symlink() else "it is not Markdown with front matter"
                source.losses.add(path.relative_to(folder).as_posix(), "a file", why)
    _resolve(source.items, subtasks)
    _report_other_folders(folder, source)
    return source


def read_file(text: str, path: Path, encoding: str | None, states: StateWords) -> Source:
    source = Source("backlog", states=states)
    places = ((parent, name) for parent in path.resolve().parents for name in reversed(_FOLDERS) if parent.match(name))
    parent, name = next(places, (None, "tasks"))
    statuses = _statuses(parent.parents[name.count("/")], encoding) if parent else []
    _item(text, str(path), name, statuses, source)
    return source


def _report_other_folders(folder: Path, source: Source) -> None:
    """Where the tasks' folders stand in the project's own root, the others are the project's."""
    if (folder / ".git").exists():
        return
    for other in sorted([*folder.glob("[!.]*"), *folder.glob("archive/[!.]*")]):
        name = other.relative_to(folder).as_posix()
        if name not in (*_FOLDERS, "archive"):
            for path in _task_files(other) if other.is_dir() else filter(_is_markdown, [other]):
                source.losses.add(path.relative_to(folder).as_posix(), "a page", "it is in no folder of tasks")


def _task_files(folder: Path) -> list[Path]:
    return list(filter(_is_markdown, _files(folder)))


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md" and path.name.lower() != "readme.md"


def _files(folder: Path) -> list[Path]:
    """At any depth, in the order of their numbers. A link to a folder is listed, and not followed."""
    files = []
    for path in folder.iterdir() if folder.is_dir() else ():
        if not path.name.startswith(".") and path.name.lower() != "readme.md":
            files += _files(path) if path.is_dir() and not path.is_symlink() else [path]
    return sorted(files, key=lambda path: (list(map(int, re.findall("[0-9]+", path.name.split(" ")[0]))), path))


def _statuses(folder: Path, encoding: str | None) -> list[str]:
    own = _settings(folder, ["config.yml", "config.yaml"], encoding).texts("statuses")
    projects = (
        each for each in folder.resolve().parents if (each / _ROOT_CONFIG).is_file() or (each / ".git").exists()
    )
    return own or _settings(next(projects, folder), [_ROOT_CONFIG], encoding).texts("statuses")


def _settings(folder: Path, names: list[str], encoding: str | None) -> SourceRecord:
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    return SourceRecord(_yaml(unfenced(read_text(path, encoding)), str(path)) if path else {}, str(path))


def _yaml(text: str, name: str) -> Any:
    """Every value stays text: YAML's own types would make 1.1 of the id 1.10, and false of the title No."""
    text = re.sub(r"(?m)^([\w-]+)\xa0*:\xa0", r"\1: ", text)
    # Backlog.md accepts a bare @name, which YAML does not.
    text = _PEOPLE.sub(
        lambda people: re.sub(r"""(?<=[\s\[,])(@[^\s,\]'"]+)(?=[ \t]*(?:[,\]\n]|\Z))""", r'"\1"', people[0]), text
    )
    try:
        node = yaml.compose(text, yaml.BaseLoader)
        return _plain(node, name, depth=0) if node else {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"not valid YAML ({getattr(error, 'problem', None) or getattr(error, 'reason', 'too deep')})"
        raise bad_line(name, mark.line + 1 if mark else 1, problem, "put a value that holds ': ' in quotes") from None


def _plain(node: Any, name: str, depth: int) -> Any:
    if node.id == "scalar":
        return None if node.value in ("null", "~") and not node.style else node.value
    # No field that we read is nested deeper, and aliases could make a few lines expand without end.
    if depth > 1:
        return {"nested": True}
    if node.id == "sequence":
        return [_plain(each, name, depth + 1) for each in node.value]
    fields = {}
    for key, value in node.value:
        if str(key.value) in fields:
            raise bad_line(name, key.start_mark.line + 1, f"{key.value} is given twice")
        fields[str(key.value)] = _plain(value, name, depth + 1)
    return fields


def _item(text: str, name: str, folder: str, statuses: list[str], source: Source) -> tuple[Item, list[str]]:
    """Adds the task to the source, and gives it with the subtasks that it lists."""
    front = _FRONT.match(unfenced(text))
    if front is None:
        raise InputError("bad_record", f"{name} has no front matter", "give a Backlog.md folder, or one of its tasks")
    record = SourceRecord(_yaml(front[1], name), name)
    body, comments = _COMMENTS.subn("", front.string[front.end() :])
    item = Item(record.id(), name, record.line("title"), _description(body), files=record.texts("modified_files"))
    item.aliases = [item.id, item.id.upper(), item.id.lower()]
    # Backlog.md gives an archived task's id to the next new one.
    item.id = f"archive/{item.id}" if folder.startswith("archive") else item.id
    item.depends_on = [each for listed in record.texts("dependencies") for each in re.findall(r"[^\s,]+", listed)]
    item.fields = record.keep(*_KEPT)
    item.parent = record.line("parent_task_id") or None
    _set_standing(item, record.line("status"), folder, statuses or ["To Do", "In Progress", "Done"], source)
    if comments:
        source.losses.add(item.id, "comments")
    record.skip("ordinal", "subtasks")
    record.report_rest(item.id, source.losses)
    source.items.append(item)
    return item, record.texts("subtasks")


def _description(body: str) -> str:
    """The whole body, in its own order, so that files from before the markers lose nothing."""
    text = re.sub(r"\A\s*## Description[ \t]*(?:\n|\Z)", "", _MARKER.sub("", body))
    is_only_headings = all(line.startswith("## ") for line in text.split("\n") if line.strip())
    return "" if is_only_headings else composed(text.strip())


def _set_standing(item: Item, status: str, folder: str, statuses: list[str], source: Source) -> None:
    known = standing_of(status, source)
    last = statuses[-1]
    item.state = status or None
    if folder == "tasks" and (stated := stated_standing(status, source)):
        item.standing = stated
    elif folder == "completed" or word(status) == word(last):
        item.standing = "cancelled" if known == "cancelled" else "done"
    elif folder == "drafts":
        item.state, item.standing = "draft", "parked"
    elif folder != "tasks":
        item.standing = "done" if known == "done" else "cancelled"
    elif known is None and word(status) in map(word, statuses):
        item.standing = "open" if word(status) == word(statuses[0]) else "started"
    else:
        set_state(item, status, source)


def _resolve(items: list[Item], subtasks: dict[str, str]) -> None:
    """Ids differ in case and zero-padding, and keep an old prefix after the project's has changed."""
    known: dict[tuple[str | None, tuple[int, ...]], str] = {}
    for item in items:
        for key in _keys(item.id.removeprefix("archive/")):
            if key[0] or not item.id.lower().startswith(("draft-", "archive/draft-")):
                known.setdefault(key, item.id)

    def meant(name: str) -> str:
        return next((known[key] for key in _keys(name) if key in known), name)

    parents = {meant(child): parent for child, parent in subtasks.items()}
    for item in items:
        item.depends_on = list(map(meant, item.depends_on))
        item.parent = meant(item.parent) if item.parent else parents.get(item.id)


def _keys(name: str) -> Iterator[tuple[str | None, tuple[int, ...]]]:
    if parts := _ID.fullmatch(name.lower()):
        number = tuple(map(int, parts[2].split(".")))
        yield parts[1], number
        if parts[1] != "draft":
            yield None, number
