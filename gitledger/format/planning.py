"""Rules for gates 0 to 3: registering tasks, describing them, and weighing their impact."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format import acceptance, authority, corrections, dag, extra, gates, limits, reverts, risk, unicode
from gitledger.format.events import (
    Approve,
    Attach,
    Cancel,
    Edit,
    Event,
    NewTask,
    Park,
    RecordImpact,
    Register,
    Rename,
    Unpark,
)
from gitledger.format.lifecycle import give_up, save, without_claim
from gitledger.format.models import FINISHED, Approval, Impact, IssueFact, Task, task_id
from gitledger.format.notes import require_no_question
from gitledger.format.record import record
from gitledger.format.state import COUNTERS, NextState, State
from gitledger.wording import refusals

# Issue numbers: which one comes next on the git forge, and which task each one leads to.

COUNTED = 9_999_999
"""From format 2, a higher number that someone gives, such as a date or a typo, does not move the count."""


def reserve_issue(state: NextState, issue: int) -> None:
    """Make automatic numbers go on after a number that someone gave."""
    if issue >= state.counters.next_issue and (state.version == 1 or issue <= COUNTED):
        state.changes[COUNTERS] = replace(state.counters, next_issue=issue + 1)


def allocate_issue(state: NextState, given: Collection[int]) -> int:
    """The next automatic number. `given` are those that other tasks of the same event ask for."""
    if state.version == 1:
        number = state.counters.next_issue
    else:
        number = next(
            each for each in _issue_candidates(state, given) if each not in given and not state.task_of_issue(each)
        )
    if number > limits.ISSUE:
        raise InputError("bad_issue", *refusals.issue_numbers_used_up(limits.ISSUE))
    state.changes[COUNTERS] = replace(state.counters, next_issue=number + 1)
    return number


def vacate_issue(state: NextState, issue: int) -> None:
    """A live task has left the issue. Format 1 then forgets the tasks that had it before."""
    state.index_issue(issue, None if state.version == 1 else _latest_finished(state).get(issue))


def restore_issue_index(state: NextState) -> None:
    """Bring back the entries that format 1 forgot."""
    for issue, task in _latest_finished(state).items():
        if state.task_of_issue(issue) is None:
            state.index_issue(issue, task)


def _issue_candidates(state: State, given: Collection[int]) -> Iterator[int]:
    yield from range(state.counters.next_issue, limits.ISSUE + 1)
    # The count was driven to its end, under format 1 or by a repair.
    used = [task.issue or 0 for task in state.open_tasks() + state.finished_tasks()]
    highest = max((number for number in [*used, *given] if number <= COUNTED), default=0)
    yield from range(max(highest, 0) + 1, limits.ISSUE + 1)


def _latest_finished(state: State) -> dict[int, str]:
    return {task.issue: task.id for task in state.finished_tasks() if task.issue}


# The rules.


def register(state: NextState, event: Event[Register]) -> None:
    entries = event.data.tasks
    if not entries:
        raise InputError("no_tasks", *refusals.no_tasks())
    limits.check_size("tasks at once", entries, limits.TASKS_PER_EVENT, "split them into several files")
    first = state.counters.next_task
    ids = [task_id(first + index) for index in range(len(entries))]
    acceptance.use_proof_once(state, event, ids[0])
    given = {entry.issue for entry in entries if entry.issue}
    for issue in given:
        reserve_issue(state, issue)
    issues: set[int | None] = set()
    for index, entry in enumerate(entries):
        with blame_entry(index):
            if entry.issue and not entry.history and entry.issue in issues:
                raise InputError("duplicate_issue", *refusals.duplicate_issue(entry.issue), gate=0)
            issues.add(None if entry.history else entry.issue)
            _add(state, ids[index], entry, event.time, given)
    graph = {}
    for index, entry in enumerate(entries):
        with blame_entry(index):
            if ids[index] in entry.depends_on:
                raise InputError("no_such_task", *refusals.no_task_yet(ids[index]))
            graph[ids[index]] = resolved(state, entry.depends_on, ids)
    dag.levels(graph, {task: _label(entry, task) for task, entry in zip(ids, entries, strict=True)})
    for task, dependencies in graph.items():
        save(state, depending_on(state, state.task(task), dependencies), event.time)
    state.changes[COUNTERS] = replace(state.counters, next_task=first + len(entries))


def edit(state: NextState, event: Event[Edit]) -> None:
    change, task = event.data, state.task(event.task)
    gates.is_unmerged(task)
    title = task.title if change.title is None else change.title
    description = task.description if change.description is None else change.description
    if change.append:
        description = f"{description.rstrip(unicode.SPACES)}\n\n{change.append}"
    task = _describe(task, title, description)
    task = replace(task, extra=extra.merged(task.extra, change.extra))
    task = acceptance.edited(state, task, change)
    if task.claim:
        gates.has_reached(task, 2, state.policy)
    if state.version >= 3:
        task = corrections.after_edit(state.task(task.id), task, event)
    if task.claim and _moves(task, change):
        raise Refused("already_claimed", *refusals.fixed_while_held(task), gate=4)
    if change.issue is not None and change.issue != task.issue:
        if task.issue:
            vacate_issue(state, task.issue)
        task = replace(_take_issue(state, task, change.issue, change.fact), branch=None)
    if change.files is not None:
        task = risk.with_files(task, change.files, change.impact, state)
    elif change.impact:
        task = risk.with_impact(task, change.impact, state)
    if change.depends_on is not None:
        dependencies = resolved(state, change.depends_on, ())
        dag.levels({other.id: other.waiting_on for other in state.open_tasks()} | {task.id: dependencies})
        task = depending_on(state, task, dependencies)
    save(state, task, event.time)


def _moves(task: Task, change: Edit) -> bool:
    """Whether it changes what a claim rests on. Giving the same acceptance tests again names the same paths again."""
    if change.issue is not None or change.depends_on is not None:
        return True
    if change.files is None:
        return False
    return change.acceptance is None or set(change.files) != set(task.files)


def cancel(state: NextState, event: Event[Cancel]) -> None:
    task = _set_aside(state, event)
    save(state, replace(task, state="cancelled", dependants=()), event.time)
    for other in map(state.task, task.dependants):
        if other.state not in FINISHED:
            save(state, replace(other, stranded_by=(*other.stranded_by, task.id)), event.time)
    reverts.after_cancelling(state, task, event)


def park(state: NextState, event: Event[Park]) -> None:
    task = replace(_set_aside(state, event), state="parked")
    if state.version >= 2:
        task = replace(task, parked_for=event.data.cause or "request")
    save(state, task, event.time)


def unpark(state: NextState, event: Event[Unpark]) -> None:
    task = state.task(event.task)
    if task.state != "parked":
        raise Refused("not_parked", *refusals.not_parked(task))
    require_no_question(task)
    if event.data.fresh:
        task = corrections.restarted(task, event)
    save(state, replace(task, state="ready", reason=None, parked_for=None), event.time)


def attach(state: NextState, event: Event[Attach]) -> None:
    task = state.task(event.task)
    gates.is_unfinished(task)
    for source in event.data.remove:
        if not any(attachment.source == source for attachment in task.attachments):
            raise InputError("not_attached", *refusals.not_attached(task, source))
    for attachment in event.data.add:
        limits.check_text("attachment", attachment.source + (attachment.selector or ""), limits.REASON)
    kept = [attachment for attachment in task.attachments if attachment.source not in event.data.remove]
    attachments = {(each.kind, each.source, each.selector): each for each in [*kept, *event.data.add]}
    limits.check_size("attachments of one task", attachments, limits.ATTACHMENTS_PER_TASK, "detach some")
    save(state, replace(task, attachments=tuple(attachments.values())), event.time)


def record_impact(state: NextState, event: Event[RecordImpact]) -> None:
    task = state.task(event.task)
    gates.is_unmerged(task)
    if event.data.impact.source == "auto" and event.data.computed_for != task.files:
        raise Refused("impact_outdated", *refusals.paths_changed(task), gate=3)
    save(state, risk.with_impact(task, event.data.impact, state), event.time)


def approve(state: NextState, event: Event[Approve]) -> None:
    task = state.task(event.task)
    gates.is_unmerged(task)
    subject = risk.with_files(task, task.files + event.data.files, event.data.impact, state)
    if subject.impact is None or not risk.is_known(subject):
        raise Refused("no_impact", *refusals.nothing_to_approve(task), gate=3)
    if risk.digest(subject) != event.data.digest:
        raise Refused("approval_outdated", *refusals.approval_outdated(task, event.data.digest), gate=3)
    approval = Approval(
        by=authority.person(event, state.policy),
        basis=authority.basis_of(event),
        digest=event.data.digest,
        risk=subject.impact.risk,
        symbols=subject.impact.symbols,
        files=subject.files,
    )
    flagged = task.impact is not None and task.impact.risk in ("HIGH", "CRITICAL")
    task = replace(task, approval=approval, flagged=flagged, approved_by_whole_floors=state.version >= 3)
    save(state, task, event.time)


@contextmanager
def blame_entry(index: int) -> Iterator[None]:
    """Note which of several new tasks an error is about, so that the caller can name its line."""
    try:
        yield
    except PolarisError as error:
        error.details["entry"] = index
        raise


def _add(state: NextState, name: str, entry: NewTask, time: str, given: Collection[int]) -> None:
    task = Task(name, "draft", "", "", time, time, origin=entry.origin, extra=extra.merged(None, entry.extra))
    task = _describe(task, entry.title, entry.description)
    task = risk.with_files(task, entry.files, entry.impact, state)
    task = acceptance.with_files(state, task, entry.acceptance)
    if entry.origin:
        if earlier := state.imported(entry.origin):
            raise Refused("already_imported", *refusals.already_imported(entry.origin, earlier), gate=0)
        state.index_origin(entry.origin, name)
    if entry.history:
        if entry.origin is None:
            raise Refused("gate_skipped", *refusals.history_without_origin(entry.history), gate=0)
        task = replace(task, state=entry.history, reason=f"imported as {entry.origin.state or entry.history}")
    if entry.issue is not None:
        task = _take_issue(state, task, entry.issue, entry.fact)
    elif not state.policy.forge_traits.keeps_issues:
        task = _take_issue(state, task, allocate_issue(state, given), None)
    elif entry.origin is None:
        raise Refused("no_issue", *refusals.no_issue(), gate=0)
    state.put(task)


def _describe(task: Task, title: str, description: str) -> Task:
    limits.check_text("title", title, limits.TITLE)
    limits.check_text("description", description, limits.DESCRIPTION)
    return replace(task, title=title, description=description)


def _take_issue(state: NextState, task: Task, issue: int, fact: IssueFact | None) -> Task:
    if not 1 <= issue <= limits.ISSUE:
        raise InputError("bad_issue", *refusals.bad_issue(issue, limits.ISSUE))
    if task.state not in FINISHED:
        gates.issue_is_free(state, issue, fact)
    if task.state not in FINISHED or state.task_of_issue(issue) is None:
        state.index_issue(issue, task.id)
    reserve_issue(state, issue)
    return replace(task, issue=issue, issue_url=fact.url if fact else None)


def resolved(state: State, references: Sequence[str], entries: Sequence[str]) -> tuple[str, ...]:
    limits.check_size("dependencies of one task", references, limits.DEPENDENCIES_PER_TASK, "group them under one task")
    return tuple(dict.fromkeys(_dependency(state, reference, entries) for reference in references))


def _dependency(state: State, reference: str, entries: Sequence[str]) -> str:
    if re.fullmatch(r"entry:[0-9]+", reference) and int(reference[6:]) < len(entries):
        return entries[int(reference[6:])]
    if not re.fullmatch(r"#[0-9]+", reference):
        return state.task(reference).id
    task = state.task_of_issue(int(reference[1:]))
    if task is None:
        raise InputError("no_such_task", *refusals.no_task_for_issue(reference))
    return task.id


def depending_on(state: NextState, task: Task, dependencies: tuple[str, ...]) -> Task:
    """Replace the task's dependencies, and keep their lists of dependants in step."""
    if task.state in FINISHED:
        return replace(task, depends_on=dependencies)
    for other in map(state.task, dict.fromkeys(task.waiting_on + dependencies)):
        if other.state not in FINISHED and (other.id in dependencies) != (other.id in task.waiting_on):
            rest = tuple(name for name in other.dependants if name != task.id) if task.waiting_on else other.dependants
            state.put(replace(other, dependants=(*rest, task.id) if other.id in dependencies else rest))
    waiting = tuple(name for name in dependencies if not _is_satisfied(state, name))
    cancelled = tuple(name for name in waiting if state.task(name).state == "cancelled")
    return replace(task, depends_on=dependencies, waiting_on=waiting, stranded_by=cancelled)


