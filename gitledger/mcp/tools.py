"""The tools. Each is named for its command, and its docstring is what the agent reads.

What only a person may do has no tool: approving, reviewing, changing policy, forcing a release, repairing, abandoning.
"""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from gitledger import context as contexts
from gitledger import memory
from gitledger.api.polaris import Polaris
from gitledger.api.views import TaskView
from gitledger.errors import InputError, OutcomeUnknown
from gitledger.mcp.tool import Effect, PartialResult, Payload, Tool
from gitledger.text import count

TOOLS: dict[str, Tool] = {}

TaskName = Annotated[str, Field(description="A task's id, such as task-001, or its issue, such as #45.")]
Paths = Annotated[list[str], Field(description="Files, directories or globs, from the repository's root.")]
Limit = Annotated[int, Field(ge=1, le=10**6, description="The most to list.")]
Risk = Annotated[str, Field(description="LOW, MEDIUM, HIGH or CRITICAL.")]


def _tool(effect: Effect) -> Callable[[Callable[..., Payload]], None]:
    def add(function: Callable[..., Payload]) -> None:
        TOOLS[function.__name__] = Tool(function, effect)

    return add


def _first(tasks: Sequence[TaskView], limit: int) -> Payload:
    """A thousand tasks would fill the agent's context."""
    return {"tasks": tasks[:limit]} | ({"omitted": len(tasks) - limit} if len(tasks) > limit else {})


@_tool("reads")
def status(polaris: Polaris, task: TaskName | None = None, all: bool = False, limit: Limit = 50) -> Payload:
    """Show one task, with the gate that it waits at in `next`; or list the open tasks, with `all` the finished too."""
    return _first(polaris.tasks(finished=all), limit) if task is None else {"task": polaris.status(task)}


@_tool("reads")
def dispatchable(polaris: Polaris, limit: Limit = 50) -> Payload:
    """List the tasks that assign would accept now, best first."""
    found = polaris.dispatchable()
    held_up = {"needs_impact": found.needs_impact, "needs_approval": found.needs_approval}
    return _first(found.tasks, limit) | {name: [task.id for task in tasks] for name, tasks in held_up.items()}


@_tool("reads")
def locks(polaris: Polaris) -> Payload:
    """List the locked paths, with who holds each."""
    return {"locks": polaris.locks()}


@_tool("reads")
def dag(polaris: Polaris, all: bool = False) -> Payload:
    """Show the dependency graph as levels of task ids. Each level depends only on those before it."""
    return {"levels": polaris.dag(finished=all)}


@_tool("reads")
def log(polaris: Polaris, task: TaskName | None = None, limit: Limit = 50) -> Payload:
    """List the ledger's latest events, oldest first."""
    return {"events": polaris.log(task, limit=limit)}


@_tool("reads")
def policy(polaris: Polaris) -> Payload:
    """Show the settings that every machine judges by: the base branch, branch patterns, lease times."""
    return {"policy": polaris.policy()}


@_tool("reads")
def context(polaris: Polaris, task: TaskName, lines: int = contexts.DEFAULT_LINES, at: str | None = None) -> Payload:
    """Get what you need to do a task: its issue, its rules, and excerpts of its files on the base branch or `at`."""
    return {"context": contexts.build_context(polaris, task, lines=lines, at=at)}


@_tool("changes")
def register(
    polaris: Polaris,
    title: str | None = None,
    description: str | None = None,
    issue: str | None = None,
    files: Paths | None = None,
    depends_on: list[TaskName] | None = None,
    risk: Risk | None = None,
) -> Payload:
    """Register a task. On GitHub, give an open `issue`, whose title and text are the defaults."""
    task = polaris.register(
        issue=issue, title=title, description=description, files=files or (), depends_on=depends_on or (), risk=risk
    )
    return {"task": task}


@_tool("changes")
def edit(
    polaris: Polaris,
    task: TaskName,
    title: str | None = None,
    description: str | None = None,
    issue: str | None = None,
    files: Paths | None = None,
    depends_on: list[TaskName] | None = None,
) -> Payload:
    """Change a task. What you give replaces what it had."""
    return {
        "task": polaris.edit(
            task, issue=issue, title=title, description=description, files=files, depends_on=depends_on
        )
    }


@_tool("changes")
def impact(
    polaris: Polaris,
    task: TaskName,
    risk: Risk | None = None,
    symbols: Annotated[int, Field(ge=0, le=10**9, description="With risk: how many are affected.")] | None = None,
    start_from: Annotated[list[str], Field(description="Without risk: symbols, as NAME or PATH::NAME.")] | None = None,
) -> Payload:
    """Record how far a task's change reaches (gate 3). It is computed from the source unless you state a `risk`."""
    if start_from if risk is not None else symbols is not None:
        raise InputError(
            "usage", "symbols goes with risk, and start_from without it", "give only the task to compute it"
        )
    return {
        "task": polaris.impact_auto(task, start_from or ()) if risk is None else polaris.impact(task, risk, symbols)
    }


