"""The one entry to the rules: a state and an event in, the changes or a refusal out."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from gitledger.errors import InputError, Refused
from gitledger.format import (
    authority,
    claims,
    comments,
    delivery,
    events,
    extra,
    fleet,
    limits,
    machines,
    notes,
    paths,
    planning,
    reverts,
    unicode,
    upkeep,
    versions,
)
from gitledger.format.events import Action, Event, Evidence
from gitledger.format.models import task_id, task_number
from gitledger.format.policy import Policy
from gitledger.format.state import COUNTERS, EVENT, Changes, NextState, State
from gitledger.format.times import is_stamp, seconds_of

_RULES: dict[type[Action], Callable[[NextState, Any], None]] = {
    events.Init: upkeep.init,
    events.Upgrade: upkeep.upgrade,
    events.SetPolicy: upkeep.set_policy,
    events.Register: planning.register,
    planning.Split: planning.split,
    events.Edit: planning.edit,
    events.Cancel: planning.cancel,
    events.Park: planning.park,
    events.Unpark: planning.unpark,
    events.Attach: planning.attach,
    events.RecordImpact: planning.record_impact,
    events.Approve: planning.approve,
    events.Assign: claims.assign,
    events.Lock: claims.lock,
    events.Unlock: claims.unlock,
    events.Release: claims.release,
    events.Branch: delivery.branch,
    events.OpenPull: delivery.open_pull,
    events.ClosePull: delivery.close_pull,
    comments.RecordComments: comments.record_comments,
    events.Review: delivery.review,
    events.RecordDiff: delivery.record_diff,
    events.ApproveDiff: delivery.approve_diff,
    events.Merge: delivery.merge,
    delivery.Accept: delivery.accept,
    events.Done: delivery.done,
    notes.AddNote: notes.add_note,
    notes.Rework: notes.rework,
    notes.Ask: notes.ask,
    notes.Answer: notes.answer,
    notes.RecordStall: notes.record_stall,
    fleet.Pause: fleet.pause,
    fleet.Resume: fleet.resume,
    fleet.CheckBase: fleet.check_base,
    reverts.RecordRevert: reverts.record_revert,
    reverts.OrderRevert: reverts.order_revert,
    reverts.TakeOrder: reverts.take_order,
    machines.ReportMachine: machines.report_machine,
    events.Barrier: upkeep.barrier,
    events.Abandon: upkeep.abandon,
    events.Repair: upkeep.repair,
}


def apply(before: State | None, event: Event[Action]) -> Changes:
    """Judge a new event."""
    changes = next(outcomes(before, event))
    if isinstance(changes, Exception):
        raise changes
    return changes


def outcomes(before: State | None, event: Event[Action]) -> Iterator[Changes | Refused | InputError]:
    """What the event may have meant to its writer. Format 1 went by the Unicode of the writer's Python."""
    version = check_format(before, event)
    found = unicode.by_each_version(partial(_apply, before, event, version))
    return found if version == 1 else islice(found, 1)


def check_globs(action: Action) -> None:
    """Only the globs that the event brings, so that those from format 1 can stay."""
    if isinstance(action, events.Register):
        for index, entry in enumerate(action.tasks):
            with planning.blame_entry(index):
                paths.check_globs(entry.files)
    elif isinstance(action, events.Init | events.SetPolicy):
        paths.check_globs([*action.policy.shared_paths, *action.policy.risk_floors])
    elif isinstance(action, events.Edit | events.Approve | events.Assign | events.Lock | events.Release):
        paths.check_globs(action.files or ())


def _apply(before: State | None, event: Event[Action], version: int) -> Changes:
    _check_envelope(before, event)
    if version >= 2:
        check_globs(event.data)
        if not is_stamp(event.time):
            raise InputError("bad_event", "its time is not spelled as 2030-01-31T23:59:59.000Z is")
    if before:
        authority.check_proof(event, before.policy)
    state = NextState(before)
    _RULES[type(event.data)](state, event)
    # No rule may leave in an older format's tree what its readers cannot open.
    versions.require_fit(version, tuple(state.changes.values()))
    state.changes[COUNTERS] = replace(state.counters, seq=event.seq)
    state.changes[EVENT] = event
    return state.changes


def check_format(before: State | None, event: Event[Action]) -> int:
    """The format in which the event is written: the one that it brings, or else the one in force."""
    action = event.data
    version = before.version if before else 1
    if isinstance(action, events.Init | events.Upgrade):
        version = action.format
    if not 1 <= version <= versions.NEWEST:
        raise InputError("bad_event", f"there is no format {version}")
    versions.require(version, action.traits.since, action.name)
    versions.require_fit(version, event)
    return version


def evidence_for(event: Event[Action], policy: Policy) -> tuple[Evidence, ...]:
    """The gates that the event bears on, and whether we checked the facts or were told them."""
    action = event.data
    found = [each for source in action.traits.evidence for each in source(action, policy)]
    if authority.needs_person(action):
        gate = authority.gate_of(action)
        if event.proof:
            found.append(Evidence("verified", event.proof.kind, gate))
        else:
            found.append(Evidence("asserted", "person", gate))
    return tuple(dict.fromkeys(found))


def _check_envelope(before: State | None, event: Event[Action]) -> None:
    for part, name in vars(event.actor).items():
        limits.check_text(f"{part} name", name, limits.NAME)
    if not re.fullmatch(r"[0-9a-f]{32}(-[0-9]+)?", event.operation) or not re.fullmatch("[0-9a-f]+", event.actor.clone):
        raise InputError("bad_event", "its operation id or its clone id is malformed")
    if event.task is not None and event.task != task_id(task_number(event.task)):
        raise InputError("bad_event", f"{event.task!r} is not a task id")
    seconds_of(event.time)
    if event.extra:
        extra.check(event.extra)
    if (before is None) != isinstance(event.data, events.Init):
        raise Refused("bad_event", "a ledger begins with an init event, and has no other")
    expected = before.counters.seq + 1 if before else 1
    if event.seq != expected and not isinstance(event.data, events.Repair):
        raise Refused("bad_sequence", f"it is numbered {event.seq} where {expected} is next")
    if event.evidence != (evidence_for(event, before.policy) if before else ()):
        raise Refused("bad_evidence", "its evidence is not what its facts support")
