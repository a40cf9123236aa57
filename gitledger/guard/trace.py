"""The git commands that the agent's processes ran, read from the trace2 events that git wrote for them."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gitledger.git.command import git_environment
from gitledger.text import redact, shorten

# Reading a git command line, and quoting it without its secrets.

_MERGING = "-m -F -s -X --message --file --strategy --strategy-option"
_FETCHING = "-j -o --jobs --depth --deepen --upload-pack --refmap --server-option --filter --shallow-since"
_FILTERING = "--sort --format --points-at"
# The options that take the next word as their value.
_VALUED = {
    "": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
    "branch": f"-u --set-upstream-to {_FILTERING}",
    "checkout": "-b -B --orphan",
    "cherry-pick": "-m -X --mainline --strategy",
    "clean": "-e --exclude",
    "commit": "-m -F -C -c -t --message --file --author --date --trailer --fixup --squash",
    "config": "-f -t --file --blob --type --default --comment --value",
    "fetch": _FETCHING,
    "merge": _MERGING,
    "notes": "-m -F -C -c --message --file --ref",
    "pull": f"{_FETCHING} -s -X",
    "push": "-o --push-option --repo --receive-pack --exec --recurse-submodules",
    "rebase": "-s -X -x --onto --exec --strategy --strategy-option",
    "stash": "-m --message",
    "switch": "-c -C --create --force-create --orphan",
    "symbolic-ref": "-m",
    "tag": f"-m -F -u --message --file --local-user {_FILTERING}",
    "update-ref": "-m",
    "worktree": "-b -B --reason",
}
NEW_BRANCH = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
_ADDRESS = re.compile(r"://|^[^/\s]+@[^/\s]+:")


class GitArgument(NamedTuple):
    """An option with its value, or, when `option` is empty, an operand."""

    option: str
    value: str | None


def read_words(verb: str, arguments: Sequence[str]) -> Iterator[GitArgument]:
    valued = _VALUED.get(verb, "").split()
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            yield GitArgument(argument, None)
            yield from (GitArgument("", operand) for operand in rest)
        elif argument.startswith("--"):
            option, has_value, value = argument.partition("=")
            if has_value:
                yield GitArgument(option, value)
            elif option in valued:
                yield GitArgument(option, next(rest, ""))
            else:
                yield GitArgument(option, None)
        elif argument.startswith("-") and argument != "-":
            for position, letter in enumerate(argument[1:], 2):
                if f"-{letter}" in valued:
                    yield GitArgument(f"-{letter}", argument[position:] or next(rest, ""))
                    break
                yield GitArgument(f"-{letter}", None)
        else:
            yield GitArgument("", argument)


def split_at_verb(argv: Sequence[str]) -> tuple[list[GitArgument], list[str]]:
    """Git's own options, and the arguments that follow the verb."""
    if re.search(r"git-[\w-]+(\.exe)?$", argv[0]):
        return [], list(argv[1:])
    end = 1
    while end < len(argv) and argv[end].startswith("-"):
        end += 2 if argv[end] in _VALUED[""].split() else 1
    return list(read_words("", argv[1:end])), list(argv[end + 1 :])


def quote(general: Sequence[GitArgument], verb: str, words: Sequence[GitArgument]) -> str:
    """The command without config values, messages and addresses."""
    shown = ["git", *(part for word in general if word.option == "-C" for part in ("-C", word.value or "")), verb]
    hidden = False
    for option, value in words:
        if not option:
            shown.append("..." if hidden or _ADDRESS.search(value or "") else value or "")
            # What follows a config key, or the subcommand of these others, is written to the config.
            hidden = hidden or verb in ("remote", "submodule") or (verb == "config" and "." in (value or ""))
        elif value is None:
            # A config value can look like an option.
            shown.append("..." if hidden else option)
        else:
            names_branch = option in NEW_BRANCH and verb in ("checkout", "switch", "worktree")
            shown += [option, value if names_branch else "..."]
    return shorten(redact(shlex.join(shown)), 200)


