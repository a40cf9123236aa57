"""Plans kept as checklists: Spec Kit, Kiro, OpenSpec, a plain `TODO.md`, and Ralph's `prd.json`."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.importers.items import (
    Item,
    Source,
    SourceRecord,
    Standing,
    StateWords,
    at_most,
    is_priority,
    sectioned,
    set_state,
    standing_of,
)
from gitledger.importers.markdown import Box, Page
from gitledger.system.jsonfile import field_name, json_settings
from gitledger.system.textfile import composed, read_text
from gitledger.text import shorten


class Dialect(NamedTuple):
    files: tuple[str, ...]
    """Where a project keeps its lists."""
    documents: tuple[str, ...] = ()
    """What stands beside a list, and explains its tasks."""
    marks: Mapping[str, Standing] = {}
    """Its own marks in a box."""


RALPH, TODO = "ralph", "todo"
DIALECTS = {
    "kiro": Dialect(
        (".kiro/specs/*/tasks.md",), ("requirements.md", "bugfix.md", "design.md"), {"-": "started", "~": "started"}
    ),
    "openspec": Dialect(("openspec/changes/*/tasks.md",), ("proposal.md", "design.md", "specs/*/spec.md")),
    "speckit": Dialect(
        ("specs/*/tasks.md",), ("spec.md", "plan.md", "research.md", "data-model.md", "quickstart.md", "contracts")
    ),
    RALPH: Dialect(("prd.json", "scripts/ralph/prd.json", "ralph/prd.json")),
    TODO: Dialect(("[Tt][Oo][Dd][Oo].md", "tasks.md")),
}
_MARKS: dict[str, Standing] = {"": "open", "x": "done", "X": "done", "✓": "done", "✔": "done", "✅": "done"}
_MOST_IN_A_LIST = 2 * limits.TASKS_PER_EVENT
_TITLE_WIDTH = 120
_LONGEST_PLAN = 2_000
_MOST_WAITS = 200_000

_TASK_ID = r"T-?[0-9]{1,6}[a-z]?"
_NUMBER = re.compile(
    r"(?P<bold>\*\*)?\[?(?:Task )?"
    rf"(?P<number>{_TASK_ID}|[0-9]{{1,6}}(?:(?:\.[0-9]{{1,6}}){{1,5}}[a-z]?|[a-z]?(?=[.:)])))"
    r"\]?[.:)]?(?P<closed>\*\*)?:?(?P<star>\*)?(?: [-–—:])? "
)
_LABEL = re.compile(r"(?:\*\*|`)?\[(P|US ?[0-9]{1,3})\](?:\*\*|`)? ?")
_STATED = re.compile(
    rf"(?i:\b(?:d[eé]pend\w{{0,9}}|after|requires|blocked by))[:* ]{{1,4}}(?:(?:on|de)[:* ]{{1,4}})?"
    rf"((?:{_TASK_ID}\b(?:[-–,&+/ ]|and|y|et|e){{0,6}})+)"
)
_RANGE = re.compile(rf"({_TASK_ID})(?: ?[-–] ?({_TASK_ID}))?")
_CHECKPOINT = re.compile(r"\W*(?:final )?checkpoint(?: final)?\W*?(?:$|[0-9]* ?[-–—:] )", re.IGNORECASE)
_ONLY_CHECKS = re.compile(
    r"(?:verify|confirm|manual(?:ly)? (?:test|verif)\w*|run\b.{0,60}(?:tests?|linters?|lint|checks?|validat\w+))\b",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\W*_?(?:Requirements|Validates):")
_TAG = re.compile(r"#[^\W\d][\w-]*|@\w[\w.-]*|~[0-9]+[a-z]")


# Finding the lists, and telling the dialects apart.


def lists_in(folder: Path) -> dict[str, list[Path]]:
    """By dialect, given a project or any folder on the way to a list."""
    found: dict[str, list[Path]] = defaultdict(list)
    for name, dialect in DIALECTS.items():
        patterns = [file.split("/", cut)[-1] for file in dialect.files for cut in range(file.count("/") + 1)]
        for path in sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()}):
            if _is_of(name, path):
                found[name].append(path)
    return dict(found)


def _is_of(dialect: str, path: Path) -> bool:
    if dialect != RALPH:
        return (_dialect_by_place(path) or TODO) == dialect
    try:
        return "passes" in read_text(path)
    except InputError:
        return True  # If it is asked for, reading it says what is wrong.


def _dialect_by_place(path: Path) -> str | None:
    tools = (name for name in DIALECTS if name not in (RALPH, TODO))
    return next((name for name in tools if any(map(path.resolve().match, DIALECTS[name].files))), None)


def dialect_of(page: Page, path: Path) -> str:
    if placed := _dialect_by_place(path):
        return placed
    outer = [box for box in page.boxes if box.parent is None]
    numbers = [found["number"] for box in outer if (found := _NUMBER.match(box.text))]
    if 2 * len(numbers) <= len(outer):
        return TODO
    if numbers[0].startswith("T"):
        return "speckit"
    return "openspec" if all("." in number for number in numbers) else "kiro"


def _from_the_root(path: Path) -> Path | None:
    """A path as every clone knows it."""
    root = next((folder for folder in path.resolve().parents if (folder / ".git").exists()), None)
    return root and path.resolve().relative_to(root)


def _scope(path: Path, dialect: str) -> str:
    """What keeps a list's ids apart from those of the next, which counts from 1 too."""
    known = _from_the_root(path)
    if str(path) == "-":
        name = ""
    elif dialect == TODO:
        name = "/".join(known.parent.parts) if known else ""
    elif path.name.lower() == "tasks.md":
        name = (known or path.resolve()).parent.name
    else:
        name = path.stem
    return composed(f"{name}/") if name else ""


