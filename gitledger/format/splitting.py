"""Replacing a task by its parts."""

from dataclasses import replace
from typing import Self

from gitledger.format import authority, dag, gates, planning
from gitledger.format.events import Event, NewTask, Register, Rename
from gitledger.format.lifecycle import save, without_claim
from gitledger.format.models import FINISHED, Impact, Task, task_id
from gitledger.format.record import record
from gitledger.format.state import NextState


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
    if whole.claim or event.data.fence is not None:
        authority.holder(whole, event.actor.agent, event.data.fence, state.policy)
    entries = tuple(_as_part(entry, whole) for entry in event.data.tasks)
    parts = tuple(task_id(state.counters.next_task + index) for index in range(len(entries)))
    ended = without_claim(whole, "cancelled", str(event.actor))
    reason = f"split into {' to '.join(dict.fromkeys(parts[:1] + parts[-1:]))}"
    save(state, replace(ended, state="cancelled", dependants=(), reason=reason), event.time)
    planning.register(state, replace(event, data=replace(event.data, tasks=entries)))

    # A part that names the whole would wait for itself, which the search for a cycle then says.
    waiting = [name for name in (*whole.dependants, *parts) if whole.id in state.task(name).depends_on]
    for name in waiting:
        task = state.task(name)
        if task.state not in FINISHED:
            others = [each for each in task.depends_on if each != whole.id]
            dependencies = planning.resolved(state, [*others, *parts], ())
            save(state, planning.depending_on(state, task, dependencies), event.time)
    dag.levels({task.id: task.waiting_on for task in state.open_tasks()})


def _as_part(entry: NewTask, whole: Task) -> NewTask:
    """A part waits for what the whole did, and splitting sheds no need for approval."""
    impact = entry.impact
    if whole.flagged and (impact is None or impact.risk != "CRITICAL"):
        impact = Impact("HIGH", "stated", note=f"as {whole.id}, of which it is a part")
    extra = {**(whole.extra or {}), **(entry.extra or {})}
    return replace(entry, depends_on=(*entry.depends_on, *whole.waiting_on), impact=impact, extra=extra or None)
