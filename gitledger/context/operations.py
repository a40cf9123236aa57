"""Attaching references to a task, and putting its context together from its record and one commit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gitledger.api import claims, issues, planning
from gitledger.api.client import LedgerClient
from gitledger.api.names import PathResolver
from gitledger.api.views import TaskView
from gitledger.context.briefing import DATA, briefing, next_step
from gitledger.context.budget import Omission, Part, Priority, fit
from gitledger.context.excerpts import (
    Excerpt,
    Unreadable,
    file_reference,
    lines_of,
    moved,
    section_reference,
    select,
    url_reference,
)
from gitledger.context.relevance import files_to_change, likely_files, most_wanted, relevant_section
from gitledger.errors import InputError
from gitledger.format import acceptance
from gitledger.format.models import Attachment, GivenFile, Task
from gitledger.format.paths import fold
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.impact.analysis import listed
from gitledger.system.textfile import decoded
from gitledger.text import argument, count

DEFAULT_LINES = 200
_MARKS = {"lines": ":", "symbol": "::", "section": "#"}
_LINES_PER_FILE = 10


@dataclass(frozen=True)
class Resolved:
    """An attachment, and what has become of its source since."""

    reference: str
    kind: str
    source: str
    selector: str | None
    commit: str | None
    """Where it was attached."""
    status: Literal["current", "moved", "changed", "gone", "unchecked"]
    note: str | None = None


@dataclass(frozen=True)
class Context:
    task: str
    commit: str
    text: str
    attachments: tuple[Resolved, ...]
    omitted: tuple[Omission, ...]


def spelled(attachment: Attachment) -> str:
    """An attachment as it is typed."""
    return attachment.source + _MARKS.get(attachment.kind, "") + (attachment.selector or "")


def compose(
    task: Task, policy: Policy, snapshot: CommitFiles, budget: int, step: str, tests: Sequence[GivenFile] = ()
) -> Context:
    """Nothing here knows the clock, the machine or the work tree: equal arguments give equal bytes."""
    resolved = [_resolve(snapshot, attachment) for attachment in task.attachments]
    links = [f"> {each.source}" for each, _ in resolved if each.kind == "url"]
    warnings = [f"{each.reference}: {each.note}" for each, _ in resolved if each.status in ("changed", "gone")]
    attached = [(each, excerpt) for each, excerpt in resolved if excerpt]
    given = {each.path for each in tests}
    files = [path for path in files_to_change(snapshot, task) if path not in given]
    likely = likely_files(snapshot, task) if policy.auto_lock and not files else []
    found, skipped = _found(snapshot, task, [*files, *likely], [each for each, _ in attached], budget)
    parts = [
        *briefing(task, policy, step),
        Part("the likely files", "Likely files, from the task's words", [*map(argument, likely)], Priority.IMPACT),
        Part("the warnings", "Changed since it was attached", warnings, Priority.WARNINGS, share=0.1),
        Part("the links", f"Links (not fetched; {DATA})", links, Priority.ATTACHED),
        *map(_acceptance_test, tests),
        *(_part(each.reference, excerpt, Priority.ATTACHED, each.status) for each, excerpt in attached),
        *found,
    ]
    title = f"# {task.id}, with files as of commit {snapshot.commit[:12]}"
    text, omitted = fit(title, [part for part in parts if part.lines], skipped, budget)
    return Context(task.id, snapshot.commit, text, tuple(each for each, _ in resolved), tuple(omitted))


def _resolve(snapshot: CommitFiles, attachment: Attachment) -> tuple[Resolved, Excerpt | None]:
    kind, source, selector = attachment.kind, attachment.source, attachment.selector
    resolved = Resolved(spelled(attachment), kind, source, selector, attachment.commit, "unchecked")
    if kind == "url":
        return resolved, None
    try:
        lines = lines_of(snapshot, source)
        if kind == "lines" and (same := moved(attachment, lines)) and same.selector != selector:
            return replace(resolved, status="moved", note=f"now at lines {same.selector}"), same
        excerpt = select(attachment, lines)
    except InputError as error:
        return replace(resolved, status="gone", note=f"gone: {error.message}"), None
    if attachment.digest is None:
        return resolved, excerpt
    if excerpt.digest == attachment.digest:
        return replace(resolved, status="current"), excerpt
    return replace(resolved, status="changed", note="changed; it is shown as it is now"), excerpt


def _found(
    snapshot: CommitFiles, task: Task, files: list[str], attached: list[Resolved], budget: int
) -> tuple[list[Part], list[Omission]]:
    """Attaching code, or a section, replaces our own choice of that kind."""
    sources = {each.source for each in attached}
    parts: list[Part] = []
    skipped: list[Omission] = []
    if all(each.kind != "section" for each in attached):
        section = relevant_section(snapshot, task, [*files, *sorted(sources)])
        if section:
            parts.append(replace(_part(f"{section[0]}#{section[1].selector}", section[1], Priority.FOUND), share=0.2))
    wanted = [path for path in files if path not in sources] if all(e.kind == "section" for e in attached) else []
    room = 1 + budget // _LINES_PER_FILE
    snapshot.fetch(path for path in wanted[:room] if path in snapshot.files)
    for path in wanted[:room]:
        try:
            lines = lines_of(snapshot, path)
        except InputError as error:
            reason = error.message
            if isinstance(error, Unreadable) and error.path == path:
                reason = error.what
            skipped.append(Omission(path, reason))
            continue
        part = _part(path, Excerpt(None, dict(enumerate(lines, 1))), Priority.FOUND)
        parts.append(replace(part, order=most_wanted(path, lines, task), least=_LINES_PER_FILE))
    return parts, [*skipped, *(Omission(path, "over budget") for path in wanted[room:])]


def _part(source: str, excerpt: Excerpt, priority: Priority, status: str = "") -> Part:
    """Each line has its number before it, so that a file's text cannot pass for a heading or a rule of ours."""
    width = len(str(max(excerpt.lines, default=0)))
    lines = [f"{number:>{width}}| {line}".rstrip() for number, line in excerpt.lines.items()]
    flag = f" ({status} since it was attached)" if status in ("changed", "moved") else ""
    return Part(source, source + flag, lines, priority, least=3)


