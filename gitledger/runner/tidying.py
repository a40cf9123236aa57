"""What a worker clears away as it goes, so that its clone does not grow with the number of tasks."""

import contextlib
import re

from gitledger.api.landing import remove_local_refs
from gitledger.errors import PolarisError
from gitledger.format.state import State
from gitledger.ledger.kept_refs import local_prefix
from gitledger.runner.pool import Holder
from gitledger.runner.records import RunStore


def tidy(records: RunStore, holder: Holder, state: State) -> None:
    """Another machine may have finished a task that a run here began, and it cannot reach this clone."""

    def is_done(name: str | None) -> bool:
        task = state.find(name) if name else None
        return task is not None and task.state == "done"

    records.prune(is_done)
    prefix = local_prefix(holder.location)
    with contextlib.suppress(PolarisError):
        kept = {name for ref in holder.repository.refs(prefix) for name in re.findall(r"/kept/(task-\d+)", ref)}
        # After `merge --accept`, what landed may not be all of the work.
        if landed := [name for name in sorted(kept) if is_done(name) and state.task(name).checked]:
            remove_local_refs(holder.session, landed)