def _documents(path: Path, dialect: str) -> str:
    """An agent sees only the repository, so what lies outside it goes by its name alone."""
    if str(path) == "-":
        return ""
    beside = [each for pattern in DIALECTS[dialect].documents for each in sorted(path.parent.glob(pattern))]
    names = [(_from_the_root(each) or each.relative_to(path.parent)).as_posix() for each in (path, *beside)]
    return f"This task is from `{names[0]}`." + "".join(f"\n- See also `{name}`." for name in names[1:20])


# From boxes to items.


@dataclass(eq=False)
class _Entry:
    box: Box
    text: str
    number: str = ""
    labels: list[str] = field(default_factory=list)
    is_optional: bool = False
    parent: "_Entry | None" = None
    children: list["_Entry"] = field(default_factory=list)
    details: list[int] = field(default_factory=list)

    @cached_property
    def short_text(self) -> str:
        return shorten(self.text, limits.TITLE)


class _List:
    """One file's items, as they are added to a source."""

    def __init__(self, page: Page, path: Path, source: Source) -> None:
        self.page, self.path, self.source = page, path, source
        self.scope = _scope(path, source.format)
        self._documents = _documents(path, source.format)
        self._marks = {**_MARKS, **DIALECTS[source.format].marks}
        self._seen: Counter[str] = Counter()

    def place(self, line: int) -> str:
        return f"{self.scope}line {line}"

    def add(self, entry: _Entry, name: str, title: str) -> Item:
        item = Item(self._unique(name), f"{self.path}, line {entry.box.line}", shorten(title, _TITLE_WIDTH))
        item.description = sectioned(self._text(entry), {"Plan": self._context(entry)})
        set_state(item, f"[{entry.box.mark or ' '}]", self.source, self._marks.get(entry.box.mark))
        is_struck_out = entry.text.startswith("~~") and entry.text.endswith("~~") and entry.text.count("~~") == 2
        if is_struck_out and not item.is_finished:
            item.state, item.standing = "struck out", "cancelled"
        self.source.items.append(item)
        return item

    def park(self, item: Item, state: str, why: str) -> None:
        if not item.is_finished:
            item.state, item.standing = state, "parked"
            self.source.losses.add(item.id, "readiness", why)

    def _unique(self, name: str) -> str:
        self._seen[name] += 1
        if self._seen[name] == 1:
            return self.scope + name
        later = f"{self.scope}{name}~{self._seen[name]}"
        self.source.losses.add(later, "an id that is used twice", "each arrives, the later with ~ and a number")
        return later

    def _text(self, entry: _Entry) -> str:
        details = textwrap.dedent("\n".join(self.page.lines[number].rstrip() for number in sorted(entry.details)))
        return composed(f"{entry.text}\n\n{details}".rstrip())

    def _context(self, entry: _Entry) -> str:
        parts = [self._documents]
        if entry.box.section.headings:
            parts.append(f"Under: {' > '.join(entry.box.section.headings)}")
        if entry.parent:
            parts.append(f"Part of: {entry.parent.short_text}")
        if entry.children:
            others = "".join(f"\n- {shorten(child.text, _TITLE_WIDTH)}" for child in entry.children)
            parts.append(f"Leave these, which are tasks of their own:{others}")
        return "\n\n".join(filter(None, parts))


