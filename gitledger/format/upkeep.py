"""Rules about the ledger itself: its start, its format, its policy and its repair."""

from dataclasses import replace

from gitledger.errors import Refused
from gitledger.format import limits, planning, reverts, risk
from gitledger.format.events import Abandon, Barrier, Event, Init, Repair, SetPolicy, Upgrade
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import Counters, Format
from gitledger.format.policy import Policy, check_policy
from gitledger.format.state import COUNTERS, FORMAT, POLICY, REPAIRS, NextState, State, sharded
from gitledger.wording import refusals


def init(state: NextState, event: Event[Init]) -> None:
    check_policy(event.data.policy)
    state.changes[FORMAT] = Format(event.data.format, event.operation)
    state.changes[COUNTERS] = Counters(seq=0, next_task=1, next_issue=1)
    state.changes[POLICY] = event.data.policy


def upgrade(state: NextState, event: Event[Upgrade]) -> None:
    """Claims keep their fences and their terms, and the ledger its id, so every lease runs on."""
    if event.data.format <= state.version:
        raise Refused("bad_upgrade", refusals.no_way_back(state.version))
    state.changes[FORMAT] = replace(state.format, version=event.data.format)
    planning.restore_issue_index(state)
    if event.data.format >= 3:
        _name_lost_issues(state)
        reverts.after_upgrade(state, event)


def _name_lost_issues(state: NextState) -> None:
    """Format 1 stored no cause of parking. It had only these words for a lost issue, so they are part of it."""
    fates = ("was closed", "is missing", "was deleted", "was transferred", "is a pull request")
    for task in state.open_tasks():
        reasons = [f"issue #{task.issue} {fate} on the forge" for fate in fates]
        if task.state == "parked" and task.parked_for is None and task.reason in reasons:
            state.put(replace(task, parked_for="lost_issue"))


def set_policy(state: NextState, event: Event[SetPolicy]) -> None:
    old, new = state.policy, event.data.policy
    check_policy(new)
    if new.revision != old.revision + 1:
        raise Refused("policy_changed", *refusals.policy_changed())
    if new.forge != old.forge:
        _check_forge_change(state)
    if new.base != old.base:
        _check_base_change(state, new)
    state.changes[POLICY] = new
    if (new.risk_floors, new.approve_at) != (old.risk_floors, old.approve_at):
        for task in state.open_tasks():
            judged = risk.under_new_policy(task, old, state)
            if task.state != "merged" and (judged != task or new.approve_at != old.approve_at):
                save(state, judged, event.time)
    if (old.locks_in_review, new.locks_in_review) == ("hold", "free"):
        for task in state.open_tasks():
            if task.claim and task.pr:
                save(state, replace(task, pr=replace(task.pr, frees_paths=True)), event.time)


def _check_forge_change(state: State) -> None:
    """Issue numbers and pull requests mean something only on their own forge."""
    if tasks := state.open_tasks():
        raise Refused("tasks_in_flight", *refusals.forge_in_use(tasks[0]))


def _check_base_change(state: State, new: Policy) -> None:
    """From format 2 a task stays in review, since gate 7 judges its head against the base of that moment."""
    for task in state.open_tasks():
        if state.version == 1 and task.pr:
            raise Refused("tasks_in_flight", refusals.base_in_use(task))
        if state.version >= 2 and task.branch == new.base:
            raise Refused("tasks_in_flight", *refusals.base_is_branch_of(task))


def barrier(state: NextState, event: Event[Barrier]) -> None:
    """Its place in the history is its whole effect."""


def abandon(state: NextState, event: Event[Abandon]) -> None:
    limits.check_text("ticket id", event.data.ticket, limits.NAME)
    limits.check_reason(event.data.reason)


def repair(state: NextState, event: Event[Repair]) -> None:
    """Replay checks the commits that it names; this is what it does to the state."""
    old, new = state.counters, event.data.counters
    if new.seq != event.seq or new.seq <= old.seq or new.next_task < old.next_task or new.next_issue < old.next_issue:
        raise Refused("bad_repair", *refusals.repair_reuses_ids())
    if max(new.seq, new.next_task, new.next_issue) > limits.ISSUE + 1:
        raise Refused("bad_repair", *refusals.repair_uses_up_ids())
    state.changes[COUNTERS] = new
    state.changes[sharded(REPAIRS, event.seq, str(event.seq))] = event.data
    if event.data.kept:
        for holding in state.holdings():
            task = without_claim(state.task(holding.task), "repaired", str(event.actor))
            save(state, replace(task, reason="its claim was voided when a forked ledger was repaired"), event.time)
