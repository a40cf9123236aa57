"""A repository's merged changes as patches: what each does to a tree, and which earlier ones it cannot apply without.

A patch applies file by file, by a three-way merge. A rename is a deletion and an addition. The scripted agent starts
once for each turn, so this imports nothing of the product.
"""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

_TEXT_MODES = ("100644", "100755")
_GITLINK = "160000"
_STAND_IN = """\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Bench <bench@example.com> 1700000000 +0000
committer Bench <bench@example.com> 1700000000 +0000

{}
"""


class Entry(NamedTuple):
    mode: str
    oid: str


class Conflict(Exception):
    pass


def run(folder, *arguments, stdin=b"", env=None):
    command = ["git", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **(env or {})}, input=stdin, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr.decode(errors='replace')}")
    return done.stdout


class Patches:
    """`folder` is a bare repository of the benchmark's own, which borrows the objects of the others."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.edits, self._merge_text = cache(self._edits), cache(self._merge_files)

    def output(self, *arguments, **options):
        return run(self.folder, f"--git-dir={self.folder}", *arguments, **options)

    def git(self, *arguments, **options):
        return self.output(*arguments, **options).decode(errors="replace").strip()

    def _edits(self, commit):
        """Each path that differs from the first parent's, with its entry before and after, or `None`."""
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        fields = os.fsdecode(self.output("diff-tree", *options, f"{commit}^", commit)).split("\0")[:-1]
        found = {}
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = summary[1:].split()
            found[path] = self._entry(old_mode, old), self._entry(new_mode, new)
        return found

    def _entry(self, mode, oid):
        """Gate 6 asks a submodule's remote for its commit. The replay reaches no host, so one of ours stands in."""
        if mode == _GITLINK:
            oid = self.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=_STAND_IN.format(oid).encode())
        return Entry(mode, oid) if int(mode) else None

    def tree_of(self, commit):
        """The real tree, but for the stand-ins of its submodules' commits."""
        links = {path: self._entry(*entry) for path, entry in self.entries(commit).items() if entry.mode == _GITLINK}
        return self._written(commit, links)

    def tree_with_file(self, tree, path, text):
        oid = self.git("hash-object", "-w", "--stdin", stdin=text.encode())
        return self._written(tree, {path: Entry("100644", oid)})

    def tree_with(self, start, commits):
        """The tree of `start` with these patches applied in turn. Raises `Conflict`."""
        entries, changed = self.entries(start), set()
        for commit in commits:
            entries = self._applied(self.edits(commit), entries)
            changed |= self.edits(commit).keys()
        return self._written(start, {path: entries[path] for path in changed})

    def _written(self, start, changed):
        removals = [f"0 {'0' * 40}\t{path}\0" for path in changed]
        additions = [f"{' '.join(entry)}\t{path}\0" for path, entry in changed.items() if entry]
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", start, env=env)
            self.git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(removals + additions)), env=env)
            return self.git("write-tree", env=env)

    def entries(self, tree):
        lines = os.fsdecode(self.output("ls-tree", "-r", "-z", tree)).split("\0")[:-1]
        pairs = (line.split("\t", 1) for line in lines)
        return {path: Entry(*summary.split()[::2]) for summary, path in pairs}

    def dependencies(self, commits):
        """For each commit, oldest first, the earlier ones that it needs. What those need in turn is left out."""
        direct, implied = {}, {}
        for number, commit in enumerate(commits):
            direct[commit], implied[commit] = [], set()
            entries = {path: before for path, (before, _) in self.edits(commit).items()}
            for earlier in reversed(commits[:number]):
                if earlier in implied[commit]:
                    continue
                try:
                    entries = self._without(earlier, commit, entries)
                except Conflict:
                    direct[commit].append(earlier)
                    implied[commit] |= {earlier, *implied[earlier]}
        return direct

    def _without(self, earlier, commit, entries):
        """Undo the earlier patch, if the two give the same files in either order."""
        theirs, ours = self.edits(earlier), self.edits(commit)
        if _folders(theirs) & ours.keys() or _folders(ours) & theirs.keys():
            raise Conflict("a file where the other has a folder")
        common = {path: theirs[path] for path in theirs.keys() & ours.keys()}
        own = {path: ours[path] for path in common}
        undone = self._applied({path: edit[::-1] for path, edit in common.items()}, entries)
        if self._applied(common, self._applied(own, undone)) != self._applied(own, entries):
            raise Conflict("the order matters")
        return undone

    def _applied(self, edits, entries):
        return entries | {path: self._merged(path, entries.get(path), *edit) for path, edit in edits.items()}

    def _merged(self, path, found, before, after):
        if found == before:
            return after
        if not all(each and each.mode in _TEXT_MODES for each in (found, before, after)):
            raise Conflict(path)
        mode = found.mode if after.mode == before.mode else after.mode
        if before.oid in (found.oid, after.oid):
            return Entry(mode, found.oid if after.oid == before.oid else after.oid)
        if (oid := self._merge_text(found.oid, before.oid, after.oid)) is None:
            raise Conflict(path)
        return Entry(mode, oid)

    def _merge_files(self, *oids):
        """`None` for a conflict, and for binary files."""
        with tempfile.TemporaryDirectory() as scratch:
            names = [f"{scratch}/{side}" for side in ("found", "before", "after")]
            for name, oid in zip(names, oids, strict=True):
                Path(name).write_bytes(self.output("cat-file", "blob", oid))
            if subprocess.run(["git", "merge-file", "--quiet", *names], cwd=scratch, capture_output=True).returncode:
                return None
            return self.git("hash-object", "-w", "--no-filters", names[0])


def _folders(paths):
    return {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"}
