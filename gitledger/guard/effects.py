"""What a git command can change, judged by its arguments."""

from pathlib import PurePath

from gitledger.guard.arguments import NEW_BRANCH
from gitledger.guard.trace import TracedCall

HEADS = "refs/heads/"
COMMITTING = ("commit", "merge", "cherry-pick", "revert", "am", "rebase", "pull")
_EDITING = ("reset", "checkout", "switch", "restore", "clean", "add", "rm", "mv", "read-tree", "checkout-index")
_LISTING = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at", "--show-current")
_UPSTREAM = ("-u", "--set-upstream-to", "--unset-upstream", "--edit-description")
_CONFIG_WRITES = ("--unset", "--unset-all", "--remove-section", "--rename-section", "--edit", "-e")
_CONFIG_READS = ("--get", "--get-all", "--get-regexp", "--get-urlmatch", "--get-color", "--list", "-l")


def qualified(name: str) -> str:
    return name if name.startswith("refs/") else HEADS + name.removeprefix("heads/")


def is_rehearsal(command: TracedCall) -> bool:
    short = command.verb in ("push", "clean", "add", "rm", "mv") and command.has("-n")
    return short or command.has("--dry-run", "-h") or (command.verb == "commit" and command.has("--short", "--long"))


def switches_to(command: TracedCall) -> str | None:
    """The name that it checks out, as typed."""
    if command.verb not in ("checkout", "switch") or command.mode != "branch":
        return None
    name = command.first.partition("/")[2] if command.has("-t", "--track") else command.first
    return command.value(*NEW_BRANCH) or (None if name in ("", "HEAD", "@") else name)


def moves_head(command: TracedCall) -> bool:
    if command.verb in ("update-ref", "symbolic-ref"):
        return command.first == "HEAD" and _writes_first(command)
    if command.verb == "reset":
        return command.mode != "path"
    renames = command.verb == "branch" and command.has("-m", "-M", "--move") and command.ref in refs_named(command)
    return renames or command.verb in COMMITTING or command.mode == "branch"


def edits_worktree(command: TracedCall) -> bool:
    """Whether it changes the HEAD, the index or the files of the worktree that it runs in."""
    match command.verb:
        case "stash" | "sparse-checkout":
            return command.first not in ("list", "show", "create", "store", "drop", "clear", "check-rules")
        case "apply":
            return not command.has("--check", "--stat", "--numstat", "--summary")
        case "update-index":
            return bool(command.operands)
        case "config":
            return command.has("--worktree") and writes_config(command)
    return command.verb in _EDITING or moves_head(command)


def writes_config(command: TracedCall) -> bool:
    if command.verb != "config" or command.has(*_CONFIG_READS) or command.first in ("get", "list"):
        return False
    return len(command.operands) > 1 or command.has(*_CONFIG_WRITES) or command.first == "edit"


def worktree_named(command: TracedCall, *subcommands: str) -> list[str]:
    """The folder names of the worktrees that it adds, removes or moves."""
    if command.verb != "worktree" or command.first not in subcommands:
        return []
    return [PurePath(path).name for path in command.operands[1 : 3 if command.first == "move" else 2]]


def refs_named(command: TracedCall, *, created: bool = False) -> list[str]:
    """The refs that it writes, where `*` matches anything. Some commands can only bring a ref into being."""
    match command.verb:
        case "branch":
            return _named_by_branch(command)
        case "tag" if not command.has(*_LISTING, "-v", "--verify", "-n"):
            return [f"refs/tags/{name}" for name in command.operands[: None if command.has("-d", "--delete") else 1]]
        case "update-ref" | "symbolic-ref" if _writes_first(command):
            through_head = command.first == "HEAD" and command.verb == "update-ref"
            return [command.ref or ""] if through_head else [command.first]
        case "checkout" | "switch" | "worktree":
            name = command.value(*NEW_BRANCH) or (switches_to(command) if created else None)
            return [HEADS + name] if name else []
        case "notes" if command.first not in ("", "list", "show", "get-ref"):
            return ["refs/notes/*"]
        case "replace" if not command.has("-l", "--list") and command.words:
            return ["refs/replace/*"]
        case "fetch":
            return _named_by_fetch(command, created)
        case "rebase" if len(command.operands) > 1:
            return [qualified(command.operands[1])]
        case "stash" if command.first == "branch":
            return [HEADS + name for name in command.operands[1:2]]
    on_branch = command.verb in COMMITTING or (command.verb == "reset" and moves_head(command))
    return [command.ref] if on_branch and command.ref else []


def _writes_first(command: TracedCall) -> bool:
    return len(command.operands) > 1 or command.has("-d", "--delete")


def _named_by_branch(command: TracedCall) -> list[str]:
    prefix = "refs/remotes/" if command.has("-r", "--remotes") else HEADS
    names = [prefix + name for name in command.operands]
    if command.has("-d", "-D", "--delete"):
        return names
    if command.has("-m", "-M", "--move"):
        return names if len(names) > 1 else [*names, command.ref or ""]
    if command.has("-c", "-C", "--copy"):
        return names[-1:]
    return [] if command.has(*_LISTING, *_UPSTREAM, "-a", "--all", "-r", "--remotes") else names[:1]


def _named_by_fetch(command: TracedCall, created: bool) -> list[str]:
    """A fetch may update what mirrors the remote, and bring new tags. It may not write the user's own refs."""
    targets = [qualified(spec.partition(":")[2]) for spec in command.operands[1:] if spec.partition(":")[2]]
    if command.has("-P", "--prune-tags") or (command.has("-t", "--tags") and command.has("-f", "--force")):
        targets.append("refs/tags/*")
    watched = (HEADS, "refs/notes/", "refs/replace/", *(() if created else ("refs/tags/",)))
    return [target for target in targets if target.startswith(watched)]
