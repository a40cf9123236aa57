"""What a push must not carry: a secret in a file, a file's name or a commit's message, and a new large file."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gitledger import masking
from gitledger.errors import Refused
from gitledger.git import history, lfs
from gitledger.git.in_process import reading
from gitledger.git.objects import Reader, sizes_of
from gitledger.git.repository import Repository
from gitledger.leaks import sources
from gitledger.text import printable

LARGEST = 10 * 1024 * 1024
TEST_KEYS = "test_keys"
_TOO_LARGE = "a new file of over 10 MB that Git LFS does not take"
_MESSAGE = "the commit's message"
_MOST_LOOKED_UP = 2000
"""Of the secrets that the base may hold already. Any more count as new."""
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")
_SUBMODULE = "160000"


class Finding(NamedTuple):
    """It never holds the secret."""

    commit: str
    place: str
    what: str

    def __str__(self) -> str:
        return f"{self.place}: {self.what}"


class _Edit(NamedTuple):
    commit: str
    path: str
    blob: str | None
    """`None` for a submodule."""
    old_blobs: tuple[str, ...]


class _Suspect(NamedTuple):
    finding: Finding
    parts: list[str]
    edit: _Edit | None = None
    """If it is in a file's content."""
    is_value: bool = False


class Scanner:
    """`base` is the base's tip. What that holds is no finding, and only it can name test keys."""

    def __init__(self, clone: Repository, base: str) -> None:
        self._clone = clone
        self._base = base
        sources.learn(clone, base)

    def in_commits(self, head: str, pushed: str | None = None) -> list[Finding]:
        """In each commit that a push of `head` would send, though a later one may have undone it."""
        known = [f"^{commit}" for commit in (self._base, pushed) if commit]
        messages = history.messages(self._clone, "--reverse", head, *known)
        if not messages:
            return []
        suspects = [each for commit, text in messages.items() for each in _in_words(commit, _MESSAGE, text)]
        return self._findings(head, list(messages), suspects)

    def in_change(self, old: str, new: str) -> list[Finding]:
        """In the files of the commit `new` that differ from those of `old`."""
        return self._findings(new, [f"{new} {old}"], [])

    def _findings(self, head: str, commits: Sequence[str], suspects: list[_Suspect]) -> list[Finding]:
        """`commits` are lines for `git diff-tree --stdin`."""
        edits = list(self._edits(commits))
        sizes = sizes_of(self._clone, {edit.blob for edit in edits if edit.blob})
        too_large = []
        with reading(self._clone) as git:
            for edit in edits:
                if not edit.old_blobs:
                    suspects += self._in_name(edit)
                if edit.blob is None:
                    continue
                # One that is missing is reported when it is read.
                if sizes.get(edit.blob, 0) > LARGEST and self._is_new(edit):
                    too_large.append(Finding(edit.commit, _shown(edit.path), _TOO_LARGE))
                else:
                    suspects += self._in_content(git, edit, edit.blob)
        found = [each.finding for each in self._not_on_the_base(head, self._not_test_keys(commits, suspects))]
        return list(dict.fromkeys([*found, *too_large]))

    def _edits(self, commits: Sequence[str], *pathspecs: str) -> Iterator[_Edit]:
        """Of a merge, only the files that differ from every parent's."""
        options = ("--stdin", "--root", "-c", "--raw", "--no-abbrev", "-z", "--", *pathspecs)
        listing = self._clone.run(*history.DIFF_TREE, *options, stdin=_lines(commits)).stdout
        fields, commit = iter(listing.split(b"\0")), ""
        for field in fields:
            if not field.startswith(b":"):
                commit = field.decode()
                continue
            words, path = field.lstrip(b":").decode().split(), history.path_text(next(fields))
            sides = len(words) // 2
            *old, (mode, blob) = zip(words[:sides], words[sides:-1], strict=True)
            if int(mode):
                old_blobs = tuple(oid for old_mode, oid in old if int(old_mode) and old_mode != _SUBMODULE)
                yield _Edit(commit, path, None if mode == _SUBMODULE else blob, old_blobs)

    def _in_name(self, edit: _Edit) -> list[_Suspect]:
        suspects = list(_in_words(edit.commit, f"the name of {_shown(edit.path)}", edit.path))
        return [each for each in suspects if not any(each.parts[0] in path for path in self._on_the_base)]

    def _in_content(self, git: Reader, edit: _Edit, blob: str) -> Iterator[_Suspect]:
        text = self._text(git, blob)
        secrets = masking.secrets_in(text)
        if not secrets or blob in self._blobs_on_the_base:
            return
        old_texts = [self._text(git, old) for old in edit.old_blobs]
        before = {part for old in old_texts for each in masking.secrets_in(old) for part in masking.parts_of(old, each)}
        line, counted, reported, place = 1, 0, 0, _shown(edit.path)
        for secret in secrets:
            line, counted = line + text.count("\n", counted, secret.start), secret.start
            parts = [part for part in masking.parts_of(text, secret) if part not in before]
            if parts and (secret.is_value or secret.end > reported):
                reported = secret.end
                yield _Suspect(Finding(edit.commit, f"{place}:{line}", secret.kind), parts, edit, secret.is_value)

    def _text(self, git: Reader, blob: str) -> str:
        """For a pointer of Git LFS, the file that the push would upload."""
        content = git.read(blob)
        if pointer := _LFS_POINTER.match(content):
            name = pointer[1].decode()
            path = lfs.storage(self._clone) / "objects" / name[:2] / name[2:4] / name
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= LARGEST:
                content = path.read_bytes()
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16", "replace")
        return content.decode("utf-8", "replace")

    def _is_new(self, edit: _Edit) -> bool:
        return edit.path not in self._on_the_base and edit.blob not in self._blobs_on_the_base

    @cached_property
    def _on_the_base(self) -> dict[str, str]:
        """Each file's blob, by its path."""
        rows = self._clone.run("ls-tree", "-r", "-z", "--full-tree", self._base).stdout.split(b"\0")[:-1]
        entries = (row.partition(b"\t") for row in rows)
        return {history.path_text(path): entry.split()[2].decode() for entry, _, path in entries}

    @cached_property
    def _blobs_on_the_base(self) -> set[str]:
        return set(self._on_the_base.values())

    def _not_test_keys(self, commits: Sequence[str], suspects: list[_Suspect]) -> list[_Suspect]:
        """One of this machine's own values is no test key, wherever it is put."""
        if not suspects:
            return []
        pathspecs = sources.pathspecs(sources.globs_on(self._clone, self._base, TEST_KEYS))
        named = {edit.path for edit in self._edits(commits, *pathspecs)} if pathspecs else set()
        return [each for each in suspects if each.is_value or each.edit is None or each.edit.path not in named]

    def _not_on_the_base(self, head: str, suspects: list[_Suspect]) -> list[_Suspect]:
        """The base may have dropped since the fork what the branch still has from it."""
        if not suspects:
            return []
        parts = list(dict.fromkeys(part for each in suspects for part in each.parts))[:_MOST_LOOKED_UP]
        trees = {self._base, history.merge_base(self._clone, self._base, head) or self._base}
        options = ("--fixed-strings", "--only-matching", "--text", "--no-color", "--no-recurse-submodules", "-h")
        plain = ("--no-line-number", "--no-column")
        # Through standard input, since anyone can read a command's arguments.
        done = self._clone.run("grep", *options, *plain, "-f", "-", *trees, "--", stdin=_lines(parts), check=False)
        matches = "\n".join(set(done.text.split("\n")))
        held = {part for part in parts if part in matches}
        return [each for each in suspects if not held.issuperset(each.parts)]


