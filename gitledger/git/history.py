"""Questions about commits: ancestry and changed paths."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gitledger.errors import Failed
from gitledger.git import in_process
from gitledger.git.command import complaint
from gitledger.git.repository import Repository
from gitledger.system.process import Finished

# A project's .gitmodules can tell git to hide a submodule's changes.
_ESCAPE = re.compile(rb"\\x(5c|[89a-f][0-9a-f])")
_LIKE_AN_ESCAPE = re.compile(rb"\\(?=x(5c|[89a-f][0-9a-f]))")
DIFF_TREE = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none")


class Entry(NamedTuple):
    mode: str
    oid: str


def commits(repository: Repository, *arguments: str) -> list[str]:
    """`git rev-list`, newest first."""
    excluded = [each[1:] for each in arguments[1:] if each.startswith("^")]
    own = in_process.of(repository) if len(excluded) == len(arguments) - 1 > 0 else None
    if own and (line := own.line(arguments[0], excluded)) is not None:
        return line
    return repository.run("rev-list", *arguments, "--").text.split()


def first_parents(repository: Repository, *arguments: str) -> dict[str, str]:
    """The commits that `git rev-list` names, in its order, each with its first parent. A root is left out."""
    lines = repository.run("rev-list", "--parents", *arguments, "--").text.splitlines()
    return {words[0]: words[1] for words in map(str.split, lines) if len(words) > 1}


def descendants(repository: Repository, start: str, end: str) -> dict[str, list[str]]:
    """The commits that lead from `start` to `end`, each with its parents and after them."""
    if (own := in_process.of(repository)) and (step := own.only_step(start, end)):
        return step
    options = ("--parents", "--ancestry-path", "--topo-order", "--reverse")
    lines = repository.run("rev-list", *options, f"{start}..{end}", "--").text.splitlines()
    return {commit: parents for commit, *parents in map(str.split, lines)}


def messages(repository: Repository, *arguments: str) -> dict[str, str]:
    """The commits that `git rev-list` names, in its order, each with its message."""
    listing = repository.run("rev-list", "--no-commit-header", "--format=%x00%H %B", *arguments, "--").text
    return {commit: message for commit, _, message in (each.partition(" ") for each in listing.split("\0")[1:])}


def authorships(repository: Repository, *arguments: str) -> dict[str, str]:
    """The commits that `git rev-list` names, each with its author, date and subject."""
    lines = repository.run("rev-list", "--no-commit-header", "--format=%H %ae %at %s", *arguments, "--").text.split(
        "\n"
    )
    return {commit: rest for commit, _, rest in (line.partition(" ") for line in lines if line)}


def committed_at(repository: Repository, commit: str) -> int:
    return int(repository.run("rev-list", "--timestamp", "--max-count=1", commit, "--").text.split()[0])


def is_ancestor(repository: Repository, older: str, newer: str) -> bool:
    """A commit that this clone lacks is nobody's ancestor."""
    if (own := in_process.of(repository)) and (answer := own.is_ancestor(older, newer)) is not None:
        return answer
    return _merge_base(repository, "--is-ancestor", older, newer).ok


def merge_base(repository: Repository, one: str, *others: str) -> str | None:
    """With several others, as if they had been merged first."""
    if (own := in_process.of(repository)) and (base := own.merge_base(one, others)):
        return base
    return _merge_base(repository, one, *others).text or None


def _merge_base(repository: Repository, *arguments: str) -> Finished:
    done = repository.run("merge-base", *arguments, check=False)
    # 1 is "no" and 128 an unknown commit. A git that was killed has not answered.
    if done.status not in (0, 1, 128):
        raise Failed("git_failed", f"git merge-base failed: {complaint(done)}", "try again")
    return done


def paths_of_commits(repository: Repository, oids: Sequence[str]) -> set[str]:
    """Every path that one of the commits changes: both sides of a rename, and what a merge adds of its own."""
    if not oids:
        return set()
    if len(oids) == 1 and (own := in_process.of(repository)) and len(own.parents(oids[0]) or ()) == 1:
        return paths_between(repository, f"{oids[0]}^1", oids[0])
    options = ("--stdin", "--cc", "--root", "--no-commit-id", "--name-only", "-z")
    listing = repository.run(*DIFF_TREE, *options, stdin="".join(f"{oid}\n" for oid in oids).encode())
    return split_paths(listing.stdout)


def paths_by_commit(repository: Repository, parents: Mapping[str, str]) -> dict[str, set[str]]:
    """What each commit changes against the given parent. One that changes nothing is left out."""
    if not parents:
        return {}
    pairs = "".join(f"{commit} {parent}\n" for commit, parent in parents.items())
    fields = iter(repository.run(*DIFF_TREE, "--stdin", "-z", stdin=pairs.encode()).stdout.split(b"\0"))
    changed: dict[str, set[str]] = {}
    current: set[str] = set()
    for field in fields:
        if field.startswith(b":"):
            current |= split_paths(next(fields))
        elif field:
            current = changed.setdefault(field.decode(), set())
    return changed


def paths_between(repository: Repository, old: str, new: str) -> set[str]:
    return set(changes_between(repository, old, new))


def changes_between(repository: Repository, old: str, new: str) -> dict[str, tuple[Entry | None, Entry | None]]:
    """Each changed path as it was and as it is. `None` where there is no such file."""
    if (own := in_process.of(repository)) and (known := own.changes(old, new)) is not None:
        return {path_text(name): (was and Entry(*was), now and Entry(*now)) for name, was, now in known}
    fields = repository.run(*DIFF_TREE, "-z", old, new).stdout.split(b"\0")
    changes = {}
    for row, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old_oid, new_oid, _ = row.decode().removeprefix(":").split()
        changes[path_text(name)] = (_entry(old_mode, old_oid), _entry(new_mode, new_oid))
    return changes


def _entry(mode: str, oid: str) -> Entry | None:
    return Entry(mode, oid) if int(mode) else None


def paths_of_branch(repository: Repository, base: str, head: str) -> set[str]:
    """What landing `head` on `base` would bring in, including a change that a later commit undid."""
    paths = paths_of_commits(repository, commits(repository, head, f"^{base}"))
    # A merge that throws away the base's side shows in no single commit, only in the sum.
    fork = merge_base(repository, base, head)
    return paths | paths_between(repository, fork, head) if fork else paths


def split_paths(listing: bytes) -> set[str]:
    return {path_text(name) for name in listing.split(b"\0") if name}


def path_text(name: bytes) -> str:
    """A name from git as valid Unicode. A byte that is not UTF-8 reads `\\xe9`, and no two names get the same text."""
    if b"\\" in name:
        name = _LIKE_AN_ESCAPE.sub(rb"\\x5c", name)
    return name.decode("utf-8", "backslashreplace")


def path_on_disk(path: str) -> str:
    """What `path_text` was made from, as the file system or a command's arguments want it."""
    name = _ESCAPE.sub(lambda found: bytes.fromhex(found[1].decode()), path.encode())
    return name.decode(sys.getfilesystemencoding(), "surrogateescape")