@_tool("changes")
def attach(
    polaris: Polaris,
    task: TaskName,
    files: list[str] | None = None,
    sections: list[str] | None = None,
    urls: list[str] | None = None,
) -> Payload:
    """Add to a task's context: `files` as PATH, PATH:FROM-TO or PATH::SYMBOL, and `sections` as FILE#HEADING."""
    return {"task": contexts.attach(polaris, task, files=files or (), sections=sections or (), urls=urls or ())}


@_tool("changes")
def detach(polaris: Polaris, task: TaskName, source: str) -> Payload:
    """Remove a task's references to a path or a URL."""
    return {"task": contexts.detach(polaris, task, source)}


@_tool("changes")
def assign(
    polaris: Polaris,
    task: TaskName | None = None,
    files: Paths | None = None,
    wait: Annotated[float, Field(ge=0, le=45, description="Seconds to keep trying.")] = 0,
) -> Payload:
    """Claim a task and lock all of its paths, and any more `files` (gate 4). With no task, claim the best free one.

    Change no file before this succeeds.
    """
    return {"task": polaris.assign(task, files=files or (), wait=wait)}


@_tool("changes")
def lock(polaris: Polaris, task: TaskName, files: Paths) -> Payload:
    """Lock more paths for a task that you hold, before you change them."""
    return {"task": polaris.lock(task, files)}


@_tool("changes")
def unlock(polaris: Polaris, task: TaskName, files: Paths) -> Payload:
    """Free some of the paths of a task that you hold."""
    return {"task": polaris.unlock(task, files)}


@_tool("changes")
def heartbeat(polaris: Polaris, task: TaskName | None = None) -> Payload:
    """Check that you still hold a task, or all of yours, and renew the lease. This server also renews it by itself."""
    beat = polaris.heartbeat(task)
    return {"tasks": beat.tasks, "published": beat.published} | ({"task": beat.tasks[0]} if task else {})


@_tool("changes")
def release(polaris: Polaris, task: TaskName, reason: str | None = None) -> Payload:
    """Give back a task that you hold, and free its locks."""
    return {"task": polaris.release(task, reason=reason)}


@_tool("changes")
def branch(polaris: Polaris, task: TaskName, name: str) -> Payload:
    """Record the branch of a task that you hold (gate 5), such as feature/issue-45-slug. Then create it with git."""
    return {"task": polaris.branch(task, name)}


@_tool("changes")
def pr(polaris: Polaris, task: TaskName, number: str | None = None, create: bool = False) -> Payload:
    """Check and record a task's pull request (gate 6). `create` first pushes the branch and opens one."""
    return {"task": polaris.pr(task, number, create=create)}


@_tool("is final")
def merge(polaris: Polaris, task: TaskName, integrate: bool = False) -> Payload:
    """Check that a task is merged, and finish it (gates 7 and 8). `integrate` first merges it into the base branch."""
    return {"task": polaris.merge(task, integrate=integrate)}


@_tool("changes")
def park(polaris: Polaris, task: TaskName, reason: str) -> Payload:
    """Set aside a task that cannot go on. It keeps its branch and frees its locks."""
    return {"task": polaris.park(task, reason)}


@_tool("changes")
def unpark(polaris: Polaris, task: TaskName) -> Payload:
    """Let a parked task be dispatched again."""
    return {"task": polaris.unpark(task)}


@_tool("is final")
def cancel(polaris: Polaris, task: TaskName, reason: str) -> Payload:
    """End a task for good. What depends on it stays blocked."""
    return {"task": polaris.cancel(task, reason)}


@_tool("changes")
def memo_add(polaris: Polaris, text: str, task: TaskName | None = None) -> Payload:
    """Note something that others should know in today's file under memory/. It enters no context until promoted."""
    return {"effect_dispatched": True, "memo": memory.Notebook(polaris).add(text, task=task)}


@_tool("reads")
def memo_list(polaris: Polaris, task: TaskName | None = None, all: bool = False) -> Payload:
    """List the memos, oldest first; with `all`, the archived ones too."""
    return {"memos": memory.Notebook(polaris).memos(task=task, archived=all)}


@_tool("changes")
def memo_promote(polaris: Polaris, memo: str, task: TaskName | None = None) -> Payload:
    """Send a memo to the issue of `task`; by default, of the task that it is about."""
    return {"memo": memory.promote_to_issue(polaris, memo, task=task).memo}


@_tool("changes")
def memo_archive(polaris: Polaris, memos: list[str]) -> Payload:
    """Drop memos from view. Their text stays in the file."""
    return {"effect_dispatched": True, "memos": memory.Notebook(polaris).archive(memos)}


@_tool("reads")
def tickets(polaris: Polaris) -> Payload:
    """List this clone's changes whose outcome is not settled."""
    return {"tickets": [each.as_json() for each in polaris.tickets() if not each.is_settled]}


@_tool("changes")
def recover(polaris: Polaris) -> Payload:
    """Settle every unknown outcome by looking at the remote. Call it when `effect_dispatched` was null."""
    found = polaris.recover()
    payload = {"tickets": [each.as_json() for each in found]}
    if still_open := [each for each in found if not each.is_settled]:
        message, hint = f"{count(len(still_open), 'ticket')} could not be settled", "recover later, or tell a person"
        raise PartialResult(
            payload, OutcomeUnknown("open_ticket", message, hint, details={"ticket": still_open[0].as_json()})
        )
    return payload
