"""The commit-msg hook. When it passes on the last known ledger, it uses no network and imports little."""

import os
import re
from pathlib import Path

from gitledger import lazy
from gitledger.errors import Failed, OutcomeUnknown, Refused
from gitledger.format.gates import Trespass
from gitledger.format.models import Holding
from gitledger.git import history
from gitledger.git.objects import CatFile
from gitledger.git.repository import Repository
from gitledger.guard import runner_commits
from gitledger.hooks.judgement import Judge
from gitledger.ledger.identity import identify
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.snapshot import Snapshot, known_snapshot

with lazy.imports():
    from gitledger.hooks import contact
    from gitledger.hooks.landing import published_tips, without_landings


# A commit message's trailers.
#
# `git interpret-trailers` is not used: it rewrites the user's last paragraph, and runs their trailer commands.

_SCISSORS = " ------------------------ >8 ------------------------"
_TRAILER = re.compile(r"[\w-]+: |\(cherry picked from commit |[ \t]+\S")
_AUTOMATIC_MARKS = "#;@!$%^&|:"


def refuse_borrowed_runner_trailer(repository: Repository, path: Path) -> None:
    text = _read(path)
    if runner_commits.has_runner_trailer(text) and not runner_commits.runner_is_committing(repository.home, text):
        message = f"the message has a {runner_commits.TRAILER} trailer, and the runner is not making this commit"
        raise Refused("runner_trailer", message, "take that line out of the message")


def add_task_trailer(repository: Repository, path: Path, task: str) -> None:
    lines = _read(path).split("\n")
    mark = _comment_mark(repository, lines)
    end = _end_of_message(lines, mark)
    said = _said(lines[:end], mark)
    trailer = f"Polaris-Task: {task}"
    # Git gives up a commit whose message was left empty or unedited. A trailer must not bring it back.
    if (
        trailer in said
        or all(line.startswith("Signed-off-by:") for line in said)
        or said == _template(repository, mark)
    ):
        return
    gap = [] if _ends_in_trailers(lines[:end], mark) else [""]
    line_end = "\r" if lines[end - 1].endswith("\r") else ""
    added = [line + line_end for line in (*gap, trailer)]
    path.write_bytes("\n".join([*lines[:end], *added, *(lines[end:] or [""])]).encode("utf-8", "surrogateescape"))


def _read(path: Path) -> str:
    return path.read_bytes().decode("utf-8", "surrogateescape")


def _comment_mark(repository: Repository, lines: list[str]) -> str:
    mark = repository.config("core.commentstring") or repository.config("core.commentchar") or "#"
    if mark.lower() != "auto":
        return mark
    # Git chose one that the message did not use, and its own comments have a line with the mark alone.
    return next((line for line in reversed(lines) if len(line) == 1 and line in _AUTOMATIC_MARKS), "#")


def _is_comment(line: str, mark: str) -> bool:
    # Without an editor, git keeps a line such as `#45 Fix the login`.
    is_kept = os.environ.get("GIT_EDITOR") == ":" and line[len(mark) : len(mark) + 1].strip()
    return line.startswith(mark) and not is_kept


def _end_of_message(lines: list[str], mark: str) -> int:
    end = next((number for number, line in enumerate(lines) if line.rstrip() == mark + _SCISSORS), len(lines))
    while end and (not lines[end - 1].strip() or _is_comment(lines[end - 1], mark)):
        end -= 1
    return end


def _said(lines: list[str], mark: str) -> list[str]:
    return [line.strip() for line in lines if line.strip() and not _is_comment(line, mark)]


def _template(repository: Repository, mark: str) -> list[str]:
    name = repository.config("commit.template")
    path = repository.root / os.path.expanduser(name or "")
    return _said(_read(path).split("\n"), mark) if path.is_file() else []


def _ends_in_trailers(lines: list[str], mark: str) -> bool:
    text = "\n".join(line.rstrip() for line in lines if not _is_comment(line, mark))
    _, gap, last = text.strip("\n").rpartition("\n\n")
    return bool(gap) and not last[0].isspace() and all(map(_TRAILER.match, last.split("\n")))


# The check.


def check_commit(repository: Repository, message_file: str) -> None:
    refuse_borrowed_runner_trailer(repository, Path(message_file))
    commit = _Commit(LedgerLocation(repository))
    with CatFile(repository) as reader:
        holding = commit.check(known_snapshot(commit.location, reader))
    if holding:
        add_task_trailer(repository, Path(message_file), holding.task)


