"""A spreadsheet saved as CSV: one task a row."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import NamedTuple

from gitledger.advice.fields import ADVISORY
from gitledger.api import names
from gitledger.errors import InputError
from gitledger.importers.exports import NOTED, unguarded
from gitledger.importers.items import (
    Item,
    Source,
    Standing,
    StateWords,
    at_most,
    one_line,
    resolution_of,
    set_archived,
    set_risk,
    set_state,
    standing_of,
    word,
)
from gitledger.importers.jira_languages import LANGUAGES
from gitledger.system.jsonfile import bad_line
from gitledger.system.textfile import MAX_BYTES, composed, unfenced
from gitledger.text import shorten

# Finding the table in a CSV file: its separator, its header, and what each column means.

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
_MOST_CELLS = 200_000
"""In one line."""


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    above: list[Row]
    header: Row
    columns: dict[str, list[int]]
    rows: list[Row]


def has_header(text: str, chosen: Mapping[str, str]) -> bool:
    with suppress(InputError):
        return bool(_columns(_header(text, "", chosen)[1].cells, chosen).keys() & {"title", "issue"})
    return False


def read_table(text: str, name: str, chosen: Mapping[str, str], most: int) -> Table:
    """`chosen` gives the heading of a field, where the usual ones do not fit."""
    if unknown := [field for field in chosen if field not in COLUMNS]:
        raise InputError("bad_column", f"a task has no field {unknown[0]!r}", f"give one of {', '.join(COLUMNS)}")
    text = re.sub(r'\A"?sep=."?(?=\n)', "", unfenced(text), flags=re.IGNORECASE)
    csv.field_size_limit(MAX_BYTES)
    separator, header = _header(text, name, chosen)
    columns = _columns(header.cells, chosen)
    _check_header(header, columns, name, chosen)
    rows = at_most(most, (row for row in _rows(text, separator, name) if any(row.cells)), name)
    below = [row for row in rows if row.line > header.line and row.cells != header.cells]
    for row in below:
        if any(row.cells[len(header.cells) :]):
            problem = f"the row has {len(row.cells)} cells, and the header {len(header.cells)}"
            raise bad_line(name, row.line, problem, f"put a cell that holds {separator!r} in double quotes")
    return Table([row for row in rows if row.line < header.line], header, columns, below)


def _rows(text: str, separator: str, name: str) -> Iterator[Row]:
    reader = csv.reader(_lines(text, separator, name), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [composed(unguarded(cell).strip()) for cell in cells])
            line = reader.line_num + 1
    except csv.Error:
        advice = 'close the quotes at the end of the cell, and write one inside it as ""'
        raise bad_line(name, line, "a cell's double quotes do not pair up", advice) from None


def _lines(text: str, separator: str, name: str) -> Iterator[str]:
    for number, line in enumerate(re.finditer(r".*\n|.+", text), 1):
        if line[0].count(separator) > _MOST_CELLS:
            raise bad_line(
                name, number, f"the line has more than {_MOST_CELLS:,} cells", "put each task on its own line"
            )
        yield line[0]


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
        found = _columns(candidate[1].cells, chosen)
        width = len(list(filter(None, candidate[1].cells)))
        # With no usable header, the first of the widest rows is the one to show in the error.
        return (len(found), -candidate[1].line) if found.keys() & {"title", "issue"} else (0, width)

    return max(candidates, key=merit)


def _columns(headings: list[str], chosen: Mapping[str, str]) -> dict[str, list[int]]:
    keys = [_key(heading) for heading in headings]
    language = _language(keys)
    usual = _usual_headings(language)
    links = list(dict.fromkeys(_key(each) for each in headings if each.lower().endswith("(blocks)")))
    if language is not None and len(links) == 2 and not set(links) & {*usual["depends_on"], *usual["blocks"]}:
        # Jira does not translate a link's type, and writes its inward columns first.
        usual = {**usual, "depends_on": [*usual["depends_on"], links[0]], "blocks": [*usual["blocks"], links[1]]}
    places = defaultdict(list)
    for index, key in enumerate(keys):
        places[key].append(index)
    columns: dict[str, list[int]] = {}
    for field in [*chosen, *(field for field in COLUMNS if field not in chosen)]:
        taken = {index for indexes in columns.values() for index in indexes}
        for key in [_key(chosen[field])] if field in chosen else usual[field]:
            indexes = [index for index in places.get(key, ()) if index not in taken]
            if indexes and (field in _LISTS or field not in columns):
                columns[field] = columns.get(field, []) + indexes
    return columns


def _language(keys: list[str]) -> int | None:
    """Only where its title or key column shows the language: elsewhere, "Principal" is no parent."""
    for number, language in enumerate(LANGUAGES):
        if any(key in keys for key in _keys(language["title"], language["id"])):
            return number
    return None


@cache
def _usual_headings(language: int | None) -> dict[str, list[str]]:
    translated = {} if language is None else LANGUAGES[language]
    return {field: _keys(english, translated.get(field, "")) for field, english in COLUMNS.items()}


def _keys(*lists: str) -> list[str]:
    return [_key(heading) for headings in lists if headings for heading in headings.split(", ")]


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


# Reading its rows as tasks.

_BLANK = re.compile(r"[-–—]*|n/?a|none|null|nan|なし", re.IGNORECASE)
_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|ERROR!|SPILL!)")
_TOTALS = ("total", "totals", "grandtotal", "subtotal", "sum", "count", "合計", "計")
_TICKED = re.compile(
    r"true|yes|y|x|\[x\]|1|[✓✔✅☑○]\ufe0f?|[0-9]+[-/.]\w+[-/.][0-9]+.*|[a-z0-9 ,.]+ [0-9]{4}( [0-9:]+.*)?",
    re.IGNORECASE,
)
_UNTICKED = re.compile(r"false|no|n|0|\[ ?\]|☐|", re.IGNORECASE)
_SEPARATOR = re.compile(r"[\n,;|、，；]")


def read(text: str, name: str, chosen: Mapping[str, str], states: StateWords, most: int) -> Source:
    source = Source("csv", states=states)
    table = read_table(text, name, chosen, most)
    for row in table.above:
        source.losses.add(f"line {row.line}", "a row above the header", "it is no task")
    tasks = []
    for row in table.rows:
        cells = _cells(row, table, name)
        if _is_a_task(row, cells):
            tasks.append((_item(cells, f"{name}, line {row.line}", source), cells))
            _report_rest(tasks[-1][0], row, table, source)
        else:
            source.losses.add(f"line {row.line}", "a row", "it is a total, or has no title, description or issue")
    source.items = [item for item, _ in tasks]
    _identify(tasks, table, chosen)
    _link(tasks, source)
    return source


def _identify(tasks: list[tuple[Item, dict[str, str]]], table: Table, chosen: Mapping[str, str]) -> None:
    heading = _key(table.header.cells[table.columns["id"][0]]) if "id" in table.columns else ""
    is_translated = heading not in ("", *_usual_headings(None)["id"]) and "id" not in chosen
    is_a_trackers = is_translated or heading in ("issuekey", "workitemkey", "cardid") or "internal_id" in table.columns
    for item, cells in tasks:
        item.has_unique_id = is_a_trackers or not cells["id"]
        if is_translated:
            # Release 0.2.0 did not know the heading, and named these rows as if they had no id.
            item.aliases = [_name_without_id(cells)]


def _name_without_id(cells: dict[str, str]) -> str:
    """A row's number would change when rows are sorted or added, and the next import would take it for another task."""
    issue = _whole(cells["issue"])
    if number := names.as_number(issue):
        return f"#{number}"
    return one_line(cells["title"]) or one_line(cells["description"])[:200] or issue


