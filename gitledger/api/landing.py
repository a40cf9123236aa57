"""What goes with a landing, whoever made it: the record of its checks, and removing the refs that it made useless."""

import contextlib
from collections.abc import Mapping, Sequence

from gitledger.api.session import Session
from gitledger.errors import PolarisError
from gitledger.forge import chain
from gitledger.forge.branches import Branches
from gitledger.format.events import Action, Event
from gitledger.format.fleet import CheckBase
from gitledger.format.models import ChecksFact, MergeFact, Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.remote import SELF, Update
from gitledger.ledger import kept_refs
from gitledger.ledger.queue import RidersRefused
from gitledger.ledger.writer import Answer


def checks_on_record(session: Session, state: State, task: Task, merged: MergeFact) -> ChecksFact | None:
    """Those of a landing that pushed the base alone."""
    if not merged.commit or not session.repository.commit_of(merged.commit):
        return None
    base = Branches(session.location.arbiter, state.policy.base).last_seen_base()
    return chain.checks_of(session.repository, base or merged.commit, merged.commit, task.id)


def record_base(session: Session, commit: str, checks: str, failure: str | None) -> None:
    """Tell every machine that the base fails by itself, or passes again."""
    seen, state = CheckBase(commit, checks, failure), session.snapshot(fetch=False).state
    if not seen.is_in_effect(state, None):
        session.writer.submit([session.propose(seen)])


def deletions(session: Session, state: State, merged_heads: Mapping[str, str]) -> list[Update]:
    """What removes these tasks' branches and kept work from the remote. A branch at any other head stays."""
    remote = session.location.arbiter
    in_use = {state.policy.base, *(each.branch for each in state.holdings() if each.task not in merged_heads)}
    if remote.name == SELF:
        in_use |= session.repository.checked_out_branches()
    branches = {state.task(task).branch: head for task, head in merged_heads.items()}
    landed = {f"refs/heads/{branch}": head for branch, head in branches.items() if branch not in in_use}
    kept = kept_refs.remote_prefix(session.location)
    return [
        Update(ref, tip, None)
        for ref, tip in remote.list_refs(f"{kept}*", *landed).items()
        if landed.get(ref) == tip or any(_is_named_for(ref, kept + task) for task in merged_heads)
    ]


def submit_and_tidy(
    session: Session, state: State, merged_heads: Mapping[str, str], steps: Sequence[Event[Action]]
) -> Answer:
    """Submit tasks' last events, and remove their refs in the same push. A remote may refuse that, and keep them."""
    unwanted = deletions(session, state, merged_heads)
    try:
        written = session.writer.submit(steps, riders=unwanted)
    except RidersRefused:
        written = session.writer.submit(steps)
        for deletion in unwanted:
            with contextlib.suppress(PolarisError):
                session.location.arbiter.push([deletion])
    remove_local_refs(session, list(merged_heads))
    return written


def remove_local_refs(session: Session, done: Sequence[str]) -> None:
    """A local branch stays if it is checked out, or has a commit that did not land."""
    repository, state = session.repository, session.snapshot(fetch=False).state
    in_use = [state.policy.base, *(each.branch for each in state.holdings() if each.branch)]
    kept = kept_refs.local_prefix(session.location)
    # The tasks are done whatever becomes of this, and a ref that stays behind does no harm.
    with contextlib.suppress(PolarisError):
        refs = repository.refs(kept, "refs/heads/")
        for task in map(state.task, done):
            tip = refs.get(f"refs/heads/{task.branch}")
            if not (tip and task.branch and task.pr) or task.branch in in_use:
                continue
            if repository.commit_of(task.pr.head) and history.is_ancestor(repository, tip, task.pr.head):
                repository.run("branch", "--delete", "--force", "--", task.branch, check=False)
        if unwanted := [ref for ref in refs if any(_is_named_for(ref, kept + task) for task in done)]:
            repository.update_refs(dict.fromkeys(unwanted))
        Branches(session.location.arbiter, state.policy.base).drop_copies(but=in_use)


def _is_named_for(ref: str, name: str) -> bool:
    return ref == name or ref.startswith((f"{name}-", f"{name}/"))
