"""A ledger with no git under it, for testing the rules alone."""

from dataclasses import replace

from gitledger.format import events
from gitledger.format.apply import apply
from gitledger.format.leases import Leases
from gitledger.format.models import Actor, Diff, Impact
from gitledger.format.policy import Policy
from gitledger.format.state import Overlay, State
from gitledger.format.times import stamp
from gitledger.format.versions import NEWEST
from gitledger.ledger import proposals


def weighed(fact, risk="LOW", **impact):
    """A pull request or a merge with the diff that gates 6 and 7 ask for."""
    return replace(fact, diff=Diff(fact.head, fact.head, "fork", fact.head, Impact(risk, "auto", **impact)))


class MemoryLedger:
    def __init__(self, format=NEWEST, **policy):
        self.now = 1_800_000_000.0
        self.records = {}
        first = events.propose(events.Init(Policy(**policy), format), Actor("person", "node", "c1"))
        self.records.update(apply(None, replace(first, operation="0" * 32, seq=1, time=stamp(self.now))))

    @property
    def state(self):
        return State(Overlay(None, self.records))

    @property
    def leases(self):
        return Leases(self.now, {})

    def submit(self, action, task=None, agent="codex", extra=None):
        proposal = replace(events.propose(action, Actor(agent, "node", "c1"), task, extra), operation="1" * 32)
        event = proposals.resolve(self.state, proposal, self.leases)
        if event:
            self.records.update(apply(self.state, event))
        return event

    def register(self, *files, risk="LOW", **fields):
        impact = Impact(risk, "stated") if risk else None
        self.submit(events.Register((events.NewTask("Title", "Text", files=files, impact=impact, **fields),)))
        return self.state.open_tasks()[-1].id

    def task(self, name):
        return self.state.task(name)
