"""Which inbox items a person has been told of. The list is among the heartbeats, changed by compare-and-swap."""

import json
import time
from collections.abc import Set

from gitledger.git.objects import commit_bytes, read_commit
from gitledger.git.remote import PushStatus, Update
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot, is_commit
from gitledger.ledger.tree import Tree
from gitledger.tickets.store import new_operation_id

_NAME = "told"
_FILE = "told.json"


class Told:
    def __init__(self, replica: Replica, snapshot: Snapshot) -> None:
        self._replica = replica
        self._commit = snapshot.heartbeat_refs.get(_NAME)
        self.keys = self._read()

    def replace(self, keys: Set[str]) -> bool:
        """`False` if another machine was quicker, or the push failed."""
        objects, location = self._replica.objects, self._replica.location
        tree = Tree(objects, None).updated({_FILE: {"keys": sorted(keys)}}, objects.write)
        # Two who push the same bytes would both win.
        message = f"told {new_operation_id()}\n"
        content = commit_bytes(tree.oid or "", (), "git polaris", self._replica.email, time.time(), message)
        update = Update(location.heartbeats + _NAME, self._commit, objects.write("commit", content))
        if location.arbiter.push([update]).status is not PushStatus.APPLIED:
            return False
        self._replica.note_pushed([update])
        self._commit, self.keys = update.new, set(keys)
        return True

    def _read(self) -> set[str]:
        objects = self._replica.objects
        if not self._commit or not is_commit(objects, self._commit):
            return set()
        content = Tree(objects, read_commit(objects, self._commit).tree).content(_FILE)
        try:
            return set(map(str, json.loads(content or "{}")["keys"]))
        except (ValueError, TypeError, KeyError, RecursionError):
            return set()
