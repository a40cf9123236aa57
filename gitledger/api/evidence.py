"""Checking the evidence that the ledger has recorded against the forge."""

from functools import cache, partial

from gitledger import lazy
from gitledger.api.integrity import ProblemView
from gitledger.api.issues import issue_tracker
from gitledger.api.queries import history_of
from gitledger.api.session import Session
from gitledger.format.events import Merge
from gitledger.git import history
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Revision

with lazy.imports():
    from gitledger.forge.branches import Branches


def verify_forge(session: Session) -> list[ProblemView]:
    """Each event, oldest first, that the forge does not bear out. Raises `Failed` if the forge cannot be asked."""
    snapshot = session.snapshot()
    policy = snapshot.state.policy
    if policy.forge_traits.keeps_issues:
        forge = issue_tracker(session, policy, "verify --forge")
    else:
        forge = session.forge(policy)
    problems, base = [], cache(partial(_whole_base, session))
    for view in reversed(list(history_of(snapshot))):
        revision = Revision.at(snapshot.tree.reader, view.commit)
        event, state = commits.event_of(revision), revision.state
        objections = forge.objections(event, state)
        # Only git can bear out a merge whose pull request is not on today's forge.
        has_pull = policy.forge_traits.keeps_pulls and state.policy.forge_traits.keeps_pulls
        if isinstance(event.data, Merge) and not has_pull:
            commit = event.data.fact.commit or ""
            if not history.is_ancestor(session.repository, commit, base()):
                objections.append(f"its merge commit {commit[:12]} is not on {policy.base}")
        subject = " ".join(filter(None, [event.type, event.task]))
        problems += [ProblemView(view.commit, "forge_disagrees", f"{subject}: {each}") for each in objections]
    return problems


def _whole_base(session: Session) -> str:
    if session.offline or not session.repository.shallow_commits():
        return session.base_commit()
    return Branches(session.location.arbiter, session.snapshot(fetch=False).state.policy.base).fetch(deepen=True)[0]
