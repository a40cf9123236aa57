"""Events: the only way in which the ledger changes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from gitledger.format import codec
from gitledger.format.extra import Extra
from gitledger.format.models import (
    Actor,
    Attachment,
    Basis,
    ChecksFact,
    ClosingFact,
    Counters,
    Diff,
    GivenFile,
    Impact,
    IssueFact,
    MergeFact,
    Origin,
    ParkCause,
    Proof,
    PullFact,
)
from gitledger.format.policy import Policy
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.format.versions import since

ACTIONS: dict[str, type["Action"]] = {}
Rename = Callable[[str], str]


@record
class Evidence(Record):
    basis: Basis
    source: str
    gate: int | None = None


Source = Callable[[Any, Policy], Iterable[Evidence]]
"""Gives part of the evidence for an action."""


class Person(NamedTuple):
    """That an event is a person's, and so needs proof where policy lists approvers."""

    gate: int | None = None
    """The gate that their word opens."""
    when: Callable[[Any], bool] = lambda action: True


class Traits(NamedTuple):
    """All that the ledger must know of a type of event, apart from its rule. None has a default."""

    since: int
    """The format that brought it."""
    person: Person | None
    evidence: tuple[Source, ...]
    carried_over: bool
    """Whether the repair of a fork repeats it. What belongs to a claim is not, since a repair voids those."""


class Action(Record):
    """What an event does: its `data`."""

    name: ClassVar[str]
    traits: ClassVar[Traits]

    def __init_subclass__(cls, name: str) -> None:
        if "traits" not in vars(cls):
            raise TypeError(f"the event {name} declares no traits")
        cls.name = name
        ACTIONS[name] = cls

    def renamed(self, rename: Rename) -> Self:
        """The action with the ids that tasks have after the repair of a fork. For one whose data names tasks."""
        return self

    def is_in_effect(self, state: State, task: str | None) -> bool:
        """Whether the state already is as proposed, so that nothing needs to be written."""
        return False


A = TypeVar("A", bound=Action, covariant=True)
_Kind = TypeVar("_Kind", bound=Action)
WHEN_FORCED = Person(when=lambda action: bool(action.forced))
_WHEN_IT_BRINGS_TESTS = Person(when=lambda action: any(entry.acceptance for entry in action.tasks))
_WHEN_IT_CHANGES_TESTS = Person(when=lambda action: action.acceptance is not None)


def by_ledger(*gates: int) -> Source:
    return lambda action, policy: [Evidence("verified", "ledger", gate) for gate in gates]


def by_forge(gate: int) -> Source:
    return lambda action, policy: [Evidence("verified", policy.forge, gate)]


def its_impact(action: Any, policy: Policy) -> Iterable[Evidence]:
    if action.impact:
        yield Evidence(action.impact.basis, action.impact.source, 3)


def _its_issue(action: "Edit", policy: Policy) -> Iterable[Evidence]:
    if action.issue:
        yield Evidence("verified", policy.forge, 0)


def _its_tasks(action: "Register", policy: Policy) -> Iterable[Evidence]:
    for entry in action.tasks:
        yield Evidence("asserted", "import", 0) if entry.origin else Evidence("verified", policy.forge, 0)
        yield from its_impact(entry, policy)


@record
class Event(Record, Generic[A]):
    """Until it is judged, an event is a proposal: it has no `seq`, `time` or `evidence`."""

    type: str
    data: A
    actor: Actor
    task: str | None = None
    operation: str = ""
    seq: int = 0
    time: str = ""
    evidence: tuple[Evidence, ...] = ()
    proof: Proof | None = None
    extra: Extra | None = since(2, default=None)
    """Whatever rides on the event without bearing on the state. A proof does not cover it."""


@record
class NewTask(Record):
    title: str
    description: str
    issue: int | None = None
    fact: IssueFact | None = None
    files: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    """Task ids, issues (`#45`), or places in the same event (`entry:0`)."""
    impact: Impact | None = None
    origin: Origin | None = None
    history: Literal["done", "cancelled", "parked"] | None = None
    """The state that an imported task arrives in."""
    extra: Extra | None = since(2, default=None)
    acceptance: tuple[GivenFile, ...] = since(3, default=())


