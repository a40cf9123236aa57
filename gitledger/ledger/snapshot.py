"""The ledger at one commit, and as this clone last saw it. Hooks read through here, so it imports little."""

import json
import re
from dataclasses import field
from functools import cached_property

from gitledger.errors import Failed
from gitledger.format import codec
from gitledger.format.leases import Leases, Renewal
from gitledger.format.record import Record, record
from gitledger.format.state import FORMAT, State
from gitledger.format.times import is_stamp, seconds_of, stamp
from gitledger.format.versions import NEWEST
from gitledger.git.objects import Reader, read_commit
from gitledger.ledger import sightings
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.tree import Tree
from gitledger.system import files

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
            beats, ledger = _read_heartbeats(self.tree.reader, self.heartbeat_refs.get(clone)), self.state.format.ledger
            self._heartbeats[clone] = beats if beats.ledger == ledger else Heartbeats(ledger=ledger)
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
        for key, seen in sightings.first_seen(self.location.home / "sightings.json", ahead, now).items():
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
    return Snapshot(
        location, reuse if reuse and reuse.commit == commit else Revision.at(reader, commit), heartbeat_refs
    )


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


def _read_heartbeats(reader: Reader, commit: str | None) -> Heartbeats:
    """A ref that holds nonsense renews nothing; its clone's next heartbeat replaces it."""
    if commit is None or not is_commit(reader, commit):
        return Heartbeats()
    content = Tree(reader, read_commit(reader, commit).tree).content(HEARTBEATS)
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
