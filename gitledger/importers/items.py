"""What every reader makes of its format: items, and a list of what it could not carry."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeVar

from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.format.models import RISKS, GivenFile, Impact, Risk
from gitledger.system.jsonfile import field_name
from gitledger.system.textfile import composed
from gitledger.text import shorten

T = TypeVar("T")
Standing = Literal["open", "started", "blocked", "parked", "done", "cancelled"]
"""A source's state, in the terms that decide how a task arrives."""
StateWords = Mapping[str, Standing]
"""What the user says that a tracker's own words mean."""


@dataclass
class Item:
    id: str
    place: str
    """Where it stands in the source, for an error."""
    title: str
    description: str = ""
    state: str | None = None
    """As the source spells it."""
    standing: Standing = "open"
    issue: str | None = None
    files: list[str] = field(default_factory=list)
    depends_on: list[str] = field(default_factory=list)
    implied: list[str] = field(default_factory=list)
    """Dependencies that follow from its place in a hierarchy. They give way where they would close a cycle."""
    impact: Impact | None = None
    acceptance: tuple[GivenFile, ...] = ()
    fields: dict[str, str] = field(default_factory=dict)
    advisory: dict[str, object] = field(default_factory=dict)
    """The advisory fields of an exported task, as the file has them."""
    aliases: list[str] = field(default_factory=list)
    """Other ids under which an earlier import may have seen it."""
    identity: str | None = None
    """`FORMAT:ID`, for an exported task: it stays the same from ledger to ledger."""
    has_unique_id: bool = False
    """A tracker gave the id. One that merely counts may mean another task in another list."""
    parent: str | None = None
    needed_a_person: bool = False
    """Its risk is dropped, because it did not show that it had to be approved."""

    @property
    def is_finished(self) -> bool:
        return self.standing in ("done", "cancelled")


@dataclass(frozen=True)
class Loss:
    what: str
    why: str
    ids: tuple[str, ...]
    """The source's ids, or the places in it, to which this happened."""


class Losses:
    def __init__(self) -> None:
        self._ids: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, item: str, what: str, why: str = "a task has no place for it") -> None:
        self._ids.setdefault((shorten(what, 200), why), {})[item] = None

    def extend(self, other: "Losses") -> None:
        for loss, ids in other._ids.items():
            self._ids.setdefault(loss, {}).update(ids)

    def listed(self, without: Iterable[str] = ()) -> list[Loss]:
        skipped = set(without)
        kept = {loss: tuple(each for each in ids if each not in skipped) for loss, ids in self._ids.items()}
        return [Loss(what, why, ids) for (what, why), ids in kept.items() if ids]


@dataclass
class Source:
    format: str
    items: list[Item] = field(default_factory=list)
    losses: Losses = field(default_factory=Losses)
    tracker: str | None = None
    """Whose issue numbers the items carry, where the source says so: `OWNER/NAME`, or `git`."""
    states: StateWords = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    """The ids of records that are no work. Nothing waits for them."""

    def add(self, other: "Source") -> None:
        self.items += other.items
        self.left_out |= other.left_out
        self.losses.extend(other.losses)

    def leave_out(self, name: str, what: str) -> None:
        self.left_out.add(name)
        self.losses.add(name, what, "it is no work to do")


def at_most(most: int, records: Iterable[T], name: str) -> list[T]:
    """Stop reading a file that is far past the limit. The exact count comes later, of the tasks that are new."""
    taken = list(islice(records, most + 1))
    if len(taken) > most:
        message = f"{name} has more than {most:,} records; the limit is {limits.TASKS_PER_EVENT:,} new tasks at once"
        raise InputError("too_large", message, "split them into several files")
    return taken


def one_line(text: str) -> str:
    return composed(re.sub(r"[ \t\r\n\xa0]+", " ", text).strip())


def sectioned(description: str, sections: dict[str, str]) -> str:
    """One description from the several texts that other tools keep."""
    parts = [description, *(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)]
    return "\n\n".join(filter(None, parts))


# Reading the fields of one record, so that none is dropped unnoticed.


