"""This clone's copy of the ledger: fetching it, and accepting only what checks out."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from gitledger import lazy
from gitledger.errors import Failed, PolarisError
from gitledger.git import history
from gitledger.git.objects import CatFile, MissingObject, ObjectStore, Reader, require_sha1
from gitledger.git.remote import Update, despite_stale_locks
from gitledger.git.repository import pack_between, pack_if_due
from gitledger.ledger.location import LedgerLocation, no_ledger
from gitledger.ledger.snapshot import Revision, Snapshot, is_commit, known_snapshot, snapshot_from
from gitledger.ledger.tree import Damaged
from gitledger.system import files
from gitledger.system.filelock import locked

with lazy.imports():
    from gitledger.ledger import commits, replay

if TYPE_CHECKING:
    from gitledger.ledger.replay import Problem, Progress, Replay

FIRST_READ_EVENTS = 200
"""A new clone replays this many events, and takes the state before them on trust until `verify` runs."""
_TASKS_TO_PACK = 100
_KEPT_SECONDS = 120
_ALL_HISTORY = "--depth=2147483646"


class Replica:
    def __init__(self, location: LedgerLocation) -> None:
        self.location = location
        self.repository = location.repository
        self._latest: Revision | None = None
        self._cat_file: CatFile | None = None
        self._kept_since = time.monotonic()

    @cached_property
    def objects(self) -> ObjectStore:
        return ObjectStore(self.repository)

    @property
    def _reader(self) -> Reader:
        return self._cat_file or self.objects

    @contextmanager
    def reading_through_git(self) -> Iterator[None]:
        """Spare a short process pygit2's import, unless there is something to replay. Its snapshots end with this."""
        require_sha1(self.repository)
        with CatFile(self.repository) as self._cat_file:
            try:
                yield
            finally:
                self._cat_file = self._latest = None

    @property
    def email(self) -> str:
        return self.repository.config("user.email") or "polaris@localhost"

    def _forget_if_due(self) -> None:
        """A revision hands on each record that was ever decoded, and the store keeps packs that git has replaced."""
        if time.monotonic() - self._kept_since > _KEPT_SECONDS:
            self._kept_since, self._latest = time.monotonic(), None
            vars(self).pop("objects", None)

    def known(self) -> Snapshot | None:
        self._forget_if_due()
        self._latest = snapshot = known_snapshot(self.location, self._reader, self._latest)
        return snapshot

    def last_read(self) -> Revision | None:
        """Like `known`, but what this object has read before will do."""
        return self._latest or self.known()

    def last_snapshot(self) -> Snapshot | None:
        """The one that this object gave last, unless it has pushed since."""
        return self._latest if isinstance(self._latest, Snapshot) else None

    def refresh(self) -> Snapshot:
        """State that was current at some moment after this call began."""
        self._forget_if_due()
        note = self.location.home / "fetches.json"
        begun_before_us = files.read_note(note).get("begun")
        with self.sole_access():
            # While we waited, a neighbour may have begun and finished a fetch that is new enough.
            last = files.read_note(note)
            if last.get("begun") != begun_before_us:
                if last.get("ended") and (snapshot := self.known()):
                    return snapshot
                # Otherwise each of a queue of readers would wait out the whole time limit in turn.
                if last.get("timed_out") and last.get("timeout", 0) >= self.location.arbiter.timeout:
                    raise PolarisError.unpack(last["timed_out"])
            ours, began = {"begun": f"{time.time()}-{time.perf_counter_ns()}"}, time.monotonic()
            files.write_note(note, ours)
            try:
                refs = self.fetch()
            except Failed as failure:
                if time.monotonic() - began >= (timeout := self.location.arbiter.timeout):
                    files.write_note(note, {**ours, "timed_out": failure.pack(), "timeout": timeout})
                raise
            snapshot = self._accept(refs)
            files.write_note(note, {**ours, "ended": True})
            self._note_contact()
        pack_if_due(self.repository)
        return snapshot

    @contextmanager
    def sole_access(self) -> Iterator[None]:
        """Parallel fetches of one ref fail on its lock file, so the clone's processes take turns."""
        with locked(self.location.home / "refs.lock", max(300, 5 * self.location.arbiter.timeout)):
            yield

    def fetch(self, *options: str) -> dict[str, str]:
        """Download the arbiter's refs, unchecked, and return all of ours. Needs `sole_access`."""
        refs = self._fetch(*options)
        known, tip = refs.get(self.location.known_ref), refs.get(self.location.fetched_ref)
        if tip and tip != known and self.location.ref.startswith("refs/heads/"):
            self._complete(tip, first_time=known is None)
        return refs

    def divergence(self, known: str | None, tip: str | None) -> "Problem | None":
        """How the arbiter's ledger fails to contain all that this clone has seen."""
        where = self.location.arbiter.label
        if known is None or known == tip:
            return None
        if tip and not is_commit(self.objects, tip):
            message = f"the ledger's ref on {where} points at {tip[:12]}, not a commit"
            return replay.Problem(known, "ledger_vanished", message)
        if tip and history.is_ancestor(self.repository, known, tip):
            if not self._goes_back(known, tip):
                return None
            return replay.Problem(known, "ledger_forked", f"the ledger on {where} goes on from before its upgrade")
        if tip is None:
            return replay.Problem(
                known, "ledger_vanished", f"the ledger is gone from {where}; this clone last saw {known[:12]}"
            )
        if history.is_ancestor(self.repository, tip, known):
            return replay.Problem(
                known, "ledger_rewound", f"the ledger on {where} was rewound from {known[:12]} to {tip[:12]}"
            )
        if history.merge_base(self.repository, known, tip):
            message = f"the ledger on {where} was rewound and then written to: it lacks {known[:12]}, which it once had"
            return replay.Problem(known, "ledger_forked", message)
        message = f"the ledger on {where} was replaced by an unrelated one, {tip[:12]}"
        return replay.Problem(known, "ledger_replaced", message)

    def _goes_back(self, known: str, tip: str) -> bool:
        """Whether the tip has an older format, and holds what we have seen only as the other side of a fork."""
        try:
            ours, theirs = (Revision.at(self.objects, commit).state.format for commit in (known, tip))
            is_older = theirs.ledger == ours.ledger and theirs.version < ours.version
        except (Failed, MissingObject, *replay.MALFORMED):
            return False  # Replay names what is wrong with it.
        return is_older and all(commit.oid != known for commit in commits.walk(self.objects, tip))

    def set_refs(self, targets: Mapping[str, str | None]) -> None:
        """Needs `sole_access`."""
        despite_stale_locks(self.repository, self.location.seen, lambda: self.repository.update_refs(targets))

    def note_pushed(self, updates: list[Update], revision: Revision | None = None) -> None:
        """Move our copies after a push, unless a fetch has already carried them further."""
        ours = {self.location.copy_of(ref): (old, new) for ref, old, new in updates}
        with self.sole_access():
            current = self.repository.refs(*ours)
            self.set_refs({ref: new for ref, (old, new) in ours.items() if current.get(ref) == old})
            self._note_contact()
        before, self._latest = self._latest, revision or self._latest
        if before and revision and _tasks_added(before, revision) >= _TASKS_TO_PACK:
            pack_between(self.repository, before.commit, revision.commit)

    def audit(self, tip: str, start: str | None, progress: "Progress" = iter) -> "Replay":
        return replay.replay(self.objects, tip, Revision.at(self.objects, start) if start else None, progress)

    def _fetch(self, *options: str) -> dict[str, str]:
        location, arbiter = self.location, self.location.arbiter
        # With a `*`, a missing ledger is no error, and shows as our copy being pruned.
        refspecs = [f"+{location.ref}*:{location.fetched_ref}*", f"+{location.heartbeats}*:{location.seen_heartbeats}*"]
        options = ("--no-filter", f"--negotiation-tip={location.seen}/*", *options)
        despite_stale_locks(self.repository, location.seen, lambda: arbiter.fetch(refspecs, *options))
        return self.repository.refs(
            location.known_ref, location.audited_ref, location.fetched_ref, location.seen_heartbeats
        )

    def _complete(self, tip: str, first_time: bool) -> None:
        """A ledger on a branch can arrive through the user's own shallow or partial clone, with parts missing."""
        cut = self.repository.shallow_commits()
        if cut and cut.intersection(history.commits(self.repository, "--max-parents=0", tip)):
            self._fetch(_ALL_HISTORY)
        if first_time and self.repository.is_partial:
            self._fetch("--refetch")

    def _accept(self, refs: dict[str, str]) -> Snapshot:
        location = self.location
        known = refs.get(location.known_ref)
        if self.divergence(known, refs.get(location.fetched_ref)):
            # A host's read replica can lag behind a push for a moment.
            time.sleep(0.3)
            refs = self.fetch()
            if problem := self.divergence(known, refs.get(location.fetched_ref)):
                raise Failed(problem.code, problem.message, "git polaris repair", details={"commit": problem.commit})
        tip = refs.get(location.fetched_ref)
        if tip is None:
            raise no_ledger(f"{location.arbiter.label} has no ledger at {location.ref} yet")
        if tip != known:
            self._latest = self._check(known, tip)
            self.set_refs({location.known_ref: tip})
        self._latest = snapshot = snapshot_from(location, self._reader, {**refs, location.known_ref: tip}, self._latest)
        assert snapshot
        return snapshot

    def _check(self, known: str | None, tip: str) -> Revision | None:
        if not is_commit(self.objects, tip):
            raise Damaged(f"the ledger's ref points at {tip}, which is not a commit")
        Revision.at(self.objects, tip)
        if known is None:
            done = self._first_read(tip)
        elif self._latest and self._latest.commit == known:
            done = replay.replay(self.objects, tip, self._latest)
        else:
            done = self.audit(tip, known)
        if done.problems:
            first = done.problems[0]
            error = Damaged(f"the ledger's commit {first.commit} is invalid: {first.message}")
            error.details["commit"] = first.commit
            raise error
        return done.good

    def _first_read(self, tip: str) -> "Replay":
        recent = [commit.oid for commit in islice(commits.walk(self.objects, tip), FIRST_READ_EVENTS + 1)]
        if len(recent) > FIRST_READ_EVENTS:
            try:
                done = self.audit(tip, recent[-1])
                if not done.problems:
                    return done
            except (Damaged, MissingObject, *replay.MALFORMED):
                pass  # What we took on trust is unsound; the full replay names the commit.
        return self.audit(tip, None)

    def _note_contact(self) -> None:
        files.write_note(self.location.home / "contact.json", {"at": time.time(), "tick": time.perf_counter_ns()})


def _tasks_added(before: Revision, after: Revision) -> int:
    return after.state.counters.next_task - before.state.counters.next_task
