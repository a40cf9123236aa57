"""What the loop asks of each way to move the base."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gitledger.api.session import Session
from gitledger.format.models import ChecksFact, MergeFact, Task
from gitledger.judge.checks import Judge
from gitledger.landing.chains import Chains, Link
from gitledger.landing.queue import Queue
from gitledger.landing.trials import Trials
from gitledger.ledger.heartbeats import LandingLease


class Shared(NamedTuple):
    """What the loop and its back ends all work with."""

    session: Session
    queue: Queue
    chains: Chains
    lease: LandingLease
    judge: Judge
    trials: Trials


class Moved(NamedTuple):
    base: str | None = None
    """The base's new commit, if it is known to have the chain's tree."""
    unchecked: str | None = None
    """The base's new commit, if a forge gave it another tree."""


class BackEnd(Protocol):
    def move(self, links: Sequence[Link], checked: ChecksFact | None) -> Moved:
        """Put a chain that has passed on the base. Its tasks stay in the queue if that must be tried again.

        A refusal is held against the chain's first task.
        """


class Batch(NamedTuple):
    """Tasks that may land together, in order, each with its branch as it stands."""

    tasks: Sequence[tuple[Task, MergeFact]]
    back_end: BackEnd