def _is_satisfied(state: State, dependency: str) -> bool:
    return state.task(dependency).state == "done" and not reverts.is_withdrawn(state, dependency)


def _label(entry: NewTask, task: str) -> str:
    """What the user calls a task that has no id yet."""
    return entry.origin.id if entry.origin else f"#{entry.issue}" if entry.issue else task


def _set_aside(state: NextState, event: Event[Cancel | Park]) -> Task:
    task = state.task(event.task)
    gates.is_unmerged(task)
    limits.check_reason(event.data.reason)
    # With a fence but no claim, this is a former holder, who has no more say over the task.
    if task.claim or event.data.fence is not None:
        task = give_up(state, task, event, "cancelled" if isinstance(event.data, Cancel) else "parked")
    return replace(task, reason=event.data.reason)


# Replacing a task by its parts.


@record
class Split(Register, name="split"):
    traits = Register.traits._replace(since=2)
    fence: int | None = None

    def renamed(self, rename: Rename) -> Self:
        return replace(super().renamed(rename), fence=None)


def split(state: NextState, event: Event[Split]) -> None:
    """The whole is cancelled first, so that a part may take its issue."""
    whole = state.task(event.task)
    gates.is_unmerged(whole)
    if whole.undoes:
        raise Refused("is_a_revert", *refusals.revert_is_not_split(whole))
    if whole.claim or event.data.fence is not None:
        authority.holder(whole, event.actor.agent, event.data.fence, state.policy)
    entries = tuple(_as_part(entry, whole) for entry in event.data.tasks)
    parts = tuple(task_id(state.counters.next_task + index) for index in range(len(entries)))
    entries = acceptance.handed_on(state, whole, entries, parts)
    ended = without_claim(whole, "cancelled", str(event.actor))
    reason = f"split into {' to '.join(dict.fromkeys(parts[:1] + parts[-1:]))}"
    save(state, replace(ended, state="cancelled", dependants=(), reason=reason), event.time)
    register(state, replace(event, data=replace(event.data, tasks=entries)))

    # A part that names the whole would wait for itself, which the search for a cycle then says.
    waiting = [name for name in (*whole.dependants, *parts) if whole.id in state.task(name).depends_on]
    for name in waiting:
        task = state.task(name)
        if task.state not in FINISHED:
            others = [each for each in task.depends_on if each != whole.id]
            dependencies = resolved(state, [*others, *parts], ())
            save(state, depending_on(state, task, dependencies), event.time)
    dag.levels({task.id: task.waiting_on for task in state.open_tasks()})


def _as_part(entry: NewTask, whole: Task) -> NewTask:
    """A part waits for what the whole did, and splitting sheds no need for approval."""
    impact = entry.impact
    if whole.flagged and (impact is None or impact.risk != "CRITICAL"):
        impact = Impact("HIGH", "stated", note=f"as {whole.id}, of which it is a part")
    extra = {**(whole.extra or {}), **(entry.extra or {})}
    return replace(entry, depends_on=(*entry.depends_on, *whole.waiting_on), impact=impact, extra=extra or None)
