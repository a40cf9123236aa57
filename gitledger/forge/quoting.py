"""Other people's words in a pull request or a commit. They show as written, and set nothing off."""

import re

from gitledger.format import limits, proof
from gitledger.format.models import Task
from gitledger.text import fenced, printable, redact, safe_lines, shorten
from gitledger.wording import steps

AGENTS_WORDS = "The agent's own words, which nothing has checked:"
_JOINER = "\u2060"
"""It has no width, and parts a word for whatever looks for that word."""
_ACTING = (
    r"\b(?:clos|fix|resolv|reopen)[a-z]*\W{1,9}(?:[\w./-]*[#!]\d|gh-\d|https?:)",
    r"\[(?:skip|no|ci|actions)[ _-]",
    r"reverts\s+commit",
    r"(?-i:Polaris-)",
    r"<!-- polaris",
)
"""What closes an issue, skips CI, or passes for a revert, our trailer or our mark."""
_ACTS = re.compile(rf"(?={'|'.join(_ACTING)})(.)", re.IGNORECASE)
_MENTION = re.compile(r"(?<!\w)@(?=\w)")
# Each of five blocks; GitHub takes 65,536 characters in all.
_LONGEST_BLOCK = 12_000


def inert(text: str) -> str:
    """For a title or a commit's message."""
    return _MENTION.sub(f"@{_JOINER}", _without_keywords(text))


def _without_keywords(text: str) -> str:
    """A squash can make a pull request's text a commit's message, where a fence protects nothing."""
    return _ACTS.sub(rf"\1{_JOINER}", safe_lines(text))


def block(text: str) -> str:
    """As Markdown, in which a fence mentions nobody."""
    return fenced(shorten(_without_keywords(shorten(text, _LONGEST_BLOCK)), _LONGEST_BLOCK))


def continued(summary: str | None, later: str | None) -> str | None:
    """An agent's first words say what it built, and its later ones what it mended. A summary has room for both."""
    parts = [redact(part).strip() for part in (summary, later) if part and part.strip()]
    lines = ["\n".join(map(printable, part.expandtabs(4).splitlines())) for part in dict.fromkeys(parts)]
    return "\n\n".join(shorten(part, limits.SUMMARY // len(lines) - 1) for part in lines) or None


def summary_for_commit(task: Task) -> str:
    """Paragraphs for the commit that lands the task. A quoted line cannot be a trailer."""
    if task.pr is None or not task.pr.summary:
        return ""
    level = proof.level_of(task)
    quoted = "\n".join(f"> {line}".rstrip() for line in inert(task.pr.summary).splitlines())
    return f"{AGENTS_WORDS}\n{quoted}\n\ngit polaris found it {level}: {steps.LEVELS[level]}.\n\n"