def read_page(page: Page, path: Path, dialect: str, states: StateWords) -> Source:
    source = Source(dialect, states=states)
    at_most(_MOST_IN_A_LIST, page.boxes, str(path))
    listed = _List(page, path, source)
    for line in page.hidden_boxes:
        source.losses.add(listed.place(line), "a box in a code block or a comment", "it is taken for an example")
    if not page.boxes:
        why = "a task begins with - [ ]; if each bullet is one, import the file with --format todo"
        source.losses.add(listed.scope + path.name, "a list with no box", why)
    elif source.format == TODO:
        _add_todo(listed)
    else:
        _add_in_order(listed)
    return source


# A plain TODO.md: no ids and no order.


def _add_todo(listed: _List) -> None:
    made: dict[Box | None, tuple[_Entry, Item]] = {}
    for box in listed.page.boxes:
        parent, parent_item = made.get(box.parent, (None, None))
        entry = _Entry(box, box.text, parent=parent, details=box.details)
        title, tags = _without_tags(box.text)
        # Many parents have a child called "Write tests".
        name = f"{parent_item.title} / {title}" if parent_item else title
        item = listed.add(entry, shorten(name, limits.TITLE), title)
        item.parent = parent_item.id if parent_item else None
        for name, sign in (("labels", "#"), ("assignee", "@"), ("estimate", "~")):
            if values := [tag[1:] for tag in tags if tag.startswith(sign)]:
                item.fields[name] = ", ".join(values)
        for heading in box.section.headings:
            _apply_heading(heading, item, listed)
        made[box] = entry, item
    for line in listed.page.plain_bullets:
        listed.source.losses.add(listed.place(line), "a bullet with no box", "a task is a line that begins with - [ ]")


def _without_tags(text: str) -> tuple[str, list[str]]:
    words = text.split(" ")
    end = len(words)
    while end > 1 and _TAG.fullmatch(words[end - 1]):
        end -= 1
    return " ".join(words[:end]), words[end:]


def _apply_heading(heading: str, item: Item, listed: _List) -> None:
    """A heading is a topic, an urgency or a state. A box that is open under "Done" may be either."""
    urgency = re.sub(r"(?i)\bpriority\b", "", heading).strip()
    if is_priority(urgency):
        item.fields["priority"] = urgency
    if standing_of(heading, listed.source) in ("done", "cancelled", "parked", "blocked"):
        listed.park(item, heading, f"its box is open under the heading {shorten(heading)!r}, so it arrives parked")


# Lists whose tasks are numbered, and are done in order.


