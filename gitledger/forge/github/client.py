"""Reaching the API, through PyGithub's requester. A read is tried again; a change is sent exactly once."""

import contextlib
import hashlib
import json
import os
import random
import re
import ssl
import threading
import time
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, parse_qsl, urljoin, urlsplit

import requests
from github import Auth, Github
from github.Requester import HTTPRequestsConnectionClass, HTTPSRequestsConnectionClass
from requests.adapters import HTTPAdapter
from requests.utils import parse_header_links
from urllib3.exceptions import ConnectTimeoutError, ProxyError, SSLError

from gitledger.errors import Failed, Unavailable
from gitledger.forge.address import Address, address_of, is_cloud_api
from gitledger.format.policy import Policy
from gitledger.git.remote import Remote
from gitledger.masking import mask
from gitledger.system.backoff import Backoff
from gitledger.system.files import read_note, write_note
from gitledger.system.process import run
from gitledger.text import argument, duration, redact, shorten

# Where the API is, and which token it gets.
#
# Anyone who can push can write the ledger's `api_url` and `repo`. So neither is used unless this clone's own remote, or
# its git config, says the same.

_API_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.ASCII)
_FOR_THE_CLOUD = ("GH_TOKEN", "GITHUB_TOKEN")
_FOR_A_SERVER = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_FOR_GITEA = ("GITEA_TOKEN",)


def trusted_api_url(remote: Remote, policy: Policy) -> str:
    address = address_of(remote.url)
    own = address.api_urls if address else ()
    confirmed = [url.strip().rstrip("/") for url in remote.repository.config_values("polaris.apiurl") if url.strip()]
    defaults = own if address and address.is_github_cloud else [*reversed(confirmed), *own]
    url = policy.api_url.rstrip("/") if policy.api_url else next(iter(defaults), None)
    if url is None or not _API_URL.fullmatch(url):
        message = f"the API's address is not usable, or not known: the URL of {remote.label} names no host"
        raise Failed("no_api_url", message, "git config polaris.apiUrl <URL>, such as https://api.github.com")
    if url.lower() not in [each.lower() for each in (*own, *confirmed)]:
        message = f"the ledger names the API at {url}, which is not that of {remote.label}; no token was sent there"
        hint = f"only if you trust that address with your token: git config polaris.apiUrl {argument(url)}"
        raise Failed("untrusted_api_url", message, hint)
    _require_own_repository(remote, address, policy.repo or "")
    return url


def token_for(api_url: str) -> str:
    """As with `gh`, a token for github.com goes to no other host."""
    for name in _variables(api_url):
        if token := os.environ.get(name, "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise Failed(
                    "bad_token", f"{name} holds characters that no token has", f"set {name} to the token alone"
                )
            return token
    host = web_host(api_url)
    if not is_gitea(api_url):
        with contextlib.suppress(LookupError):
            return _login_of_gh(host)
    message = f"there is no token for {host}"
    if unused := [name for name in _FOR_THE_CLOUD if os.environ.get(name, "").strip()]:
        message += f"; {unused[0]} is only for github.com and ghe.com"
    raise Failed("no_token", message, _how_to_give_a_token(api_url))


def web_host(api_url: str) -> str:
    """The name under which people, and `gh`, know the forge."""
    parts = urlsplit(api_url.lower())
    return parts.netloc if parts.path else parts.netloc.removeprefix("api.")


def is_gitea(api_url: str) -> bool:
    return api_url.endswith("/api/v1")


def _variables(api_url: str) -> tuple[str, ...]:
    if is_cloud_api(api_url):
        return _FOR_THE_CLOUD
    return _FOR_GITEA if is_gitea(api_url) else _FOR_A_SERVER


def _how_to_give_a_token(api_url: str) -> str:
    hint = f"set {_variables(api_url)[0]}"
    return hint if is_gitea(api_url) else f"{hint}, or gh auth login --hostname {web_host(api_url)}"


@cache
def _login_of_gh(host: str) -> str:
    """Only what it has stored for the host. It would rather answer with one of the variables.

    A missing login is raised, so that it is not cached.
    """
    env = {name: value for name, value in os.environ.items() if name not in (*_FOR_THE_CLOUD, *_FOR_A_SERVER)}
    with contextlib.suppress(FileNotFoundError):
        done = run(["gh", "auth", "token", "--hostname", host], timeout=30, env=env)
        if done.ok and re.fullmatch(r"[!-~]+", done.text.strip()):
            return done.text.strip()
    raise LookupError(host)