def branch_in_hand(repository: Repository) -> str | None:
    """The current branch; during a rebase, which detaches HEAD, the one that is being rebased."""
    if branch := repository.current_branch():
        return branch
    for folder in ("rebase-merge", "rebase-apply"):
        path = repository.git_dir / folder / "head-name"
        name = path.read_text("utf-8", "surrogateescape").strip() if path.exists() else ""
        if name.startswith("refs/heads/"):
            return name.removeprefix("refs/heads/")
    return None


class _Commit:
    """The commit that git is about to make."""

    def __init__(self, location: LedgerLocation) -> None:
        self.location = location
        self.repository = location.repository
        self.identity = identify(self.repository)
        self.branch = branch_in_hand(self.repository)
        merge_head = self.repository.git_dir / "MERGE_HEAD"
        self.merged = merge_head.read_text().split() if merge_head.exists() else []
        # `git commit -a` and `git commit PATH` stage into an index of their own.
        index = os.environ.get("GIT_INDEX_FILE")
        self._index = {"GIT_INDEX_FILE": os.path.abspath(index)} if index else {}

    def check(self, known: Snapshot | None) -> Holding | None:
        """The branch's task, if it has one."""
        if known:
            try:
                holding = self._judge(known)
                if not Judge(known, self.identity).is_stale(holding):
                    return holding
            except Refused:
                pass  # The known state may only be old.
        return self._check_afresh(known)

    def _check_afresh(self, known: Snapshot | None) -> Holding | None:
        contact.be_brief(self.location)
        try:
            fresh = known = contact.fresh_snapshot(self.location)
            if self.merged:
                contact.fresh_base(fresh)
            holding = self._judge(fresh)
            if holding and Judge(fresh, self.identity).is_stale(holding):
                contact.renew(self.location, holding)
            return holding
        except (Failed, OutcomeUnknown) as trouble:
            if known is None:
                raise
            contact.warn(f"judging by the last known ledger: {trouble.message}")
        holding = self._judge(known)
        if holding and Judge(known, self.identity).is_stale(holding):
            contact.warn(f"the lease on {holding.task} has ended and could not be renewed; it may be taken over")
        return holding

    def _judge(self, snapshot: Snapshot) -> Holding | None:
        judge = Judge(snapshot, self.identity)
        holding = judge.admit(self.branch)
        found = judge.trespasses(holding, self._paths(judge.policy.base))
        if found and self.branch is None:
            own = judge.own_holdings()
            found = [each for each in found if each.holder not in own]
        if found and self.repository.commit_of("HEAD"):
            found = self._without_retreats(found, judge.policy.base)
            if holding is None:
                tree = self.repository.run("write-tree", env=self._index).text
                found = without_landings(snapshot, found, "HEAD", tree)
        if found and holding and judge.policy.auto_lock:
            contact.lock(self.location, holding, [each.path for each in found])
            return holding
        judge.require_none("this commit", holding, found)
        return holding

    def _paths(self, base: str) -> set[str]:
        staged = self._staged()
        if not self.merged:
            return staged
        own = staged.intersection(*map(self._staged, self.merged))
        accepted = [
            "HEAD",
            *filter(None, [self.repository.commit_of(f"refs/heads/{base}")]),
            *self._published_tips(base),
            *(self._published_tips(self.branch) if self.branch else ()),
        ]
        brought = history.commits(self.repository, *self.merged, "--not", *accepted)
        return own | history.paths_of_commits(self.repository, brought)

    def _published_tips(self, branch: str) -> list[str]:
        return published_tips(self.location, branch)

    def _without_retreats(self, found: list[Trespass], base: str) -> list[Trespass]:
        """Putting a path back as the base had it is how a trespass is amended away, so that must pass."""
        tips = self._published_tips(base)
        forks = self.repository.run("merge-base", "HEAD", *tips, check=False).text if tips else ""
        if not forks or self.merged:
            return found
        changed = self._staged(forks)
        return [each for each in found if each.path in changed]

    def _staged(self, *since: str) -> set[str]:
        options = ("--cached", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules=none", "-z")
        return history.split_paths(self.repository.run("diff", *options, *since, "--", env=self._index).stdout)
