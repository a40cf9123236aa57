"""The one place that knows the forges by name. Policy fixes which is used: an outage never falls back to another."""

from collections.abc import Callable

from gitledger import lazy
from gitledger.forge.address import address_of, is_cloud_api
from gitledger.forge.embedded import GitForge
from gitledger.forge.interface import Forge
from gitledger.format.policy import Policy
from gitledger.git.remote import Remote
from gitledger.tickets.store import Tickets

# PyGithub takes a quarter of a second to import.
with lazy.imports():
    from gitledger.forge.github.forge import GitHubForge

_PACE_ON_GITHUB = 12
"""GitHub recommends at most six pushes a minute to a repository."""


def _github(remote: Remote, tickets: Tickets, policy: Policy) -> Forge:
    return GitHubForge(remote, tickets, policy)


REGISTRY: dict[str, Callable[[Remote, Tickets, Policy], Forge]] = {"git": GitForge, "github": _github}


def forge_for(policy: Policy, remote: Remote, tickets: Tickets) -> Forge:
    if policy.forge_traits.keeps_issues or policy.forge_traits.keeps_pulls:
        remote.repository.require_online("the forge")
    return REGISTRY[policy.forge](remote, tickets, policy)


def first_policy(remote: Remote, base: str, forge: str | None, repo: str | None, api_url: str | None) -> Policy:
    """The policy that `init` starts with, from its flags and the remote's URL."""
    address = address_of(remote.url)
    on_github = address is not None and address.is_github_cloud
    pace = _PACE_ON_GITHUB if on_github or is_cloud_api(api_url or "") else 0
    if forge == "git" or (forge is None and not (on_github or repo or api_url)):
        return Policy(base=base, push_interval_seconds=pace)
    repo = repo or (address.repo if address else None)
    return Policy(forge="github", base=base, repo=repo, api_url=api_url, push_interval_seconds=pace)