def _require_own_repository(remote: Remote, address: Address | None, repo: str) -> None:
    """Else a push could make the token close issues, and merge, in any repository that it reaches."""
    known = [*([address.repo] if address else []), *remote.repository.config_values("polaris.repo")]
    if known and repo.lower() not in [each.lower() for each in known]:
        message = f"the ledger names the repository {repo}, and this clone is of {known[-1]}; the token was not used"
        raise Failed("untrusted_repo", message, f"only if that is right: git config polaris.repo {argument(repo)}")


# Calls and replies.

# Later versions drop `merge_commit_sha`.
_HEADERS = {"X-GitHub-Api-Version": "2022-11-28", "Accept": "application/vnd.github+json"}
_TRIES = 4
_UNSTATED_LIMIT_SECONDS = 60
_DOWNLOAD_SECONDS = 10
_TAIL_BYTES = 2**21
_GRAPHQL_LIMITS = ("RATE_LIMITED", "RATE_LIMIT")


class Obstacle(Enum):
    """Why the forge declined a merge. Its status is the same for all, so only its words can tell."""

    BUSY = auto()
    """On GitHub another merge came first; Gitea is working out whether it can merge."""
    QUEUE = auto()
    BEHIND = auto()
    METHOD = auto()
    REBASE = auto()
    """The branch merges, but its commits conflict when they are replayed one by one."""
    PERSON = auto()
    CHECKS = auto()
    """Or anything else that may clear by itself."""


_OBSTACLES = {
    Obstacle.QUEUE: "merge queue",
    Obstacle.BUSY: "base branch was modified|try again later",
    Obstacle.BEHIND: "behind the base|out of date",
    Obstacle.METHOD: "merges are not allowed|commits are not allowed|merge style|not contain merge commits",
    Obstacle.REBASE: "t be rebased",
    Obstacle.PERSON: "review|approval|draft|work in progress",
}


class Call(NamedTuple):
    verb: str
    path: str
    """From the host's root, with its query."""
    body: dict[str, Any] | None = None
    etag: str | None = None
    wants_text: bool = False


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    data: Any

    @property
    def is_redirect(self) -> bool:
        return _is_redirect(self.status)

    @property
    def next_query(self) -> dict[str, str] | None:
        """What asks for the next page. The rest of the address in a `Link` header is never used."""
        for link in parse_header_links(self.headers.get("link", "")):
            if link.get("rel") == "next":
                return dict(parse_qsl(urlsplit(link["url"]).query))
        return None

    @property
    def errors(self) -> list[dict[str, Any]]:
        listed = self.data.get("errors") if isinstance(self.data, dict) else None
        if isinstance(listed, list):
            return [each for each in listed if isinstance(each, dict)]
        return []

    @property
    def complaint(self) -> str:
        parts = [self.data, *self.errors] if isinstance(self.data, dict) else []
        said = [part.get("message") or " ".join(filter(None, map(part.get, ("field", "code")))) for part in parts]
        return shorten(": ".join(str(each) for each in said if each), 300)

    @property
    def obstacle(self) -> Obstacle:
        """For a declined merge."""
        if self.status == 409 and isinstance(self.data, dict) and "CommitSHA" in self.data:
            # Gitea names the commit that it could not replay, and says nothing.
            return Obstacle.REBASE
        for obstacle, phrases in _OBSTACLES.items():
            if self._says(phrases):
                return obstacle
        return Obstacle.CHECKS

    def _says(self, phrases: str) -> bool:
        """The one place that reads a forge's words. It skips what is quoted: a check's or a branch's name."""
        words = re.sub(r'"[^"]*"?|(?<!\w)\'[^\']*\'?', "", self.complaint).lower()
        return re.search(phrases, words) is not None

    @property
    def limited_for(self) -> float | None:
        """The seconds to wait, if this reply is a rate limit. GraphQL reports one with status 200."""
        if self.status not in (403, 429) and not any(each.get("type") in _GRAPHQL_LIMITS for each in self.errors):
            return None
        try:
            if "retry-after" in self.headers:
                return max(0, int(self.headers["retry-after"]))
            if self.headers.get("x-ratelimit-remaining") == "0":
                # By the server's clock, which ours may differ from.
                now = parsedate_to_datetime(self.headers["date"]).timestamp()
                return max(1, int(self.headers["x-ratelimit-reset"]) - now)
        except (KeyError, ValueError):
            return _UNSTATED_LIMIT_SECONDS
        if self.status == 403 and not self._says("rate limit"):
            return None
        return _UNSTATED_LIMIT_SECONDS


class NoReply(Unavailable):
    def __init__(self, host: str, why: str, *, unsent: bool = False, timed_out: bool = False) -> None:
        hint = "check the network and the forge's status, then try again"
        super().__init__("forge_unreachable", f"no usable reply from {host}: {why}", hint)
        self.unsent = unsent
        """Proven: no connection was made."""
        self.timed_out = timed_out