def code_of(found: Sequence[Finding]) -> str:
    return "file_too_large" if all(each.what == _TOO_LARGE for each in found) else "secret_found"


def summary(found: Sequence[Finding]) -> str:
    more = f"; and {len(found) - 3:,} more" if len(found) > 3 else ""
    return "; ".join(map(str, found[:3])) + more


def require_none(clone: Repository, base: str, head: str, pushed: str | None) -> None:
    """Before a task's branch is pushed."""
    found = Scanner(clone, base).in_commits(head, pushed)
    if not found:
        return
    start = history.merge_base(clone, head, base, *([pushed] if pushed else [])) or base
    hint = (
        f"git reset --soft {start[:12]}, take it out, and commit again, so that no commit holds it. "
        f"A test's key can be named under {TEST_KEYS} in {sources.SETTINGS_FILE} on the base"
    )
    raise Refused(
        code_of(found),
        f"the branch was not pushed: {summary(found)}",
        hint,
        gate=6,
        details={"findings": [each._asdict() for each in found[:100]]},
        rows=[[each.commit[:12], each.place, each.what] for each in found[:100]],
    )


def _in_words(commit: str, place: str, text: str) -> Iterator[_Suspect]:
    for secret in masking.secrets_in(text):
        yield _Suspect(Finding(commit, place, secret.kind), masking.parts_of(text, secret))


def _shown(path: str) -> str:
    return printable(masking.mask(path))


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode("utf-8", "replace")
