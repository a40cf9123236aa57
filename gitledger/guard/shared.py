"""Changes to what all worktrees share. The agent's stop the run; anyone else's are notes."""

import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from gitledger.guard.effects import COMMITTING, HEADS, edits_worktree, refs_named, worktree_named
from gitledger.guard.gitstate import read_reflog
from gitledger.guard.head import position, short, switch_back
from gitledger.guard.trace import TracedCall
from gitledger.guard.turn import GuardedTurn
from gitledger.guard.verdict import Change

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
    old, new = turn.before.worktrees.get(git_dir), turn.after.worktrees.get(git_dir)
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
    how = (
        f"moved from {short(old)} to {short(new)}"
        if old and new
        else f"{'created' if new else 'deleted'} at {short(new or old)}"
    )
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
        if last[0].subject == mark if last else command.verb != "rebase" and ref not in turn.sibling_branches:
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
