"""Submitting events: queue them under a ticket, then wait for the answer or lead the push."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache, partial
from types import NoneType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from gitledger.errors import Failed, InputError, PolarisError
from gitledger.format import codec
from gitledger.format.authority import require_writable
from gitledger.format.events import Action, Barrier, Event, Register, propose
from gitledger.format.models import Actor
from gitledger.format.versions import OlderFormat
from gitledger.git import lfs
from gitledger.git.remote import Update, seconds_setting
from gitledger.ledger import commits
from gitledger.ledger.leader import Leader
from gitledger.ledger.queue import KIND, Queue, RidersRefused, is_well_formed, presence, revived
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Revision
from gitledger.system.filelock import FileLock, locked, polling
from gitledger.text import printable, shorten
from gitledger.tickets.effects import answer_for
from gitledger.tickets.store import Tickets, blocked_by, new_operation_id, unknown_outcome
from gitledger.tickets.ticket import Ticket


class Answer(NamedTuple):
    revision: Revision
    """The ledger just after the request."""
    tasks: list[str]
    changed: bool


class Writer:
    def __init__(self, replica: Replica, tickets: Tickets) -> None:
        self.replica = replica
        self.tickets = tickets
        self.wait_seconds = seconds_setting(replica.repository, "deadline", 300)
        self._lock_path = replica.location.home / "write.lock"

    def submit(
        self,
        proposals: Sequence[Event[Action]],
        *,
        may_repeat: bool = False,
        has: Sequence[str] = (),
        riders: Sequence[Update] = (),
        branches: Mapping[str, str] | None = None,
    ) -> Answer:
        """Apply all of the proposals or none. A refusal is raised only when fresh state bears it out.

        The `riders` move in the same push, if any event is written; `RidersRefused` says that they cannot.
        `branches` names, by task, the branch to record with a claim.
        """
        for proposal in proposals:
            require_conformity(proposal)
            self._require_writable(proposal.data)
        first, operation = proposals[0], new_operation_id()
        target = _target(first)
        # A remote or a time limit that is not set up right must fail here, while there is no ticket yet.
        _ = self.replica.location.arbiter
        for earlier in self.tickets.open(target):
            if not is_well_formed(earlier):
                raise blocked_by(earlier, earlier.evidence or "the ticket is malformed")
        intent = {"events": codec.plain(proposals), "may_repeat": may_repeat, "has": list(has)}
        if branches:
            intent["branches"] = branches
        if riders:
            lfs.upload(self.replica.location.arbiter, riders)
            intent["riders"] = codec.plain(riders)
        with locked(presence(self.tickets, operation), self.wait_seconds):
            ticket = self.tickets.issue(operation, KIND, target, f"{first.type} {first.task or ''}".strip(), intent)
            ticket = self._await(ticket, first.actor)
        self.tickets.prune()
        return self._read_answer(ticket, first)

    def may_carry_branches(self) -> bool:
        """The user's push options go only with a push of nothing but branches."""
        return not self.replica.repository.config("push.pushoption")

    def carry(self, actor: Actor, update: Update) -> bool:
        """Where policy paces pushes, move the ref in this clone's next turn. `False`: it is left for you to push."""
        last = self.replica.last_read()
        if not (last and last.state.policy.push_interval_seconds and self.may_carry_branches()):
            return False
        try:
            # The other clones tell from the ledger when the fleet last pushed.
            self.submit([propose(Barrier(), actor)], riders=[update])
        except RidersRefused:
            return False
        return True

    def settle_orphans(self, actor: Actor) -> None:
        """Settle every ticket whose process is gone. Raises when the remote stands in the way."""
        with self.sole_writer():
            queue = Queue(self.tickets)
            queue.scan()
            if queue.orphans:
                queue.look_up(self.replica.refresh())
        if queue.orphans:
            # Missing from the ledger is no proof while their push can still land. Moving the tip ends that.
            self.submit([propose(Barrier(), actor)])

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        with locked(self._lock_path, min(self.wait_seconds, 2 * self.replica.location.arbiter.timeout)):
            yield

    def _require_writable(self, action: Action) -> None:
        """Refuse before there is a ticket. The leader asks again, of the state that it pushes on."""
        try:
            if last := self.replica.last_read():
                require_writable(last.state, action)
        except OlderFormat:
            require_writable(self.replica.refresh().state, action)

    def _await(self, ticket: Ticket, actor: Actor) -> Ticket:
        lock = FileLock(self._lock_path)
        deadline = time.monotonic() + self.wait_seconds
        backoff = polling()
        while not (ticket := self.tickets.reread(ticket)).is_settled:
            if ticket.state == "UNKNOWN":
                raise unknown_outcome(ticket, ticket.evidence or "its ticket cannot be read")
            if lock.try_acquire():
                try:
                    Leader(self.replica, self.tickets, ticket, actor, deadline).serve()
                finally:
                    lock.release()
                if not self.tickets.reread(ticket).is_settled:
                    raise unknown_outcome(ticket, "its ticket was damaged meanwhile")
            elif time.monotonic() > deadline + self.wait_seconds:
                raise unknown_outcome(ticket, "the process that leads this clone's pushes does not answer")
            else:
                backoff.sleep()
        return ticket

    def _read_answer(self, ticket: Ticket, first: Event[Action]) -> Answer:
        if ticket.state == "ABANDONED":
            raise unknown_outcome(ticket, "its ticket was abandoned")
        if "error" in ticket.result:
            error = revived(PolarisError.unpack(ticket.result["error"]))
            if isinstance(error, Failed):
                raise answer_for(ticket, error)
            self.tickets.discard(ticket)
            raise error
        if ticket.state == "REJECTED":
            self.tickets.discard(ticket)
        revision = Revision.at(self.replica.objects, ticket.result["commit"])
        tasks = [first.task] if first.task else commits.tasks_of(revision, commits.event_of(revision))
        return Answer(revision, tasks, ticket.state == "SUCCEEDED")


