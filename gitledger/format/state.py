"""The ledger's state: where each record lives, how to read it, and how a rule writes to it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

from gitledger import lazy
from gitledger.errors import InputError
from gitledger.format.models import (
    FINISHED,
    Content,
    Counters,
    Format,
    Holding,
    Origin,
    Pointer,
    Task,
    task_id,
    task_number,
)
from gitledger.format.paths import LockIndex, index_of
from gitledger.format.policy import Policy
from gitledger.wording import refusals

with lazy.imports():
    import hashlib
    from difflib import get_close_matches


T = TypeVar("T")
FORMAT, COUNTERS, POLICY, EVENT = "format.json", "counters.json", "policy.json", "event.json"
OPEN, FINISHED_TASKS, LOCKS, REPAIRS = "open", "finished", "locks", "repairs"
ISSUES, IMPORTS, MERGED = "issues", "imports", "merged"
CONTENTS, SIGNED = "contents", "signed"

Changes = dict[str, object]
"""Paths in the ledger's tree, each with its new record, or `None` to remove it."""


class Records(Protocol):
    """An unchanging tree of records."""

    def get(self, path: str, kind: type[T]) -> T | None: ...

    def under(self, folder: str, kind: type[T]) -> Mapping[str, T]:
        """Every record below a top-level folder, by its file name."""


def sharded(folder: str, number: int, name: str) -> str:
    return f"{folder}/{number // 10000:02d}/{number // 100 % 100:02d}/{name}.json"


def task_path(folder: str, task: str) -> str:
    return sharded(folder, task_number(task), task)


def _hashed(folder: str, name: str) -> str:
    key = hashlib.sha256(name.encode()).hexdigest()
    return f"{folder}/{key[:2]}/{key[2:32]}.json"


def _import_path(origin: Origin) -> str:
    return _hashed(IMPORTS, f"{origin.format}\0{origin.id}")


class State:
    """Reads only the records that it is asked for."""

    def __init__(self, records: Records) -> None:
        self.records = records

    @property
    def format(self) -> Format:
        return self._required(FORMAT, Format)

    @property
    def version(self) -> int:
        """The format whose rules are in force."""
        return self.format.version

    @property
    def counters(self) -> Counters:
        return self._required(COUNTERS, Counters)

    @property
    def policy(self) -> Policy:
        return self._required(POLICY, Policy)

    def find(self, task: str) -> Task | None:
        return self.records.get(task_path(OPEN, task), Task) or self.records.get(task_path(FINISHED_TASKS, task), Task)

    def task(self, task: str | None) -> Task:
        found = self.find(task) if task else None
        if found is None:
            raise self.no_such_task(task or "")
        return found

    def no_such_task(self, name: str) -> InputError:
        last = self.counters.next_task - 1
        if not last:
            return InputError("no_such_task", *refusals.no_such_task(name, None))
        candidates = [task.id for task in self.open_tasks()] or [task_id(last)]
        nearest = get_close_matches(name, candidates, n=1, cutoff=0)[0]
        return InputError("no_such_task", *refusals.no_such_task(name, nearest), details={"nearest": nearest})

    def task_of_issue(self, issue: int) -> Task | None:
        return self._follow(sharded(ISSUES, issue, str(issue)))

    def imported(self, origin: Origin) -> Task | None:
        return self._follow(_import_path(origin))

    def task_that_merged(self, head: str) -> Task | None:
        return self._follow(_hashed(MERGED, head))

    def task_that_signed(self, digest: str) -> Task | None:
        return self._follow(_hashed(SIGNED, digest))

    def content(self, blob: str) -> Content:
        return self._required(_hashed(CONTENTS, blob), Content)

    def open_tasks(self) -> list[Task]:
        return self._tasks(OPEN)

    def finished_tasks(self) -> list[Task]:
        return self._tasks(FINISHED_TASKS)

    def has_finished_tasks(self) -> bool:
        """Without reading them."""
        return len(self.records.under(OPEN, Task)) < self.counters.next_task - 1

    def holding(self, task: str) -> Holding | None:
        return self.records.get(task_path(LOCKS, task), Holding)

    def holdings(self) -> list[Holding]:
        return sorted(self.records.under(LOCKS, Holding).values(), key=lambda holding: task_number(holding.task))

    @cached_property
    def lock_index(self) -> LockIndex[Holding]:
        return LockIndex((lock, holding) for holding in self.holdings() for lock in self.locks(holding))

    def locks(self, owner: Task | Holding) -> list[str]:
        """Those of its paths that it keeps from others."""
        return [path for path in owner.files if not self.never_locked.includes(path)]

    @cached_property
    def never_locked(self) -> LockIndex[None]:
        """Format 1 let a task lock a shared path."""
        return index_of(self.policy.shared_paths if self.version >= 2 else ())

    def _tasks(self, folder: str) -> list[Task]:
        return sorted(self.records.under(folder, Task).values(), key=lambda task: task_number(task.id))

    def _follow(self, path: str) -> Task | None:
        pointer = self.records.get(path, Pointer)
        return self.find(pointer.task) if pointer else None

    def _required(self, path: str, kind: type[T]) -> T:
        record = self.records.get(path, kind)
        if record is None:
            raise ValueError(f"{path} is missing")
        return record


class Overlay:
    """Records with changes laid over them."""

    def __init__(self, base: Records | None, changes: Changes) -> None:
        self._base = base
        self._changes: dict[str, Any] = changes

    def get(self, path: str, kind: type[T]) -> T | None:
        if path in self._changes or self._base is None:
            return self._changes.get(path)
        return self._base.get(path, kind)

    def under(self, folder: str, kind: type[T]) -> Mapping[str, T]:
        records: dict[str, Any] = dict(self._base.under(folder, kind)) if self._base else {}
        records.update({p.rpartition("/")[2]: r for p, r in self._changes.items() if p.startswith(folder + "/")})
        return {name: record for name, record in records.items() if record is not None}


class NextState(State):
    """The state that a rule is building. The one that it started from stays as it was."""

    def __init__(self, before: State | None) -> None:
        self.changes: Changes = {}
        super().__init__(Overlay(before.records if before else None, self.changes))

    def put(self, task: Task) -> None:
        """Store a task, and keep the lock table in step with its claim."""
        finished = task.state in FINISHED
        self.changes[task_path(OPEN, task.id)] = None if finished else task
        if finished:
            self.changes[task_path(FINISHED_TASKS, task.id)] = task
        holding = task.claim and Holding(task.id, task.claim, task.issue, task.files, task.branch, task.pr is not None)
        if holding and task.pr and task.pr.frees_paths:
            holding = replace(holding, files=(), freed=task.files)
        if holding != self.holding(task.id):
            self.changes[task_path(LOCKS, task.id)] = holding
            self.__dict__.pop("lock_index", None)

    def index_issue(self, issue: int, task: str | None) -> None:
        self.changes[sharded(ISSUES, issue, str(issue))] = Pointer(task) if task else None

    def index_merged(self, head: str, task: str) -> None:
        self.changes[_hashed(MERGED, head)] = Pointer(task)

    def index_signed(self, digest: str, task: str) -> None:
        self.changes[_hashed(SIGNED, digest)] = Pointer(task)

    def put_content(self, blob: str, content: Content) -> None:
        self.changes[_hashed(CONTENTS, blob)] = content

    def index_origin(self, origin: Origin, task: str) -> None:
        self.changes[_import_path(origin)] = Pointer(task)