def _link(tasks: list[tuple[Item, dict[str, str]]], source: Source) -> None:
    known = _references(source.items)
    by_id = {item.id: item for item in source.items}
    # Jira names a parent by the number that it keeps beside each key.
    parents = known | {names.tidy(_id(cells["internal_id"])): item.id for item, cells in tasks if cells["internal_id"]}
    for item, cells in tasks:
        item.depends_on += _dependencies(cells["depends_on"], known)
        for name in _dependencies(cells["blocks"], known):
            if name in by_id:
                by_id[name].depends_on.append(item.id)
            else:
                source.losses.add(item.id, f"that it blocks {name}", "that is not in the source")
        # In our own export the dependencies already say all that follows from a parent.
        if cells["parent"] and not item.identity:
            named = _dependencies(cells["parent"], parents)
            item.parent = next((name for name in named if name in by_id), one_line(cells["parent"]))


def _cells(row: Row, table: Table, name: str) -> dict[str, str]:
    cells = dict.fromkeys(COLUMNS, "")
    for field, indexes in table.columns.items():
        found = [row.cells[index] for index in indexes if index < len(row.cells)]
        if field in ("id", "state", "done", "depends_on", "blocks", "parent", "files") and any(
            map(_ERROR.fullmatch, found)
        ):
            problem = f"{table.header.cells[indexes[0]]} holds the spreadsheet error {', '.join(found)}"
            raise bad_line(name, row.line, problem, "mend the formula, and save the file again")
        is_prose = field in ("title", "description")
        cells[field] = "\n".join(cell for cell in found if is_prose or not _BLANK.fullmatch(cell))
    return cells


def _is_a_task(row: Row, cells: dict[str, str]) -> bool:
    first, *rest = filter(None, row.cells)
    has_only_figures = not any(char.isalpha() for cell in rest for char in cell)
    is_total = word(first) in _TOTALS and has_only_figures and (bool(rest) or first != cells["title"])
    is_units = all(re.fullmatch(r"\(.*\)|\[.*\]|-", cell) for cell in [first, *rest]) and bool(rest)
    return bool(cells["title"] or cells["description"] or cells["issue"] or cells["identity"]) and not (
        is_total or is_units
    )