class SourceRecord:
    """Names are matched in any letter case. A field counts as carried once it has been asked for."""

    def __init__(self, value: Any, place: str) -> None:
        self.place = place
        if not isinstance(value, dict):
            raise self.fault(f"expected named fields, found {shorten(repr(value), 30)}")
        self._values = {field_name(str(name)): given for name, given in value.items()}
        self._unread = {field_name(str(name)): str(name) for name in value}
        if len(self._values) < len(value):
            raise self.fault("a field is given twice, in two spellings")

    def fault(self, problem: str) -> InputError:
        return InputError("bad_record", f"{self.place}: {problem}", "mend it; nothing was imported")

    def has(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str) -> Any:
        self._unread.pop(name, None)
        return self._values.get(name)

    def text(self, name: str) -> str:
        return self._as_text(name, self.get(name))

    def line(self, name: str) -> str:
        return one_line(self.text(name))

    def id(self) -> str:
        if not (found := self.line("id")):
            raise self.fault("it has no id")
        return found

    def flag(self, name: str) -> bool:
        return self.text(name).lower() in ("true", "yes", "1")

    def count(self, name: str) -> int | None:
        text = self.text(name)
        if text and not re.fullmatch(r"[0-9]{1,9}", text):
            raise self.fault(f"{name} must be a whole number, not {shorten(text, 30)!r}")
        return int(text) if text else None

    def values(self, name: str) -> list[Any]:
        """A list. One value stands for a list of one."""
        given = self.get(name)
        return [each for each in (given if isinstance(given, list) else [given]) if each is not None and each != ""]

    def texts(self, name: str) -> list[str]:
        """Inside a list, NaN stands where something was lost, and must be reported rather than skipped."""
        listed = ["NaN" if each != each and isinstance(self.get(name), list) else each for each in self.values(name)]
        return [text for each in listed if (text := self._as_text(name, each))]

    def part(self, name: str) -> "SourceRecord":
        return SourceRecord(self.get(name) or {}, f"{self.place}, {name}")

    def parts(self, name: str) -> Iterator["SourceRecord"]:
        for number, each in enumerate(self.values(name), 1):
            yield SourceRecord(each, f"{self.place}, item {number} of {name}")

    def keep(self, *names: str) -> dict[str, str]:
        """The named fields as text, for a task's origin. One that is no text stays unread."""
        plain = [name for name in names if all(map(_is_scalar, _listed(self._values.get(name))))]
        return {name: text for name in plain if (text := ", ".join(self.texts(name)))}

    def skip(self, *names: str) -> None:
        """These say nothing that the other fields do not."""
        for name in names:
            self.get(name)

    def report_rest(self, item: str, losses: Losses) -> None:
        for name, spelling in self._unread.items():
            if self._values[name] not in (None, "", [], {}, False):
                losses.add(item, spelling)

    def _as_text(self, name: str, given: Any) -> str:
        if not _is_scalar(given):
            raise self.fault(f"{name} must be text, not {shorten(repr(given), 30)}")
        if isinstance(given, float):
            # Data frames write a missing value as NaN, and the other numbers of its column with a point.
            if math.isnan(given):
                return ""
            return str(int(given) if given.is_integer() else given)
        return "" if given is None else composed(str(given).strip())


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _is_scalar(given: Any) -> bool:
    return not isinstance(given, list | dict)


# The words that tools and people use for a task's state and risk.

