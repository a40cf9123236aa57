"""Events: the only way in which the ledger changes."""

import json
from typing import Any, ClassVar, Generic, Literal, TypeVar

from gitledger.format import codec
from gitledger.format.facts import ClosingFact, IssueFact, MergeFact, Proof, PullFact
from gitledger.format.models import Actor, Attachment, Basis, Counters, Impact, Origin
from gitledger.format.policy import Policy
from gitledger.format.record import Record, record

ACTIONS: dict[str, type["Action"]] = {}


class Action(Record):
    """What an event does: its `data`."""

    name: ClassVar[str]

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        ACTIONS[name] = cls


A = TypeVar("A", bound=Action, covariant=True)
_Kind = TypeVar("_Kind", bound=Action)


@record
class Evidence(Record):
    basis: Basis
    source: str
    gate: int | None = None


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


@record
class Takeover(Record):
    task: str
    fence: int
    renewed_at: str
    first_seen_at: str | None = None
    """When the taker first saw that renewal, if it was dated in the taker's future."""


@record
class Init(Action, name="init"):
    policy: Policy


@record
class SetPolicy(Action, name="policy"):
    policy: Policy


@record
class Register(Action, name="register"):
    tasks: tuple[NewTask, ...]


@record
class Edit(Action, name="edit"):
    title: str | None = None
    description: str | None = None
    issue: int | None = None
    fact: IssueFact | None = None
    files: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    impact: Impact | None = None
    append: str | None = None
    """A paragraph to add to the description."""


@record
class Cancel(Action, name="cancel"):
    reason: str
    fence: int | None = None
    forced: bool = False


@record
class Park(Action, name="park"):
    reason: str
    fence: int | None = None
    forced: bool = False


@record
class Unpark(Action, name="unpark"):
    pass


@record
class Attach(Action, name="attach"):
    add: tuple[Attachment, ...] = ()
    remove: tuple[str, ...] = ()


@record
class RecordImpact(Action, name="impact"):
    impact: Impact
    computed_for: tuple[str, ...] | None = None


@record
class Approve(Action, name="approve"):
    digest: str
    files: tuple[str, ...] = ()
    """Paths that the task does not have yet, but may add."""
    impact: Impact | None = None


@record
class Assign(Action, name="assign"):
    files: tuple[str, ...] = ()
    impact: Impact | None = None
    takeovers: tuple[Takeover, ...] = ()


@record
class Lock(Action, name="lock"):
    files: tuple[str, ...]
    fence: int | None = None
    impact: Impact | None = None
    takeovers: tuple[Takeover, ...] = ()


@record
class Unlock(Action, name="unlock"):
    files: tuple[str, ...]
    fence: int | None = None


@record
class Release(Action, name="release"):
    reason: str | None = None
    fence: int | None = None
    forced: bool = False


@record
class Branch(Action, name="branch"):
    branch: str
    fence: int | None = None


@record
class OpenPull(Action, name="pr"):
    fact: PullFact
    fence: int | None = None


@record
class ClosePull(Action, name="pr_closed"):
    fact: PullFact


@record
class Review(Action, name="review"):
    head: str


@record
class Merge(Action, name="merge"):
    fact: MergeFact
    fence: int | None = None
    """The claim whose pull request the fact is about."""


@record
class Done(Action, name="done"):
    fact: ClosingFact


@record
class Barrier(Action, name="barrier"):
    """Moves the tip, so that a push still in flight can no longer land."""


@record
class Abandon(Action, name="abandon"):
    ticket: str
    reason: str


@record
class Repair(Action, name="repair"):
    restores: str
    """The last valid commit, whose state this one builds on."""
    counters: Counters
    voids: tuple[str, ...] = ()
    kept: str | None = None
    """The tip of the other side of a fork. It is this commit's second parent."""
    lost: tuple[str, ...] = ()
    """The commits of that side whose events could not be carried over."""


def propose(action: _Kind, actor: Actor, task: str | None = None) -> Event[_Kind]:
    return Event(action.name, action, actor, task)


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
