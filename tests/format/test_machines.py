"""What machines say of their own failures, and the inbox."""

from dataclasses import replace

from gitledger.advice.waits import for_a_person
from gitledger.format import events
from gitledger.format.apply import apply
from gitledger.format.fleet import CheckBase
from gitledger.format.machines import MACHINES, ReportMachine, Trouble
from gitledger.format.models import Actor
from gitledger.ledger import proposals
from tests.support.memory import MemoryLedger

CLONES = {"mac": "a1", "linux": "b2"}


def say(ledger, node, action):
    proposal = replace(events.propose(action, Actor("runner", node, CLONES[node])), operation="1" * 32)
    ledger.records.update(apply(ledger.state, proposals.resolve(ledger.state, proposal, ledger.leases)))


def inbox(ledger):
    return [(item.code, item.node) for item in for_a_person(ledger.state, ledger.leases)]


def test_each_broken_machine_is_in_the_inbox_once_until_it_says_that_it_works():
    ledger = MemoryLedger()
    for node, reason in (("mac", "no login"), ("linux", "no disk"), ("mac", "no agent")):
        say(ledger, node, ReportMachine(Trouble("agent", reason)))
    assert inbox(ledger) == [("machine_failed", "linux"), ("machine_failed", "mac")]
    assert "no agent" in for_a_person(ledger.state, ledger.leases)[1].reason

    say(ledger, "mac", ReportMachine())
    assert inbox(ledger) == [("machine_failed", "linux")]
    say(ledger, "linux", ReportMachine())
    assert (inbox(ledger), ledger.records[MACHINES]) == ([], None)


def test_a_machine_that_is_gone_leaves_the_inbox_after_three_days():
    ledger = MemoryLedger()
    say(ledger, "mac", ReportMachine(Trouble("agent", "no login")))
    ledger.now += 3 * 86400 - 1
    assert inbox(ledger) == [("machine_failed", "mac")]
    ledger.now += 1
    assert inbox(ledger) == []


def test_a_red_base_speaks_for_all_machines_and_a_pass_only_for_the_one_that_saw_it():
    ledger = MemoryLedger()
    for node in CLONES:
        say(ledger, node, ReportMachine(Trouble("base", "the check fails")))
    say(ledger, "mac", CheckBase("abc", "digest", "the check fails"))
    assert inbox(ledger) == [("base_red", None)]

    say(ledger, "linux", CheckBase("abc", "digest"))
    assert inbox(ledger) == [("machine_failed", "mac")]
