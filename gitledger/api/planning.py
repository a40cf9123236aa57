"""Operations up to gate 3: registering, editing and weighing tasks."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gitledger import lazy
from gitledger.advice import fields
from gitledger.api import issues, names, shown
from gitledger.api.drafts import Draft
from gitledger.api.names import PathResolver
from gitledger.api.session import Session
from gitledger.api.views import TaskView
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.forge.interface import Issue
from gitledger.format import events, gates, limits, risk
from gitledger.format.acceptance import locks as locks_of
from gitledger.format.apply import apply
from gitledger.format.events import Action, Event, NewTask
from gitledger.format.models import Attachment, GivenFile, Impact, IssueFact, Task
from gitledger.format.planning import Split, blame_entry
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.ledger import commits, proposals
from gitledger.tickets.store import new_operation_id

with lazy.imports():
    from gitledger.api import corrections
    from gitledger.api.acceptance import take
    from gitledger.api.drafts import read_drafts
    from gitledger.api.steering import for_a_worker
    from gitledger.impact.gitnexus import read_gitnexus
    from gitledger.system.textfile import read_text


def register(
    session: Session,
    *,
    issue: int | str | None = None,
    title: str | None = None,
    description: str | None = None,
    files: Sequence[str] = (),
    depends_on: Sequence[str | int] = (),
    risk: str | None = None,
    priority: int | None = None,
    needs: Sequence[str] = (),
    acceptance: Sequence[str] = (),
    create_issue: bool = False,
) -> TaskView:
    """With `create_issue`, the forge's issue is opened first, from the title and the description."""
    draft = Draft(
        issue=issue, title=title, description=description, files=files, depends_on=depends_on, risk=risk,
        priority=priority, needs=needs, acceptance=acceptance,
    )  # fmt: skip
    resolver = PathResolver(session.repository)
    if create_issue:
        draft = _with_new_issue(session, draft, resolver)
    return shown.own_change(session, _register(session, [draft], resolver)[0])


def register_many(session: Session, drafts: Sequence[Draft]) -> list[TaskView]:
    """One push: all are registered, or none. The drafts' paths start at the repository's root."""
    return _register(session, drafts, PathResolver(session.repository, from_root=True))


def register_file(session: Session, path: str | Path) -> list[TaskView]:
    return register_many(session, read_drafts(path))


def register_entries(session: Session, entries: Callable[[State], Sequence[NewTask]]) -> list[TaskView]:
    """For importers: register the entries made for the ledger's state, exactly as they are."""

    def build(state: State) -> Event[Action]:
        action = events.Register(tuple(entries(state)))
        issue = next((entry.issue for entry in action.tasks if entry.acceptance), None)
        return session.as_person(session.propose(action), state, issue)

    return session.views(session.change(build))


def edit(
    session: Session,
    task: str,
    *,
    issue: int | str | None = None,
    title: str | None = None,
    description: str | None = None,
    files: Sequence[str] | None = None,
    depends_on: Sequence[str | int] | None = None,
    risk: str | None = None,
    priority: int | None = None,
    needs: Sequence[str] | None = None,
    acceptance: Sequence[str] | None = None,
) -> TaskView:
    """What is given replaces what the task had; what is `None` stays.

    A new description or new acceptance tests send back a task that is running or in review.
    """
    extra = fields.change_for({"priority": priority, "needs": needs})
    if all(given is None for given in (issue, title, description, files, depends_on, risk, extra, acceptance)):
        raise InputError("nothing_to_edit", "no change was given", "git polaris edit -h")
    _check_texts(title, description)
    typed_locks = None if files is None else session.resolve_paths(files)
    tests = None if acceptance is None else take(session, PathResolver(session.repository), acceptance)
    stated = None if risk is None else Impact(names.risk(risk), "stated")

    def build(state: State, found: Task) -> Event[Action]:
        repo = state.policy.repo
        number = None if issue is None else names.number(issue, repo)
        seen = _issue(session, state.policy, number)
        noted = issues.fingerprint(seen) if seen else {}
        locks = _with_locks_of_tests(found, typed_locks, tests)
        change = events.Edit(
            title, description, number, seen.fact if seen else None, locks,
            None if depends_on is None else names.dependencies(state, depends_on),
            stated or session.impact_with(state, found, locks or ()), extra={**(extra or {}), **noted} or None,
        )  # fmt: skip
        if tests is not None:
            change = replace(change, acceptance=tests, acceptance_edits=found.acceptance_edits)
        return session.as_person(session.propose(change, found), state)

    if description is None and acceptance is None:
        edited = session.change_task(task, build)
    else:
        edited = _correct(session, task, build)
    if files is None and risk is None and issue is None and acceptance is None:
        return edited
    return shown.own_change(session, edited)


