"""What a turn did to HEAD, to the refs that all worktrees share, and to remotes."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gitledger.guard import runner_commits
from gitledger.guard.gitstate import Move, read_reflog
from gitledger.guard.trace import (
    COMMITTING,
    HEADS,
    TracedCall,
    edits_worktree,
    moves_head,
    qualified,
    refs_named,
    worktree_named,
)
from gitledger.guard.turn import Change, GuardedTurn
from gitledger.text import count

# Changes to the HEAD of the agent's own worktree. They stop the run whoever made them, unless it was the runner.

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
    if commit:
        return turn.site.advice("reset", "--soft", short(commit))
    return turn.site.advice("update-ref", "-d", "HEAD")


def _listed(oids: Sequence[str]) -> str:
    return f"{count(len(oids), 'commit')} ({', '.join(map(short, oids[:3]))}{', …' if len(oids) > 3 else ''})"


# Changes to what all worktrees share. The agent's stop the run; anyone else's are notes.

_FIELDS = {HEADS: "branches", "refs/tags/": "tags", "refs/notes/": "notes", "refs/replace/": "replace-refs"}
# These move all day, by fetches and by ledger traffic, and are not worth a note.
_MIRRORS = ("refs/remotes/", "refs/prefetch/", "refs/polaris/", "refs/polaris-seen/")


def ref_changes(turn: GuardedTurn) -> Iterator[Change]:
    old, new = turn.before.refs, turn.after.refs
    is_at_home = turn.before.head_ref == turn.after.head_ref or turn.has_branched_off
    own = turn.before.head_ref if is_at_home else None
    for ref in sorted((old | new).keys() - {own, "refs/stash"}):
        if old.get(ref) != new.get(ref) and not turn.is_side_branch(ref):
            change = _ref_change(turn, ref, old.get(ref), new.get(ref))
            if change.command or not ref.startswith(_MIRRORS):
                yield change if change.command else change.as_note()
    yield from _made_symbolic(turn)
    # A sibling's branch can be made and destroyed between the two snapshots.
    for ref in sorted(turn.sibling_branches - old.keys() - new.keys()):
        if culprit := _who_named(turn, ref, created=False):
            undo = f"to look for its commits: {turn.site.advice('fsck', '--lost-found')}"
            yield Change("branches", f"{ref}, another run's branch, was deleted", culprit, undo)


def _made_symbolic(turn: GuardedTurn) -> Iterator[Change]:
    """A ref that now follows another can still show the same commit."""
    old, new = turn.before.refs, turn.after.refs
    commands = {
        command.first: command for command in turn.commands if command.verb == "symbolic-ref" and refs_named(command)
    }
    for ref, command in commands.items():
        looks_alike = ref in old and old[ref] == new.get(ref) and not ref.startswith(_MIRRORS)
        if looks_alike and (target := turn.site.git("symbolic-ref", "--quiet", ref, check=False).text):
            undo = turn.site.advice("update-ref", "--no-deref", ref, old[ref])
            yield Change(_field_of(ref), f"{ref} was made to follow {target}", str(command), undo)


def _field_of(ref: str) -> str:
    return next((field for prefix, field in _FIELDS.items() if ref.startswith(prefix)), "refs")


def stash_changes(turn: GuardedTurn) -> Iterator[Change]:
    old, new = turn.before.stash, turn.after.stash
    for oid in (oid for oid in new if oid not in old):
        culprit = _who_stashed(turn, new[oid])
        undo = turn.site.advice("stash", "pop", f"stash@{{{list(new).index(oid)}}}")
        change = Change("stash", f"the stash gained the entry {short(oid)}", culprit, undo)
        is_agents = culprit or new[oid] == turn.before.head_ref
        yield change if is_agents and turn.final else change.as_note()
    for oid in (oid for oid in old if oid not in new):
        culprit = turn.culprit(_drops_stash)
        undo = turn.site.advice("stash", "store", "--message", "restored", oid)
        change = Change("stash", f"the stash lost the entry {short(oid)}", culprit, undo)
        yield change if culprit else change.as_note()


def worktree_changes(turn: GuardedTurn) -> Iterator[Change]:
    if turn.allows_side_work:
        return
    added = {name for command in turn.commands for name in worktree_named(command, "add")}
    for git_dir in sorted({*turn.worktrees, *(command.git_dir for command in turn.commands)}):
        if git_dir != str(turn.site.git_dir):
            yield from _worktree_change(turn, git_dir, added)
    for command in turn.commands:
        names = worktree_named(command, "remove", "move")
        if names and names[0] not in added and command.status == 0:
            undo = "git worktree move puts it back, and git worktree add makes it again without its uncommitted work"
            yield Change("worktrees", f"the worktree {names[0]} was {command.first}d", str(command), undo)


def _worktree_change(turn: GuardedTurn, git_dir: str, added: set[str]) -> Iterator[Change]:
    old = turn.before.worktrees.get(git_dir)
    new = turn.after.worktrees.get(git_dir)
    path = turn.worktrees[git_dir]["path"] if git_dir in turn.worktrees else git_dir
    name = Path(path).name
    if not old and name in added:
        if new:
            culprit = turn.culprit(lambda command: name in worktree_named(command, "add"))
            undo = turn.site.advice("worktree", "remove", path)
            change = Change("worktrees", f"the worktree {path} was added", culprit, undo)
            yield change if turn.final else change.as_note()
        return
    culprit = turn.culprit(lambda command: _disturbs(command, git_dir))
    if old and new and new["commit"] and (old["ref"], old["commit"]) != (new["ref"], new["commit"]):
        what = f"{path} went from {position(old['ref'], old['commit'])} to {position(new['ref'], new['commit'])}"
        back = ["reset", "--keep", short(old["commit"])]
        back = back if old["ref"] == new["ref"] else switch_back(old["ref"], old["commit"])
        change = Change("worktrees", what, culprit, shlex.join(["git", "-C", path, *back]))
        yield change if culprit else change.as_note()
    elif culprit:
        # `git reset --hard` moves no ref, and still destroys a person's work.
        undo = f"look at {shlex.join(['git', '-C', path, 'status'])}; git keeps no copy of uncommitted work"
        yield Change("worktrees", f"the agent acted on the files, the index or the HEAD of {path}", culprit, undo)
    elif bool(old) != bool(new):
        yield Change("worktrees", f"the worktree {path} was {'added' if new else 'removed'}").as_note()


def _disturbs(command: TracedCall, git_dir: str) -> bool:
    heads = "main-worktree/HEAD" if Path(git_dir).parent.name != "worktrees" else f"worktrees/{Path(git_dir).name}/HEAD"
    # A merge that stops at a conflict fails, and has changed the files all the same.
    conflicted = command.status == 1 and command.verb in (*COMMITTING, "stash") and command.verb != "commit"
    acted = command.status in (0, None) or conflicted
    return acted and (heads in refs_named(command) or (command.git_dir == git_dir and edits_worktree(command)))


def _ref_change(turn: GuardedTurn, ref: str, old: str | None, new: str | None) -> Change:
    if old and new:
        how = f"moved from {short(old)} to {short(new)}"
    elif new:
        how = f"created at {short(new)}"
    else:
        how = f"deleted at {short(old)}"
    culprit = _who_named(turn, ref, created=old is None) or _who_wrote_unnamed(turn, ref)
    undo = turn.site.advice("update-ref", *([ref, old] if old else ["-d", ref]))
    return Change(_field_of(ref), f"{ref} was {how}", culprit, undo)


def _who_named(turn: GuardedTurn, ref: str, created: bool) -> str | None:
    def names_it(command: TracedCall) -> bool:
        # Git dies with 128 or more before it writes, and a refused commit or branch command ends with 1.
        wrote = (command.status or 0) < (1 if command.verb == "commit" else 128)
        return wrote and any(fnmatchcase(ref, pattern) for pattern in refs_named(command, created=created))

    return turn.culprit(names_it)


def _who_wrote_unnamed(turn: GuardedTurn, ref: str) -> str | None:
    """Some commands write refs that their arguments do not name. The reflog tells whether one of them was last."""
    suspects = [(command, mark) for command in turn.commands if (mark := _reflog_mark(command)) is not None]
    if not suspects or ref.startswith(_MIRRORS):
        return None
    last = read_reflog(turn.site, ref, 1)
    for command, mark in reversed(suspects):
        if last and last[0].subject == mark:
            return str(command)
        if not last and command.verb != "rebase" and ref not in turn.sibling_branches:
            return str(command)
    return None


def _reflog_mark(command: TracedCall) -> str | None:
    if command.verb == "update-ref" and command.has("--stdin"):
        return command.value("-m") or ""
    return {"fast-import": "fast-import", "rebase": "rewritten during rebase", "receive-pack": "push"}.get(command.verb)


def _who_stashed(turn: GuardedTurn, ref: str) -> str | None:
    def stashes(command: TracedCall) -> bool:
        adds = command.verb == "stash" and command.first not in ("list", "show", "apply", "pop", "drop", "clear")
        return adds and (not ref or command.ref == ref or command.first == "store")

    return turn.culprit(stashes)


def _drops_stash(command: TracedCall) -> bool:
    if command.verb == "reflog":
        return command.first in ("delete", "expire", "drop") and not {"gc", "maintenance"} & {*command.callers}
    dropping = command.verb == "stash" and command.first in ("pop", "drop", "clear", "branch")
    return dropping or "refs/stash" in refs_named(command)


# The agent's pushes. They change nothing here for certain, so they are read from the trace alone.

_MANY = {"--mirror": "refs/*", "--all": "refs/heads/*", "--branches": "refs/heads/*", "--tags": "refs/tags/*"}


class Refspec(NamedTuple):
    source: str
    """Empty for a deletion."""
    ref: str
    forced: bool = False


def push_changes(turn: GuardedTurn) -> Iterator[Change]:
    for command in turn.commands:
        by_hand = command.verb == "send-pack" and "push" not in command.callers
        if (command.verb != "push" and not by_hand) or (command.status is None and not turn.final):
            continue
        targets = _targets(turn, command)
        if not (unwanted := [target for target in targets if not _is_allowed(turn, command, target)]):
            continue
        names = ", ".join(_describe(target) for target in unwanted)
        # One ref of several can be refused while the others land.
        refused = command.status == 1 and len(targets) == 1 and "*" not in targets[0].ref
        if refused or (command.status and not command.began_sending and not by_hand):
            yield Change("pushes", f"the agent tried to push {names}, and failed", str(command)).as_note()
        else:
            what = f"the agent {'pushed' if command.status == 0 else 'may have pushed'} {names}"
            yield Change("pushes", what, str(command), _undo(turn, command, unwanted[0]))


def _remote(turn: GuardedTurn, command: TracedCall) -> str:
    """Its name, where it has one: an address can hold a credential."""
    name = command.first or "origin"
    known = (key for file in turn.before.configs.values() for key, _ in file["entries"] or [])
    return name if f"remote.{name}.url" in known else "REMOTE"


def _targets(turn: GuardedTurn, command: TracedCall) -> list[Refspec]:
    remote = command.first or "origin"
    wide = [pattern for option, pattern in _MANY.items() if command.has(option)]
    if command.setting(f"remote.{remote}.mirror") == "true":
        wide.append("refs/*")
    if command.has("--follow-tags") and any(ref.startswith("refs/tags/") for ref in turn.after.refs):
        wide.append("refs/tags/*")
    specs = command.operands[1:]
    if not specs and not command.has(*_MANY):
        implied = ":" if command.setting("push.default") == "matching" else command.ref or "HEAD"
        specs = command.settings.get(f"remote.{remote}.push") or [implied]
    return [*(Refspec(pattern, pattern) for pattern in wide), *(_target(turn, command, spec) for spec in specs)]


def _target(turn: GuardedTurn, command: TracedCall, spec: str) -> Refspec:
    forced = spec.startswith("+") or command.has("-f", "--force")
    source, has_ref, ref = spec.removeprefix("+").partition(":")
    if command.has("-d", "--delete"):
        return Refspec("", _full_name(turn, source))
    if spec.removeprefix("+") == ":":
        return Refspec("refs/heads/*", "refs/heads/*", forced)
    is_head = source in ("HEAD", "@")
    local = (command.ref or "HEAD") if is_head else _full_name(turn, source)
    if has_ref:
        return Refspec(local if is_head else source, _full_name(turn, ref), forced)
    if not is_head and command.setting("push.default") in ("upstream", "tracking"):
        return Refspec(local, command.setting(f"branch.{local.removeprefix(HEADS)}.merge") or local, forced)
    return Refspec(local, local, forced)


def _full_name(turn: GuardedTurn, name: str) -> str:
    tag = f"refs/tags/{name}"
    if tag in turn.after.refs and HEADS + name not in turn.after.refs:
        return tag
    return qualified(name)


def _is_allowed(turn: GuardedTurn, command: TracedCall, target: Refspec) -> bool:
    """`--allow-commits` lets the agent add its own branch's commits to the branch of the same name."""
    own = turn.before.head_ref
    if not turn.allow_commits or target.ref != own or not target.source or target.forced:
        return False
    if qualified(target.source) != own and (target.source[0] == "-" or not turn.is_ancestor(target.source, own)):
        return False
    mirror = _mirror(turn, command, target)
    return not command.has("--force-with-lease") or turn.is_ancestor(turn.before.refs.get(mirror), turn.after.head)


def _mirror(turn: GuardedTurn, command: TracedCall, target: Refspec) -> str:
    return f"refs/remotes/{_remote(turn, command)}/{target.ref.removeprefix(HEADS)}"


def _describe(target: Refspec) -> str:
    if not target.source:
        return f"the deletion of {target.ref}"
    return f"{target.ref} by force" if target.forced else target.ref


def _undo(turn: GuardedTurn, command: TracedCall, target: Refspec) -> str:
    remote = _remote(turn, command)
    if known := turn.before.refs.get(_mirror(turn, command, target)):
        undo = turn.site.advice("push", "--force-with-lease", remote, f"{known}:{target.ref}")
        return f"{undo} (where this clone last saw it)"
    if "*" in target.ref or not target.source or not target.ref.startswith((HEADS, "refs/tags/")):
        return f"compare {turn.site.advice('ls-remote', remote)} with a clone that has not fetched since"
    return f"{turn.site.advice('push', '--delete', remote, target.ref)} (if the remote did not have it before)"
