"""Starting a ledger, and publishing one that began without a remote."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gitledger.errors import Failed, InputError, Unavailable
from gitledger.format import versions
from gitledger.format.events import Init, propose
from gitledger.format.models import Actor
from gitledger.format.policy import Policy
from gitledger.format.times import stamp
from gitledger.git import history
from gitledger.git.remote import Remote, Update
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Snapshot
from gitledger.ledger.writer import Writer
from gitledger.tickets import effects
from gitledger.tickets.store import new_operation_id

TARGET = "ledger"
"""What pushes that create or restore the whole ledger take turns on."""


def start(writer: Writer, actor: Actor, policy: Callable[[], Policy]) -> tuple[Snapshot, bool]:
    """The ledger, and whether this call created or published it. Of several that race, one does."""
    replica, location = writer.replica, writer.replica.location
    with effects.turn(writer.tickets, TARGET, partial(effects.look_at_push, location.repository)) as turn:
        if location.is_local and location.has_remote:
            published = _publish(writer, turn)
            return replica.refresh(), published
        if not location.is_local and not location.has_remote:
            _become_arbiter(writer)
        try:
            return replica.refresh(), False
        except Failed as failure:
            if failure.code != "no_ledger":
                raise
        operation = turn.unsettled[0].id if turn.unsettled else new_operation_id()
        init = Init(policy(), versions.NEWEST)
        event = replace(propose(init, actor), operation=operation, seq=1, time=stamp(time.time()))
        first = commits.append(replica.objects, None, event, replica.email)
        update = Update(location.ref, None, first.commit)
        created = effects.push(turn, location.arbiter, [update], "init", operation=operation)
        return replica.refresh(), created


def _become_arbiter(writer: Writer) -> None:
    location = writer.replica.location
    missing = location.no_remote()
    if location.repository.remotes() or location.repository.config("polaris.remote"):
        raise InputError(missing.code, f"there is no remote named {location.remote_name}", missing.hint)
    if missing.code != "no_ledger":
        raise missing
    location.set_local(True)


def _publish(writer: Writer, turn: effects.Turn) -> bool:
    location, repository = writer.replica.location, writer.replica.repository
    remote = Remote(repository, location.remote_name)
    with writer.sole_writer():
        snapshot = writer.replica.refresh()
        theirs = remote.list_refs(location.ref).get(location.ref)
        if theirs:
            remote.fetch([location.ref], "--no-filter")
        has_ours = theirs is not None and history.is_ancestor(repository, snapshot.commit, theirs)
        if theirs and not has_ours and not history.is_ancestor(repository, theirs, snapshot.commit):
            message = f"{remote.label} already has a different ledger, and this clone has its own"
            hint = "git polaris export keeps this one's tasks; git polaris repair --follow then joins the remote's"
            raise Failed("ledger_replaced", message, hint)
        beats = {location.heartbeats + clone: oid for clone, oid in snapshot.heartbeat_refs.items()}
        if not has_ours:
            there = remote.list_refs(location.heartbeats + "*") if beats else {}
            updates = [
                Update(location.ref, theirs, snapshot.commit),
                *(Update(r, there.get(r), o) for r, o in beats.items()),
            ]
            if not effects.push(turn, remote, updates, "publishing the ledger"):
                raise Unavailable("contention", f"a ledger appeared on {remote.label} meanwhile", "git polaris init")
        location.set_local(False)
        repository.update_refs(dict.fromkeys([location.ref, *beats]))
    return not has_ours
