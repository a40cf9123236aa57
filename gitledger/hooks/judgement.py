"""Gates 4 and 5 for a branch and the paths that it changes. Every hook and `check` judge here.

The commit-msg hook passes through on each commit, so what only a refusal needs is imported late.
"""

import time
from collections.abc import Iterable
from typing import NoReturn

from gitledger import lazy
from gitledger.errors import Refused
from gitledger.format import branches, gates
from gitledger.format.gates import Trespass
from gitledger.format.models import Holding, Task
from gitledger.format.paths import as_lock
from gitledger.ledger.identity import Identity
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import argument, lock_arguments
from gitledger.wording.steps import branch_name

with lazy.imports():
    from gitledger.format import authority, gates
    from gitledger.wording import refusals


class Judge:
    def __init__(self, snapshot: Snapshot, identity: Identity | None) -> None:
        """Without an identity, as in CI, nobody is asked to be the holder."""
        self.snapshot = snapshot
        self.state = snapshot.state
        self.policy = snapshot.state.policy
        self.identity = identity

    def holding_named_by(self, branch: str | None) -> Holding | None:
        if branch in (None, self.policy.base):
            return None
        issue = branches.issue_in(self.policy.branch_patterns, branch or "")
        named = [each for each in self.state.holdings() if each.branch == branch or (issue and each.issue == issue)]
        return named[0] if named else None

    def own_holdings(self) -> list[Holding]:
        identity, clone = self.identity, self.snapshot.location.clone
        return [each for each in self.state.holdings() if identity and identity.holds(each.claim, clone)]

    def admit(self, branch: str | None) -> Holding | None:
        """Gate 5, and that the branch's task is ours. `None` for the base, an exempt branch or a detached HEAD."""
        if holding := self.holding_named_by(branch):
            if self.identity and not self.identity.holds(holding.claim, self.snapshot.location.clone):
                self._refuse_stranger(self.state.task(holding.task))
            return holding
        if branch is None or branch == self.policy.base or self._is_exempt(branch):
            return None
        issue = branches.issue_in(self.policy.branch_patterns, branch)
        task = self.state.task_of_issue(issue) if issue else None
        task = task or next((each for each in self.state.open_tasks() if each.branch == branch), None)
        if task:
            self._refuse_stranger(task)
        raise self._misnamed(branch, issue)

    def trespasses(self, holding: Holding | None, paths: Iterable[str]) -> list[Trespass]:
        return gates.trespasses(self.state, holding.task if holding else None, paths)

    def require_none(self, subject: str, holding: Holding | None, found: list[Trespass]) -> None:
        """Gate 4."""
        if found:
            leases = self.snapshot.leases(time.time())
            refusal = gates.trespass_refusal(subject, holding.task if holding else None, found, leases, gate=4)
            refusal.hint = self._way_to_the_paths(holding, found) or refusal.hint
            raise refusal

    def is_stale(self, holding: Holding | None) -> bool:
        return holding is not None and self.snapshot.leases(time.time()).is_stale(holding)

    def _is_exempt(self, branch: str) -> bool:
        """`*` stands for people's own branches. Whoever has lost a task's claim is still told so."""
        patterns = self.policy.exempt_branches
        if branches.matches([each for each in patterns if each != "*"], branch):
            return True
        return "*" in patterns and all(task.branch != branch for task in self.state.open_tasks())

    def _way_to_the_paths(self, holding: Holding | None, found: list[Trespass]) -> str | None:
        holders = [each.holder for each in found if each.holder]
        if not holders:
            return None
        first = holders[0]
        if all(map(self.snapshot.leases(time.time()).has_lapsed, holders)):
            if holding:
                return f"git polaris lock {holding.task} {lock_arguments([as_lock(each.path) for each in found])}"
            return f"git polaris assign {first.task}, or git polaris release {first.task} --force --reason TEXT"
        if holding is None and set(holders) == {first} and first in self.own_holdings() and not first.in_review:
            branch = self._branch_for(first)
            create = "" if self.snapshot.location.repository.commit_of(f"refs/heads/{branch}") else "-c "
            return f"git switch {create}{argument(branch)}, and make this change there"
        return None

    def _refuse_stranger(self, task: Task) -> NoReturn:
        last = task.last_claim.claim if task.last_claim else None
        if task.claim and task.pr and self.identity and not self.identity.runs_as_agent:
            raise Refused("not_holder", *refusals.fixed_by_a_person(task, task.claim), gate=4)
        if self.identity:
            clone = self.snapshot.location.clone
            ours = next((claim for claim in (task.claim, last) if claim and claim.clone == clone), None)
            authority.holder(task, *self.identity.speaking_for(ours, clone), self.policy)
        gates.is_unmerged(task)
        raise Refused("not_claimed", f"{task.id} is not claimed", f"git polaris assign {task.id}", gate=4)

    def _misnamed(self, branch: str, issue: int | None) -> Refused:
        own = self.own_holdings()
        hint = f"git polaris assign --next, or git polaris policy add exempt_branches {argument(branch)}"
        if len(own) == 1:
            hint = f"use the branch of {own[0].task}: git branch -m {argument(self._branch_for(own[0]))}"
        if issue:
            fault = f"carries issue #{issue}, which has no task"
        elif branches.matches(self.policy.branch_patterns, branch):
            fault = "is not recorded for any claimed task"
            hint = f"git polaris branch {own[0].task if len(own) == 1 else 'TASK'} {argument(branch)}"
        else:
            fault = f"matches none of {', '.join(self.policy.branch_patterns)}"
        return Refused("bad_branch_name", f"the branch {branch} {fault}", hint, gate=5)

    def _branch_for(self, holding: Holding) -> str:
        title = self.state.task(holding.task).title
        return holding.branch or branch_name(self.policy.branch_patterns, holding.issue, title)
