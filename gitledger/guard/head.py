"""Changes to the HEAD of the agent's own worktree. They stop the run whoever made them, unless it was the runner."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gitledger.guard import runner_commits
from gitledger.guard.effects import COMMITTING, HEADS, moves_head, refs_named
from gitledger.guard.gitstate import Move, read_reflog
from gitledger.guard.turn import GuardedTurn
from gitledger.guard.verdict import Change
from gitledger.text import count

_WELL_FORMED = re.compile(rb"ref:\s*refs/\S+\s*|[0-9a-f]{40,64}\s*")
_LONGEST_TURN = 5000
"""In reflog entries."""


def broken_heads(turn: GuardedTurn) -> Iterator[Change]:
    """Git does not recognise a repository whose HEAD is malformed, so this asks the files."""
    site = turn.site
    if not (site.work_tree.is_dir() and site.git_dir.is_dir()):
        undo = f"make it again with git worktree add, at {position(turn.before.head_ref, turn.before.head)}"
        yield Change(
            "HEAD", f"the worktree {site.work_tree} is gone", turn.culprit(lambda c: c.verb == "worktree"), undo
        )
        return
    for git_dir in dict.fromkeys((site.git_dir, site.common_dir)):
        if not _is_well_formed(git_dir / "HEAD"):
            was = turn.before.worktrees[str(git_dir)]
            # With reftable the file is a placeholder, and the real HEAD is in the table.
            ref = "refs/heads/.invalid" if (git_dir / "reftable").is_dir() else was["ref"]
            undo = f"write this line to that file: {f'ref: {ref}' if ref else was['commit']}"
            field = "HEAD" if git_dir == site.git_dir else "worktrees"
            yield Change(field, f"{git_dir / 'HEAD'} is missing or malformed", None, undo)


def head_changes(turn: GuardedTurn) -> Iterator[Change]:
    before, after = turn.before, turn.after
    if before.head and not after.head and not after.head_ref:
        undo = f"delete the broken ref, then {turn.site.advice('update-ref', before.head_ref or 'HEAD', before.head)}"
        yield Change("HEAD", "HEAD no longer leads to a commit", _mover(turn), undo)
    elif turn.has_branched_off and not turn.final:
        return
    elif before.head_ref != after.head_ref and not turn.has_branched_off:
        what = (
            f"HEAD was switched from {position(before.head_ref, before.head)} to {position(after.head_ref, after.head)}"
        )
        back = switch_back(before.head_ref, before.head)
        if before.head_ref and before.head and before.head_ref not in after.refs:
            back = ["switch", "--create", back[-1], short(before.head)]
        change = Change("HEAD", what, _mover(turn), turn.site.advice(*back))
        # A rebase or a bisection that is under way detaches HEAD.
        yield change if turn.final or after.head_ref else change.as_note()
    elif not turn.is_ancestor(before.head, after.head):
        what = f"HEAD was reset or rewritten from {short(before.head)} to {short(after.head)}"
        yield Change("HEAD", what, _mover(turn), _reset_to(turn, before.head))
    else:
        moves = _moves_during(turn)
        found = [*_new_commits(turn, moves), *_lost_commits(turn, moves)]
        yield from found or _commits_without_a_mark(turn)


def short(oid: str | None) -> str:
    return oid[:12] if oid else "no commit"


def position(ref: str | None, commit: str | None) -> str:
    return f"{ref.removeprefix(HEADS) if ref else 'a detached HEAD'} ({short(commit)})"


def switch_back(ref: str | None, commit: str | None) -> list[str]:
    return ["switch", ref.removeprefix(HEADS)] if ref else ["switch", "--detach", short(commit)]


def _is_well_formed(path: Path) -> bool:
    try:
        return path.is_symlink() or bool(_WELL_FORMED.fullmatch(path.read_bytes()))
    except OSError:
        return False


def _new_commits(turn: GuardedTurn, moves: Sequence[Move]) -> Iterator[Change]:
    if turn.after.head == turn.before.head:
        return
    commits = _messages(turn, [turn.after.head], [turn.before.head])
    strays = [oid for oid, message in commits.items() if not _is_runners(turn, oid, message)]
    if not strays:
        return
    forged = _made_here(turn, moves, [oid for oid in strays if runner_commits.has_runner_trailer(commits[oid])])
    culprit = turn.culprit(lambda command: turn.is_here(command) and command.verb in COMMITTING) or _mover(turn)
    undo = _reset_to(turn, turn.before.head)
    if len(strays) < len(commits):
        undo += " (this drops the runner's commits too; git revert keeps them)"
    if forged:
        what = f"a {runner_commits.TRAILER} trailer that the runner did not write is on {_listed(forged)}"
        yield Change("HEAD", what, culprit, undo)
    if (others := [oid for oid in strays if oid not in forged]) and not turn.allow_commits:
        yield Change("HEAD", f"HEAD gained {_listed(others)} that the runner did not make there", culprit, undo)


def _made_here(turn: GuardedTurn, moves: Sequence[Move], oids: Sequence[str]) -> list[str]:
    """Leave out those that came with a merge of the base: other runners' commits have real trailers."""
    if not oids:
        return []
    elsewhere = [oid for ref, oid in turn.after.refs.items() if ref != turn.before.head_ref]
    only_here = _messages(turn, oids, [turn.before.head, *elsewhere])
    committed = {move.oid for move in moves if move.subject.startswith(("commit", "cherry-pick"))}
    return [oid for oid in oids if oid in only_here or oid in committed]


