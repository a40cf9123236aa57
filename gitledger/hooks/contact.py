"""What a hook asks of the arbiter. Nothing here is imported until a hook needs the network."""

import os
import sys
from collections.abc import Iterable

from gitledger import lazy
from gitledger.errors import Failed
from gitledger.forge.branches import Branches
from gitledger.format.models import Holding
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.system.terminal import show

with lazy.imports():
    from gitledger.api.autolock import lock_edited
    from gitledger.api.client import LedgerClient


_BRIEF_SECONDS = 15


def be_brief(location: LedgerLocation) -> None:
    """A hook that can do without the network should not wait a minute for it, unless the user says so."""
    if not location.repository.config("polaris.timeout"):
        os.environ.setdefault("POLARIS_TIMEOUT", str(_BRIEF_SECONDS))


def fresh_snapshot(location: LedgerLocation) -> Snapshot:
    return Replica(location).refresh()


def fresh_base(snapshot: Snapshot) -> str | None:
    """The base branch's tip on the arbiter, or `None` before its first push."""
    try:
        return Branches(snapshot.location.arbiter, snapshot.state.policy.base).fetch()[0]
    except Failed as failure:
        if failure.code != "base_missing":
            raise
        return None


def renew(location: LedgerLocation, holding: Holding) -> None:
    """Raises `Refused` when a takeover came first."""
    _as_holder(location, holding).heartbeat(holding.task, publish=True)


def warn(message: str) -> None:
    show([f"warning: {message}"], sys.stderr)


def lock(location: LedgerLocation, holding: Holding, paths: Iterable[str]) -> None:
    """Under `auto_lock`. Raises `Refused` unless the task then holds them all."""
    lock_edited(_as_holder(location, holding).session, holding.task, paths)


def _as_holder(location: LedgerLocation, holding: Holding) -> "LedgerClient":
    return LedgerClient(location.repository.root, agent=holding.claim.agent, fence=holding.claim.fence)
