"""The ledger at one commit, and as this clone last saw it. Hooks read through here, so it imports little."""

import contextlib
import json
import re
import time
from collections.abc import Iterable
from dataclasses import field
from functools import cached_property
from pathlib import Path

from gitledger.errors import Failed
from gitledger.format import codec
from gitledger.format.leases import Leases, Renewal
from gitledger.format.record import Record, record
from gitledger.format.state import FORMAT, State
from gitledger.format.times import is_stamp, seconds_of, stamp
from gitledger.format.versions import NEWEST
from gitledger.git.objects import Reader, read_commit
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.tree import Tree
from gitledger.system import files

_JITTER = 0.5
HEARTBEATS = "heartbeats.json"
HEARTBEATS_VERSION = 1
_COMMITTED = re.compile(rb"\ncommitter [^\n]*> (\d{1,12}) ")


class NewerFormat(Failed):
    def __init__(self, what: str, version: int, known: int) -> None:
        message = f"{what} has format version {version}, and this git polaris knows {known}: upgrade it"
        super().__init__("newer_format", message, "upgrade git polaris on this machine")


class Revision:
    def __init__(self, commit: str, tree: Tree) -> None:
        self.commit = commit
        self.tree = tree
        self.state = State(tree)

    @staticmethod
    def at(reader: Reader, commit: str) -> "Revision":
        """Raises `NewerFormat` before anything else is read."""
        tree = Tree(reader, read_commit(reader, commit).tree)
        refuse_newer(tree.content(FORMAT), "the ledger", NEWEST)
        return Revision(commit, tree)


@record
class Heartbeats(Record):
    """What one clone's heartbeat ref holds."""

    version: int = HEARTBEATS_VERSION
    ledger: str | None = None
    """Fences count from 1 in every ledger, so what an earlier ledger left behind must not speak for this one's."""
    renewals: dict[str, str] = field(default_factory=dict)
    """Each fence with the time of its latest renewal."""
    revoked: tuple[int, ...] = ()
    operations: tuple[str, ...] = ()
    """The last few pushes, since the ref has no history to look them up in."""


class Snapshot(Revision):
    """A checked revision, with the heartbeat refs that were seen beside it."""

    def __init__(self, location: LedgerLocation, revision: Revision, heartbeat_refs: dict[str, str]) -> None:
        super().__init__(revision.commit, revision.tree)
        self.location = location
        self.heartbeat_refs = heartbeat_refs
        self._heartbeats: dict[str, Heartbeats] = {}

    @cached_property
    def seen_at(self) -> float | None:
        """When this clone last heard from the arbiter."""
        at = files.read_note(self.location.home / "contact.json").get("at")
        return at if isinstance(at, float) else None

    def heartbeats(self, clone: str) -> Heartbeats:
        if clone not in self._heartbeats:
            beats = _read_heartbeats(self.tree.reader, self.heartbeat_refs.get(clone))
            if beats.ledger != self.state.format.ledger:
                beats = Heartbeats(ledger=self.state.format.ledger)
            self._heartbeats[clone] = beats
        return self._heartbeats[clone]

    def heartbeat_times(self) -> list[int]:
        """When each ref among the heartbeats was last written, by its writer's clock."""
        dates = (_COMMITTED.search(self.tree.reader.read(commit)) for commit in self.heartbeat_refs.values())
        return [int(found[1]) for found in dates if found]

    def leases(self, now: float, state: State | None = None) -> Leases:
        renewals, ahead = {}, {}
        for claim in (holding.claim for holding in (state or self.state).holdings()):
            at = self.heartbeats(claim.clone).renewals.get(str(claim.fence), claim.claimed_at)
            renewals[claim.fence] = Renewal(at)
            # Once its date is plausible it counts from that date, whatever an earlier look made of it.
            if seconds_of(at) > now + max(claim.grace_seconds, 1):
                ahead[f"{claim.fence} {at}"] = claim.fence
        for key, seen in _first_seen(self.location.home / "sightings.json", ahead, now).items():
            renewals[ahead[key]] = Renewal(renewals[ahead[key]].at, stamp(seen))
        return Leases(now, renewals)


def known_snapshot(location: LedgerLocation, reader: Reader, reuse: Revision | None = None) -> Snapshot | None:
    """What this clone last saw, with no network."""
    refs = location.repository.refs(location.known_ref, location.seen_heartbeats)
    return snapshot_from(location, reader, refs, reuse)


def snapshot_from(
    location: LedgerLocation, reader: Reader, refs: dict[str, str], reuse: Revision | None
) -> Snapshot | None:
    commit = refs.get(location.known_ref)
    if commit is None:
        return None
    prefix = location.seen_heartbeats
    heartbeat_refs = {ref.removeprefix(prefix): oid for ref, oid in refs.items() if ref.startswith(prefix)}
    if reuse is None or reuse.commit != commit:
        reuse = Revision.at(reader, commit)
    return Snapshot(location, reuse, heartbeat_refs)


def refuse_newer(content: bytes | None, what: str, known: int) -> None:
    try:
        version = json.loads(content or b"")["version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return
    if isinstance(version, int) and version > known:
        raise NewerFormat(what, version, known)


def is_commit(reader: Reader, oid: str) -> bool:
    """Outside `refs/heads/`, git lets a ref point at any kind of object."""
    return re.match(rb"tree [0-9a-f]{40}\n(parent|author) ", reader.read(oid)) is not None


def _first_seen(path: Path, keys: Iterable[str], now: float) -> dict[str, float]:
    """When this clone first saw each claim or renewal dated in its future, by today's clock. Others are forgotten.

    So a wrong clock holds no lock for ever. It may be ours, and may be set at any time, so a sighting is only as old as
    both the time of day and the monotonic clock say. A restart or a sleep can therefore only delay a takeover.
    """
    noted, ticks = files.read_note(path), time.monotonic()
    kept, found = {}, {}
    for key in keys:
        match noted.get(key):
            case [float(then), float(ticks_then)] if then <= now + _JITTER and ticks_then <= ticks:
                pass
            case _:
                then, ticks_then = float(now), ticks
        kept[key] = [then, ticks_then]
        found[key] = then
        if now - then > ticks - ticks_then + _JITTER:
            found[key] = now - (ticks - ticks_then)
    if kept != noted:
        with contextlib.suppress(OSError):
            files.write_note(path, kept)
    return found


def file_in(reader: Reader, commit: str | None, name: str) -> bytes | None:
    """The one file of a ref among the heartbeats, which may be missing or point at anything."""
    if commit is None or not is_commit(reader, commit):
        return None
    return Tree(reader, read_commit(reader, commit).tree).content(name)


def _read_heartbeats(reader: Reader, commit: str | None) -> Heartbeats:
    """A ref that holds nonsense renews nothing; its clone's next heartbeat replaces it."""
    content = file_in(reader, commit, HEARTBEATS)
    refuse_newer(content, "a heartbeat", HEARTBEATS_VERSION)
    try:
        beats = codec.revive(Heartbeats, json.loads(content or "{}"))
        sound = all(fence.isdecimal() and _is_time(at) for fence, at in beats.renewals.items())
    except (ValueError, TypeError, AttributeError, RecursionError):
        return Heartbeats()
    return beats if sound and all(isinstance(fence, int) for fence in beats.revoked) else Heartbeats()


def _is_time(value: object) -> bool:
    try:
        seconds_of(str(value))
    except (ValueError, TypeError):
        return False
    return is_stamp(str(value))