@record
class Takeover(Record):
    task: str
    fence: int
    renewed_at: str
    first_seen_at: str | None = None
    """When the taker first saw that renewal, if it was dated in the taker's future."""


@record
class Init(Action, name="init"):
    traits = Traits(since=1, person=None, evidence=(), carried_over=False)
    policy: Policy
    format: int = since(2, default=1)


@record
class Upgrade(Action, name="upgrade"):
    traits = Traits(since=2, person=Person(), evidence=(), carried_over=True)
    format: int

    def is_in_effect(self, state: State, task: str | None) -> bool:
        return state.version >= self.format


@record
class SetPolicy(Action, name="policy"):
    traits = Traits(since=1, person=Person(), evidence=(), carried_over=True)
    policy: Policy


@record
class Register(Action, name="register"):
    traits = Traits(since=1, person=_WHEN_IT_BRINGS_TESTS, evidence=(_its_tasks,), carried_over=True)
    tasks: tuple[NewTask, ...]

    def renamed(self, rename: Rename) -> Self:
        entries = [replace(entry, depends_on=tuple(map(rename, entry.depends_on))) for entry in self.tasks]
        return replace(self, tasks=tuple(entries))


@record
class Edit(Action, name="edit"):
    traits = Traits(since=1, person=_WHEN_IT_CHANGES_TESTS, evidence=(_its_issue, its_impact), carried_over=True)
    title: str | None = None
    description: str | None = None
    issue: int | None = None
    fact: IssueFact | None = None
    files: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    impact: Impact | None = None
    append: str | None = None
    """A paragraph to add to the description."""
    extra: Extra | None = since(2, default=None)
    """The keys to set. `None` as a value removes its key."""
    acceptance: tuple[GivenFile, ...] | None = since(3, default=None)
    acceptance_edits: int = since(3, default=0)
    """How often the task's acceptance tests were edited before. It keeps a signature from being used again."""

    def renamed(self, rename: Rename) -> Self:
        return replace(self, depends_on=self.depends_on and tuple(map(rename, self.depends_on)))


@record
class Cancel(Action, name="cancel"):
    traits = Traits(since=1, person=WHEN_FORCED, evidence=(), carried_over=True)
    reason: str
    fence: int | None = None
    forced: bool = False


@record
class Park(Action, name="park"):
    traits = Traits(since=1, person=WHEN_FORCED, evidence=(), carried_over=True)
    reason: str
    fence: int | None = None
    forced: bool = False
    cause: ParkCause | None = since(2, default=None)


@record
class Unpark(Action, name="unpark"):
    traits = Traits(since=1, person=None, evidence=(), carried_over=True)
    fresh: bool = since(3, default=False)


@record
class Attach(Action, name="attach"):
    traits = Traits(since=1, person=None, evidence=(), carried_over=True)
    add: tuple[Attachment, ...] = ()
    remove: tuple[str, ...] = ()


@record
class RecordImpact(Action, name="impact"):
    traits = Traits(since=1, person=None, evidence=(its_impact,), carried_over=True)
    impact: Impact
    computed_for: tuple[str, ...] | None = None


@record
class Approve(Action, name="approve"):
    traits = Traits(since=1, person=Person(gate=3), evidence=(its_impact,), carried_over=True)
    digest: str
    files: tuple[str, ...] = ()
    """Paths that the task does not have yet, but may add."""
    impact: Impact | None = None


@record
class Assign(Action, name="assign"):
    traits = Traits(since=1, person=None, evidence=(its_impact, by_ledger(1, 2, 4)), carried_over=False)
    files: tuple[str, ...] = ()
    impact: Impact | None = None
    takeovers: tuple[Takeover, ...] = ()


@record
class Lock(Action, name="lock"):
    traits = Traits(since=1, person=None, evidence=(its_impact, by_ledger(4)), carried_over=False)
    files: tuple[str, ...]
    fence: int | None = None
    impact: Impact | None = None
    takeovers: tuple[Takeover, ...] = ()


