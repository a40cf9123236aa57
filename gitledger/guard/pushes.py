"""The agent's pushes. They change nothing here for certain, so they are read from the trace alone."""

from collections.abc import Iterator
from typing import NamedTuple

from gitledger.guard.effects import HEADS, qualified
from gitledger.guard.trace import TracedCall
from gitledger.guard.turn import GuardedTurn
from gitledger.guard.verdict import Change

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
    return tag if tag in turn.after.refs and HEADS + name not in turn.after.refs else qualified(name)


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
    return f"the deletion of {target.ref}" if not target.source else target.ref + (" by force" if target.forced else "")


def _undo(turn: GuardedTurn, command: TracedCall, target: Refspec) -> str:
    remote = _remote(turn, command)
    if known := turn.before.refs.get(_mirror(turn, command, target)):
        undo = turn.site.advice("push", "--force-with-lease", remote, f"{known}:{target.ref}")
        return f"{undo} (where this clone last saw it)"
    if "*" in target.ref or not target.source or not target.ref.startswith((HEADS, "refs/tags/")):
        return f"compare {turn.site.advice('ls-remote', remote)} with a clone that has not fetched since"
    return f"{turn.site.advice('push', '--delete', remote, target.ref)} (if the remote did not have it before)"
