"""Starting a ledger, and setting its policy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

from gitledger import lazy
from gitledger.api import names
from gitledger.api.session import Session
from gitledger.errors import Failed, InputError
from gitledger.format import events
from gitledger.format.events import Action, Event
from gitledger.format.policy import FORGES, Policy, check_policy
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.git.remote import SELF
from gitledger.text import redact

with lazy.imports():
    from gitledger.api.settings import changed
    from gitledger.api.unattended import changelogs_of, scripts_of, with_unattended
    from gitledger.forge import branches
    from gitledger.forge.registry import first_policy
    from gitledger.ledger.start import start


@record
class Started(Record):
    created: bool
    """Whether this call created or published the ledger."""
    ledger: str
    ref: str
    remote: str | None
    """`None` when the repository is its own arbiter."""
    policy: Policy


def init(
    session: Session,
    *,
    forge: str | None = None,
    repo: str | None = None,
    api_url: str | None = None,
    base: str | None = None,
    unattended: bool = False,
    issue: int | str | None = None,
) -> Started:
    """Create the ledger, or join the one that is there. This clone trusts an `api_url` or `repo` given here.

    `unattended` sets the policy for a fleet that nobody watches. On an existing ledger that is a person's change, and
    `issue` is as for `set_policy`.
    """

    if forge is not None and forge not in FORGES:
        raise InputError("bad_policy", f"there is no forge {forge!r}", f"give {' or '.join(FORGES)}")
    api_url = api_url.rstrip("/") if api_url else None
    base = base and _branch_name(session, base)
    check_policy(Policy(base=base or "main", repo=repo, api_url=api_url))

    def trust() -> None:
        for key, trusted in (("polaris.apiUrl", api_url), ("polaris.repo", repo)):
            if trusted:
                session.repository.set_config(key, trusted)

    def first() -> Policy:
        chosen = first_policy(session.location.arbiter, base or _default_base(session), forge, repo, api_url)
        check_policy(chosen)
        trust()
        chosen = _with_allowed_method(session, chosen)
        return _for_unattended(session, chosen) if unattended else chosen

    snapshot, created = start(session.writer, session.actor, first)
    found = snapshot.state.policy
    for key, given in (("forge", forge), ("base", base), ("repo", repo if found.repo else None)):
        if given not in (None, getattr(found, key)) and not created:
            message = f"the ledger exists already, and its {key} is {getattr(found, key)}"
            raise InputError("ledger_exists", message, f"git polaris policy set {key} {given}")
    trust()
    if unattended:
        found = _go_unattended(session, snapshot.state, issue)
    remote = None if session.location.is_local else redact(session.location.remote_name)
    return Started(created, snapshot.state.format.ledger, session.location.ref, remote, found)


def _go_unattended(session: Session, state: State, issue: int | str | None) -> Policy:
    if _for_unattended(session, state.policy) == state.policy:
        return state.policy
    return _change_policy(session, partial(_for_unattended, session), issue)


def _for_unattended(session: Session, before: Policy) -> Policy:
    try:
        commit: str | None = branches.Branches(session.location.arbiter, before.base).fetch()[0]
    except Failed as failure:
        if failure.code != "base_missing":
            raise
        commit = session.repository.commit_of("HEAD")
    if commit is None:
        return with_unattended(before, [], [])
    return with_unattended(before, changelogs_of(session.repository, commit), scripts_of(session.repository, commit))


def _with_allowed_method(session: Session, chosen: Policy) -> Policy:
    """`init` needs no token. Without one the default stays, and a merge that is declined for it names the remedy."""
    try:
        allowed = session.forge(chosen).merge_methods()
    except Failed:
        return chosen
    if not allowed or chosen.merge_method in allowed:
        return chosen
    return replace(chosen, merge_method=cast(Any, allowed[0]))


def policy(session: Session) -> Policy:
    return session.snapshot().state.policy


def set_policy(
    session: Session,
    key: str,
    value: object,
    *,
    how: Literal["set", "add", "remove"] = "set",
    issue: int | str | None = None,
) -> Policy:
    """Change one key. `issue` is where a listed person confirmed the change, when they do not sign it."""
    before = policy(session)
    after = changed(before, key, value, how)
    if after == before:
        return before
    if after.base != before.base:
        value = _branch_name(session, after.base)
    return _change_policy(session, lambda current: changed(current, key, value, how), issue)


def _change_policy(session: Session, change: Callable[[Policy], Policy], issue: int | str | None) -> Policy:
    def build(state: State) -> Event[Action]:
        where = None if issue is None else names.number(issue, state.policy.repo)
        proposed = replace(change(state.policy), revision=state.policy.revision + 1)
        return session.as_person(session.propose(events.SetPolicy(proposed)), state, where)

    return session.change(build).revision.state.policy


def has_branch(session: Session, name: str) -> bool:
    """Whether the arbiter has the branch now; offline, whether this clone has seen it there."""
    if session.offline:
        return _has_seen_branch(session, name)
    return bool(session.location.arbiter.list_refs(f"refs/heads/{name}"))


def _has_seen_branch(session: Session, name: str) -> bool:
    places = [branches.COPIES, f"refs/remotes/{session.location.remote_name}"]
    if session.location.is_local:
        places = ["refs/heads"]
    return any(session.repository.commit_of(f"{place}/{name}") for place in places)


def _branch_name(session: Session, typed: str) -> str:
    """`origin/main` and `refs/heads/main` both mean the branch that the remote calls `main`."""
    return (
        typed.removeprefix("refs/heads/").removeprefix("refs/remotes/").removeprefix(f"{session.location.remote_name}/")
    )


def _default_base(session: Session) -> str:
    remote = session.location.arbiter
    if remote.name != SELF and (default := remote.default_branch()):
        return default
    usual = remote.list_refs("refs/heads/main", "refs/heads/master")
    fallback = session.repository.current_branch() or "main"
    return next((name for name in ("main", "master") if f"refs/heads/{name}" in usual), fallback)
