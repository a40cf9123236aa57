"""A run's branch on its way to the remote. Hosts ration pushes, so it waits for gate 6 where it can."""

from gitledger.api import delivery
from gitledger.runner.steps import Steps


class Shipment:
    def __init__(self, steps: Steps, pushed: str | None) -> None:
        self._steps = steps
        self._pushed = pushed
        self.ready: str | None = None
        """A commit in the clone that may be pushed, and has not been."""

    def push(self) -> None:
        if self.ready:
            self._steps.holder.push_branch(self._steps.task, commit=self.ready)
            self._pushed, self.ready = self.ready, None

    def to_review(self, base: str) -> None:
        """Push, and pass gate 6. `base` is the base as last fetched."""
        steps = self._steps
        steps.enter("push")
        if steps.retrying(lambda: self._in_one_push(base)):
            return
        steps.retrying(self.push)
        steps.enter("pull request")
        steps.retrying(lambda: steps.holder.open_pull_request(steps.task, steps.pool.settings.checks))
        steps.retrying(lambda: delivery.to_review(steps.holder.session, steps.task, will_land=steps.pool.merge))

    def _in_one_push(self, base: str) -> bool:
        steps = self._steps
        if self.ready is None:
            return False
        session, will_land = steps.holder.session, steps.pool.merge
        return delivery.push_to_review(session, steps.task, base, self._pushed, self.ready, will_land=will_land)