# Only `run_git` sets all three, so they mark the commands of git polaris itself: its ledger traffic.
_OUR_SIGNATURE = ("GIT_NO_REPLACE_OBJECTS", "GCM_INTERACTIVE", "SSH_ASKPASS_REQUIRE")
_PUSH_SETTINGS = ("push.default", "remote.*.push", "remote.*.mirror", "branch.*.merge")
_WANTED = re.compile(rb'\{"event":"(?:start|def_repo|def_param|cmd_name|cmd_mode|exit)"|.*"label":"push_refs"')
# Forgotten at once, so that a test suite's million commands take no memory.
_HARMLESS = re.compile(
    r"_.*|status|diff.*|log|show.*|rev-.*|ls-.*|cat-file|for-each-ref|grep|blame|hash-object|.*pack-objects|upload-pack"
)


def tracing_environment(trace: Path) -> dict[str, str]:
    return {
        "GIT_TRACE2_EVENT": str(trace),
        "GIT_TRACE2_EVENT_BRIEF": "1",
        "GIT_TRACE2_EVENT_NESTING": "2",
        "GIT_TRACE2_ENV_VARS": ",".join(("GIT_DIR", "PWD", *_OUR_SIGNATURE)),
        "GIT_TRACE2_CONFIG_PARAMS": ",".join(_PUSH_SETTINGS),
    }


@dataclass
class TracedCall:
    argv: list[str]
    verb: str = ""
    callers: list[str] = field(default_factory=list)
    """The verbs of the git commands that it runs inside."""
    mode: str = ""
    """What git made of the arguments: `branch` or `path` for a checkout, `hard` for a reset."""
    work_tree: str | None = None
    settings: dict[str, list[str]] = field(default_factory=dict)
    """The environment variables and the config that `tracing_environment` asks for."""
    status: int | None = None
    began_sending: bool = False
    git_dir: str = ""
    """The git dir of the worktree that it acted on."""
    ref: str | None = None
    """The branch that was checked out there at the time."""

    @cached_property
    def general(self) -> list[GitArgument]:
        return split_at_verb(self.argv)[0]

    @cached_property
    def words(self) -> list[GitArgument]:
        return list(read_words(self.verb, split_at_verb(self.argv)[1]))

    @cached_property
    def operands(self) -> list[str]:
        return [word.value or "" for word in self.words if not word.option]

    @property
    def first(self) -> str:
        """The first operand, which for many verbs is a subcommand."""
        return self.operands[0] if self.operands else ""

    def has(self, *options: str) -> bool:
        return any(word.option in options for word in self.words)

    def value(self, *options: str) -> str | None:
        return next((word.value for word in self.words if word.option in options), None)

    def setting(self, name: str) -> str:
        return self.settings.get(name, [""])[-1]

    def __str__(self) -> str:
        return quote(self.general, self.verb, self.words)


class Trace:
    """Each `read` costs only what was written since the last one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._commands: dict[str, TracedCall] = {}
        self.seen = 0

    def read(self) -> list[TracedCall]:
        """Those that could have changed something, in the order that they started. Raises `OSError` if it is gone."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if _WANTED.match(line):
                    self._take(line)
        neutral = git_environment()
        return [
            command
            for command in self._commands.values()
            if command.verb and any(command.setting(name) != neutral[name] for name in _OUR_SIGNATURE)
        ]

    def _take(self, line: bytes) -> None:
        try:
            event = json.loads(line.decode("utf-8", "surrogateescape"), strict=False)
        except ValueError:
            return
        if event["event"] == "start":
            self.seen += 1
            self._commands[event["sid"]] = TracedCall(event["argv"])
        elif command := self._commands.get(event["sid"]):
            _apply(event, command)
            if _HARMLESS.fullmatch(command.verb):
                del self._commands[event["sid"]]


def _apply(event: dict[str, Any], command: TracedCall) -> None:
    match event["event"]:
        case "cmd_name":
            command.verb = event["name"]
            command.callers = event.get("hierarchy", "").split("/")[:-1]
        case "cmd_mode":
            command.mode = event["name"]
        case "def_repo":
            command.work_tree = command.work_tree or event["worktree"]
        case "def_param":
            command.settings.setdefault(event["param"], []).append(event.get("value") or "true")
        case "exit":
            command.status = event["code"]
        case _:
            command.began_sending = True


# What a git command can change, judged by its arguments.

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
