"""Rules for gate 4: claiming a task, and its locks."""

import re
from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import authority, fleet, gates, limits, paths, risk
from gitledger.format.events import Assign, Event, Lock, Release, Takeover, Unlock
from gitledger.format.leases import Leases, Renewal
from gitledger.format.lifecycle import give_up, save, without_claim
from gitledger.format.models import Claim, Holding, Kept, Task
from gitledger.format.notes import require_no_question
from gitledger.format.state import NextState, State
from gitledger.format.times import seconds_of
from gitledger.wording import refusals


def assign(state: NextState, event: Event[Assign]) -> None:
    task = _take_paths(state, event)
    policy, actor = state.policy, event.actor
    grace = policy.missed_heartbeats * policy.heartbeat_seconds
    claim = Claim(actor.agent, actor.node, actor.clone, event.seq, event.time, policy.lease_seconds, grace)
    task = without_claim(task, "taken_over", str(actor))
    save(state, replace(task, state="implementing", claim=claim, reason=None), event.time)


def lock(state: NextState, event: Event[Lock]) -> None:
    save(state, _take_paths(state, event), event.time)


def unlock(state: NextState, event: Event[Unlock]) -> None:
    task = state.task(event.task)
    authority.holder(task, event.actor.agent, event.data.fence, state.policy)
    if task.pr:
        raise Refused("in_review", *refusals.locks_kept_in_review(task))
    held = {_key(each): each for each in task.files}
    for path in event.data.files:
        if _key(path) not in held:
            raise InputError("not_locked", *refusals.not_locked(task, path))
    freed = set(map(_key, event.data.files))
    save(state, replace(task, files=tuple(each for each in task.files if _key(each) not in freed)), event.time)


def release(state: NextState, event: Event[Release]) -> None:
    if event.data.forced or event.data.reason is not None:
        limits.check_reason(event.data.reason or "")
    task = give_up(state, state.task(event.task), event, "released")
    if event.data.files:
        task = _waiting(state, task, event.data)
    save(state, replace(task, reason=event.data.reason), event.time)


def _waiting(state: State, task: Task, action: Release) -> Task:
    assert task.last_claim
    if action.work is not None and not re.fullmatch("[0-9a-f]{40}", action.work):
        raise InputError("bad_event", "the work that it keeps is not a commit's id")
    if action.work or task.kept is None or task.kept.commit is None:
        task = replace(task, kept=Kept(task.last_claim.claim.fence, action.work))
    return risk.with_files(task, task.files + action.files, action.impact, state)


def judge_paths(state: State, event: Event[Assign | Lock], leases: Leases) -> tuple[Task, list[Holding]]:
    """The task with the paths that it asks for, and the lapsed holders that it would displace."""
    task = state.task(event.task)
    if isinstance(event.data, Lock):
        authority.holder(task, event.actor.agent, event.data.fence, state.policy)
    gates.is_unmerged(task)
    if isinstance(event.data, Assign):
        fleet.require_running(state, gate=4)
    gates.has_reached(task, 3 if event.data.files else 4, state.policy)
    wider = risk.with_files(task, task.files + event.data.files, event.data.impact, state)
    if risk.wants_approval(wider, state.policy) and event.data.files:
        raise Refused("approval_needed", *refusals.paths_need_approval(task, event.data.files), gate=3)
    gates.has_reached(wider, 4, state.policy)
    in_the_way = {holding.task: holding for _, holding in gates.obstacles(state, wider)}
    if isinstance(event.data, Assign) and (own := state.holding(task.id)):
        in_the_way[task.id] = own
    lapsed = {name: holding for name, holding in in_the_way.items() if leases.has_lapsed(holding)}
    if isinstance(event.data, Assign):
        gates.task_is_unclaimed(state, task, leases, lapsed)
        require_no_question(task)
    gates.paths_are_free(state, wider, leases, lapsed)
    return wider, list(lapsed.values())


def takeover_of(holding: Holding, leases: Leases) -> Takeover:
    return Takeover(holding.task, holding.claim.fence, *leases.renewal(holding.claim))


def _take_paths(state: NextState, event: Event[Assign | Lock]) -> Task:
    """Replay knows no heartbeats, so it judges each lease by the renewal that the event says it saw."""
    seen = {takeover.fence: Renewal(takeover.renewed_at, takeover.first_seen_at) for takeover in event.data.takeovers}
    leases = Leases(seconds_of(event.time), seen)
    task, displaced = judge_paths(state, event, leases)
    if tuple(takeover_of(holding, leases) for holding in displaced) != event.data.takeovers:
        raise Refused("lock_conflict", *refusals.no_takeover(task), gate=4)
    for holding in displaced:
        if holding.task != task.id:
            by = f"{event.actor}, for {task.id}"
            save(state, without_claim(state.task(holding.task), "taken_over", by), event.time)
    return task


def _key(each: str) -> str:
    return paths.fold(each).removesuffix("/")
