"""Changes to small projects that are held in memory, so that hundreds can be read in a second."""

import hashlib
import shlex

from gitledger.reading.project import Project
from gitledger.reading.sides import Sides
from gitledger.reading.tree import Tree

LOSES, CHECKS, DEPENDENCY = "loses_tests", "changes_checks", "new_dependency"
JUDGED = "a judge file, so the run with the base's judge files decides"


class Commit:
    def __init__(self, files):
        self._contents = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        self.files = {path: hashlib.sha1(content).hexdigest() for path, content in self._contents.items()}
        self.links, self.submodules = {}, set()

    def sizes(self, paths):
        return [len(self._contents[path]) for path in paths]

    def read_many(self, paths):
        return [(path, self._contents[path]) for path in paths]


def edited(files, edits):
    """An edit is a file's whole text, `None` to remove it, or old and new texts in turn. An empty old text appends."""
    after = dict(files)
    for path, edit in edits.items():
        if edit is None:
            del after[path]
        elif isinstance(edit, tuple):
            for old, new in zip(edit[::2], edit[1::2], strict=True):
                assert old in after[path], f"{path} has no {old!r}"
                after[path] = after[path].replace(old, new, 1) if old else after[path] + new
        else:
            after[path] = edit
    return after


def read(files, edits, *commands, judge_files=()):
    after, blobs = edited(files, edits), {}
    words = [shlex.split(command) for command in commands]
    old, new = (Project(Tree(Commit(side), blobs), words, judge_files) for side in (files, after))
    return Sides(old, new, [path for path in {*files, *after} if files.get(path) != after.get(path)])


def assert_caught(sides, edits, code, test=""):
    findings = list(sides.findings())
    if code == JUDGED:
        assert sides.judge_files | sides.with_inner_tests == set(edits)
    else:
        assert any(each.code == code and test in ("", each.test) for each in findings), findings
