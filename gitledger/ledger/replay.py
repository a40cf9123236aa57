"""Verification: apply each commit's event with the same rules that wrote it, and compare the trees."""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from gitledger import lazy
from gitledger.errors import InputError, Refused
from gitledger.format import authority, codec
from gitledger.format.apply import outcomes
from gitledger.format.events import Action, Event, Repair, validate_event
from gitledger.format.state import EVENT, LOCKS
from gitledger.git.objects import Commit, Reader, object_id, read_commit
from gitledger.ledger import commits
from gitledger.ledger.snapshot import NewerFormat, Revision, is_commit
from gitledger.ledger.tree import Tree

with lazy.imports():
    from gitledger.ledger import signatures


Progress = Callable[[Sequence[str]], Iterable[str]]
"""Wraps the list of commits to be replayed, as a progress bar does."""
MALFORMED = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, AssertionError)
"""What the rules, which are pure, can raise for data that no command would have given them."""


class Problem(NamedTuple):
    commit: str
    code: str
    message: str


class _Invalid(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.code, self.message = code, message


class Replay:
    """A replay under way. After an invalid commit, all that follow are invalid too, until a repair voids them."""

    def __init__(self, reader: Reader, start: Revision | None) -> None:
        self.reader = reader
        self.good = start
        """The last valid revision."""
        self.problems: list[Problem] = []
        """One for each commit after `good`."""
        self.checked = 0
        self.saw_repair = False

    def run(self, oids: Iterable[str]) -> "Replay":
        for oid in oids:
            self.checked += 1
            try:
                self.good = self._judge(read_commit(self.reader, oid))
                self.problems = []
            except _Invalid as invalid:
                self.problems.append(Problem(oid, invalid.code, invalid.message))
        return self

    @property
    def has_newer_format(self) -> bool:
        return any(problem.code == "newer_format" for problem in self.problems)

    def _judge(self, commit: Commit) -> Revision:
        try:
            actual = Revision.at(self.reader, commit.oid).tree
        except NewerFormat as newer:
            raise _Invalid(newer.code, newer.message) from None
        try:
            event = _read_event(actual)
        except _Invalid:
            self._require_sound_parent()
            raise
        if isinstance(event.data, Repair):
            self._check_repair(event.data)
        else:
            self._require_sound_parent()
        previous = self.good.commit if self.good else None
        if commit.parents != commits.parents_of(event, previous):
            raise _Invalid("not_linear", "it is a merge commit, or has the wrong parent: the history must be linear")
        if self.good and actual.entries[EVENT.encode()] == self.good.tree.entries.get(EVENT.encode()):
            raise _mismatch(self.good.tree, actual, "without a new event")
        expected = self._apply(event, actual)
        if expected.oid != actual.oid:
            raise _mismatch(expected, actual, f"in a way that its {event.type} event does not")
        if commits.operation_of(commit) != event.operation:
            raise _Invalid("bad_trailer", "its message does not end with its event's operation id")
        return Revision(commit.oid, expected)

    def _require_sound_parent(self) -> None:
        if self.problems:
            raise _Invalid("follows_invalid", f"it builds on the invalid commit {self.problems[0].commit[:12]}")

    def _check_repair(self, repair: Repair) -> None:
        self.saw_repair = True
        if self.has_newer_format:
            raise _Invalid("bad_repair", "it voids a commit of a newer format, which only an upgrade can judge")
        invalid = tuple(problem.commit for problem in self.problems)
        if self.good is None or (repair.restores, repair.voids) != (self.good.commit, invalid):
            raise _Invalid("bad_repair", "it voids a valid commit, or not exactly the invalid ones")
        if not repair.voids and not repair.kept:
            raise _Invalid("bad_repair", "it repairs nothing")

    def _apply(self, event: Event[Action], actual: Tree) -> Tree:
        before = self.good
        try:
            expected = self._expected(event, actual)
        except (Refused, InputError) as refusal:
            at_gate = "" if refusal.gate is None else f" at gate {refusal.gate}"
            raise _Invalid(refusal.code, f"its {event.type} event is refused{at_gate}: {refusal.message}") from None
        except MALFORMED as error:
            raise _Invalid("bad_event", f"its {event.type} event is malformed: {error}") from None
        if before and not proof_is_genuine(before, event):
            raise _Invalid("bad_signature", f"the signature on its {event.type} event is not genuine")
        return expected

    def _expected(self, event: Event[Action], actual: Tree) -> Tree:
        """The outcome that the commit has; if it has none of them, the first."""
        state = self.good.state if self.good else None
        tree = self.good.tree if self.good else Tree(self.reader, None)
        misses: list[Tree | Exception] = []
        # `_read_event` has found that these are the event's bytes.
        encoded = {EVENT: actual.content(EVENT)}
        for outcome in outcomes(state, event):
            if isinstance(outcome, Exception):
                misses.append(outcome)
                continue
            result = tree.updated(outcome, object_id, encoded)
            if result.oid == actual.oid:
                return result
            misses.append(result)
        if isinstance(misses[0], Exception):
            raise misses[0]
        return misses[0]


def proof_is_genuine(before: Revision, event: Event[Action]) -> bool:
    if event.proof is None or event.proof.kind != "ssh":
        return True

    return signatures.is_genuine(authority.statement(before.state.format.ledger, event), event.proof)


def replay(reader: Reader, tip: str, start: Revision | None = None, progress: Progress = iter) -> Replay:
    """Replay what follows `start`; or everything, when the tip does not simply continue from there."""
    if not is_commit(reader, tip):
        done = Replay(reader, None)
        done.problems.append(Problem(tip, "not_a_commit", "the ledger's ref points at something that is not a commit"))
        return done
    oids = []
    reached = start is not None and start.commit == tip
    for commit in commits.walk(reader, tip, start.commit if start else None):
        oids.append(commit.oid)
        reached = start is not None and commit.parents[:1] == (start.commit,)
    done = Replay(reader, start if reached else None).run(progress(oids[::-1]))
    if reached and done.problems and done.saw_repair:
        # A repair may void commits from before `start`, if `start` was taken on trust.
        return replay(reader, tip, None, progress)
    return done


def _read_event(tree: Tree) -> Event[Action]:
    content = tree.content(EVENT)
    if content is None:
        raise _Invalid("bad_event", f"it has no {EVENT}")
    try:
        event = validate_event(content)
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise _Invalid("broken_json", f"its {EVENT} is not valid JSON") from None
    except ValueError as error:
        raise _Invalid("bad_schema", f"its {EVENT} does not fit the schema: {error}") from None
    if codec.canonical(event) != content:
        raise _Invalid("not_canonical", f"its {EVENT} is not in canonical form")
    return event


def _mismatch(expected: Tree, actual: Tree, how: str) -> _Invalid:
    paths = list(islice(expected.differences(actual), 5))
    for path in paths:
        content = actual.content(path)
        try:
            if content is not None and codec.canonical(json.loads(content)) != content:
                return _Invalid("not_canonical", f"{path} is not in canonical form")
        except (ValueError, RecursionError):
            return _Invalid("broken_json", f"{path} is not valid JSON")
    if paths and all(path.startswith(LOCKS + "/") for path in paths):
        return _Invalid("lock_table", f"the lock table does not match the claims: {', '.join(paths)}")
    return _Invalid("state_mismatch", f"it changes {', '.join(paths) or 'nothing'} {how}")
