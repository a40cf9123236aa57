"""Leases: when a holder must stop trusting its claim, and when others may take it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gitledger.format.models import Claim, Holding
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of, stamp
from gitledger.wording.steps import lease_standing


class Renewal(NamedTuple):
    at: str
    first_seen_at: str | None = None

    def start(self, claim: Claim) -> float:
        """When the lease began to run. A time beyond any allowed skew counts from when we first saw it instead."""
        dated = seconds_of(self.at)
        if self.first_seen_at and dated > seconds_of(self.first_seen_at) + claim.grace_seconds:
            return seconds_of(self.first_seen_at)
        return dated


class Leases(NamedTuple):
    """The published renewals, by fence, as seen at the time `now`."""

    now: float
    renewals: Mapping[int, Renewal]

    def renewal(self, claim: Claim) -> Renewal:
        return self.renewals.get(claim.fence) or Renewal(claim.claimed_at)

    def expiry(self, claim: Claim) -> float:
        return self.renewal(claim).start(claim) + claim.lease_seconds

    def expires_at(self, holding: Holding) -> str | None:
        return None if holding.in_review else stamp(self.expiry(holding.claim))

    def is_stale(self, holding: Holding) -> bool:
        """The holder may no longer trust its lease."""
        return not holding.in_review and self.now >= self.expiry(holding.claim)

    def has_lapsed(self, holding: Holding) -> bool:
        """Others may take over. The grace between this and `is_stale` is the skew that clocks may have."""
        return not holding.in_review and self.now >= self.expiry(holding.claim) + holding.claim.grace_seconds

    def needs_publishing(self, claim: Claim, policy: Policy) -> bool:
        # Half a lease lets one push carry a whole clone's notes; two beats must still fit before the end.
        oldest = min(claim.lease_seconds / 2, claim.lease_seconds - 2 * policy.heartbeat_seconds)
        return abs(self.now - seconds_of(self.renewal(claim).at)) >= oldest

    def describe(self, holding: Holding) -> str:
        left = self.expiry(holding.claim) - self.now
        return lease_standing(left, holding.claim.grace_seconds, holding.in_review)

    def conflict(self, path: str | None, holding: Holding) -> dict[str, Any]:
        """A held path, as an error's JSON names it."""
        who = {"agent": holding.claim.agent, "node": holding.claim.node}
        return {"path": path, "task": holding.task, **who, "expires_at": self.expires_at(holding)}

    def row(self, path: str | None, holding: Holding) -> list[str]:
        """The same for a terminal."""
        return [path or "(no paths)", holding.task, str(holding.claim), self.describe(holding)]


def beat_interval(claim: Claim, policy: Policy) -> float:
    return min(policy.heartbeat_seconds, claim.lease_seconds / 3)
