"""A pull request's title and body. What users wrote shows as they wrote it, mentions nobody and closes nothing."""

import re
from collections.abc import Sequence

from gitledger.errors import Failed
from gitledger.forge.branches import Branches
from gitledger.format.models import Task
from gitledger.text import count, fenced, printable, redact, shorten

_JOINER = "\u2060"
"""It has no width, and parts a word for whatever looks for that word."""
_CLOSING = re.compile(
    r"\b(?=(?:clos|fix|resolv|reopen)[a-z]*\W{1,9}(?:[\w./-]*[#!]\d|gh-\d|https?:))(.)", re.IGNORECASE
)
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
# Each of three blocks; GitHub takes 65,536 characters in all.
_LONGEST_BLOCK = 15_000


def title(task: Task) -> str:
    return shorten(_MENTION.sub(f"@{_JOINER}", _closing_nothing(printable(task.title))), 250)


def body(task: Task, branches: Branches, checks: Sequence[str]) -> str:
    passed = _block("\n".join(checks)) if checks else "git polaris ran none before this was opened."
    sections = {
        "What was asked": _block(f"{task.title}\n\n{task.description}"),
        "What changed": _changes(task, branches),
        "Checks that passed": passed,
        "Impact": _impact(task),
    }
    return "\n\n".join(f"### {heading}\n\n{text}" for heading, text in sections.items())


def _changes(task: Task, branches: Branches) -> str:
    try:
        base, head = branches.fetch(task.branch)
        options = ("--stat=120", "--stat-count=100", "--no-color", "--no-ext-diff", "--no-relative")
        stat = branches.repository.run("-c", "core.quotePath=false", "diff", *options, f"{base}...{head}", "--").text
    except Failed:
        # As in a shallow clone, which lacks the commit where the branch began.
        return "See the list of files."
    return f"As of {head}:\n\n" + _block("\n".join(line.strip() for line in stat.splitlines()))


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
        text += " The nearest are:\n\n" + _block("\n".join(impact.dependants[:12]))
    return text


def _block(text: str) -> str:
    """A squash can make the body a commit's message, where a fence protects nothing and a line can be a trailer."""
    lines = [printable(line.expandtabs(4)) for line in shorten(redact(text).strip(), _LONGEST_BLOCK).splitlines()]
    shown = shorten(_closing_nothing("\n".join(lines)), _LONGEST_BLOCK).replace("Polaris-", f"Polaris{_JOINER}-")
    return fenced(shown)


def _closing_nothing(text: str) -> str:
    return _CLOSING.sub(rf"\1{_JOINER}", text)
