"""Acceptance tests: files that a person gives a task, and that must land as they were given."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace

from gitledger.errors import InputError, Refused
from gitledger.format import authority, limits, paths
from gitledger.format.events import Edit, Event, NewTask, Register
from gitledger.format.models import AcceptanceFile, Content, GivenFile, Task
from gitledger.format.state import NextState, State
from gitledger.wording import refusals


def given_file(path: str, content: bytes, *, executable: bool, replaces: str | None) -> GivenFile:
    return GivenFile(path, base64.b64encode(content).decode(), executable, replaces)


def content_of(given: GivenFile) -> bytes:
    try:
        return base64.b64decode(given.base64, validate=True)
    except ValueError:
        raise InputError("bad_acceptance", *refusals.bad_acceptance(given.path, "is not in base64")) from None


def given_files(state: State, task: Task) -> tuple[GivenFile, ...]:
    """The task's acceptance tests with their content."""
    return tuple(
        GivenFile(each.path, state.content(each.blob).base64, each.executable, each.replaces)
        for each in task.acceptance
    )


def locks(files: Sequence[AcceptanceFile | GivenFile]) -> tuple[str, ...]:
    return tuple(paths.as_lock(each.path) for each in files)


def check_count(number: int) -> None:
    limits.check_size("acceptance tests", range(number), limits.ACCEPTANCE_FILES, "name fewer files")


def check_bytes(number: int) -> None:
    hint = "commit large data to the base first, and name only the tests"
    limits.check_size("bytes of acceptance tests", range(number), limits.ACCEPTANCE_BYTES, hint)


def check(files: Sequence[GivenFile]) -> None:
    check_count(len(files))
    check_bytes(sum(len(content_of(each)) for each in files))
    names = [paths.fold(each.path) for each in files]
    for each, name in zip(files, names, strict=True):
        limits.check_text("path", each.path, paths.MAX_PATH_LENGTH)
        limits.check_text("blob id", each.replaces or "", limits.NAME)
        if not {"", ".", "..", ".git"}.isdisjoint(name.replace("\\", "/").split("/")):
            raise InputError("bad_acceptance", *refusals.bad_acceptance(each.path, "is no file of a repository"))
        if names.count(name) > 1 or any(other.startswith(f"{name}/") for other in names):
            raise InputError("bad_acceptance", *refusals.bad_acceptance(each.path, "collides with another"))


def with_files(state: NextState, task: Task, files: Sequence[GivenFile]) -> Task:
    """The content is stored apart, so that reading a task does not read it."""
    check(files)
    stored = []
    for each in files:
        content = content_of(each)
        blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()
        state.put_content(blob, Content(base64.b64encode(content).decode()))
        stored.append(AcceptanceFile(each.path, blob, each.executable, each.replaces))
    return replace(task, acceptance=tuple(stored))


def edited(state: NextState, task: Task, change: Edit) -> Task:
    if change.acceptance is None:
        return task
    if change.acceptance_edits != task.acceptance_edits:
        raise Refused("acceptance_outdated", *refusals.acceptance_edited_meanwhile(task))
    return replace(with_files(state, task, change.acceptance), acceptance_edits=task.acceptance_edits + 1)


def use_proof_once(state: NextState, event: Event[Register], first: str) -> None:
    """A registration names no task, so nothing else keeps its signature from being used again."""
    if state.version < 3 or event.proof is None:
        return
    digest = authority.statement_digest(state.format.ledger, event)
    if earlier := state.task_that_signed(digest):
        raise Refused("already_registered", *refusals.signed_before(earlier), gate=0)
    state.index_signed(digest, first)


def handed_on(state: State, whole: Task, entries: Sequence[NewTask], parts: Sequence[str]) -> tuple[NewTask, ...]:
    """Splitting sheds no test. The last part gets them, and waits for the other parts."""
    if any(entry.acceptance for entry in entries):
        raise InputError("bad_acceptance", *refusals.acceptance_of_a_part())
    if not whole.acceptance or not entries:
        return tuple(entries)
    *others, last = entries
    last = replace(
        last,
        files=last.files + locks(whole.acceptance),
        depends_on=(*last.depends_on, *parts[:-1]),
        acceptance=given_files(state, whole),
    )
    return (*others, last)
