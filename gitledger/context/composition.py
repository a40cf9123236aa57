"""Putting a task's context together from its record and one commit."""

from dataclasses import dataclass, replace
from typing import Literal

from gitledger.context.briefing import DATA, briefing
from gitledger.context.budget import Omission, Part, Priority, fit
from gitledger.context.excerpts import Excerpt, lines_of, moved, select
from gitledger.context.likely import likely_files
from gitledger.context.relevance import files_to_change, most_wanted, relevant_section
from gitledger.errors import InputError
from gitledger.format.models import Attachment, Task
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.text import argument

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


def compose(task: Task, policy: Policy, snapshot: CommitFiles, budget: int, step: str) -> Context:
    """Nothing here knows the clock, the machine or the work tree: equal arguments give equal bytes."""
    resolved = [_resolve(snapshot, attachment) for attachment in task.attachments]
    links = [f"> {each.source}" for each, _ in resolved if each.kind == "url"]
    warnings = [f"{each.reference}: {each.note}" for each, _ in resolved if each.status in ("changed", "gone")]
    attached = [(each, excerpt) for each, excerpt in resolved if excerpt]
    files = files_to_change(snapshot, task)
    likely = likely_files(snapshot, task) if policy.auto_lock and not files else []
    found, skipped = _found(snapshot, task, [*files, *likely], [each for each, _ in attached], budget)
    parts = [
        *briefing(task, policy, step),
        Part("the likely files", "Likely files, from the task's words", [*map(argument, likely)], Priority.IMPACT),
        Part("the warnings", "Changed since it was attached", warnings, Priority.WARNINGS, share=0.1),
        Part("the links", f"Links (not fetched; {DATA})", links, Priority.ATTACHED),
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
            skipped.append(Omission(path, error.message.removeprefix(f"{path} is ")))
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
