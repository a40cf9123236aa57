"""The words that tools and people use for a task's state and risk."""

import re
import unicodedata
from collections.abc import Mapping

from gitledger.errors import InputError
from gitledger.format.models import RISKS, Impact, Risk
from gitledger.importers.items import Item, Losses, Source, Standing, StateWords

_WORDS: dict[Standing, str] = {
    "open": "open, to do, pending, new, backlog, draft, ready, analyzing, not started, planned, reopened, triage, "
    "selected for development, 未着手, 未対応, 新規",
    "started": "in progress, doing, started, wip, active, hooked, implementing, review, reviewing, in review, "
    "testing, code review, in development, 進行中, 対応中, 作業中, 処理中, レビュー中",
    "blocked": "blocked, waiting",
    "parked": "parked, deferred, on hold, hold, paused, postponed, later, someday, icebox, failed, "
    "awaiting github sync, 保留",
    "done": "done, closed, complete, completed, finished, resolved, fixed, merged, deploying, deployed, shipped, "
    "released, 完了, 済, 済み, 対応済み",
    "cancelled": "cancelled, canceled, won't do, won't fix, rejected, duplicate, dropped, abandoned, obsolete, "
    "not planned, will not do, declined, invalid, archived, 中止, 却下, キャンセル",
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


_STANDINGS = {word(each): standing for standing, words in _WORDS.items() for each in words.split(",")}


_UNDONE = "cannot reproduce, incomplete, not a bug, not a problem, works as designed, works for me, out of scope"
_RESOLUTIONS: dict[str, Standing] = {word(each): "cancelled" for each in _UNDONE.split(",")}
_RESOLUTIONS["unresolved"] = "open"


def state_words(given: Mapping[str, str]) -> StateWords:
    words = {}
    for typed, meaning in given.items():
        if word(meaning) not in _STANDINGS:
            hint = f"give --state WORD=STATE, where STATE is one of {', '.join(_WORDS)}"
            raise InputError("bad_state", f"{typed!r} cannot mean {meaning!r}, which is no state", hint)
        words[_key(typed)] = _STANDINGS[word(meaning)]
    return words


def _key(state: str) -> str:
    # "Done?" is a question, and a lone tick is no blank cell.
    return (word(state) or state.strip().rstrip("\ufe0f")) + "?" * ("?" in state)


def stated_standing(state: str, source: Source) -> Standing | None:
    return source.states.get(_key(state))


def standing_of(state: str, source: Source) -> Standing | None:
    return stated_standing(state, source) or (_STANDINGS.get(_key(state)) if state else "open")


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