def _acceptance_test(file: GivenFile) -> Part:
    text = decoded(acceptance.content_of(file))
    lines = [] if "\0" in text else text.removesuffix("\n").split("\n")
    part = _part(file.path, Excerpt(None, dict(enumerate(lines, 1))), Priority.ATTACHED)
    return replace(part, heading=f"{file.path} (an acceptance test)")


def attach(
    polaris: LedgerClient,
    task: str,
    *,
    files: Sequence[str] = (),
    sections: Sequence[str] = (),
    urls: Sequence[str] = (),
    attachments: Sequence[Attachment] | None = None,
) -> TaskView:
    """Attach `PATH[:FROM-TO|::SYMBOL]`, `FILE#HEADING` and URLs, all or none, as they are on the base branch."""
    if attachments is None and not (files or sections or urls):
        raise InputError("nothing_to_attach", "nothing was given to attach", "give --file, --section or --url")
    references = [*(attachments or ()), *map(url_reference, urls)]
    if files or sections:
        resolver = PathResolver(polaris.repository)
        snapshot = CommitFiles(polaris.repository, polaris.base_commit())
        references += [section_reference(typed, resolver, snapshot) for typed in sections]
        references += [file_reference(typed, resolver, snapshot) for typed in files]
    return planning.add_attachments(polaris.session, task, references)


def detach(polaris: LedgerClient, task: str, source: str) -> TaskView:
    """Remove every reference to a path or a URL."""
    found = polaris.session.find(polaris.snapshot().state, task)
    sources = [each.source for each in found.attachments]
    meant = [each.source for each in found.attachments if source in (each.source, spelled(each))]
    if not meant and "://" not in source:
        path = fold(PathResolver(polaris.repository).lock(source))
        meant = [each for each in sources if fold(each) == path]
    if not meant:
        has = f"it has {listed(sources)}" if sources else "it has no attachments"
        raise InputError(
            "not_attached", f"that is not attached to {found.id}: {has}", f"git polaris context {found.id}"
        )
    if sources.count(meant[0]) > len(meant):
        message = f"{meant[0]} has {count(sources.count(meant[0]), 'reference')}, which are detached together"
        raise InputError("ambiguous_attachment", message, f"git polaris detach {found.id} {argument(meant[0])}")
    return planning.remove_attachments(polaris.session, found.id, meant[0])


def build_context(
    polaris: LedgerClient, task: str, *, lines: int = DEFAULT_LINES, at: str | None = None, fetch: bool = True
) -> Context:
    """The context in at most `lines` lines, with files as they are at the revision `at`, or else on the base branch."""
    if lines < 1:
        raise InputError("bad_budget", "a context needs at least one line", f"the default is {DEFAULT_LINES}")
    state = polaris.snapshot(fetch=fetch).state
    name = polaris.session.find(state, task).id
    commit = polaris.base_commit() if at is None else polaris.repository.commit_of(at)
    if commit is None:
        raise InputError("no_such_commit", f"this clone has no commit {at!r}", "check the name, or git fetch")
    return compose(
        issues.as_edited(polaris.session, state.policy, state.task(name)),
        state.policy,
        CommitFiles(polaris.repository, commit),
        lines,
        next_step(state.task(name), state),
        acceptance.given_files(state, state.task(name)),
    )


@dataclass(frozen=True)
class Begun:
    task: TaskView
    context: Context


def start(
    polaris: LedgerClient, task: str | None, *, files: Sequence[str], wait: float, has: Sequence[str], lines: int
) -> Begun:
    """The context shows the files as they are on the task's branch."""
    if lines < 1:
        raise InputError("bad_budget", "a context needs at least one line", "leave out --lines")
    view = claims.start(polaris.session, task, files=files, wait=wait, has=has)
    return Begun(view, build_context(polaris, view.id, lines=lines, at="HEAD"))
