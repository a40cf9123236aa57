"""Judging a whole ledger: for `verify`, and for the pre-receive hook."""

import re
from dataclasses import dataclass

from gitledger.errors import InputError, Refused
from gitledger.format.events import Repair
from gitledger.format.state import REPAIRS
from gitledger.git import history
from gitledger.git.objects import ObjectStore, read_commit
from gitledger.git.repository import Repository
from gitledger.ledger.location import DEFAULT_REF, full_ref, no_ledger
from gitledger.ledger.replay import Problem, Progress, Replay, replay
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Revision
from gitledger.ledger.tree import Damaged


@dataclass(frozen=True)
class Audit:
    tip: str | None
    known: str | None
    """The tip that this clone had seen before."""
    divergence: Problem | None
    replay: Replay | None

    @property
    def problems(self) -> list[Problem]:
        found = [self.divergence] if self.divergence else []
        if self.replay:
            found += self.replay.problems
        return found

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
    if expect is not None:
        expect = _commit_id(expect)
    with replica.sole_access():
        refs = replica.repository.refs(location.known_ref, location.audited_ref) if offline else replica.fetch()
    known = refs.get(location.known_ref)
    tip = known if offline else refs.get(location.fetched_ref)
    divergence = replica.divergence(known, tip) or _lacks(replica, tip, expect)
    if tip is None:
        if divergence is None:
            raise no_ledger(f"{location.arbiter.label} has no ledger at {location.ref} yet")
        return Audit(None, known, divergence, None)
    audited = None if full else refs.get(location.audited_ref)
    found = Audit(tip, known, divergence, replica.audit(tip, audited, progress))
    if not found.problems:
        with replica.sole_access():
            moves = {location.audited_ref: tip}
            if replica.repository.refs(location.known_ref).get(location.known_ref) == known:
                moves[location.known_ref] = tip
            replica.set_refs(moves)
    return found


def _commit_id(typed: str) -> str:
    commit = typed.strip().lower()
    if not re.fullmatch("[0-9a-f]{40}", commit):
        message = "the last verified tip must be a full commit id"
        raise InputError("bad_commit", message, "use the tip that verify printed")
    return commit


def _lacks(replica: Replica, tip: str | None, expect: str | None) -> Problem | None:
    if expect is None or (tip and history.is_ancestor(replica.repository, expect, tip)):
        return None
    code, fate = ("ledger_rewound", "was rewound or replaced") if tip else ("ledger_vanished", "is gone")
    return Problem(expect, code, f"the ledger {fate}: it no longer holds {expect[:12]}, which was verified before")


def check_received(repository: Repository, lines: str) -> None:
    """The one place where a bad push is prevented, not just detected. Each of the `lines` is `OLD NEW REF`."""
    ledger = full_ref(repository.config("polaris.ref") or DEFAULT_REF)
    for old, new, ref in (line.split(" ", 2) for line in lines.splitlines() if line):
        if ref == ledger:
            _check_update(repository, old if old.strip("0") else None, new if new.strip("0") else None)


def _check_update(repository: Repository, old: str | None, new: str | None) -> None:
    if new is None:
        raise Refused("ledger_deleted", "the ledger may not be deleted", "push without --mirror, --prune or --delete")
    if repository.commit_of(new) != new:
        raise Refused("ledger_damaged", f"{new} is not a commit", "change the ledger only with git polaris")
    if old and not history.is_ancestor(repository, old, new):
        raise Refused("ledger_rewound", "the ledger may not be rewound or replaced", "push without --mirror or --force")
    objects = ObjectStore(repository)
    if old and _sidelines(objects, repository, old, new):
        raise Refused("ledger_rewound", "the ledger must go on from its tip", "change the ledger only with git polaris")
    try:
        problems = replay(objects, new, Revision.at(objects, old) if old else None).problems
    except (Damaged, ValueError):
        # The old tip dates from before this hook, and is invalid. A repair of it must still get through.
        problems = replay(objects, new).problems
    if problems:
        commit, code, message = problems[0]
        raise Refused(code, f"commit {commit} is invalid: {message}", "change the ledger only with git polaris")


def _sidelines(objects: ObjectStore, repository: Repository, old: str, new: str) -> bool:
    """A repair that goes on from an earlier commit, with a valid tip as its second parent, is a rewind in disguise."""
    line = history.commits(repository, "--first-parent", new, f"^{old}")
    joins = read_commit(objects, line[-1]).parents[:1] if line else ()
    return joins not in ((), (old,)) and not replay(objects, old).problems
