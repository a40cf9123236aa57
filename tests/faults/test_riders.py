"""Other refs that move in one push with a ledger write."""

import pytest

from gitledger.errors import Refused, Unavailable
from gitledger.format.events import Barrier, Release
from gitledger.git.command import Rejection, rejection_in
from gitledger.git.remote import Update
from gitledger.ledger.queue import RidersRefused


@pytest.fixture
def ride(world, mac):
    """Write an event, and move main from where it stands now to a new commit."""
    update = Update("refs/heads/main", world.git("rev-parse", "main"), mac.commit({"new.txt": "new"}))
    session = mac.api().session

    def ride(action=None, task=None):
        task = task and session.snapshot().state.task(task)
        session.writer.submit([session.propose(action or Barrier(), task)], riders=[update])

    ride.old, ride.new = update.old, update.new
    return ride


@pytest.mark.parametrize("faults", [(), ("lose-reply",), ("lose-request",)])
def test_a_rider_and_its_event_arrive_together_and_once(world, link, ride, faults):
    before = world.tip()
    link.next_pushes(*faults)
    ride()

    assert (world.git("rev-parse", "main"), world.git("rev-parse", f"{world.tip()}^")) == (ride.new, before)
    assert link.pushes() == 1 + ("lose-request" in faults)


def test_a_rider_whose_ref_has_moved_keeps_the_event_out(world, linux, ride):
    theirs, before = linux.commit({"theirs.txt": "theirs"}), world.tip()
    linux.git("push")
    with pytest.raises(RidersRefused) as caught:
        ride()

    assert caught.value.has_moved
    assert (world.git("rev-parse", "main"), world.tip()) == (theirs, before)


def test_a_refused_event_keeps_its_rider_out(world, mac, ride):
    task = mac.start_task("src/auth.py")
    with pytest.raises(Refused):
        ride(Release(None, fence=999), task.id)

    assert world.git("rev-parse", "main") == ride.old


def test_a_remote_without_atomic_pushes_gets_neither(world, ride):
    world.git("config", "receive.advertiseAtomic", "false")
    before = world.tip()
    with pytest.raises(RidersRefused) as caught:
        ride()

    assert not caught.value.has_moved
    assert (world.git("rev-parse", "main"), world.tip()) == (ride.old, before)


def test_a_hosts_own_fault_is_one_that_passes(world, ride):
    world.hook("pre-receive", "echo 'fatal error in commit_refs' >&2; exit 1")
    with pytest.raises(Unavailable):
        ride()


@pytest.mark.parametrize(
    ("reason", "rejection"),
    [
        ("TF401028: The reference 'refs/polaris/ledger' has already been updated by another client", "LOST_RACE"),
        ("TF402455: Pushes to this branch are not permitted", "DECLINED"),
    ],
)
def test_azures_lost_race_is_told_from_its_refusal(reason, rejection):
    assert rejection_in(f"[remote rejected] ({reason})") is Rejection[rejection]
