"""Proof: what a diff's tests show, and when a person must see what it does to them.

A trial is the two runs of `judge/proof.py`. Until a diff has had one that settles the matter, reading judges it.
"""

from collections.abc import Iterable
from dataclasses import replace

from gitledger.format import paths
from gitledger.format.models import NEEDS_A_PERSON, Assurance, Diff, Hold, Level, Task
from gitledger.format.policy import Policy

SHOWN: tuple[Level, ...] = ("proved", "accepted")
OF_RISK = ("impact", "floor")
"""The codes of the holds that are not about proof."""
_NAMED_IN_A_HOLD = 10


def level_once_checked(task: Task, diff: Diff) -> Level:
    """The level that the diff has if it passes the checks."""
    if task.acceptance and diff.trial and diff.trial.acceptance_fails:
        return "accepted"
    if diff.trial and diff.trial.shows_the_change:
        return "proved"
    return "checked"


def level_of(task: Task) -> Level:
    """Of the work that is in review, or has landed. Format 2 recorded only a landing's checks."""
    if task.pr and task.proof:
        return task.proof.level
    return "checked" if task.checked else "unchecked"


def with_level(task: Task) -> Task:
    if task.diff is None or not (task.diff.passed or task.checked):
        return replace(task, proof=Assurance("unchecked"))
    return replace(task, proof=Assurance(level_once_checked(task, task.diff)))


def awaits_trial(diff: Diff | None) -> bool:
    return diff is not None and diff.judge is not None and diff.trial is None


def holds(task: Task, diff: Diff, changed: Iterable[str], policy: Policy) -> tuple[Hold, ...]:
    found = list(diff.findings)
    if diff.trial and diff.trial.is_conclusive:
        found = [hold for hold in found if hold.code != "breaks_tests"]
    if diff.trial:
        names = set(map(name_of, found))
        found += [hold for hold in diff.trial.holds if name_of(hold) not in names]
    unproved = list(filter(paths.index_of(policy.require_proof).covers, changed))
    if unproved and level_once_checked(task, diff) not in SHOWN:
        found.append(Hold("unproved", f"policy wants a test that fails without its change to {named(unproved)}"))
    return tuple(found)


def is_trusted(task: Task, diff: Diff, policy: Policy) -> bool:
    """Whether proof answers for the diff's one hold, a HIGH impact that nobody stated."""
    if not policy.trust_proof or level_once_checked(task, diff) not in SHOWN:
        return False
    if task.lowerings or (task.impact and task.impact.source == "stated" and task.impact.risk in NEEDS_A_PERSON):
        return False
    return diff.impact.risk == "HIGH" and [hold.code for hold in diff.holds or ()] == ["impact"]


def name_of(hold: Hold) -> str:
    """What an approval keeps of a hold. Its words may change with the base, while it is about the same thing."""
    return " ".join(filter(None, [hold.code, hold.path, hold.test]))


def named(files: list[str]) -> str:
    text = ", ".join(sorted(files)[:_NAMED_IN_A_HOLD])
    if len(files) > _NAMED_IN_A_HOLD:
        text += f" and {len(files) - _NAMED_IN_A_HOLD} more"
    return text
