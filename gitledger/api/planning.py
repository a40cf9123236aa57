"""Operations up to gate 3: registering, editing and weighing tasks."""

from collections.abc import Callable, Sequence
from pathlib import Path

from gitledger.api import names
from gitledger.api.drafts import Draft
from gitledger.api.session import Session
from gitledger.api.spelling import PathResolver
from gitledger.api.views import TaskView
from gitledger.errors import InputError, PolarisError
from gitledger.forge.interface import Issue
from gitledger.format import events, limits, risk
from gitledger.format.events import Action, Event, NewTask
from gitledger.format.models import Attachment, Impact, Task
from gitledger.format.planning import blame_entry
from gitledger.format.policy import Policy
from gitledger.format.state import State


class Planning(Session):
    def register(
        self,
        *,
        issue: int | str | None = None,
        title: str | None = None,
        description: str | None = None,
        files: Sequence[str] = (),
        depends_on: Sequence[str | int] = (),
        risk: str | None = None,
    ) -> TaskView:
        draft = Draft(issue=issue, title=title, description=description, files=files, depends_on=depends_on, risk=risk)
        return self._register([draft], PathResolver(self.repository))[0]

    def register_many(self, drafts: Sequence[Draft]) -> list[TaskView]:
        """One push: all are registered, or none. The drafts' paths start at the repository's root."""
        return self._register(drafts, PathResolver(self.repository, from_root=True))

    def register_file(self, path: str | Path) -> list[TaskView]:
        from gitledger.api.taskfile import read_drafts

        return self.register_many(read_drafts(path))

    def register_entries(self, entries: Callable[[State], Sequence[NewTask]]) -> list[TaskView]:
        """For importers: register the entries made for the ledger's state, exactly as they are."""
        return self._views(self._change(lambda state: self._propose(events.Register(tuple(entries(state))))))

    def edit(
        self,
        task: str,
        *,
        issue: int | str | None = None,
        title: str | None = None,
        description: str | None = None,
        files: Sequence[str] | None = None,
        depends_on: Sequence[str | int] | None = None,
        risk: str | None = None,
    ) -> TaskView:
        """What is given replaces what the task had; what is `None` stays."""
        if all(given is None for given in (issue, title, description, files, depends_on, risk)):
            raise InputError("nothing_to_edit", "no change was given", "git polaris edit -h")
        _check_texts(title, description)
        locks = None if files is None else self._locks(files)
        stated = None if risk is None else Impact(names.risk(risk), "stated")

        def build(state: State, found: Task) -> Event[Action]:
            repo = state.policy.repo
            number = None if issue is None else names.number(issue, repo)
            seen = self._issue(state.policy, number)
            change = events.Edit(
                title, description, number, seen.fact if seen else None, locks,
                None if depends_on is None else names.dependencies(state, depends_on),
                stated or self._impact_with(state, found, locks or ()),
            )  # fmt: skip
            return self._propose(change, found)

        return self._change_task(task, build)

    def append_description(self, task: str, paragraph: str) -> TaskView:
        """Add a paragraph, once, whoever else edits the task meanwhile."""
        return self._change_task(task, lambda _, found: self._propose(events.Edit(append=paragraph), found))

    def issue(self, number: int) -> Issue | None:
        """The issue as the forge shows it now; `None` where the ledger itself is the issue tracker."""
        return self._issue(self.snapshot(fetch=False).state.policy, number)

    def cancel(self, task: str, reason: str) -> TaskView:
        """For good. A cancelled task satisfies no dependant."""
        return self._set_aside(task, events.Cancel, reason)

    def park(self, task: str, reason: str) -> TaskView:
        """Free the task's locks, keep its branch, and dispatch it no more until `unpark`."""
        return self._set_aside(task, events.Park, reason)

    def unpark(self, task: str) -> TaskView:
        return self._change_task(task, lambda _, found: self._propose(events.Unpark(), found))

    def attach(self, task: str, attachments: Sequence[Attachment]) -> TaskView:
        return self._change_task(task, lambda _, found: self._propose(events.Attach(add=tuple(attachments)), found))

    def detach(self, task: str, source: str) -> TaskView:
        return self._change_task(task, lambda _, found: self._propose(events.Attach(remove=(source,)), found))

    def impact(self, task: str, risk: str, symbols: int | None = None) -> TaskView:
        """Record a stated impact."""
        action = events.RecordImpact(Impact(names.risk(risk), "stated", symbols))
        return self._change_task(task, lambda _, found: self._propose(action, found))

    def impact_auto(self, task: str, symbols: Sequence[str] = ()) -> TaskView:
        """Compute the impact of the task's paths, or of the named symbols, on the base branch."""
        symbols = [symbols] if isinstance(symbols, str) else symbols

        def build(state: State, found: Task) -> Event[Action]:
            return self._propose(
                events.RecordImpact(self._analyse(state.policy, found.files, symbols), found.files), found
            )

        return self._change_task(task, build)

    def impact_from(self, task: str, path: str | Path) -> TaskView:
        """Record what `gitnexus impact` printed."""
        from gitledger.impact.gitnexus import read_gitnexus
        from gitledger.system.textfile import read_text

        text = read_text(path)
        return self._change_task(
            task, lambda state, found: self._propose(events.RecordImpact(read_gitnexus(text, state.policy)), found)
        )

    def approve(self, task: str, *, files: Sequence[str] = (), digest: str | None = None) -> TaskView:
        """Approve the task's impact and paths, and any `files` that it may add. `digest` pins what was reviewed."""
        more = self._locks(files)
        state = self.snapshot().state
        found = self._find(state, task)
        impact = self._impact_with(state, found, found.files + more)
        subject = risk.with_files(found, found.files + more, impact, state.policy)
        action = events.Approve(digest or risk.digest(subject) or "", more, impact)
        return self._views(self._writer.submit([self._as_person(self._propose(action, found), state)]))[0]

    def _register(self, drafts: Sequence[Draft], resolver: PathResolver) -> list[TaskView]:
        limits.check_size("tasks at once", drafts, limits.TASKS_PER_EVENT, "split them into several files")
        try:
            return self.register_entries(
                lambda state: [self._entry(index, draft, resolver, state) for index, draft in enumerate(drafts)]
            )
        except PolarisError as error:
            draft = drafts[error.details.pop("entry")] if "entry" in error.details else None
            if draft and draft.place:
                error.message = f"{draft.place}: {error.message}"
                error.details["line"] = draft.line
            raise

    def _entry(self, index: int, draft: Draft, resolver: PathResolver, state: State) -> NewTask:
        policy = state.policy
        with blame_entry(index):
            if draft.issue is None and draft.title is None and not (draft.description or draft.files):
                raise InputError("empty_task", "a task needs at least a title or an issue", "git polaris register -h")
            _check_texts(draft.title, draft.description)
            number = None if draft.issue is None else names.number(draft.issue, policy.repo)
            files = resolver.locks(draft.files)
            depends_on = names.dependencies(state, draft.depends_on)
            impact = None if draft.risk is None else Impact(names.risk(draft.risk), "stated")
        issue = self._issue(policy, number)
        title = draft.title if draft.title is not None else issue.title if issue else ""
        description = draft.description if draft.description is not None else issue.body if issue else ""
        return NewTask(title, description, number, issue.fact if issue else None, files, depends_on, impact)

    def _issue(self, policy: Policy, number: int | None) -> Issue | None:
        return self._forge(policy).issue(number) if number and policy.forge != "git" else None

    def _set_aside(self, task: str, kind: type[events.Cancel] | type[events.Park], reason: str) -> TaskView:
        limits.check_reason(reason)
        state = self.snapshot().state
        found = self._find(state, task)
        last = found.last_claim
        was_replaced = last is not None and last.claim.fence == self.identity.fence and last.how != "released"
        if found.claim is None and not was_replaced:
            proposal = self._propose(kind(reason), found)
        elif (
            found.claim is None or self.identity.runs_as_agent or self.identity.holds(found.claim, self._location.clone)
        ):
            proposal = self._as_holder(found, lambda fence: kind(reason, fence))
        else:
            # Ending someone else's claim is a forced release, whatever else it is.
            proposal = self._as_person(self._propose(kind(reason, found.claim.fence, forced=True), found), state)
        return self._views(self._writer.submit([proposal]))[0]


def _check_texts(title: str | None, description: str | None) -> None:
    limits.check_text("title", title or "", limits.TITLE)
    limits.check_text("description", description or "", limits.DESCRIPTION)