def _correct(session: Session, task: str, build: Callable[[State, Task], Event[Action]]) -> TaskView:
    """An edit that sends back any work on the task."""
    state = session.snapshot().state
    corrections.require_unmerged(session, state, session.find(state, task))
    edited = session.change_task(task, build)
    corrections.stop_merges(session, state)
    return for_a_worker(session, edited)


def _with_locks_of_tests(
    task: Task, locks: tuple[str, ...] | None, tests: Sequence[GivenFile] | None
) -> tuple[str, ...] | None:
    """A task holds the paths of its acceptance tests, whatever other paths it is given."""
    if locks is None and tests is None:
        return None
    former = locks_of(task.acceptance)
    if locks is None:
        locks = tuple(lock for lock in task.files if lock not in former)
    return locks + (former if tests is None else locks_of(tests))


def append_description(session: Session, task: str, paragraph: str) -> TaskView:
    """Add a paragraph, once, whoever else edits the task meanwhile."""
    return _correct(session, task, lambda _, found: session.propose(events.Edit(append=paragraph), found))


def issue(session: Session, number: int) -> Issue | None:
    """The issue as the forge shows it now; `None` where the ledger itself is the issue tracker."""
    return _issue(session, session.snapshot(fetch=False).state.policy, number)


def unpark(session: Session, task: str, *, fresh: bool = False) -> TaskView:
    """With `fresh`, its next run starts from the base, on a new branch."""
    return for_a_worker(session, unpark_many(session, [task], fresh=fresh)[0])


def unpark_many(session: Session, tasks: Sequence[str] | None = None, *, fresh: bool = False) -> list[TaskView]:
    """One push: all are unparked, or none. `None` means every parked task."""
    state = session.snapshot().state
    found = [task for task in state.open_tasks() if task.state == "parked" and not task.question]
    if tasks is not None:
        found = _distinct(session, state, tasks)
    steps = [session.propose(events.Unpark(fresh), task) for task in found]
    if fresh and steps:
        return session.views(corrections.start_afresh(session, state, found, steps))
    return _submit_all(session, steps)


def split(session: Session, task: str, source: str | Path | Sequence[Draft]) -> list[TaskView]:
    """Replace a task by parts, given as for `register_file` or `register_many`. Its dependants wait for all of them."""
    drafts = read_drafts(source) if isinstance(source, str | Path) else source
    resolver = PathResolver(session.repository, from_root=True)

    def build(state: State) -> Event[Action]:
        whole = session.find(state, task)
        entries = _entries(session, drafts, resolver, state)
        if whole.claim:
            return session.as_holder(whole, lambda fence: Split(entries, fence))
        return session.propose(Split(entries), whole)

    with _blaming_the_line(drafts):
        answer = session.change(build)
    parts = commits.tasks_of(answer.revision, commits.event_of(answer.revision))
    return session.views(answer._replace(tasks=parts))


def add_attachments(session: Session, task: str, attachments: Sequence[Attachment]) -> TaskView:
    return session.change_task(task, lambda _, found: session.propose(events.Attach(add=tuple(attachments)), found))