_STATE_WORDS: dict[Standing, str] = {
    "open": "open, to do, pending, new, backlog, draft, ready, analyzing, not started, planned, reopened, triage, "
    "selected for development, 未着手, 未対応, 新規, "
    "por hacer, tareas por hacer, pendiente, abierta, abierto, reabierta, à faire, a faire, ouvert, rouvert, "
    "a fazer, para fazer, tarefas pendentes, itens pendentes, aberto, reaberto, zu erledigen, offen, aufgaben",
    "started": "in progress, doing, started, wip, active, hooked, implementing, review, reviewing, in review, "
    "testing, code review, in development, 進行中, 対応中, 作業中, 処理中, レビュー中, "
    "en curso, en progreso, en revisión, en cours, revue en cours, em andamento, em progresso, em análise, "
    "in arbeit, in bearbeitung, wird ausgeführt",
    "blocked": "blocked, waiting, bloqueada, bloqueado, bloqué, blockiert",
    "parked": "parked, deferred, on hold, hold, paused, postponed, later, someday, icebox, failed, "
    "awaiting github sync, 保留",
    "done": "done, closed, complete, completed, finished, resolved, fixed, merged, deploying, deployed, shipped, "
    "released, 完了, 済, 済み, 対応済み, "
    "finalizada, finalizado, listo, hecho, terminado, cerrada, cerrado, resuelta, resuelto, terminé, terminé(e), "
    "fini, fermé, fermée, résolu, concluído, concluída, itens concluídos, feito, fechado, resolvido, "
    "erledigt, fertig, geschlossen, gelöst, behoben",
    "cancelled": "cancelled, canceled, won't do, won't fix, rejected, duplicate, dropped, abandoned, obsolete, "
    "not planned, will not do, declined, invalid, archived, 中止, 却下, キャンセル, "
    "cancelada, cancelado, duplicada, duplicado, no se hará, rechazada, annulé, doublon, ne sera pas fait, "
    "rejeté, não vai ser feito, não será feito, abgebrochen, abgelehnt, duplikat, wird nicht gemacht",
}
_RISKS: dict[str, Risk] = {risk.lower(): risk for risk in RISKS} | {
    "med": "MEDIUM",
    "低": "LOW",
    "中": "MEDIUM",
    "高": "HIGH",
}