def _lost_commits(turn: GuardedTurn, moves: Sequence[Move]) -> Iterator[Change]:
    visited = {move.oid for move in moves if not move.subject.startswith("checkout:")} - {turn.after.head}
    lost = _messages(turn, visited, [turn.after.head, *turn.before.refs.values()]) if visited else {}
    if turn.allow_commits and not (turn.final and _dropped_its_latest_work(turn, moves)):
        # Amending, squashing or rebasing its own new commits is part of making them.
        lost = {oid: message for oid, message in lost.items() if _is_runners(turn, oid, message)}
    # A commit made since the snapshot was taken is in the reflog already, and is not lost.
    if lost and not turn.is_ancestor(newest := next(iter(lost)), "HEAD"):
        what = f"{_listed(list(lost))} left HEAD again: reset away, amended or left behind"
        yield Change(
            "HEAD", what, _mover(turn), f"to get it back: {turn.site.advice('branch', 'rescued', short(newest))}"
        )


def _dropped_its_latest_work(turn: GuardedTurn, moves: Sequence[Move]) -> bool:
    """However the branch was moved: by `reset`, `switch -C`, `branch -f` or `update-ref`."""
    latest = next((move.oid for move in moves if move.subject.startswith(COMMITTING)), None)
    # A commit on another branch is reported as a change to that branch.
    elsewhere = any(oid == latest and ref.startswith(HEADS) for ref, oid in turn.after.refs.items())
    return latest is not None and not elsewhere and not turn.is_ancestor(latest, turn.after.head)


def _commits_without_a_mark(turn: GuardedTurn) -> Iterator[Change]:
    """The reflog can be off or expired. The trace still shows the commit."""
    culprit = turn.culprit(lambda command: command.verb == "commit" and command.status == 0 and turn.is_here(command))
    if culprit and not turn.allow_commits:
        undo = f"to look for it: {turn.site.advice('fsck', '--lost-found')}"
        yield Change("HEAD", "the agent made a commit that HEAD does not show", culprit, undo)


def _moves_during(turn: GuardedTurn) -> list[Move]:
    """Newest first. `git gc` expires old entries, so they cannot simply be counted."""
    anchor = turn.before.reflog
    if turn.after.reflog == anchor:
        return []
    moves = read_reflog(turn.site, "HEAD", _LONGEST_TURN)
    marks = [move.mark for move in moves]
    for start in range(len(moves) if anchor else 0):
        if marks[start : start + len(anchor)] == anchor:
            return moves[:start]
    return [move for move in moves if move.time >= int(turn.before.time) and move.mark not in anchor]


def _messages(turn: GuardedTurn, tips: Iterable[str | None], known: Iterable[str | None]) -> dict[str, str]:
    """The commits that the tips reach and the known ones do not, newest first."""
    revisions = "".join([*(f"{tip}\n" for tip in tips if tip), *(f"^{oid}\n" for oid in known if oid)])
    options = ("--ignore-missing", "--topo-order", "--no-commit-header", "--format=%H %B%x00", "--stdin")
    records = turn.site.git("rev-list", *options, stdin=revisions).text.split("\0")[:-1]
    return {oid: message for oid, _, message in (record.lstrip("\n").partition(" ") for record in records)}


def _is_runners(turn: GuardedTurn, oid: str, message: str) -> bool:
    site = turn.site
    # The runner records a commit before it stops committing, so in this order none slips between the two.
    return runner_commits.has_runner_trailer(message) and (
        runner_commits.runner_is_committing(site.home, message)
        or runner_commits.is_recorded(site.home, oid, site.git_dir, turn.before.time)
    )


def _mover(turn: GuardedTurn) -> str | None:
    own = turn.before.head_ref
    return turn.culprit(lambda command: (turn.is_here(command) and moves_head(command)) or own in refs_named(command))


def _reset_to(turn: GuardedTurn, commit: str | None) -> str:
    return (
        turn.site.advice("reset", "--soft", short(commit)) if commit else turn.site.advice("update-ref", "-d", "HEAD")
    )


def _listed(oids: Sequence[str]) -> str:
    return f"{count(len(oids), 'commit')} ({', '.join(map(short, oids[:3]))}{', …' if len(oids) > 3 else ''})"