def remove_attachments(session: Session, task: str, source: str) -> TaskView:
    return session.change_task(task, lambda _, found: session.propose(events.Attach(remove=(source,)), found))


def impact(session: Session, task: str, risk: str, symbols: int | None = None) -> TaskView:
    """Record a stated impact."""
    action = events.RecordImpact(Impact(names.risk(risk), "stated", symbols))
    return shown.own_change(session, session.change_task(task, lambda _, found: session.propose(action, found)))


def impact_auto(session: Session, task: str, symbols: Sequence[str] = ()) -> TaskView:
    """Compute the impact of the task's paths, or of the named symbols, on the base branch."""
    symbols = [symbols] if isinstance(symbols, str) else symbols

    def build(state: State, found: Task) -> Event[Action]:
        return session.propose(
            events.RecordImpact(session.analyse(state.policy, found.files, symbols), found.files), found
        )

    return shown.own_change(session, session.change_task(task, build))


def impact_from(session: Session, task: str, path: str | Path) -> TaskView:
    """Record what `gitnexus impact` printed."""
    text = read_text(path)
    recorded = session.change_task(
        task, lambda state, found: session.propose(events.RecordImpact(read_gitnexus(text, state.policy)), found)
    )
    return shown.own_change(session, recorded)


def approve(session: Session, task: str, *, files: Sequence[str] = (), digest: str | None = None) -> TaskView:
    """Approve the task's impact and paths, and any `files` that it may add; or, in review, its recorded diff.

    It covers what `digest` names; or else what this person was last shown of the task in this clone.
    """
    more = session.resolve_paths(files)
    state = session.snapshot().state
    return for_a_worker(session, _approve(session, state, [session.find(state, task)], more, digest)[0])


def approve_many(session: Session, tasks: Sequence[str]) -> list[TaskView]:
    """One push: all are approved, or none."""
    state = session.snapshot().state
    return _approve(session, state, _distinct(session, state, tasks), (), None)


def _approve(
    session: Session, state: State, tasks: list[Task], more: tuple[str, ...], digest: str | None
) -> list[TaskView]:
    steps = [_approval(session, state, task, more, digest) for task in tasks]
    approved = _submit_all(session, steps)
    for task, step in zip(tasks, steps, strict=True):
        if isinstance(step.data, events.ApproveDiff):
            # Repeating the command must not approve whatever the branch has become by then.
            shown.note(session, task, step.data.digest)
        elif not task.diff:
            shown.forget(session, task)
    return approved


def _approval(session: Session, state: State, task: Task, more: tuple[str, ...], digest: str | None) -> Event[Action]:
    is_past_gate_3 = gates.closed_before_claim(task, state.policy) is None
    if task.pr and task.diff and is_past_gate_3 and not more:
        if not digest:
            shown.require_unchanged(session, task, risk.diff_digest(task), gate=7)
        of_diff = events.ApproveDiff(digest or risk.diff_digest(task))
        return session.as_person(session.propose(of_diff, task), state)
    if not digest and not (more and is_past_gate_3):
        shown.require_unchanged(session, task, risk.digest(task), gate=3)
    impact = session.impact_with(state, task, task.files + more)
    subject = risk.with_files(task, task.files + more, impact, state)
    action = events.Approve(digest or risk.digest(subject) or "", more, impact)
    return session.as_person(session.propose(action, task), state)


def _distinct(session: Session, state: State, typed: Sequence[str]) -> list[Task]:
    found = (session.find(state, name) for name in typed)
    return list({task.id: task for task in found}.values())


def _submit_all(session: Session, steps: Sequence[Event[Action]]) -> list[TaskView]:
    if not steps:
        return []
    answer = session.writer.submit(steps)
    return session.views(answer._replace(tasks=[step.task for step in steps if step.task]))


