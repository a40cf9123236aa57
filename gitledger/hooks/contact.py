"""What a hook asks of the arbiter. Nothing here is imported until a hook needs the network.

In a run's checkout it asks the runner instead, which also renews the lease and shows the base.
"""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from gitledger import lazy
from gitledger.errors import Failed, PolarisError
from gitledger.forge.branches import COPIES, Branches
from gitledger.format.models import Holding
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.system import mailbox
from gitledger.system.terminal import show

with lazy.imports():
    from gitledger.api.autolock import lock_edited
    from gitledger.api.client import LedgerClient


FETCH, LOCK_EDITED = "hook fetch", "hook lock"
"""The calls that a hook makes to a runner."""
_BRIEF_SECONDS = 15


def be_brief(location: LedgerLocation) -> None:
    """A hook that can do without the network should not wait a minute for it, unless the user says so."""
    if not location.repository.config("polaris.timeout"):
        os.environ.setdefault("POLARIS_TIMEOUT", str(_BRIEF_SECONDS))


def fresh_snapshot(location: LedgerLocation) -> Snapshot:
    if folder := mailbox.of(location.repository.common_dir):
        return _ask_runner(folder, location, FETCH, {})
    return Replica(location).refresh()


def fresh_base(snapshot: Snapshot) -> str | None:
    """The base branch's tip on the arbiter, or `None` before its first push."""
    repository, base = snapshot.location.repository, snapshot.state.policy.base
    if mailbox.of(repository.common_dir):
        return repository.commit_of(f"{COPIES}/{base}")
    try:
        return Branches(snapshot.location.arbiter, base).fetch()[0]
    except Failed as failure:
        if failure.code != "base_missing":
            raise
        return None


def renew(location: LedgerLocation, holding: Holding) -> None:
    """Raises `Refused` when a takeover came first."""
    if not mailbox.of(location.repository.common_dir):
        _as_holder(location, holding).heartbeat(holding.task, publish=True)


def warn(message: str) -> None:
    show([f"warning: {message}"], sys.stderr)


def lock(location: LedgerLocation, holding: Holding, paths: Iterable[str]) -> None:
    """Under `auto_lock`. Raises `Refused` unless the task then holds them all."""
    if folder := mailbox.of(location.repository.common_dir):
        _ask_runner(folder, location, LOCK_EDITED, {"paths": [*paths]})
    else:
        lock_edited(_as_holder(location, holding).session, holding.task, paths)


def _ask_runner(folder: Path, location: LedgerLocation, command: str, values: dict[str, list[str]]) -> Snapshot:
    """The ledger as the runner's clone has it afterwards."""
    answer = mailbox.call(folder, {"command": command, "values": values, "who": {}, "json": True, "offline": False})
    if answer["error"]:
        raise PolarisError.unpack(answer["error"])
    replica = Replica(location)
    with replica.sole_access():
        location.repository.update_refs(answer["document"]["refs"])
    snapshot = replica.known()
    assert snapshot
    return snapshot


def _as_holder(location: LedgerLocation, holding: Holding) -> "LedgerClient":
    return LedgerClient(location.repository.root, agent=holding.claim.agent, fence=holding.claim.fence)