@record
class Unlock(Action, name="unlock"):
    traits = Traits(since=1, person=None, evidence=(), carried_over=False)
    files: tuple[str, ...]
    fence: int | None = None


@record
class Release(Action, name="release"):
    traits = Traits(since=1, person=WHEN_FORCED, evidence=(), carried_over=False)
    reason: str | None = None
    fence: int | None = None
    forced: bool = False
    files: tuple[str, ...] = since(2, default=())
    """Paths to add, for which the task then waits."""
    impact: Impact | None = since(2, default=None)
    work: str | None = since(2, default=None)


@record
class Branch(Action, name="branch"):
    traits = Traits(since=1, person=None, evidence=(by_ledger(5),), carried_over=False)
    branch: str
    fence: int | None = None


@record
class OpenPull(Action, name="pr"):
    traits = Traits(since=1, person=None, evidence=(by_forge(6),), carried_over=False)
    fact: PullFact
    fence: int | None = None
    left_to_a_person: bool = since(2, default=False)
    """By a runner that will not land it."""
    summary: str | None = since(3, default=None)


@record
class ClosePull(Action, name="pr_closed"):
    traits = Traits(since=1, person=None, evidence=(by_forge(6),), carried_over=False)
    fact: PullFact
    login: str | None = since(3, default=None)
    """Who closed it."""
    text: str | None = since(3, default=None)
    """Their last comment on it."""


@record
class Review(Action, name="review"):
    traits = Traits(since=1, person=Person(gate=7), evidence=(), carried_over=False)
    head: str
    settles: tuple[str, ...] = since(3, default=())
    """The sources of comments."""


@record
class RecordDiff(Action, name="diff"):
    traits = Traits(since=2, person=None, evidence=(by_forge(7),), carried_over=False)
    diff: Diff
    follows: str | None
    """The change that was on record when this one was weighed."""


@record
class ApproveDiff(Action, name="approve_diff"):
    traits = Traits(since=2, person=Person(gate=7), evidence=(), carried_over=False)
    digest: str


@record
class Merge(Action, name="merge"):
    traits = Traits(since=1, person=None, evidence=(by_forge(7),), carried_over=False)
    fact: MergeFact
    fence: int | None = None
    """The claim whose pull request the fact is about."""
    checked: ChecksFact | None = since(2, default=None)
    """`None`: it landed unchecked, as far as anyone knows."""


@record
class Done(Action, name="done"):
    traits = Traits(since=1, person=None, evidence=(by_forge(8),), carried_over=False)
    fact: ClosingFact


@record
class Barrier(Action, name="barrier"):
    """Moves the tip, so that a push still in flight can no longer land."""

    traits = Traits(since=1, person=None, evidence=(), carried_over=False)


@record
class Abandon(Action, name="abandon"):
    traits = Traits(since=1, person=None, evidence=(), carried_over=True)
    ticket: str
    reason: str


@record
class Repair(Action, name="repair"):
    traits = Traits(
        since=1, person=Person(when=lambda action: action.kept is not None), evidence=(), carried_over=False
    )
    restores: str
    """The last valid commit, whose state this one builds on."""
    counters: Counters
    voids: tuple[str, ...] = ()
    kept: str | None = None
    """The tip of the other side of a fork. It is this commit's second parent."""
    lost: tuple[str, ...] = ()
    """The commits of that side whose events could not be carried over."""


def propose(action: _Kind, actor: Actor, task: str | None = None, extra: Extra | None = None) -> Event[_Kind]:
    return Event(action.name, action, actor, task, extra=extra or None)


def revive_event(data: dict[str, Any]) -> Event[Action]:
    return codec.revive(Event, {**data, "data": codec.revive(ACTIONS[data["type"]], data["data"])})


def validate_event(content: bytes) -> Event[Action]:
    """Raises `ValueError` unless the bytes are a well-formed event."""
    data = json.loads(content)
    name = data.get("type") if isinstance(data, dict) else None
    if not isinstance(name, str) or name not in ACTIONS:
        raise ValueError("it is no known type of event")
    kind: Any = Event
    event: Event[Action] = codec.validate(kind[ACTIONS[name]], content)
    return event