class Declined(Failed):
    """The forge answered, and did not do what was asked."""

    def __init__(self, code: str, message: str, hint: str, reply: Reply) -> None:
        super().__init__(code, message, hint)
        self.reply = reply


class RateLimited(Declined, Unavailable):
    def __init__(self, message: str, reply: Reply, seconds: float) -> None:
        super().__init__("rate_limited", message, f"try again in {duration(seconds)}", reply)
        self.details["retry_after"] = seconds


def declined(host: str, reply: Reply, what: str) -> Declined:
    said = f"{host} answered {reply.status} to {what}" + (f": {reply.complaint}" if reply.complaint else "")
    if (wait := reply.limited_for) is not None:
        return RateLimited(said, reply, wait)
    if reply.status == 401:
        hint = "the token is wrong or has expired; docs/github.md says which variable holds it"
        return Declined("bad_token", said, hint, reply)
    if reply.is_redirect:
        return Declined("forge_redirected", said, "no redirect is followed there; check policy api_url and repo", reply)
    if reply.status in (403, 404):
        return Declined("forge_forbidden", said, "check the token's permissions; docs/github.md lists them", reply)
    return Declined("forge_declined", said, "mend what the forge names, then try again", reply)


class _Redirect(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class _TrustingAdapter(HTTPAdapter):
    """`requests` reads its own bundle of authorities. This adds those that OpenSSL's variables name."""

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        if not conn.conn_kw.get("ssl_context"):
            conn.conn_kw["ssl_context"] = ssl.create_default_context()


class Client:
    """Its token goes to one scheme, host and port, whatever a reply says."""

    def __init__(self, api_url: str, token: str, timeout: float) -> None:
        parts = urlsplit(api_url)
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.root = parts.path
        self.host = web_host(api_url)
        self._token = token
        self.timeout = timeout
        self._requester = Github(
            auth=Auth.Token(token),
            base_url=self.origin,
            user_agent="git-polaris",
            retry=None,
            seconds_between_requests=None,
            # GitHub asks for a second between changes.
            seconds_between_writes=1 if self.host == "github.com" else None,
        ).requester
        kind = HTTPSRequestsConnectionClass if parts.scheme == "https" else HTTPRequestsConnectionClass
        name = parts.netloc.removesuffix(f":{parts.port}")
        self._connection = kind(name, parts.port, timeout=max(1, round(timeout)), retry=None)
        if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
            self._connection.session.mount("https://", _TrustingAdapter())
        # PyGithub would follow a 301 itself, and send a change again to another issue.
        self._connection.session.hooks["response"].append(_stop_at_redirect)

    def read(self, call: Call) -> Reply:
        """Any reply but a rate limit or a server's error, which are waited out for as long as the time limit allows."""
        deadline = time.monotonic() + self.timeout
        backoff = Backoff(0.2, factor=3)
        for number in range(1, _TRIES + 1):
            try:
                reply = self.send(call)
            except NoReply as error:
                trouble: Failed = error
                wait: float | None = backoff.next_pause()
            else:
                if (wait := reply.limited_for) is None:
                    return reply
                trouble = declined(self.host, reply, "a read")
            if number == _TRIES or wait is None or time.monotonic() + wait > deadline + 1:
                break
            time.sleep(wait)
        raise trouble

    def send(self, call: Call) -> Reply:
        """Once. Raises `NoReply` unless the forge gave a verdict."""
        asked = dict(_HEADERS)
        if call.etag:
            asked["If-None-Match"] = call.etag
        try:
            status, headers, text = self._requester.requestJson(
                call.verb, call.path, headers=asked, input=_masked(call.body), cnx=self._connection
            )
        except _Redirect as redirect:
            return redirect.reply
        except requests.RequestException as error:
            why = self._hide_token(_innermost(error))
            timed_out = isinstance(error, requests.ReadTimeout)
            raise NoReply(self.host, why, unsent=_never_connected(error), timed_out=timed_out) from None
        if status >= 500:
            raise NoReply(self.host, f"status {status}")
        if call.wants_text and status == 200:
            return Reply(status, headers, self._without_token(text))
        try:
            return Reply(status, headers, json.loads((text if status < 300 else self._hide_token(text)) or "null"))
        except ValueError:
            if status < 300:
                raise NoReply(self.host, f"status {status}, but not JSON") from None
            return Reply(status, headers, None)

    def follow(self, reply: Reply) -> Reply:
        """Read what a redirect points to, if that is within this API; else it stays a redirect."""
        for _ in range(3):
            target = urljoin(self.origin, reply.headers.get("location", ""))
            if not reply.is_redirect or not target.lower().startswith(f"{self.origin}{self.root}/".lower()):
                break
            reply = self.read(Call("GET", target[len(self.origin) :]))
        return reply

    def download_tail(self, url: str) -> str:
        """The last whole lines of a text to which the API has redirected. It lies on another host, so no token is sent.

        The address is itself a secret, and is never shown.
        """
        if urlsplit(url).scheme not in ("https", urlsplit(self.origin).scheme):
            raise NoReply(self.host, "it redirected to an address that is not https")
        tail, size, deadline = b"", 0, time.monotonic() + _DOWNLOAD_SECONDS
        try:
            with self._connection.session.get(url, stream=True, timeout=_DOWNLOAD_SECONDS) as response:
                response.raise_for_status()
                for chunk in response.iter_content(_TAIL_BYTES // 4):
                    tail, size = (tail + chunk)[-_TAIL_BYTES:], size + len(chunk)
                    if time.monotonic() > deadline:
                        raise NoReply(self.host, "the download took too long")
        except (requests.RequestException, _Redirect):
            raise NoReply(self.host, "the download failed") from None
        if size > len(tail):
            tail = tail.partition(b"\n")[2]
        return self._without_token(tail.decode("utf-8", "replace"))

    def _hide_token(self, text: str) -> str:
        return self._without_token(redact(text))

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "***") if len(self._token) > 8 else text


def client_for(api_url: str, token: str, timeout: float) -> Client:
    """Each thread keeps its connection open from one operation to the next."""
    return _kept_client(api_url, token, timeout, threading.get_ident())


@lru_cache(maxsize=64)
def _kept_client(api_url: str, token: str, timeout: float, thread: int) -> Client:
    return Client(api_url, token, timeout)


def _is_redirect(status: int) -> bool:
    return 300 <= status < 400 and status != 304


def _masked(body: dict[str, Any] | None) -> dict[str, Any] | None:
    """The texts of an issue, a pull request or a comment."""
    if body is None:
        return None
    return body | {key: mask(body[key]) for key in ("title", "body") if body.get(key)}


def _stop_at_redirect(response: requests.Response, **_: Any) -> None:
    if _is_redirect(response.status_code):
        response.close()
        raise _Redirect(Reply(response.status_code, dict(response.headers.lower_items()), None))


def _never_connected(error: requests.RequestException) -> bool:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    reason = reason.original_error if isinstance(reason, ProxyError) else reason
    # A refused connection and an unknown name are both kinds of `ConnectTimeoutError`.
    return isinstance(reason, ConnectTimeoutError) or _is_bad_certificate(reason)


def _is_bad_certificate(reason: object) -> bool:
    return isinstance(reason, SSLError) and any(isinstance(each, ssl.SSLCertVerificationError) for each in reason.args)


def _innermost(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        if isinstance(cause, Failed):
            break
        error = cause
    return str(error) or type(error).__name__


# Replies kept with their ETags. GitHub does not count a read that it answers with "not modified".

_KEPT_HEADERS = ("etag", "link", "x-total-count")
_KEPT_SECONDS = 2 * 86400
_WRITES_PER_SWEEP = 100


class ReplyCache:
    """The forge is asked every time, so nothing stale is ever used."""

    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder

    def read(self, call: Call) -> Reply:
        name = hashlib.sha256(f"{self._client.origin}{call.path}".encode()).hexdigest()[:32]
        path = self._folder / f"{name}.json"
        kept = read_note(path)
        reply = self._client.read(call._replace(etag=kept.get("headers", {}).get("etag")))
        if reply.status == 304 and kept:
            with contextlib.suppress(OSError):
                path.touch()
            return Reply(200, kept["headers"], kept["data"])
        if reply.status == 200 and "etag" in reply.headers and not _is_full_last_page(call, reply):
            with contextlib.suppress(OSError):
                self._keep(path, reply)
        return reply

    def _keep(self, path: Path, reply: Reply) -> None:
        headers = {name: reply.headers[name] for name in _KEPT_HEADERS if name in reply.headers}
        write_note(path, {"headers": headers, "data": reply.data})
        if random.randrange(_WRITES_PER_SWEEP) == 0:
            for each in self._folder.iterdir():
                if time.time() - each.stat().st_mtime > _KEPT_SECONDS:
                    each.unlink()


def _is_full_last_page(call: Call, reply: Reply) -> bool:
    """Its ETag stays the same when another page comes after it."""
    size = parse_qs(urlsplit(call.path).query).get("per_page")
    if not size or not isinstance(reply.data, list):
        return False
    return len(reply.data) >= int(size[0]) and reply.next_query is None
