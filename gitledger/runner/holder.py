"""The ledger's operations, with the few things that only a runner asks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gitledger.api import diffs
from gitledger.api.client import LedgerClient
from gitledger.api.session import Session
from gitledger.forge.branches import Branches
from gitledger.format import risk
from gitledger.format.events import Action, Assign, Event, RecordImpact
from gitledger.format.models import Impact, Task
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.wording.steps import branch_name


class Holder(LedgerClient):
    def __init__(self, clone: Repository, agent: str, node: str, fence: int | None = None) -> None:
        self.session = Session(clone, agent=agent, node=node, fence=fence, key=None)

    @property
    def location(self) -> LedgerLocation:
        return self.session.location

    def known_policy(self) -> Policy:
        return self.snapshot(fetch=False).state.policy

    def known_task(self, task: str) -> Task:
        return self.snapshot(fetch=False).state.task(task)

    def tips(self, branch: str | None) -> tuple[str, str | None]:
        """Where the base and the branch are on the arbiter now."""
        return Branches(self.session.location.arbiter, self.known_policy().base).fetch(branch)

    def free_branches(self, tasks: Sequence[Task]) -> dict[str, str]:
        """The usual name for each task's branch, unless this clone or the arbiter has such a branch already."""
        patterns = self.known_policy().branch_patterns
        names = {task.id: branch_name(patterns, task.issue, task.title) for task in tasks if task.branch is None}
        if not names:
            return {}
        taken = self.location.arbiter.list_refs("refs/heads/*") | self.repository.refs("refs/heads/")
        return {task: name for task, name in names.items() if f"refs/heads/{name}" not in taken}

    def claim(self, task: str | None, has: Sequence[str], branches: Mapping[str, str]) -> Task:
        """Gate 4 for the task, or with `None` for the best that is free; and gate 5 if `branches` has it."""

        def build(state: State) -> Event[Action]:
            return self.session.propose(Assign(), None if task is None else self.session.find(state, task))

        answer = self.session.change(build, has=has, branches=branches)
        return answer.revision.state.task(answer.tasks[0])

    def supply_impact(self, task: Task) -> Impact | None:
        """The analysis can take a while. What a person or another worker has recorded meanwhile stands."""
        impact = self.session.analyse(self.known_policy(), task.files, ())
        now = self.snapshot().state.task(task.id)
        if now.impact or (now.state, now.files) != (task.state, task.files):
            return None
        self.session.writer.submit([self.session.propose(RecordImpact(impact, task.files), task)])
        return self.known_task(task.id).impact

    def open_pull_request(self, task: str, passed: Iterable[object] = ()) -> str | None:
        """Open it on the forge, without passing gate 6: what the ledger shows in review, any worker may land."""
        policy, found = self.known_policy(), self.known_task(task)
        if policy.forge_traits.keeps_pulls and risk.is_judged_by_diff(found, policy):
            # Its body gives the impact of the diff, which gate 6 has yet to record.
            base, head = self.tips(found.branch)
            diff = diffs.weigh(self.session, policy, found, head, base) if head else None
            found = replace(found, impact=diff.impact) if diff else found
        return self.session.forge(policy).open_pull(found, [*map(str, passed)])
