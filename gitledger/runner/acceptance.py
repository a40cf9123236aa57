"""Keeping a task's acceptance tests in its run's checkout, as they were given."""

from gitledger.api import acceptance
from gitledger.checkout.worktree import Worktree
from gitledger.runner.job import Job


class AcceptanceTests:
    def __init__(self, job: Job, worktree: Worktree, history: list[str]) -> None:
        """`history` is what the agent is told in its next turn."""
        self._job = job
        self._worktree = worktree
        self._history = history
        self._files = acceptance.files_of(job.holder.session, job.known_task)
        self.paths = [each.path for each in self._files]
        acceptance.store(job.holder.session.repository, self._files)

    def put_in(self) -> None:
        if self._files:
            acceptance.put_into(self._worktree.repository, self._files)

    def put_back(self) -> None:
        """Whatever the agent or a hook has made of them."""
        if self._files and not acceptance.put_into(self._worktree.repository, self._files):
            told = "An acceptance test was changed or removed, and has been put back."
            if told not in self._history:
                self._history.append(told)
                self._job.note("an acceptance test was changed or removed, and has been put back")
