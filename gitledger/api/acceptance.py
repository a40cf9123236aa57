"""Finding the merge that a person accepts for a task."""

from dataclasses import replace

from gitledger import lazy
from gitledger.api import names
from gitledger.api.session import Session
from gitledger.errors import InputError, Refused
from gitledger.format.delivery import Accept, may_be_accepted
from gitledger.format.events import Action, Event
from gitledger.format.models import PullRequest, Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.text import shorten
from gitledger.wording import refusals

with lazy.imports():
    from gitledger.forge.branches import Branches


def check_options(integrate: bool, accept: bool, reason: str | None, pr: int | str | None, commit: str | None) -> None:
    faults = {
        "--reason, --pr and --commit go with --accept": not accept and (reason, pr, commit) != (None, None, None),
        "--accept counts a merge that was made, and --integrate makes one": accept and integrate,
        "--accept needs a --reason": accept and reason is None,
        "give --pr or --commit, not both": pr is not None and commit is not None,
    }
    for message, is_so in faults.items():
        if is_so:
            raise InputError("usage", message, "git polaris merge TASK --accept --reason TEXT [--pr N | --commit C]")


def proposal(
    session: Session, state: State, task: Task, reason: str, pr: int | str | None, commit: str | None
) -> Event[Action]:
    may_be_accepted(state, task, reason)
    if commit is not None:
        found = _on_the_base(session, state, task, commit)
        action = Accept(found, found, reason)
    else:
        pull = _pull(session, state, task, pr)
        fact = session.forge(state.policy).merge_status(replace(task, pr=pull))
        if fact.commit is None:
            name = f"#{pull.number}" if pull.number else str(task.branch)
            raise _nothing_to_accept(state, task, f"{name} is not merged into {state.policy.base}", fact.note)
        action = Accept(fact.commit, fact.head, reason, pull.number, pull.url)
    return session.as_person(session.propose(action, task), state)


def _on_the_base(session: Session, state: State, task: Task, typed: str) -> str:
    repository = session.repository
    branches = Branches(session.location.arbiter, state.policy.base)
    base, _ = branches.fetch(deepen=bool(repository.shallow_commits()))
    commit = repository.commit_of(typed.strip())
    if commit is None:
        hint = f"git fetch, then git log {branches.remote.label}/{branches.base}"
        raise InputError("bad_commit", f"there is no commit {shorten(typed)}", hint)
    if not history.is_ancestor(repository, commit, base):
        raise _nothing_to_accept(state, task, f"{commit[:12]} is not on {branches.base} at {branches.remote.label}")
    return commit


def _pull(session: Session, state: State, task: Task, typed: int | str | None) -> PullRequest:
    """The one that was named; else the task's own, whether or not it passed gate 6."""
    policy, number = state.policy, None
    if typed is not None and not policy.forge_traits.keeps_pulls:
        hint = refusals.accepting(task, "--commit COMMIT")
        raise InputError("bad_pull", f"on the {policy.forge} forge a pull request has no number", hint)
    if typed is not None:
        number = names.number(typed, policy.repo, "a pull request")
    elif task.latest_pull:
        return task.latest_pull
    elif task.branch is None:
        raise _nothing_to_accept(state, task, f"{task.id} has no branch")
    try:
        fact = session.forge(policy).pull_request(task, number, False)
    except Refused as refusal:
        raise _nothing_to_accept(state, task, refusal.message) from None
    if not fact.commits and fact.number is None:
        raise _nothing_to_accept(state, task, f"{fact.branch} has no commits that are known to be its own")
    return PullRequest(
        fact.head, task.updated_at, fact.number, fact.url, fact.base_commit, fact.commits, fact.fingerprint, fact.paths
    )


def _nothing_to_accept(state: State, task: Task, message: str, why: str | None = None) -> Refused:
    command = refusals.accepting(task, "--commit COMMIT")
    hint = f"once a commit on {state.policy.base} does the work, {command}"
    return Refused("not_merged", f"{message}: {why}" if why else message, hint, gate=7)
