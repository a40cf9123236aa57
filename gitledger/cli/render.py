"""Tasks as text."""

import os
from collections.abc import Iterator, Mapping, Sequence

from gitledger.advice import waits
from gitledger.advice.fields import ADVISORY, as_text
from gitledger.advice.summaries import RunSummary
from gitledger.advice.waits import Next
from gitledger.api.views import TaskView
from gitledger.cli.frame import Output
from gitledger.display import GATE_NAMES
from gitledger.system.terminal import Line, indented, paragraphs, styled, table
from gitledger.text import shorten

STATE_COLOURS = {
    "ready": "green",
    "implementing": "cyan",
    "reviewing": "cyan",
    "analyzing": "yellow",
    "waiting": "yellow",
    "parked": "red",
    "done": "dim",
    "cancelled": "dim",
}
BUSIEST_FIRST = (
    "implementing", "reviewing", "merged", "parked", "ready", "waiting", "analyzing", "blocked", "draft",
    "done", "reverted", "cancelled",
)  # fmt: skip
_ROUTINE = ("not_claimed", "no_branch", "no_pull_request", "not_merged", "issue_open")


def changed(task: TaskView, headline: str) -> Output:
    """The result of a command that changed one task."""
    is_being_run = task.state == "implementing" and os.environ.get("POLARIS_TASK") == task.id
    steps = ["the runner commits and delivers the work when you exit"] if is_being_run else next_step(task)
    return Output({"task": task}, [headline, *steps])


def verbatim(field: str, text: str) -> Output:
    """The result of a command that prints a file of our own making."""
    return Output({field: text}, map(Line, text.splitlines()))


def next_step(task: TaskView) -> Iterator[str]:
    if task.next and task.next.gate is not None and _is_held_up(task.next):
        yield f"gate {task.next.gate} ({GATE_NAMES[task.next.gate]}) is closed: it {task.next.reason}"
    if task.next:
        yield f"next: {task.next.command}"


def shown_state(task: TaskView) -> str:
    if task.reverted:
        return "reverted"
    return waits.shown_state(task.state, task.next)


def census(states: Mapping[str, int]) -> str:
    return ", ".join(f"{states[state]:,} {state}" for state in BUSIEST_FIRST if state in states)


def task_table(tasks: Sequence[TaskView]) -> Iterator[str]:
    advisory = [name for name in ADVISORY if any(_is_set(task, name) for task in tasks)]
    rows = [
        [
            task.id,
            task.issue and f"#{task.issue}",
            shown_state(task),
            _risk(task),
            *(shorten(as_text(getattr(task, name)), 20) for name in advisory),
            _standing(task),
            shorten(task.title),
        ]
        for task in tasks
    ]
    yield from table(
        rows,
        ["TASK", "ISSUE", "STATE", "RISK", *map(str.upper, advisory), "HELD BY / WAITS FOR", "TITLE"],
        STATE_COLOURS,
    )


