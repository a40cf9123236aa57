"""What a landing does next, decided from the queue, the base and the results so far. It does no I/O.

The queue is checked as one chain. A chain that passes is pushed at once, and one that fails is halved. A change that
fails by itself is a suspect: it waits until the others have landed. It is blamed only if it fails, the base then
passes, and it fails again. So neither one flaky run nor one outage, however long, gets a good change blamed.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Change(NamedTuple):
    task: str
    head: str


Chain = tuple[Change, ...]
"""Changes merged onto a base, in this order. The empty chain is the base by itself."""


class Entry(NamedTuple):
    """A place in the queue."""

    change: Change
    needs: tuple[str, ...] = ()
    """The tasks that must land first."""
    changes_checks: bool = False
    """It ends its chain, since those after it must pass the checks that it brings."""


class Base(NamedTuple):
    commit: str
    was_red: bool = False
    """Some machine has seen the base fail by itself, and none has seen it pass since."""
    may_seek_mend: bool = True
    """Whether there is still time to try each change by itself on a red base."""


class Result(NamedTuple):
    base: str
    chain: Chain
    answer: Literal["passed", "failed", "conflict", "refused"]
    """With `conflict` or `refused` nothing was run: git or a gate would not put the last change after the others."""
    time: int = 0
    """A later run has a higher one. A pass that is only remembered has 0, and shows nothing about the present."""


@dataclass(frozen=True)
class Check:
    """Merge the chain, run the checks on it, and add the result."""

    chain: Chain


@dataclass(frozen=True)
class Push:
    """Move the base to this chain, which has passed."""

    chain: Chain


@dataclass(frozen=True)
class Return:
    """Send the task back to its agent."""

    change: Change
    cause: Literal["conflict", "failed"]


@dataclass(frozen=True)
class Hold:
    """Leave these tasks in review. Their agents can do nothing about the cause."""

    changes: Chain
    cause: Literal["base_red", "refused", "dependency"]


@dataclass(frozen=True)
class Wait:
    """Nothing can be done until the queue changes."""


Step = Check | Push | Return | Hold | Wait


def plan(queue: Sequence[Entry], base: Base, results: Sequence[Result]) -> Step:
    """`queue` is in the order of landing. `results` are oldest first, and may be about earlier bases too."""
    known = _Knowledge(base, results)
    for entry in queue:
        answer = known.answer((entry.change,))
        if answer == "conflict":
            return Return(entry.change, "conflict")
        if answer == "refused":
            return Hold((entry.change,), "refused")
    if known.base_is_in_doubt:
        return _on_doubtful_base(queue, base, known)
    if not queue:
        return Wait()

    suspects = [entry.change for entry in queue if known.failures_of(entry.change) and not entry.needs]
    if line := _line_up([entry for entry in queue if entry.change not in suspects], known):
        return _advance(line, suspects, known)
    if suspects:
        return _try_again(suspects[0], known)
    return Hold(tuple(entry.change for entry in queue), "dependency")


def carried_over(results: Sequence[Result], base: str, pushed: Chain, new_base: str) -> list[Result]:
    """The results once the chain is pushed. A run that began with that chain says the same of the new base."""
    length = len(pushed)
    still_true = [
        Result(new_base, each.chain[length:], each.answer, each.time)
        for each in results
        if each.base == base and each.chain[:length] == pushed and each.answer in ("passed", "failed")
    ]
    return [*results, *still_true]


def next_to_offer(tasks: Sequence[str], suspects: Collection[str]) -> list[str]:
    """Halving, for a chain that passed our checks and that a remote or its CI turned down. `suspects` were in it."""
    left = [task for task in tasks if task in suspects]
    if not left:
        return list(tasks)
    return left[: max(1, len(left) // 2)]


class _Knowledge:
    """What the results say of this base."""

    def __init__(self, base: Base, results: Sequence[Result]) -> None:
        red_at = max((each.time for each in results if not each.chain and each.answer == "failed"), default=0)
        passes = [each for each in results if each.answer == "passed"]
        mended_at = min((each.time for each in passes if each.time > red_at), default=0)
        if red_at and mended_at:
            # What failed while the base was red says nothing about any change.
            results = [each for each in results if each.answer != "failed" or each.time > mended_at]

        self.base = base.commit
        self.base_is_in_doubt = bool(red_at or base.was_red) and not mended_at
        self.last_pass = max((each.time for each in passes), default=0)
        self.green_bases = {each.base for each in passes if not each.chain}
        self.latest = {each.chain: each for each in results if each.base == base.commit}
        self._lone_failures = [each for each in results if each.answer == "failed" and len(each.chain) == 1]

    def answer(self, chain: Chain) -> str | None:
        result = self.latest.get(chain)
        return result.answer if result else None

    def failures_of(self, change: Change) -> list[Result]:
        """The runs that failed with only this change on a base."""
        return [each for each in self._lone_failures if each.chain[0] == change]

    def starts(self, line: Chain, answer: str) -> list[Chain]:
        """The starts of the line that have this answer, shortest first."""
        return [line[:end] for end in range(1, len(line) + 1) if self.answer(line[:end]) == answer]


def _line_up(queue: Sequence[Entry], known: _Knowledge) -> Chain:
    """The chain to try. A change that does not fit after the others stays out until it is known whether they land."""
    line: Chain = ()
    tasks: set[str] = set()
    for entry in queue:
        longer = (*line, entry.change)
        if not tasks.issuperset(entry.needs) or known.answer(longer) in ("conflict", "refused"):
            continue
        line = longer
        tasks.add(entry.change.task)
        if entry.changes_checks:
            break
    return line


def _advance(line: Chain, suspects: Sequence[Change], known: _Knowledge) -> Step:
    if passed := known.starts(line, "passed"):
        return Push(passed[-1])
    failures = [each for change in suspects for each in known.failures_of(change)]
    if known.base not in known.green_bases and any(each.base == known.base for each in failures):
        return Check(())
    failed = known.starts(line, "failed")
    if not failed:
        return Check(line)
    if any(each.time > known.last_pass for each in failures):
        # Nothing has passed since a suspect was set aside, which looks like an outage.
        return Check(())
    return Check(failed[0][: len(failed[0]) // 2])


def _try_again(suspect: Change, known: _Knowledge) -> Step:
    alone = (suspect,)
    if known.answer(alone) == "passed":
        return Push(alone)
    if known.answer(()) != "passed":
        return Check(())
    # A failure on a base that was never seen to pass may have been that base's own.
    times = [each.time for each in known.failures_of(suspect) if each.base in known.green_bases]
    if not times:
        return Check(alone)
    base_passed_at = known.latest[()].time
    if base_passed_at < min(times):
        return Check(())
    if known.answer(alone) == "failed" and known.latest[alone].time > base_passed_at:
        return Return(suspect, "failed")
    return Check(alone)


def _on_doubtful_base(queue: Sequence[Entry], base: Base, known: _Knowledge) -> Step:
    """Nobody is blamed, and only a chain that makes the base pass can land. That is most likely the latest change."""
    line = _line_up(queue, known)
    singles = [(entry.change,) for entry in reversed(queue) if not entry.needs]
    for chain in (line, *singles):
        if chain and known.answer(chain) == "passed":
            return Push(chain)
    if line and known.answer(line) is None:
        return Check(line)
    if known.answer(()) != "failed":
        return Check(())
    untried = [chain for chain in singles if known.answer(chain) is None]
    if untried and base.may_seek_mend:
        return Check(untried[0])
    return Hold(tuple(entry.change for entry in queue), "base_red")
