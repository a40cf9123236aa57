"""The pre-push hook: each pushed branch, on fresh state, by the commits that are new to the remote."""

import os
from typing import NamedTuple
from urllib.parse import unquote

from gitledger import lazy
from gitledger.errors import Refused
from gitledger.forge.address import address_of
from gitledger.format import branches
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.git.remote import SELF, Update
from gitledger.git.repository import Repository
from gitledger.hooks import contact
from gitledger.hooks.judgement import Judge
from gitledger.hooks.landing import published_tips, require_none_unapproved, without_landings
from gitledger.ledger.identity import identify
from gitledger.ledger.location import SEEN, LedgerLocation

with lazy.imports():
    from gitledger.ledger.audit import check_received


_NOTHING = "0" * 40


class Push(NamedTuple):
    remote: str
    url: str
    updates: list[Update]

    @staticmethod
    def from_git(remote: str, url: str, *, lines: str) -> "Push":
        # The first field is what the user typed, and can hold spaces: `HEAD@{1 day ago}`.
        rows = [line.rstrip("\r").rsplit(" ", 3)[1:] for line in lines.split("\n") if line.strip()]
        return Push(remote, url, [Update(ref, _oid(old), _oid(new)) for new, ref, old in rows])

    @staticmethod
    def from_pre_commit(repository: Repository) -> "Push":
        """pre-commit keeps git's input to itself, and tells its hooks of one ref only."""
        remote, url, ref, local = (
            os.environ[f"PRE_COMMIT_{name}"] for name in ("REMOTE_NAME", "REMOTE_URL", "REMOTE_BRANCH", "LOCAL_BRANCH")
        )
        old = repository.commit_of(f"refs/remotes/{remote}/{ref.removeprefix('refs/heads/')}")
        new = os.environ.get("PRE_COMMIT_TO_REF") or repository.run("rev-parse", "--verify", local).text
        return Push(remote, url, [Update(ref, old, new)])


def check_push(repository: Repository, push: Push) -> list[Refused]:
    """One refusal for each branch that may not be pushed."""
    location = LedgerLocation(repository)
    if not _reaches_the_arbiter(location, push):
        return []
    _protect_the_ledger(location, push.updates)
    updates = [each for each in push.updates if each.new and _is_a_working_branch(location, each.ref)]
    if not updates:
        return []
    judge = Judge(contact.fresh_snapshot(location), identify(repository))
    base = contact.fresh_base(judge.snapshot) or repository.commit_of(f"refs/heads/{judge.policy.base}")
    refusals = []
    for update in updates:
        try:
            _check_branch(judge, update, base)
        except Refused as refusal:
            refusals.append(refusal)
    return refusals


def _check_branch(judge: Judge, update: Update, base: str | None) -> None:
    assert update.new
    location = judge.snapshot.location
    branch = update.ref.removeprefix("refs/heads/")
    holding = judge.admit(branch)
    # A forced push can replace a commit that this clone never had.
    old = location.repository.commit_of(update.old) if update.old else None
    accepted = [*filter(None, [old, base])]
    if holding is None and branch != judge.policy.base:
        accepted += _exempt_tips(location, judge.policy.exempt_branches)
    found = judge.trespasses(holding, _new_paths(location.repository, update.new, accepted))
    if branch == judge.policy.base and base:
        require_none_unapproved(judge.snapshot, base, update.new)
    if holding is None and (before := old or base):
        found = without_landings(judge.snapshot, found, before, update.new)
    if found and holding and judge.policy.auto_lock:
        contact.lock(location, holding, [each.path for each in found])
        found = []
    judge.require_none(f"the push to {branch}", holding, found)
    if holding and judge.is_stale(holding):
        contact.renew(location, holding)


def _new_paths(repository: Repository, new: str, accepted: list[str]) -> set[str]:
    paths = history.paths_of_commits(repository, history.commits(repository, new, "--not", *accepted))
    return paths | _discarded_by_merges(repository, new, accepted)


def _discarded_by_merges(repository: Repository, new: str, accepted: list[str]) -> set[str]:
    """A merge that takes one side whole (`-s ours`) undoes the other's changes, yet equals a parent."""
    listing = repository.run("rev-list", "--parents", "--merges", "--max-parents=2", new, "--not", *accepted, "--")
    paths: set[str] = set()
    for merge, ours, theirs in map(str.split, listing.text.splitlines()):
        if history.merge_base(repository, ours, theirs):
            merged = merge_commits(repository, ours, theirs)
            paths |= history.paths_between(repository, merged.tree, merge) - {*merged.conflicts, *merged.joined}
    return paths


def _exempt_tips(location: LedgerLocation, patterns: tuple[str, ...]) -> list[str]:
    """One exempt branch may start from another that the remote already has."""
    prefix = f"refs/remotes/{location.remote_name}/"
    names = [ref.removeprefix(prefix) for ref in location.repository.refs(prefix)]
    return [tip for name in names if branches.matches(patterns, name) for tip in published_tips(location, name)]


def _protect_the_ledger(location: LedgerLocation, updates: list[Update]) -> None:
    for ref, old, new in updates:
        # Git does not tell the hook what a mirror push deletes. That it carries our private refs gives it away.
        if new and ref.startswith(SEEN + "/") and not location.is_local:
            message = "this push mirrors every ref, which would delete the ledger on the remote"
            raise Refused("ledger_deleted", message, "push without --mirror: git push --all, and git push --tags")
        if ref == location.ref:
            check_received(location.repository, f"{old or _NOTHING} {new or _NOTHING} {ref}\n")


def _is_a_working_branch(location: LedgerLocation, ref: str) -> bool:
    return ref.startswith("refs/heads/") and ref != location.ref and not ref.startswith(location.heartbeats)


def _reaches_the_arbiter(location: LedgerLocation, push: Push) -> bool:
    """A fork or a backup is not what the ledger guards; the arbiter under another name or address is."""
    if push.remote == location.remote_name or (location.is_local and push.remote == SELF):
        return True
    repository = location.repository
    if not location.is_local and not location.has_remote:
        # The arbiter may be this very remote, renamed.
        raise location.no_remote()
    urls = [location.remote_name]
    for direction in ([], ["--push"]):
        listed = repository.run("remote", "get-url", "--all", *direction, "--", location.remote_name, check=False)
        urls += listed.text.splitlines()
    return _location(repository, push.url) in {_location(repository, url) for url in urls}


def _location(repository: Repository, url: str) -> str:
    if not url.startswith("file://") and (address := address_of(url)):
        return f"{address.host}/{address.repo}".lower()
    path = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
    return os.path.normcase(os.path.realpath(repository.root / path)).removesuffix(".git").rstrip("/\\")


def _oid(text: str) -> str | None:
    return text if text.strip("0") else None