def _with_new_issue(session: Session, draft: Draft, resolver: PathResolver) -> Draft:
    if draft.issue is not None or not (draft.title or "").strip():
        hint = "git polaris register --create-issue --title TEXT --description TEXT"
        raise InputError("bad_issue", "--create-issue needs --title, and takes no --issue", hint)
    state = session.snapshot().state
    if not state.policy.forge_traits.keeps_issues:
        return draft
    # An issue cannot be taken back, so whatever would be refused afterwards is refused now.
    session.require_newest_format()
    entry = _entry(session, 0, draft, resolver, state)
    if entry.acceptance and (session.identity.runs_as_agent or state.policy.approvers):
        message = "these acceptance tests need a person's proof, which --create-issue cannot ask for beforehand"
        raise Refused("proof_needed", message, "leave out --acceptance, then git polaris edit TASK --acceptance PATH")
    apply(state, _trial(session, state, entry))
    created = session.forge(state.policy).create_issue(entry.title, entry.description)
    return replace(draft, issue=created.fact.number)


def _trial(session: Session, state: State, entry: NewTask) -> Event[Action]:
    entry = replace(entry, issue=limits.ISSUE, fact=IssueFact(limits.ISSUE, "open"))
    proposal = replace(session.propose(events.Register((entry,))), operation=new_operation_id())
    event = proposals.resolve(state, proposal, session.snapshot(fetch=False).leases(time.time()))
    assert event
    return event


def _register(session: Session, drafts: Sequence[Draft], resolver: PathResolver) -> list[TaskView]:
    with _blaming_the_line(drafts):
        return register_entries(session, lambda state: _entries(session, drafts, resolver, state))


def _entries(session: Session, drafts: Sequence[Draft], resolver: PathResolver, state: State) -> tuple[NewTask, ...]:
    limits.check_size("tasks at once", drafts, limits.TASKS_PER_EVENT, "split them into several files")
    return tuple(_entry(session, index, draft, resolver, state) for index, draft in enumerate(drafts))


@contextmanager
def _blaming_the_line(drafts: Sequence[Draft]) -> Iterator[None]:
    try:
        yield
    except PolarisError as error:
        draft = drafts[error.details.pop("entry")] if "entry" in error.details else None
        if draft and draft.place:
            error.message = f"{draft.place}: {error.message}"
            error.details["line"] = draft.line
        raise


def _entry(session: Session, index: int, draft: Draft, resolver: PathResolver, state: State) -> NewTask:
    policy = state.policy
    with blame_entry(index):
        if draft.issue is None and draft.title is None and not (draft.description or draft.files):
            raise InputError("empty_task", "a task needs at least a title or an issue", "git polaris register -h")
        _check_texts(draft.title, draft.description)
        number = None if draft.issue is None else names.number(draft.issue, policy.repo)
        tests = take(session, resolver, draft.acceptance) if draft.acceptance else ()
        files = resolver.locks(draft.files) + locks_of(tests)
        depends_on = names.dependencies(state, draft.depends_on)
        impact = None if draft.risk is None else Impact(names.risk(draft.risk), "stated")
        extra = fields.map_for(vars(draft))
    issue = _issue(session, policy, number)
    if issue:
        extra = {**(extra or {}), **issues.fingerprint(issue)}
    title = draft.title if draft.title is not None else issue.title if issue else ""
    description = draft.description if draft.description is not None else issue.body if issue else ""
    fact = issue.fact if issue else None
    return NewTask(title, description, number, fact, files, depends_on, impact, extra=extra, acceptance=tests)


def _issue(session: Session, policy: Policy, number: int | None) -> Issue | None:
    return session.forge(policy).issue(number) if number else None


def _check_texts(title: str | None, description: str | None) -> None:
    limits.check_text("title", title or "", limits.TITLE)
    limits.check_text("description", description or "", limits.DESCRIPTION)