def word(typed: str) -> str:
    """A keyword without its letter case, width, spaces, punctuation and emoji."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", typed).casefold())


_STANDINGS = {word(each): standing for standing, words in _STATE_WORDS.items() for each in words.split(",")}


_UNDONE = "cannot reproduce, incomplete, not a bug, not a problem, works as designed, works for me, out of scope"
_RESOLUTIONS: dict[str, Standing] = {word(each): "cancelled" for each in _UNDONE.split(",")}
_UNRESOLVED = "unresolved, sin resolver, non résolu, não resolvido, nicht erledigt, ungelöst"
_RESOLUTIONS |= {word(each): "open" for each in _UNRESOLVED.split(",")}


def state_words(given: Mapping[str, str]) -> StateWords:
    words = {}
    for typed, meaning in given.items():
        if word(meaning) not in _STANDINGS:
            hint = f"give --state WORD=STATE, where STATE is one of {', '.join(_STATE_WORDS)}"
            raise InputError("bad_state", f"{typed!r} cannot mean {meaning!r}, which is no state", hint)
        words[_key(typed)] = _STANDINGS[word(meaning)]
    return words


def _key(state: str) -> str:
    # "Done?" is a question, and a lone tick is no blank cell.
    return (word(state) or state.strip().rstrip("\ufe0f")) + "?" * ("?" in state)


def stated_standing(state: str, source: Source) -> Standing | None:
    return source.states.get(_key(state))


def standing_of(state: str, source: Source) -> Standing | None:
    return stated_standing(state, source) or (_usual_standing(state) if state else "open")


def _usual_standing(state: str) -> Standing | None:
    """Boards have a "Sprint 3 Backlog". One that says more, as "Backlog (done)" does, stays unknown."""
    if "backlog" in word(state) and "?" not in state:
        words = [word(each) for each in re.split(r"[\W_]+", state[: limits.NAME])]
        phrases = ("".join(words[start : start + length]) for start in range(len(words)) for length in (1, 2, 3))
        meanings = set(filter(None, map(_STANDINGS.get, phrases)))
        if "open" in meanings and meanings <= {"open", "started"}:
            return "open"
    return _STANDINGS.get(_key(state))


def resolution_of(resolution: str, source: Source) -> Standing | None:
    return standing_of(resolution, source) or _RESOLUTIONS.get(word(resolution))


def set_state(item: Item, state: str, source: Source, fallback: Standing | None = None) -> None:
    """A word that we do not know may mean finished or not, so nobody should start the task or build on it."""
    standing = standing_of(state, source) or fallback
    if standing is None:
        why = "its meaning is not known, so the task arrives parked; --state WORD=STATE gives it one"
        source.losses.add(item.id, f"the state {state!r}", why)
    item.state, item.standing = state or None, standing or "parked"


def set_archived(item: Item, source: Source) -> None:
    """Trackers archive what is finished too, and that stays as it is."""
    if not item.is_finished:
        source.losses.add(item.id, "an open state", "the task is archived, so it arrives cancelled")
        item.state, item.standing = "archived", "cancelled"


def set_risk(item: Item, risk: str, symbols: int | None, losses: Losses) -> None:
    """Whoever computed it there, here it is only stated."""
    if word(risk) in _RISKS:
        item.impact = Impact(_RISKS[word(risk)], "stated", symbols)
    elif risk:
        losses.add(item.id, f"the risk {risk!r}", f"it is none of {', '.join(RISKS)}")


def drop_approval(item: Item, losses: Losses, *, given: bool, required: bool) -> None:
    """Gate 3 asks anew for a HIGH risk. A lower one that needed a person must not open the gate by being imported."""
    if given:
        losses.add(item.id, "approval", "a person must give it in this ledger")
    if required and item.impact and item.impact.risk in ("LOW", "MEDIUM") and not item.is_finished:
        item.impact, item.needed_a_person = None, True
        losses.add(item.id, "impact", "it needed a person's approval, so the task cannot start without one")


# Other tools' priorities, on our scale from 0, the most urgent, to 4.

_PRIORITY_WORDS = (
    "highest, urgent, critical, blocker, immediate, 最高, 緊急, "
    "más alta, la plus élevée, mais alta, höchste, sehr hoch",
    "high, 高, alta, élevée, haute, hoch",
    "medium, med, normal, major, no priority, none, 中, 通常, media, moyenne, média, mittel",
    "low, minor, 低, baja, basse, faible, baixa, niedrig",
    "lowest, trivial, 最低, más baja, la plus basse, mais baixa, niedrigste, sehr niedrig",
)
_LEVELS = {word(each): level for level, words in enumerate(_PRIORITY_WORDS) for each in words.split(",")}
_LOWEST = len(_PRIORITY_WORDS) - 1


def is_priority(typed: str) -> bool:
    return word(typed) in _LEVELS or bool(re.fullmatch("p[0-4]", word(typed)))


def priority_of(item: Item, losses: Losses) -> int | None:
    typed = item.fields.get("priority", "")
    if numbered := re.match(r"[^\w-]*[Pp]?([0-9]{1,9})(?![.,][0-9]*[1-9])", unicodedata.normalize("NFKC", typed)):
        if int(numbered[1]) > _LOWEST:
            losses.add(item.id, f"the priority {typed!r}", f"it arrives as {_LOWEST}, the lowest")
        return min(int(numbered[1]), _LOWEST)
    if typed and word(typed) not in _LEVELS:
        losses.add(item.id, f"the priority {typed!r}", "its meaning is not known, so the task has the default")
    return _LEVELS.get(word(typed))


# What follows from one task being part of another, in every format.


def arrange(source: Source) -> None:
    """A parent waits for its children. They wait for what it waits for, and are set aside with it."""
    children: dict[str, list[Item]] = defaultdict(list)
    known = {item.id for item in source.items} | source.left_out
    for item in source.items:
        if item.parent is None:
            continue
        item.fields["parent"] = item.parent
        children[item.parent].append(item)
        if item.parent not in known and not item.is_finished:
            source.losses.add(item.id, "a parent", "it is not in the source, and is only noted in the task's origin")
    for parent in source.items:
        if parent.standing == "done" or parent.id not in children:
            continue
        _hand_down(parent, _descendants(parent, children), source)
        if not parent.is_finished:
            parent.implied += [child.id for child in children[parent.id] if child.standing != "cancelled"]


def park_with_parent(child: Item, parent: Item, source: Source) -> None:
    if not child.is_finished and child.standing != "parked":
        child.standing = "parked"
        source.losses.add(child.id, "an open child's state", f"its parent is {parent.standing}, so it arrives parked")


def _hand_down(parent: Item, family: list[Item], source: Source) -> None:
    # A parent that waits for its own children does not make them wait for each other.
    names = {child.id for child in family}
    blockers = [name for name in parent.depends_on if name not in names]
    for child in family:
        if not child.is_finished:
            child.implied += blockers
        if parent.standing in ("parked", "cancelled"):
            park_with_parent(child, parent, source)


def _descendants(parent: Item, children: dict[str, list[Item]]) -> list[Item]:
    found = list(children[parent.id])
    seen = {parent.id}
    for child in found:
        if child.id not in seen:
            seen.add(child.id)
            found += children.get(child.id, ())
    return [child for child in found if child is not parent]
