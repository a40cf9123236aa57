"""Starting a ledger, and setting its policy."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Literal, cast

from gitledger import lazy
from gitledger.api import names
from gitledger.api.session import Session
from gitledger.errors import Failed, InputError
from gitledger.format import codec, events, paths
from gitledger.format.events import Action, Event
from gitledger.format.models import Risk
from gitledger.format.policy import FORGES, STEERING_FILES, Policy, check_policy
from gitledger.format.record import Record, record
from gitledger.format.state import State
from gitledger.git import changelogs, history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.remote import SELF
from gitledger.git.repository import Repository
from gitledger.system.textfile import read_text
from gitledger.text import redact

with lazy.imports():
    from gitledger.forge import branches
    from gitledger.forge.registry import first_policy
    from gitledger.ledger.start import start


@record
class Started(Record):
    created: bool
    """Whether this call created or published the ledger."""
    ledger: str
    ref: str
    remote: str | None
    """`None` when the repository is its own arbiter."""
    policy: Policy


def init(
    session: Session,
    *,
    forge: str | None = None,
    repo: str | None = None,
    api_url: str | None = None,
    base: str | None = None,
    unattended: bool = False,
    issue: int | str | None = None,
) -> Started:
    """Create the ledger, or join the one that is there. This clone trusts an `api_url` or `repo` given here.

    `unattended` sets the policy for a fleet that nobody watches. On an existing ledger that is a person's change, and
    `issue` is as for `set_policy`.
    """

    if forge is not None and forge not in FORGES:
        raise InputError("bad_policy", f"there is no forge {forge!r}", f"give {' or '.join(FORGES)}")
    api_url = api_url.rstrip("/") if api_url else None
    base = base and _branch_name(session, base)
    check_policy(Policy(base=base or "main", repo=repo, api_url=api_url))

    def trust() -> None:
        for key, trusted in (("polaris.apiUrl", api_url), ("polaris.repo", repo)):
            if trusted:
                session.repository.set_config(key, trusted)

    def first() -> Policy:
        chosen = first_policy(session.location.arbiter, base or _default_base(session), forge, repo, api_url)
        check_policy(chosen)
        trust()
        chosen = _with_allowed_method(session, chosen)
        return _for_unattended(session, chosen) if unattended else chosen

    snapshot, created = start(session.writer, session.actor, first)
    found = snapshot.state.policy
    for key, given in (("forge", forge), ("base", base), ("repo", repo if found.repo else None)):
        if given not in (None, getattr(found, key)) and not created:
            message = f"the ledger exists already, and its {key} is {getattr(found, key)}"
            raise InputError("ledger_exists", message, f"git polaris policy set {key} {given}")
    trust()
    if unattended:
        found = _go_unattended(session, snapshot.state, issue)
    remote = None if session.location.is_local else redact(session.location.remote_name)
    return Started(created, snapshot.state.format.ledger, session.location.ref, remote, found)


def _go_unattended(session: Session, state: State, issue: int | str | None) -> Policy:
    if _for_unattended(session, state.policy) == state.policy:
        return state.policy
    return _change_policy(session, partial(_for_unattended, session), issue)


def _for_unattended(session: Session, before: Policy) -> Policy:
    try:
        commit: str | None = branches.Branches(session.location.arbiter, before.base).fetch()[0]
    except Failed as failure:
        if failure.code != "base_missing":
            raise
        commit = session.repository.commit_of("HEAD")
    if commit is None:
        return with_unattended(before, [], [])
    return with_unattended(before, changelogs_of(session.repository, commit), scripts_of(session.repository, commit))


def _with_allowed_method(session: Session, chosen: Policy) -> Policy:
    """`init` needs no token. Without one the default stays, and a merge that is declined for it names the remedy."""
    try:
        allowed = session.forge(chosen).merge_methods()
    except Failed:
        return chosen
    if not allowed or chosen.merge_method in allowed:
        return chosen
    return replace(chosen, merge_method=cast(Any, allowed[0]))


def policy(session: Session) -> Policy:
    return session.snapshot().state.policy


def set_policy(
    session: Session,
    key: str,
    value: object,
    *,
    how: Literal["set", "add", "remove"] = "set",
    issue: int | str | None = None,
) -> Policy:
    """Change one key. `issue` is where a listed person confirmed the change, when they do not sign it."""
    before = policy(session)
    after = changed_policy(before, key, value, how)
    if after == before:
        return before
    if after.base != before.base:
        value = _branch_name(session, after.base)
    return _change_policy(session, lambda current: changed_policy(current, key, value, how), issue)


def _change_policy(session: Session, change: Callable[[Policy], Policy], issue: int | str | None) -> Policy:
    def build(state: State) -> Event[Action]:
        where = None if issue is None else names.number(issue, state.policy.repo)
        proposed = replace(change(state.policy), revision=state.policy.revision + 1)
        return session.as_person(session.propose(events.SetPolicy(proposed)), state, where)

    return session.change(build).revision.state.policy


def has_branch(session: Session, name: str) -> bool:
    """Whether the arbiter has the branch now; offline, whether this clone has seen it there."""
    if session.offline:
        return _has_seen_branch(session, name)
    return bool(session.location.arbiter.list_refs(f"refs/heads/{name}"))


def _has_seen_branch(session: Session, name: str) -> bool:
    places = [branches.COPIES, f"refs/remotes/{session.location.remote_name}"]
    if session.location.is_local:
        places = ["refs/heads"]
    return any(session.repository.commit_of(f"{place}/{name}") for place in places)


def _branch_name(session: Session, typed: str) -> str:
    """`origin/main` and `refs/heads/main` both mean the branch that the remote calls `main`."""
    return (
        typed.removeprefix("refs/heads/").removeprefix("refs/remotes/").removeprefix(f"{session.location.remote_name}/")
    )


def _default_base(session: Session) -> str:
    remote = session.location.arbiter
    if remote.name != SELF and (default := remote.default_branch()):
        return default
    usual = remote.list_refs("refs/heads/main", "refs/heads/master")
    fallback = session.repository.current_branch() or "main"
    return next((name for name in ("main", "master") if f"refs/heads/{name}" in usual), fallback)


# Policy values as people type them.

How = Literal["set", "add", "remove"]
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_DEFAULTS = {key: value for key, value in vars(Policy()).items() if key != "revision"}


def changed_policy(policy: Policy, typed_key: str, value: object, how: How) -> Policy:
    """The policy with one key changed. `value` is a Python value, or the words that stand for one."""
    key = _key(typed_key)
    old, new = getattr(policy, key), _parse(key, value, how)
    if how != "set" and not isinstance(old, tuple | dict):
        raise InputError("bad_policy", f"policy {key} is not a list", f"git polaris policy set {key} VALUE")
    if how == "add":
        new = {**old, **new} if isinstance(old, dict) else list(dict.fromkeys([*old, *new]))
    elif how == "remove":
        if missing := [item for item in new if item not in old]:
            raise InputError("bad_policy", f"policy {key} does not hold {missing[0]!r}", "git polaris policy")
        kept = [item for item in old if item not in new]
        new = {item: old[item] for item in kept} if isinstance(old, dict) else kept
    try:
        result = codec.validate(Policy, json.dumps({**codec.plain(policy), key: new}))
    except ValueError as error:
        raise InputError("bad_policy", f"policy {error}", "git polaris policy shows the current values") from None
    check_policy(result)
    return policy if result == policy else replace(result, revision=policy.revision + 1)


def _key(typed: str) -> str:
    key = names.tidy(typed).replace("-", "_")
    if key not in _DEFAULTS:
        nearest = get_close_matches(key, _DEFAULTS, n=1, cutoff=0)[0]
        raise InputError("bad_policy", f"policy has no key {typed!r}; the nearest is {nearest}", "git polaris policy")
    return key


def _parse(key: str, value: object, how: How) -> Any:
    default = _DEFAULTS[key]
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, Sequence) or not all(isinstance(word, str) for word in words):
        return value
    text = " ".join(words).strip()
    if isinstance(default, bool):
        return _TRUTH.get(text.lower(), text)
    if isinstance(default, int):
        return _whole(text)
    if not isinstance(default, tuple | dict):
        return None if default is None and text.lower() in ("", "null", "none") else text
    items = _items(key, words, text)
    if key == "risk_floors" and how != "remove":
        pairs = [item.rpartition("=")[::2] for item in items]
        if not all(path for path, _ in pairs):
            raise InputError("bad_policy", "policy risk_floors takes PATH=RISK", "for example 'migrations/**=HIGH'")
        return {paths.normalise(path.strip()): names.risk(risk) for path, risk in pairs}
    if key in ("shared_paths", "risk_floors", "require_proof"):
        return [paths.normalise(item) for item in items]
    return [_whole(item) for item in items] if key.endswith("_thresholds") else items


def _items(key: str, words: Sequence[str], text: str) -> list[str]:
    if re.match(r'\[\s*["\d\]]|\{\s*["}]', text):
        try:
            data = json.loads(text)
        except ValueError as error:
            raise InputError("bad_policy", f"policy {key}: not valid JSON ({error})", "check the quotes") from None
        return [f"{path}={risk}" for path, risk in data.items()] if isinstance(data, dict) else list(map(str, data))
    if key == "approvers":
        # A key line has spaces in it, so unquoted it arrives as several words.
        words = [text] if re.fullmatch(r"(ssh|ecdsa|sk)-\S+", words[0] if words else "") else words
        words = [_keys_in(path) if os.path.isfile(path := os.path.expanduser(word)) else word for word in words]
    separator = r"\n|,(?=\s*(?:@|ssh-|ecdsa-|sk-))" if key == "approvers" else r"[\n,]"
    return [item.strip() for word in words for item in re.split(separator, word) if item.strip()]


def _keys_in(path: str) -> str:
    """An empty file must not pass for an empty list, which lets anyone approve."""
    if not (text := read_text(path)).strip():
        raise InputError("bad_policy", f"policy approvers: {path} is empty", "give a public key's file, ending in .pub")
    return text


def _whole(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else text


# The policy that `init --unattended` sets.

UNATTENDED_KEYS = ("approve_at", "auto_lock", "locks_in_review", "risk_floors", "shared_paths", "exempt_branches")
_SETTINGS = ".polaris.toml"
_SCRIPTS = (".sh", ".bash", ".ps1", ".bat", ".cmd", ".py", ".js", ".mjs", ".rb")
_CHANGELOG = re.compile(
    r"(docs?/)?(change-?log|changes|history|news|release[-_]?notes|releases)(\.\w+)?", re.IGNORECASE
)


def with_unattended(policy: Policy, logs: list[str], scripts: list[str]) -> Policy:
    """What the user had set stays: their own floors, shared paths and exempt branches."""
    floors: dict[str, Risk] = dict.fromkeys([*STEERING_FILES, *scripts], "HIGH")
    return replace(
        policy,
        approve_at="landing",
        auto_lock=True,
        locks_in_review="free",
        risk_floors=floors | policy.risk_floors,
        shared_paths=tuple(dict.fromkeys([*policy.shared_paths, *logs])),
        exempt_branches=tuple(dict.fromkeys([*policy.exempt_branches, "*"])),
    )


def changelogs_of(repository: Repository, commit: str) -> list[str]:
    listing = repository.run("ls-tree", "-r", "--full-tree", "--name-only", "-z", commit).stdout
    found = (name for name in history.split_paths(listing) if _CHANGELOG.fullmatch(name))
    return sorted(paths.as_lock(name) for name in found if changelogs.is_prose(name))


def scripts_of(repository: Repository, commit: str) -> list[str]:
    """The project's own scripts that the runner's settings name. Whoever changes one decides what passes."""
    tree = CommitFiles(repository, commit)
    if _SETTINGS not in tree.files:
        return []
    words = re.findall(r"[\w./-]+", tree.read(_SETTINGS).decode("utf-8", "replace"))
    named = {posixpath.normpath(word) for word in words} & tree.files.keys()
    return sorted(paths.as_lock(name) for name in named if name in tree.executables or name.endswith(_SCRIPTS))
