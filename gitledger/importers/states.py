"""The words that tools and people use for a task's state and risk."""

import re
import unicodedata

from gitledger.format.models import RISKS, Impact, Risk
from gitledger.importers.items import Item, Losses, Standing

_WORDS: dict[Standing, str] = {
    "open": "open, to do, pending, new, backlog, draft, ready, analyzing, not started, planned, reopened, triage, "
    "selected for development, 未着手, 未対応, 新規",
    "started": "in progress, doing, started, wip, active, hooked, implementing, review, reviewing, in review, "
    "testing, 進行中, 対応中, 作業中, 処理中, レビュー中",
    "blocked": "blocked, waiting",
    "parked": "parked, deferred, on hold, hold, paused, postponed, later, someday, icebox, failed, "
    "awaiting github sync, 保留",
    "done": "done, closed, complete, completed, finished, resolved, fixed, merged, deploying, deployed, shipped, "
    "released, 完了, 済, 済み, 対応済み",
    "cancelled": "cancelled, canceled, won't do, won't fix, rejected, duplicate, dropped, abandoned, obsolete, "
    "not planned, 中止, 却下, キャンセル",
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


def standing_of(state: str) -> Standing | None:
    # "Done?" is a question, and a lone tick is no blank cell.
    return None if "?" in state else _STANDINGS.get(word(state)) if state else "open"


def set_state(item: Item, state: str, losses: Losses) -> None:
    """A word that we do not know may mean finished or not, so nobody should start the task or build on it."""
    standing = standing_of(state)
    if standing is None:
        losses.add(item.id, f"the state {state!r}", "its meaning is not known, so the task arrives parked")
    item.state, item.standing = state or None, standing or "parked"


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
        item.impact = None
        losses.add(item.id, "impact", "it needed a person's approval, so the task waits at gate 3")
