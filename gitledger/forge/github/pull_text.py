"""A pull request's title and body, and the comment that says why it waits."""

import re
from collections.abc import Sequence

from gitledger.errors import Failed
from gitledger.forge.branches import Branches
from gitledger.forge.quoting import AGENTS_WORDS, block, inert
from gitledger.format import proof, risk
from gitledger.format.models import Task
from gitledger.format.policy import Policy
from gitledger.text import count, printable, shorten
from gitledger.wording import steps

_START, _END = "<!-- polaris current -->", "<!-- polaris end -->"
_CURRENT = re.compile(f"{_START}.*?{_END}", re.DOTALL)


def title(task: Task) -> str:
    return shorten(inert(printable(task.title)), 250)


def body(task: Task, branches: Branches, checks: Sequence[str], summary: str | None) -> str:
    passed = block("\n".join(checks)) if checks else "git polaris ran none."
    parts = [
        _section("What was asked", block(f"{task.title}\n\n{task.description}")),
        _section("What changed", _changes(task, branches)),
        _section("Checks that passed before this was opened", passed),
        _current(task, summary),
        _section("Impact", _impact(task)),
    ]
    return "\n\n".join(parts)


def brought_up_to_date(text: str, task: Task) -> str:
    """What a person has written around our part stays. A body without that part is not ours to change."""
    summary = task.pr.summary if task.pr else None
    return _CURRENT.sub(lambda _: _current(task, summary), text, count=1)


def notice(task: Task, policy: Policy) -> str | None:
    """Why the task waits for a person, and what settles that. `None` if it does not."""
    if task.state != "reviewing" or task.pr is None:
        return None
    opening = f"**{task.id} waits for a person.** It is {proof.level_of(task)}."
    if risk.is_held(task):
        why = block("\n".join(steps.hold_lines(risk.open_holds(task))))
        ways = "\n".join(f"- {way}" for way in _ways_to_settle(task, policy))
        return f"{offer(task)}\n{opening} It is held as:\n\n{why}\n\n{ways}"
    if task.pr.stall:
        step = steps.stalled(task, task.pr.stall, policy)
        return f"{opening}\n\n{block(f'It {step.reason}')}\n\nNext: `{step.command}`"
    return None


def last_notice(task: Task) -> str:
    return f"{task.id} no longer waits for a person here."


def offer(task: Task) -> str:
    """The hidden line by which a notice names the diff that it shows."""
    return f"<!-- polaris diff:{risk.digest_without_comments(task)} -->"


def _ways_to_settle(task: Task, policy: Policy) -> list[str]:
    ways = []
    say_yes = "submits an approving review, or comments `/polaris approve`"
    if task.comments:
        ways.append(f"A comment is settled when its author {say_yes}.")
    if task.diff and risk.diff_wants_approval(task) and (policy.approver_logins or not policy.approvers):
        who = "an approver" if policy.approvers else "someone with write access"
        ways.append(f"The diff, as of {task.diff.head}, is approved when {who} {say_yes}.")
    command = steps.diff_approval(task, risk.diff_digest(task), policy).command
    return [
        *ways,
        f"`{command}` settles all of it.",
        f"To have it changed, request changes, or run `git polaris rework {task.id} --note TEXT`.",
        "To stop it, close this pull request.",
    ]


def _section(heading: str, text: str) -> str:
    return f"### {heading}\n\n{text}"


def _current(task: Task, summary: str | None) -> str:
    parts = [_START, _section("Proof", _proof(task))]
    if summary:
        parts.append(_section("What the agent says", f"{AGENTS_WORDS}\n\n{block(summary)}"))
    return "\n\n".join([*parts, _END])


def _changes(task: Task, branches: Branches) -> str:
    try:
        base, head = branches.fetch(task.branch)
        options = ("--stat=120", "--stat-count=100", "--no-color", "--no-ext-diff", "--no-relative")
        stat = branches.repository.run("-c", "core.quotePath=false", "diff", *options, f"{base}...{head}", "--").text
    except Failed:
        # As in a shallow clone, which lacks the commit where the branch began.
        return "See the list of files."
    return f"As of {head}:\n\n" + block("\n".join(line.strip() for line in stat.splitlines()))


def _proof(task: Task) -> str:
    level = task.proof.level if task.proof else "unchecked"
    text = f"It is **{level}**: {steps.LEVELS[level]}."
    if risk.is_held(task):
        return f"{text} A person must settle:\n\n" + block("\n".join(steps.hold_lines(risk.open_holds(task))))
    if holds := risk.holds_of(task.diff):
        return f"{text} A person has approved:\n\n" + block("\n".join(steps.hold_lines(holds)))
    return text


def _impact(task: Task) -> str:
    impact = task.impact
    if impact is None:
        return "Not recorded."
    text = f"{impact.risk} ({impact.basis})."
    if impact.symbols is not None:
        text += f" It reaches {count(impact.symbols, 'dependant')}."
    if task.approval:
        text += " A person approved it."
    if impact.dependants:
        text += " The nearest are:\n\n" + block("\n".join(impact.dependants[:12]))
    return text
