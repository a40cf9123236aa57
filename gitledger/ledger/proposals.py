"""Turning a proposal into the event that it means on a given state.

This runs inside the compare-and-swap, so what `assign --next` picks and whom it displaces are never stale.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from gitledger.advice import dispatch
from gitledger.advice.fields import value_of
from gitledger.errors import Refused
from gitledger.format import claims, delivery, fleet, gates, risk
from gitledger.format.apply import check_format, check_globs, evidence_for
from gitledger.format.events import Action, Assign, Branch, Done, Edit, Event, Lock, Merge, OpenPull, Repair
from gitledger.format.leases import Leases
from gitledger.format.models import Actor
from gitledger.format.state import State
from gitledger.format.times import seconds_of, stamp
from gitledger.wording import refusals


def resolve(
    state: State, proposal: Event[Action], leases: Leases, *, may_repeat: bool = False, has: Collection[str] = ()
) -> Event[Action] | None:
    """The complete event, or `None` when the state already is as proposed. `has` is for `assign --next`."""
    check_format(state, proposal)
    check_globs(proposal.data)
    if proposal.data.is_in_effect(state, proposal.task):
        return None
    seq = state.counters.seq + 1
    if isinstance(proposal.data, Repair):
        seq = proposal.data.counters.seq
    stamped = replace(proposal, seq=seq, time=stamp(leases.now))
    # Judge leases at the very time that the event records, as replay will.
    event = _complete(state, stamped, leases._replace(now=seconds_of(stamped.time)), may_repeat, has)
    return event and replace(event, evidence=evidence_for(event, state.policy))


def _complete(
    state: State, event: Event[Any], leases: Leases, may_repeat: bool, has: Collection[str]
) -> Event[Action] | None:
    action = event.data
    if isinstance(action, Assign) and not event.task:
        return _assign_next(state, event, leases, has)
    if isinstance(action, Assign):
        return _assign(state, event, leases, may_repeat)
    if isinstance(action, Lock):
        return _take(state, event, leases)
    if isinstance(action, Edit) and action.append:
        return None if action.append in state.task(event.task).description else event
    if isinstance(action, Branch):
        return None if delivery.held_at(state, event, 5).branch == action.branch else event
    if isinstance(action, OpenPull):
        task = delivery.held_at(state, event, 6)
        gates.pull_request_fits(state, task, action.fact, leases)
        is_recorded = task.pr and (task.pr.head, task.pr.number) == (action.fact.head, action.fact.number)
        after = gates.with_weighed_diff(state, task, action.fact, gate=6)
        return None if is_recorded and not risk.waits_differently(task, after) else event
    if isinstance(action, Merge):
        return None if state.task(event.task).state in ("merged", "done") else event
    if isinstance(action, Done):
        return None if state.task(event.task).state == "done" else event
    return event


def _assign(state: State, event: Event[Assign], leases: Leases, may_repeat: bool) -> Event[Action] | None:
    claim = state.task(event.task).claim
    # The node counts too, because a copy of a clone, as in a machine image, has the same clone id.
    if claim and may_repeat and Actor(claim.agent, claim.node, claim.clone) == event.actor:
        more = Lock(event.data.files, claim.fence, event.data.impact)
        return _take(state, Event(**{**vars(event), "type": more.name, "data": more}), leases)
    return _take(state, event, leases)


def _assign_next(state: State, event: Event[Assign], leases: Leases, has: Collection[str]) -> Event[Action] | None:
    fleet.require_running(state, gate=4)
    refusal = None
    for task in dispatch.dispatchable(state, leases, has):
        try:
            return _take(state, replace(event, task=task.id), leases)
        except Refused as error:
            refusal = refusal or error
    if refusal:
        raise refusal
    open_tasks = len(state.open_tasks())
    elsewhere = next(dispatch.claimable(state, leases), None)
    words = refusals.nothing_dispatchable(open_tasks)
    if elsewhere:
        words = refusals.needs_unmet(elsewhere, value_of(elsewhere, "needs"))
    raise Refused("nothing_dispatchable", *words, details={"open": open_tasks})


def _take(state: State, event: Event[Assign | Lock], leases: Leases) -> Event[Action] | None:
    _, displaced = claims.judge_paths(state, event, leases)
    if isinstance(event.data, Lock) and risk.all_within(event.data.files, state.task(event.task).files):
        return None
    takeovers = tuple(claims.takeover_of(holding, leases) for holding in displaced)
    return replace(event, data=replace(event.data, takeovers=takeovers))
