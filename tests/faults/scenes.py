"""Looking at a clone's tickets and the remote's ledger from outside, and writing to that ledger by hand."""

import json
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from gitledger.errors import PolarisError
from gitledger.format.apply import apply, evidence_for
from gitledger.format.events import propose
from gitledger.format.models import Actor
from gitledger.format.state import COUNTERS, EVENT
from gitledger.format.times import stamp
from gitledger.git.objects import ObjectStore, commit_bytes
from gitledger.git.repository import Repository
from gitledger.ledger.snapshot import Revision
from gitledger.system.filelock import locked
from gitledger.tickets.store import new_operation_id
from tests.support.network import wait_until
from tests.support.world import LEDGER

CENTURY = 100 * 365 * 86400
MALLORY = Actor("mallory", "elsewhere", "0123456789abcdef")


def register(title):
    return "register", "--title", title, "--description", "What to do."


def home(clone):
    return clone.path / ".git/polaris/default"


def ticket_files(clone):
    """Those of the open tickets."""
    return sorted((home(clone) / "tickets").glob("*.json"))


def titles(clone):
    return [task.title for task in clone.api().tasks()]


def operations(world):
    return world.git("log", "--format=%(trailers:key=Polaris-Operation,valueonly)", LEDGER).split()


def event_at(world, commit=LEDGER):
    return json.loads(world.git("show", f"{commit}:event.json"))


def outcome(reply):
    return reply.exit, reply["effect_dispatched"], reply["operation"] and reply["operation"]["state"]


@contextmanager
def raises(code):
    with pytest.raises(PolarisError) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


@contextmanager
def nobody_leading(clone):
    """Requests pile up in the clone's queue until the block ends."""
    with locked(home(clone) / "write.lock", 60):
        yield


def wait_for_queue(clone, length):
    wait_until(lambda: len(ticket_files(clone)) == length)


def remote_revision(world):
    return Revision.at(ObjectStore(Repository(world.remote)), world.tip())


def forge_event(world, action, task=None, proof=None, judged_as=None):
    """Append an event that no rule was asked about. `judged_as` gives it the tree that it would earn in that state."""
    tip = remote_revision(world)
    objects, counters = tip.tree.reader, tip.state.counters
    event = replace(propose(action, MALLORY, task), operation=new_operation_id(), seq=counters.seq + 1, proof=proof)
    event = replace(event, time=stamp(time.time()), evidence=evidence_for(event, tip.state.policy))
    changes = apply(judged_as, event) if judged_as else {EVENT: event, COUNTERS: replace(counters, seq=event.seq)}
    tree = tip.tree.updated(changes, objects.write)
    message = f"{event.type}\n\nPolaris-Operation: {event.operation}\n"
    commit = objects.write("commit", commit_bytes(tree.oid, (tip.commit,), "mallory", "m@example.com", 0, message))
    world.git("update-ref", LEDGER, commit)
    return commit


def rewrite_tip(world, files=None, parents=None, message=None):
    """Replace the last commit with one whose files, parents or message differ. A file's value edits its old text."""
    tip, env = world.tip(), {"GIT_INDEX_FILE": str(world.path / "index")}
    world.git("read-tree", tip, env=env)
    for path, edit in (files or {}).items():
        old = world.git("show", f"{tip}:{path}", check=False).stdout
        blob = world.git("hash-object", "-w", "--stdin", input=edit(old))
        world.git("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}", env=env)
    options = [word for parent in parents or [f"{tip}^"] for word in ("-p", parent)]
    message = message or world.git("log", "-1", "--format=%B", tip)
    commit = world.git("commit-tree", *options, world.git("write-tree", env=env), input=message + "\n")
    world.git("update-ref", LEDGER, commit)
    return commit
