"""The git commands that the agent's processes ran, read from the trace2 events that git wrote for them."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gitledger.git.command import git_environment
from gitledger.guard.arguments import GitArgument, quote, read_words, split_at_verb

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
