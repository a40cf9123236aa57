"""Finding the table in a CSV file: its separator, its header, and what each column means."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from gitledger.advice.fields import ADVISORY
from gitledger.errors import InputError
from gitledger.importers.cells import unguarded
from gitledger.importers.states import word
from gitledger.system.jsonfile import bad_line
from gitledger.system.textfile import MAX_BYTES, composed, unfenced
from gitledger.text import shorten

COLUMNS = {
    "id": "id, task id, key, issue key, work item key, card id, ticket id, no, number, #, 番号",
    "title": "title, summary, task name, task title, card name, name, subject, task, タイトル, 件名, タスク名, タスク",
    "description": "description, task description, card description, details, body, notes, 説明, 詳細, 内容",
    "state": "state, status, list name, 状態, ステータス",
    "done": "done, completed, complete, completed at, due complete, 完了",
    "cancelled": "canceled, cancelled",
    "archived": "archived, archived at",
    "resolution": "resolution",
    "category": "status category",
    "issue": "issue, issue number, issue no, github issue, issue url",
    "depends_on": "depends on, dependencies, dependency, deps, depends, blocked by, blocked by (dependencies), "
    "predecessors, prerequisites, 依存, inward issue link (blocks), inward issue link (blocker), "
    "outward issue link (depends), outward issue link (dependency), inward issue link (gantt end to start)",
    "blocks": "blocks, blocking, blocking (dependencies), successors, outward issue link (blocks), "
    "outward issue link (blocker), inward issue link (depends), inward issue link (dependency), "
    "outward issue link (gantt end to start)",
    "parent": "parent, parent key, parent id, parent issue, parent task, epic link, custom field (epic link), 親",
    "internal_id": "issue id, work item id, uuid",
    "type": "type, issue type, work type",
    "files": "files, file, paths, path, ファイル",
    "risk": "risk, risk level, リスク",
    "priority": "priority, 優先度",
    "assignee": "assignee, assignees, assigned to, owner, members, 担当者",
    "labels": "labels, tags, ラベル",
    "due": "due, due date, 期限",
    "identity": "polaris identity",
    "tracker": "polaris tracker",
}
"""Each field with the headings that mean it. Of two that are present, the earlier one wins."""
COLUMNS |= {name: name.replace("_", " ") for name in ADVISORY if name not in COLUMNS}
_LISTS = ("depends_on", "blocks", "parent", "files", "labels")
_SEPARATORS = ",;\t|"
_MOST_ROWS_ABOVE = 30


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    above: list[Row]
    header: Row
    columns: dict[str, list[int]]
    rows: list[Row]


def read_table(text: str, name: str, chosen: Mapping[str, str]) -> Table:
    """`chosen` gives the heading of a field, where the usual ones do not fit."""
    if unknown := [field for field in chosen if field not in COLUMNS]:
        raise InputError("bad_column", f"a task has no field {unknown[0]!r}", f"give one of {', '.join(COLUMNS)}")
    text = re.sub(r'\A"?sep=."?(?=\n)', "", unfenced(text), flags=re.IGNORECASE)
    csv.field_size_limit(MAX_BYTES)
    separator, header = _header(text, name, chosen)
    columns = _columns(header.cells, chosen)
    _check_header(header, columns, name, chosen)
    rows = [row for row in _rows(text, separator, name) if any(row.cells)]
    below = [row for row in rows if row.line > header.line and row.cells != header.cells]
    for row in below:
        if any(row.cells[len(header.cells) :]):
            problem = f"the row has {len(row.cells)} cells, and the header {len(header.cells)}"
            raise bad_line(name, row.line, problem, f"put a cell that holds {separator!r} in double quotes")
    return Table([row for row in rows if row.line < header.line], header, columns, below)


def _rows(text: str, separator: str, name: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [composed(unguarded(cell).strip()) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        advice = 'close the quotes at the end of the cell, and write one inside it as ""'
        raise bad_line(name, line, "a cell's double quotes do not pair up", advice) from None


def _header(text: str, name: str, chosen: Mapping[str, str]) -> tuple[str, Row]:
    """The separator and the row under which most headings make sense."""
    candidates: list[tuple[str, Row]] = []
    for separator in _SEPARATORS:
        with suppress(InputError):
            candidates.extend((separator, row) for row in islice(_rows(text, separator, name), _MOST_ROWS_ABOVE))
    if not candidates:
        next(_rows(text, ",", name), None)
        raise InputError("no_tasks", f"{name} holds no table", "export it again")

    def merit(candidate: tuple[str, Row]) -> tuple[int, int]:
        found, width = _columns(candidate[1].cells, chosen), len(list(filter(None, candidate[1].cells)))
        # With no usable header, the first of the widest rows is the one to show in the error.
        return (len(found), -candidate[1].line) if found.keys() & {"title", "issue"} else (0, width)

    return max(candidates, key=merit)


def _columns(headings: list[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    keys = [_key(heading) for heading in headings]
    columns: dict[str, list[int]] = {}
    for field in [*chosen, *(field for field in COLUMNS if field not in chosen)]:
        taken = {index for indexes in columns.values() for index in indexes}
        for key in map(_key, [chosen[field]] if field in chosen else COLUMNS[field].split(", ")):
            indexes = [index for index, each in enumerate(keys) if each == key and index not in taken]
            if indexes and (field in _LISTS or field not in columns):
                columns[field] = columns.get(field, []) + indexes
    return columns


def _key(heading: str) -> str:
    return word(heading) or heading.strip()


def _check_header(header: Row, columns: dict[str, list[int]], name: str, chosen: Mapping[str, str]) -> None:
    headings = shorten(", ".join(filter(None, header.cells)), 200)
    for field, heading in chosen.items():
        if field not in columns:
            message = f"{name} has no column {heading!r}; line {header.line} has: {headings}"
            raise InputError("bad_column", message, f"give one of those as --column {field}=HEADING")
    if "title" not in columns and "issue" not in columns:
        message = f"{name} is in no known format; as a table, it has no title column (line {header.line}: {headings})"
        raise InputError("unknown_format", message, "name that column Title, or give --column title=HEADING")
    for field, indexes in columns.items():
        if len(indexes) > 1 and field not in _LISTS:
            raise bad_line(name, header.line, f"two columns are named {header.cells[indexes[0]]!r}", "rename one")
