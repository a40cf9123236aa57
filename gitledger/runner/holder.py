"""`Polaris`, with the few things that only a runner asks of it."""

from gitledger.api.polaris import Polaris
from gitledger.forge.branches import Branches
from gitledger.ledger.place import Place
from gitledger.rules.models import Task
from gitledger.rules.policy import Policy


class Holder(Polaris):
    @property
    def place(self) -> Place:
        return self._place

    def known_policy(self) -> Policy:
        return self.snapshot(fetch=False).state.policy

    def known_task(self, task: str) -> Task:
        return self.snapshot(fetch=False).state.task(task)

    def tips(self, branch: str | None) -> tuple[str, str | None]:
        """Where the base and the branch are on the arbiter now."""
        return Branches(self._place.arbiter, self.known_policy().base).fetch(branch)

    def open_pull_request(self, task: str) -> str | None:
        """Open it on the forge, without passing gate 6: what the ledger shows in review, any worker may land."""
        policy = self.known_policy()
        if policy.forge == "git":
            return None
        return self._forge(policy).pull_request(self.known_task(task), None, True).url