def _target(event: Event[Action]) -> str:
    """What an open ticket for this request stands in the way of."""
    if event.task:
        return event.task
    if isinstance(event.data, Register):
        return f"register-{hashlib.sha256(codec.canonical(event.data)).hexdigest()[:16]}"
    return f"{event.type}-{hashlib.sha256(codec.canonical(event.actor.agent)).hexdigest()[:8]}"


Check = Callable[[Any], bool]


def require_conformity(record: Any) -> None:
    """That a proposal has the types that replay will demand.

    One ill-typed value from a caller of the API would make an invalid tip, and stop the whole team. Replay asks
    pydantic, which takes longer to import than a write takes.
    """
    kind: Any = type(record)
    for name, conforms in _field_checks(kind):
        if not conforms(value := getattr(record, name)):
            message = f"{name} cannot be {printable(shorten(repr(value)))}"
            raise InputError("bad_value", message, "check the argument's type, and that its text is valid Unicode")


@cache
def _field_checks(kind: Any) -> list[tuple[str, Check]]:
    return [(field.name, _check_for(field.type)) for field in fields(kind)]


def _check_for(kind: Any) -> Check:
    if kind is Any:
        return _is_json
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return lambda value: value in parts
    inner = [_check_for(part) for part in parts if part is not ...]
    if origin is tuple:
        return lambda value: isinstance(value, tuple | list) and all(map(inner[0], value))
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(inner[0](k) and inner[1](v) for k, v in value.items())
    if inner:
        return lambda value: any(check(value) for check in inner)
    if kind is str:
        return _is_text
    if is_dataclass(kind) or isinstance(kind, TypeVar):
        return partial(_is_record, kind)
    return lambda value: type(value) is kind


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_text, value)) and all(map(_is_json, value.values()))
    if isinstance(value, tuple | list):
        return all(map(_is_json, value))
    return type(value) in (NoneType, bool, int, float) or _is_text(value)


def _is_text(value: Any) -> bool:
    return type(value) is str and (value.isascii() or value.encode("utf-8", "ignore").decode() == value)


def _is_record(kind: Any, value: Any) -> bool:
    if type(value) is not kind and not (isinstance(kind, TypeVar) and is_dataclass(value)):
        return False
    require_conformity(value)
    return True
