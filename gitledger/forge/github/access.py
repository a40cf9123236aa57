"""Where the API is, and which token it gets.

Anyone who can push can write the ledger's `api_url` and `repo`. So neither is used unless this clone's own remote, or
its git config, says the same.
"""

import contextlib
import os
import re
from functools import cache
from urllib.parse import urlsplit

from gitledger.errors import Failed
from gitledger.forge.address import Address, address_of
from gitledger.format.policy import Policy
from gitledger.git.remote import Remote
from gitledger.system.process import run
from gitledger.text import argument

_API_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.ASCII)


def trusted_api_url(remote: Remote, policy: Policy) -> str:
    address = address_of(remote.url)
    own = address.api_urls if address else ()
    confirmed = [url.strip().rstrip("/") for url in remote.repository.config_values("polaris.apiurl") if url.strip()]
    defaults = own if address and address.is_github_cloud else [*reversed(confirmed), *own]
    url = policy.api_url.rstrip("/") if policy.api_url else next(iter(defaults), None)
    if url is None or not _API_URL.fullmatch(url):
        message = f"the API's address is not usable, or not known: the URL of {remote.label} names no host"
        raise Failed("no_api_url", message, "git config polaris.apiUrl URL, such as https://api.github.com")
    if url.lower() not in [each.lower() for each in (*own, *confirmed)]:
        message = f"the ledger names the API at {url}, which is not that of {remote.label}; no token was sent there"
        hint = f"only if you trust that address with your token: git config polaris.apiUrl {argument(url)}"
        raise Failed("untrusted_api_url", message, hint)
    _require_own_repository(remote, address, policy.repo or "")
    return url


def token_for(api_url: str) -> str:
    host = web_host(api_url)
    for name in _variables(api_url):
        if token := os.environ.get(name, "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise Failed(
                    "bad_token", f"{name} holds characters that no token has", f"set {name} to the token alone"
                )
            return token
    return _token_of_gh(host)


def web_host(api_url: str) -> str:
    """The name under which people, and `gh`, know the forge."""
    parts = urlsplit(api_url.lower())
    return parts.netloc if parts.path else parts.netloc.removeprefix("api.")


def is_gitea(api_url: str) -> bool:
    return api_url.endswith("/api/v1")


def _variables(api_url: str) -> tuple[str, ...]:
    general, host = ("GH_TOKEN", "GITHUB_TOKEN"), web_host(api_url)
    if host == "github.com" or host.endswith(".ghe.com"):
        return general
    special = ("GITEA_TOKEN",) if is_gitea(api_url) else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    return (*special, *general)


@cache
def _token_of_gh(host: str) -> str:
    with contextlib.suppress(FileNotFoundError):
        done = run(["gh", "auth", "token", "--hostname", host], timeout=30)
        if done.ok and re.fullmatch(r"[!-~]+", done.text.strip()):
            return done.text.strip()
    raise Failed("no_token", f"there is no token for {host}", f"set GH_TOKEN, or gh auth login --hostname {host}")


def _require_own_repository(remote: Remote, address: Address | None, repo: str) -> None:
    """Else a push could make the token close issues, and merge, in any repository that it reaches."""
    known = [*([address.repo] if address else []), *remote.repository.config_values("polaris.repo")]
    if known and repo.lower() not in [each.lower() for each in known]:
        message = f"the ledger names the repository {repo}, and this clone is of {known[-1]}; the token was not used"
        raise Failed("untrusted_repo", message, f"only if that is right: git config polaris.repo {argument(repo)}")
