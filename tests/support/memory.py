"""A ledger with no git under it, for testing the rules alone."""

from dataclasses import replace

from gitledger.rules import events, proposals
from gitledger.rules.apply import apply
from gitledger.rules.leases import Leases
from gitledger.rules.models import Actor, Impact
from gitledger.rules.policy import Policy
from gitledger.rules.state import Overlay, State
from gitledger.rules.times import stamp


class MemoryLedger:
    def __init__(self, **policy):
        self.now = 1_800_000_000.0
        self.records = {}
        first = events.propose(events.Init(Policy(**policy)), Actor("person", "node", "c1"))
        self.records.update(apply(None, replace(first, operation="0" * 32, seq=1, time=stamp(self.now))))

    @property
    def state(self):
        return State(Overlay(None, self.records))

    @property
    def leases(self):
        return Leases(self.now, {})

    def submit(self, action, task=None, agent="codex"):
        proposal = replace(events.propose(action, Actor(agent, "node", "c1"), task), operation="1" * 32)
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
