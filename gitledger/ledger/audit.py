"""`verify`: everything that is wrong with the arbiter's ledger."""

import re
from dataclasses import dataclass

from gitledger.errors import InputError
from gitledger.format.events import Repair
from gitledger.format.state import REPAIRS
from gitledger.git import history
from gitledger.ledger.location import no_ledger
from gitledger.ledger.replay import Problem, Progress, Replay
from gitledger.ledger.replica import Replica


@dataclass(frozen=True)
class Audit:
    tip: str | None
    known: str | None
    """The tip that this clone had seen before."""
    divergence: Problem | None
    replay: Replay | None

    @property
    def problems(self) -> list[Problem]:
        return [*filter(None, [self.divergence]), *(self.replay.problems if self.replay else ())]

    @property
    def repairs(self) -> list[Repair]:
        good = self.replay.good if self.replay else None
        found = good.tree.under(REPAIRS, Repair).values() if good else ()
        return sorted(found, key=lambda repair: repair.counters.seq)


def audit(
    replica: Replica, *, full: bool = False, offline: bool = False, expect: str | None = None, progress: Progress = iter
) -> Audit:
    """`expect` is a commit that the ledger is known to have had, for a clone that has no memory of its own."""
    location = replica.location
    expect = expect if expect is None else expect.strip().lower()
    if expect is not None and not re.fullmatch("[0-9a-f]{40}", expect):
        raise InputError(
            "bad_commit", "the last verified tip must be a full commit id", "use the tip that verify printed"
        )
    with replica.sole_access():
        refs = replica.repository.refs(location.known_ref, location.audited_ref) if offline else replica.fetch()
    known = refs.get(location.known_ref)
    tip = known if offline else refs.get(location.fetched_ref)
    divergence = replica.divergence(known, tip) or _lacks(replica, tip, expect)
    if tip is None:
        if divergence is None:
            raise no_ledger(f"{location.arbiter.label} has no ledger at {location.ref} yet")
        return Audit(None, known, divergence, None)
    found = Audit(
        tip, known, divergence, replica.audit(tip, None if full else refs.get(location.audited_ref), progress)
    )
    if not found.problems:
        with replica.sole_access():
            unmoved = replica.repository.refs(location.known_ref).get(location.known_ref) == known
            replica.set_refs({location.audited_ref: tip} | ({location.known_ref: tip} if unmoved else {}))
    return found


def _lacks(replica: Replica, tip: str | None, expect: str | None) -> Problem | None:
    if expect is None or (tip and history.is_ancestor(replica.repository, expect, tip)):
        return None
    code, fate = ("ledger_rewound", "was rewound or replaced") if tip else ("ledger_vanished", "is gone")
    return Problem(expect, code, f"the ledger {fate}: it no longer holds {expect[:12]}, which was verified before")