def _add_in_order(listed: _List) -> None:
    entries = _entries(listed.page)
    waves = _waves(listed)
    numbered_sections = {entry.box.section for entry in entries if entry.number}
    items: dict[_Entry, Item] = {}
    aside = set()
    for entry in entries:
        name = entry.number or entry.short_text
        if what := _other_than_work(entry, waves, listed.page):
            listed.source.leave_out(listed.scope + name, what)
            continue
        item = items[entry] = listed.add(entry, name, entry.text)
        if stories := [label for label in entry.labels if label != "P"]:
            item.fields["labels"] = ", ".join(stories)
        if entry.is_optional:
            listed.park(item, "optional", "the task is optional, so it arrives parked, and nothing waits for it")
            aside.add(item.id)
        elif numbered_sections and entry.box.section not in numbered_sections:
            listed.park(item, "unnumbered", "its box stands apart from the numbered tasks, so it arrives parked")
            aside.add(item.id)
        elif _ONLY_CHECKS.match(entry.text) and not item.is_finished:
            listed.source.losses.add(item.id, "the wait for a check", "it may change no file, so nothing waits for it")
            aside.add(item.id)
    steps = _steps_of_waves(items, waves) if waves else _steps_of_neighbours(items)
    _chain(steps, aside, str(listed.path))
    _add_stated(items, listed)


def _entries(page: Page) -> list[_Entry]:
    """Inside a task, a box with no number only describes it."""
    entries = []
    owners: dict[Box | None, _Entry] = {}
    by_number: dict[str, _Entry] = {}
    for box in page.boxes:
        entry = _entry(box)
        owner = owners.get(box.parent)
        if owner and not entry.number:
            owners[box] = owner
            owner.details += [box.line, *box.details]
        elif entry.number or box.mark != "P":  # Spec Kit's legend begins with "- [P]".
            owners[box] = by_number[entry.number] = entry
            outer = entry.number.rpartition(".")[0]
            entry.parent = owner or (by_number.get(outer) if outer else None)
            if entry.parent:
                entry.parent.children.append(entry)
                entry.is_optional |= entry.parent.is_optional
            entries.append(entry)
    return entries


def _entry(box: Box) -> _Entry:
    entry = _Entry(box, box.text, is_optional=box.is_starred, details=list(box.details))
    if found := _NUMBER.match(box.text):
        entry.number, entry.text = found["number"], box.text[found.end() :]
        entry.is_optional |= bool(found["star"])
        if found["bold"] and not found["closed"]:
            entry.text = entry.text.replace("**", "", 1)
    end = 0
    while label := _LABEL.match(entry.text, end):
        entry.labels.append(label[1])
        end = label.end()
    entry.text = entry.text[end:] or box.text
    return entry


def _other_than_work(entry: _Entry, waves: Mapping[str, int], page: Page) -> str | None:
    """A task that changes no file could never land, and all after it would wait for good."""
    if _CHECKPOINT.match(entry.text):
        return "a checkpoint"
    has_work_below = any(not child.is_optional for child in entry.children)
    has_own_work = any(not _REFERENCE.match(page.lines[number]) for number in entry.details)
    if has_work_below and not has_own_work and entry.number not in waves:
        return "a box that only groups others"
    return None


def _waves(listed: _List) -> dict[str, int]:
    """Kiro's own order, as each task's wave."""
    for block in listed.page.code_blocks:
        if '"waves"' not in block:
            continue
        with suppress(ValueError, RecursionError, InputError):
            waves = SourceRecord(json_settings(block), "").parts("waves")
            return {number: place for place, wave in enumerate(waves) for number in wave.texts("tasks")}
        listed.source.losses.add(
            listed.scope + listed.path.name, "the waves", "they cannot be read, so file order counts"
        )
    return {}


def _steps_of_waves(items: Mapping[_Entry, Item], waves: Mapping[str, int]) -> list[list[Item]]:
    """A task that no wave names is a step of its own, after all that stands above it."""
    steps: dict[tuple[int, int], list[Item]] = defaultdict(list)
    latest = -1
    for entry, item in items.items():
        if entry.number in waves:
            latest = max(latest, waves[entry.number])
            steps[waves[entry.number], 0].append(item)
        else:
            steps[latest, entry.box.line].append(item)
    return [steps[key] for key in sorted(steps)]


