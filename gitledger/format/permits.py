"""Which paths a branch may change. The hooks, CI and gates 6 and 7 all ask here."""

from collections.abc import Iterable
from typing import NamedTuple

from gitledger.errors import Refused
from gitledger.format.leases import Leases
from gitledger.format.models import Holding
from gitledger.format.paths import as_lock, index_of, literal
from gitledger.format.state import State
from gitledger.wording import refusals


class Trespass(NamedTuple):
    path: str
    holder: Holding | None
    """`None` when nobody locked the path."""


def trespasses(state: State, task: str | None, changed: Iterable[str]) -> list[Trespass]:
    """The changed paths that another task holds; and, for a task's branch, those that it has not locked."""
    shared = index_of(state.policy.shared_paths)
    held = state.holding(task) if task else None
    own = index_of(held.files + held.freed if held else ())
    found = []
    for path in sorted(changed):
        if own.covers(path) or state.never_locked.covers(path):
            continue
        others = [holding for holding in state.lock_index.owners_in_the_way(literal(path)) if holding.task != task]
        if others:
            found.append(Trespass(path, others[0]))
        elif task and not shared.covers(path):
            found.append(Trespass(path, None))
    return found


def trespass_refusal(subject: str, task: str | None, found: list[Trespass], leases: Leases, gate: int) -> Refused:
    conflicts = [leases.conflict(path, holder) for path, holder in found if holder]
    unlocked = [path for path, holder in found if not holder]
    paths = [path for path, _ in found]
    return Refused(
        "lock_conflict" if conflicts else "path_not_locked",
        *refusals.trespass(subject, task, paths, [as_lock(path) for path in unlocked], any_held=bool(conflicts)),
        gate=gate,
        details={"conflicts": conflicts, "unlocked": unlocked, "paths": paths},
        rows=[leases.row(path, holder) if holder else [path, "not locked"] for path, holder in found],
    )