def _item(cells: dict[str, str], place: str, source: Source) -> Item:
    title = one_line(cells["title"])
    issue = _whole(cells["issue"])
    name = _id(cells["id"]) or _name_without_id(cells)
    item = Item(name, place, title, cells["description"], issue=issue or None, identity=cells["identity"] or None)
    item.files = _paths(cells["files"], exact=item.identity is not None)
    if item.identity:
        # Only in our own export do these columns mean what they mean to us.
        item.advisory = {field: cells[field] for field in ADVISORY if cells[field]}
    noted = (field for field in ("assignee", *NOTED, *ADVISORY) if field not in item.advisory)
    item.fields = {field: cells[field] for field in noted if cells[field]}
    _set_standing(item, cells, source)
    set_risk(item, cells["risk"], None, source.losses)
    source.tracker = source.tracker or cells["tracker"] or None
    return item


def _set_standing(item: Item, cells: dict[str, str], source: Source) -> None:
    """A tracker's own name for a state may be unknown, where its other columns still say what it means."""
    resolution = "" if item.identity else cells["resolution"]
    resolved = resolution_of(resolution, source)
    is_archived = bool(_TICKED.fullmatch(cells["archived"]))
    hints: list[Standing | None] = [
        resolved if resolved != "open" else None,
        standing_of(cells["category"], source) if cells["category"] else None,
        "cancelled" if is_archived else None,
    ]
    set_state(item, _state(cells, source), source, next(filter(None, hints), None))
    if item.standing == "done" or not item.state:
        if resolved in ("cancelled", "parked", "done"):
            item.state, item.standing = item.state if resolved == item.standing else resolution, resolved
        elif resolved is None:
            why = "its meaning is not known, so only the state counts; --state WORD=STATE gives it one"
            source.losses.add(item.id, f"the resolution {resolution!r}", why)
    if is_archived:
        set_archived(item, source)


def _state(cells: dict[str, str], source: Source) -> str:
    for ending in ("cancelled", "done"):
        if _TICKED.fullmatch(cells[ending]):
            if standing_of(cells["state"], source) in ("done", "cancelled"):
                return cells["state"]
            return ending
    return cells["state"] or ("" if _UNTICKED.fullmatch(cells["done"]) else cells["done"])


def _report_rest(item: Item, row: Row, table: Table, source: Source) -> None:
    used = {index for indexes in table.columns.values() for index in indexes}
    for index, cell in enumerate(row.cells):
        if cell and index not in used:
            what = f"column {table.header.cells[index] or index + 1!r}"
            source.losses.add(item.id, what, "its heading is not known; --column FIELD=HEADING gives it a meaning")


def _whole(cell: str) -> str:
    """A number as it was before a spreadsheet formatted it: `45.0`, `4.5E+01`, `1,234`. `1.000` is ambiguous."""
    plain = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(r"[0-9]{1,3}([,' ][0-9]{3})+", plain):
        return re.sub("[^0-9]", "", plain)
    if re.fullmatch(r"[0-9]{1,9}([.,]00?|(\.[0-9]{1,15})?[eE]\+?0?[0-9])", plain):
        number = Decimal(plain.replace(",", "."))
        return str(int(number)) if number == int(number) else cell
    return cell


def _id(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell)
    if re.fullmatch(r"[0-9]+(\.00?)?", plain):
        return re.sub(r"\.00?$", "", plain)
    return one_line(cell)


def _paths(cell: str, *, exact: bool) -> list[str]:
    """Our own export has one path a line, and a path may hold any other separator."""
    parts = [part.strip() for part in (cell.split("\n") if exact else re.split(r"[\n;|、]|,(?![^{}]*\})", cell))]
    paths: list[str] = []
    for part in filter(None, parts):
        are_paths = not exact and all(re.search(r"\.\w+$|[/*]$", each) for each in part.split())
        paths += part.split() if are_paths else [part]
    return paths


def _references(items: list[Item]) -> dict[str, str]:
    """A row is named by its id; failing that, by its issue or its title."""
    known = {names.tidy(item.id): item.id for item in items}
    for item in items:
        if number := names.as_number(item.issue or ""):
            known.setdefault(f"#{number}", item.id)
    for item in items:
        known.setdefault(names.tidy(item.title), item.id)
    return known


def _dependencies(cell: str, known: dict[str, str]) -> list[str]:
    def find(typed: str) -> str | None:
        name = names.tidy(_id(typed.strip()))
        bare = name.removeprefix("#")
        return next((known[each] for each in (name, bare, f"#{bare}") if name and each in known), None)

    found = []
    for line in cell.split("\n"):
        for part in [line] if find(line) else _SEPARATOR.split(line):
            words = [each for each in part.split() if each.lower() not in ("and", "&", "+")]
            is_a_list = not find(part) and all(find(each) or re.search("[0-9]$", each) for each in words)
            found += [find(each) or _id(each.strip()) for each in (words if is_a_list else [part])]
    return found
