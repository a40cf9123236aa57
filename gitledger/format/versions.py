"""Format versions, and what each one may hold.

Every format is replayed, and only the newest is written. A field that came after format 1 says so with `since`, a later
choice of a `Literal` with `choices_since`, and an event in its traits. A rule that differs between formats asks
`state.version`. Nothing outside this package does.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args

from gitledger.errors import Refused
from gitledger.wording import records as words

T = TypeVar("T")
NEWEST = 3
GAINS = {
    2: (
        "tasks and events can hold fields that format 1 has no room for, such as priority and needs",
        "red checks, requested changes and conflicts become notes, and return a task to its agent",
        "init --unattended: a person is asked about dangerous diffs, and a task needs no paths and no risk",
        "an agent can ask a person a question, and a person can pause the fleet",
        "a huge issue number no longer stops automatic numbering",
        "an issue always leads to its latest task, also after edit --issue",
        "the base can be renamed while tasks are in review",
        "a landing moves the base and the ledger in one push, and records its checks or a base that fails them",
    ),
    3: (
        "this release can change the ledger; it only reads an older format",
        "every diff is judged at gate 7, and one that changes what steers agents or CI always waits for a person",
        "a task on a folder no longer waits because a file with a risk floor could be made there",
        "a person can give a task acceptance tests, which must land unchanged",
        "a change that breaks or loses a test, changes how checks run or adds a dependency waits for a person",
        "a comment on a pull request holds its task, and closing the pull request parks it",
        "editing a task's description or acceptance tests sends its work back",
        "a person can revert a task, and what depends on a reverted task waits",
    ),
}
"""What `upgrade` tells a person about each version."""


class OlderFormat(Refused):
    def __init__(self, what: str, needed: int, in_force: int) -> None:
        details = {"format": in_force, "needs_format": needed}
        super().__init__("upgrade_needed", *words.upgrade_needed(what, needed, in_force), details=details)


def since(version: int, *, default: T) -> T:
    """A field that `version` brought. It is not written while it has its default, which older formats imply."""
    return field(default=default, metadata={"since": version})


def choices_since(versions: Mapping[str, int], *, default: Any = MISSING) -> Any:
    """A format 1 field whose `Literal` has gained choices, each with the version that brought it."""
    return field(default=default, metadata={"choices": versions})


def require(in_force: int, needed: int, what: str) -> None:
    if in_force < needed:
        raise OlderFormat(what, needed, in_force)


def require_newest(in_force: int) -> None:
    require(in_force, NEWEST, "a change by this release")


def require_fit(in_force: int, value: object) -> None:
    """Refuse a record, or a tuple of records, that holds anything of a later format at any depth."""
    if in_force < NEWEST:
        for what, needed in _later_parts(value):
            require(in_force, needed, what)


def _later_parts(value: object) -> Iterator[tuple[str, int]]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _later_parts(item)
    elif is_dataclass(value):
        for each in _fields_to_check(type(value)):
            held = getattr(value, each.name)
            if held == each.default:
                continue
            if "since" in each.metadata:
                yield _label(each.name, held), each.metadata["since"]
            if "choices" in each.metadata:
                yield f"{each.name} {held}", each.metadata["choices"].get(held, 1)
            yield from _later_parts(held)


def _label(name: str, value: object) -> str:
    """People know the keys of the open map, and not the map."""
    if name == "extra" and isinstance(value, dict) and value:
        return next(iter(value), name)
    return name


def _versioned_or_nesting(kind: Any) -> list[Field[Any]]:
    return [each for each in fields(kind) if each.metadata or _holds_record(each.type)]


_fields_to_check: Callable[[Any], list[Field[Any]]] = cache(_versioned_or_nesting)


def _holds_record(kind: Any) -> bool:
    return is_dataclass(kind) or isinstance(kind, TypeVar) or any(map(_holds_record, get_args(kind)))
