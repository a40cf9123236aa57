"""Who is running the command."""

import os
import re
import sys

from gitledger.errors import InputError
from gitledger.format import limits
from gitledger.format.models import Claim
from gitledger.format.record import Record, record
from gitledger.git.repository import Repository
from gitledger.ledger.agent_sessions import marks_of_this_process


@record
class Identity(Record):
    agent: str
    node: str
    fence: int | None
    is_explicit: bool
    """The agent was given to this very process, by a flag or the environment."""
    is_named: bool
    """The agent has a name of its own, which the git user is not: many processes share that."""
    marks: tuple[str, ...] = ()
    """Of the coding agent's session that it runs in."""

    @property
    def runs_as_agent(self) -> bool:
        return self.is_explicit or bool(os.environ.get("POLARIS_TASK"))

    def speaking_for(self, claim: Claim | None, clone: str) -> tuple[str, int | None]:
        """The agent and the fence to present. A clone remembers the claims made in it, and fills in the rest."""
        if claim is None or claim.clone != clone:
            return self.agent, self.fence
        agent = self.agent if self.is_explicit else claim.agent
        return agent, claim.fence if self.fence is None and agent == claim.agent else self.fence

    def holds(self, claim: Claim | None, clone: str) -> bool:
        return claim is not None and self.speaking_for(claim, clone) == (claim.agent, claim.fence)


def identify(
    repository: Repository, agent: str | None = None, node: str | None = None, fence: int | None = None
) -> Identity:
    explicit = _name("agent", agent) or _name("agent", os.environ.get("POLARIS_AGENT") or None)
    named = explicit or _name("agent", repository.config("polaris.agent") or None)
    user = repository.config("user.name") or os.environ.get("USER") or os.environ.get("USERNAME") or "someone"
    node = _name("node", node) or _name(
        "node", os.environ.get("POLARIS_NODE") or repository.config("polaris.node") or None
    )
    if fence is None and (given := os.environ.get("POLARIS_FENCE", "").strip()):
        if not re.fullmatch("[0-9]{1,12}", given):
            raise InputError("bad_fence", f"POLARIS_FENCE is {given!r}, not a number", "set it to the claim's fence")
        fence = int(given)
    marks = tuple(marks_of_this_process())
    return Identity(named or user, node or _host_name(), fence, explicit is not None, named is not None, marks)


def _name(what: str, given: str | None) -> str | None:
    if given is None:
        return None
    limits.check_text(f"{what} name", given, limits.NAME)
    if not given.strip():
        raise InputError("bad_name", f"the {what} name is blank", f"give one with --{what}")
    return given.strip()


def _host_name() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME") or "localhost"
    return os.uname().nodename or "localhost"