def _steps_of_neighbours(items: Mapping[_Entry, Item]) -> list[list[Item]]:
    """Neighbours that are marked [P] under one heading form one step, and any other task its own."""
    steps: list[list[Item]] = []
    previous = None
    for entry, item in items.items():
        group = entry.box.section if "P" in entry.labels else None
        if group is None or group != previous:
            steps.append([])
        steps[-1].append(item)
        previous = group
    return steps


def _chain(steps: Iterable[list[Item]], aside: set[str], name: str) -> None:
    """Each step waits for the last one that has work left. Nothing waits for the tasks that are set aside."""
    ahead: list[str] = []
    waits = 0
    for step in steps:
        unfinished = [item for item in step if not item.is_finished]
        waits += len(unfinished) * len(ahead)
        _check_waits(waits, name)
        for item in unfinished:
            item.implied += ahead
        ahead = [item.id for item in unfinished if item.id not in aside] or ahead


def _add_stated(items: Mapping[_Entry, Item], listed: _List) -> None:
    """As in "(depends on T001, T004-T006)"."""
    numbers = [entry.number for entry in items if entry.number]
    places = {number: place for place, number in enumerate(numbers)}
    waits = 0
    for entry, item in items.items():
        for first, last in _stated_ranges(entry, listed.page):
            named = [first, last or first]
            if first in places and last in places:
                named += numbers[places[first] : places[last]]
            waits += len(named)
            _check_waits(waits, str(listed.path))
            item.depends_on += [listed.scope + number for number in named if number != entry.number]


def _stated_ranges(entry: _Entry, page: Page) -> Iterator[tuple[str, str]]:
    for line in (entry.text, *(page.lines[number] for number in entry.details)):
        for stated in _STATED.findall(line):
            yield from _RANGE.findall(stated)


def _check_waits(waits: int, name: str) -> None:
    limits.check_size(f"dependencies in {name}", range(waits), _MOST_WAITS, "split it into several files")


# Ralph's `prd.json`.


def is_ralph(value: Any) -> bool:
    """Other documents share the file's name, and some have stories too."""
    fields = {field_name(name): given for name, given in value.items()} if isinstance(value, dict) else {}
    stories = fields.get("user_stories") or fields.get("stories")
    if "tasks" in fields or not isinstance(stories, list):
        return False
    return any(isinstance(story, dict) and "passes" in map(field_name, story) for story in stories)


def read_ralph(document: SourceRecord, states: StateWords) -> Source:
    source = Source(RALPH, states=states)
    branch = document.line("branch_name").removeprefix("ralph/")
    scope = f"{branch}/" if branch else ""
    plan = shorten(document.text("description"), _LONGEST_PLAN)
    ranked = []
    stories = document.parts("user_stories" if document.get("user_stories") else "stories")
    for story in at_most(_MOST_IN_A_LIST, stories, document.place):
        criteria = "\n".join(f"- {each}" for each in story.texts("acceptance_criteria"))
        sections = {"Acceptance criteria": criteria, "Notes": "\n".join(story.texts("notes")), "Plan": plan}
        title = story.line("title")
        item = Item(scope + story.id(), story.place, title, sectioned(story.text("description") or title, sections))
        passes = story.line("passes").lower()
        set_state(item, {"true": "done", "false": ""}.get(passes, passes), source)
        item.depends_on = [scope + other for other in (*story.texts("depends_on"), *story.texts("dependencies"))]
        ranked.append((_rank(story, item, source), item))
        story.report_rest(item.id, source.losses)
    source.items = [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
    _chain(([item] for item in source.items), set(), document.place)
    return source


def _rank(story: SourceRecord, item: Item, source: Source) -> float:
    """Ralph's priority is a place in the order, and no urgency."""
    priority = story.line("priority")
    if found := re.fullmatch(r"[Pp]?(-?[0-9]{1,9}(?:\.[0-9]+)?)", priority):
        return float(found[1])
    if priority:
        source.losses.add(item.id, f"the priority {priority!r}", "it is no number, so the story comes last")
    return float("inf")