def task_details(task: TaskView, last_run: RunSummary | None = None) -> Iterator[str]:
    yield styled(f"{task.id}  {task.title}", "bold")
    impact, approval, pull = task.impact, task.approval, task.pull_request
    facts = {
        "state": shown_state(task) + (f" ({task.reason})" if task.reason else ""),
        "issue": task.issue and f"#{task.issue} {task.issue_url or ''}",
        "depends on": ", ".join(task.depends_on),
        **{name: as_text(getattr(task, name)) for name in ADVISORY if _is_set(task, name)},
        "impact": impact and f"{impact.risk}, {impact.basis} ({impact.source}); digest {impact.digest}",
        "affects": impact and impact.symbols is not None and f"{impact.symbols} in all",
        "approval": approval and f"{approval.risk} by {approval.by}, {approval.basis}; digest {approval.digest}",
        "claim": task.claim and f"{_standing(task)}; fence {task.claim.fence}",
        "branch": task.branch,
        "pull request": pull and (pull.url or f"at {pull.head[:12]}"),
        **_diff_facts(task),
        "proof": pull and task.proof.level,
        "merged as": task.merge_commit,
        "reverted by": task.reverted,
        "checks": task.merge_commit and _checks(task),
    }
    rows = [[name, value] for name, value in facts.items() if value]
    rows += [["paths" if index == 0 else "", path] for index, path in enumerate(task.files)]
    rows += [["acceptance" if index == 0 else "", each.path] for index, each in enumerate(task.acceptance)]
    yield from indented(table(rows, styles=STATE_COLOURS))
    if task.description.strip():
        yield from ["", *indented(f"| {line}" for line in paragraphs(task.description)), ""]
    for note in task.notes:
        yield from indented([f"{note.kind}, by {note.by}, {note.time}"])
        yield from [*indented(f"| {line}" for line in paragraphs(note.text)), ""]
    if last_run:
        yield from run_ending(last_run.last_words, last_run.output)
    if last_run and task.claim is None and (last_run.kept_ref or task.pull_request):
        yield f"to read its work: git polaris diff {task.id}"
    yield from next_step(task)


def run_ending(last_words: str | None, output: str | None) -> Iterator[str]:
    """A plain command that fails has no words but its output."""
    if last_words and output and " ".join(output.split()).endswith(" ".join(last_words.lstrip("…").split())):
        last_words = None
    for heading, text in (("the agent's last words:", last_words), ("the end of the failing output:", output)):
        if text:
            yield from [*indented([heading, *(f"| {line}" for line in paragraphs(text))]), ""]


def _risk(task: TaskView) -> str | None:
    impact = task.diff.impact if task.diff else task.impact
    return impact.risk if impact else None


def _diff_facts(task: TaskView) -> dict[str, str | None]:
    if task.diff is None:
        return {}
    impact, approval = task.diff.impact, task.diff_approval
    return {
        "diff": f"{impact.risk}; digest {impact.digest}; to read it: git polaris diff {task.id}",
        "changes": shorten(", ".join(impact.targets), 400),
        "used by": shorten(", ".join(impact.dependants[: impact.direct]), 400),
        "because": impact.note,
        "held as": "; ".join(hold.detail for hold in task.holds),
        "diff approval": f"by {approval.by}, {approval.basis}" if approval and task.diff.is_approved else None,
    }


def _is_set(task: TaskView, advisory: str) -> bool:
    return bool(getattr(task, advisory) != ADVISORY[advisory].default)


def _checks(task: "TaskView") -> str:
    if task.checked is None:
        return "none recorded for its landing"
    flaky = "".join(f"; {name} is flaky" for name in task.checked.flaky)
    return f"passed on {task.checked.node}, for the tree {task.checked.tree[:12]}{flaky}"


def _standing(task: TaskView) -> str | None:
    if task.claim:
        return f"{task.claim.agent}@{task.claim.node}, {task.claim.lease}" + (" for long" if task.long_review else "")
    if task.next is None or task.next.is_claimable:
        return None
    in_the_way = shorten(", ".join(task.next.tasks), 30)
    causes = {
        "dependency_not_done": in_the_way,
        "dependency_reverted": f"{in_the_way}, a revert",
        "lock_conflict": f"paths of {in_the_way}",
        "parked": shorten(task.reason or "", 40),
        "approval_needed": "approval",
        "no_impact": "impact",
        "unknown_impact": "impact",
        "blank_description": "description",
        "no_issue": "issue",
        "issue_open": "issue to close",
    }
    return causes.get(task.next.code, shorten(task.next.reason, 40))


def _is_held_up(step: Next) -> bool:
    """Whether there is more to say than the command that comes next."""
    return step.needs_person or step.code not in _ROUTINE


def spending(tokens: int | None, cost_usd: float | None) -> str:
    used = "tokens not known" if tokens is None else f"{tokens:,} tokens"
    cost = "cost not known" if cost_usd is None else f"${cost_usd:,.2f}"
    return f"{used}, {cost}"
