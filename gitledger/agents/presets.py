"""The coding agents that we know by name. Each meets one protocol: start a turn, and read how it ended."""

import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from gitledger.advice.summaries import total
from gitledger.agents.replies import Document, Reply, documents, of_type, token_count
from gitledger.errors import InputError
from gitledger.hooks import servers
from gitledger.sandbox.commands import Program, Role, located, words_of

PREFIX = "preset:"
"""Before the name of a preset that is given arguments. `claude --model opus` is a command of the user's own."""
_IMPLEMENT = "Do the task that standard input describes, and follow its rules."
_REVIEW = "Review the change that standard input describes, and end with the verdict line that it asks for."
_GRANTED = ("lock", "ask", "note", "release", "park")
_USE_TOOLS = (
    f"In place of git polaris {', '.join(_GRANTED)}, call the {servers.NAME} MCP server's tools of those names."
)


class Launch(NamedTuple):
    """What a preset's command line depends on."""

    reviews: bool
    arguments: Sequence[str] = ()
    """The user's own, such as a model."""
    session: str | None = None
    """The agent's session of the round before, to go on with."""
    timeout: int = 3600
    checks: Sequence[Sequence[str]] = ()

    @property
    def prompt(self) -> str:
        if self.reviews:
            return _REVIEW
        if not self.checks:
            return _IMPLEMENT
        return f"{_IMPLEMENT} You can run its checks, each by itself: {'; '.join(map(shlex.join, self.checks))}."


class Agent(Protocol):
    program: str

    def command(self, launch: Launch) -> list[str]:
        """The words that start a turn. Its prompt is on standard input."""

    def read(self, printed: Sequence[Document]) -> Reply | None:
        """How the turn ended. `None` if this is not the agent's format."""

    def version_command(self) -> list[str]:
        """Words that show that it starts, and call no model."""
        return [self.program, "--version"]

    def shortfall(self) -> str | None:
        """What the agent cannot do on this machine."""
        return None


class Claude(Agent):
    program = "claude"

    def command(self, launch: Launch) -> list[str]:
        words = [self.program, "-p", launch.prompt, "--output-format", "json"]
        if not launch.reviews:
            words += ["--permission-mode", "acceptEdits"]
            words += self._grants(launch.checks)
        if launch.session:
            words += ["--resume", launch.session]
        return [*words, *launch.arguments]

    def read(self, printed: Sequence[Document]) -> Reply | None:
        results = of_type(printed, "result")
        if not results or not results[-1].has_any("is_error", "session_id", "total_cost_usd"):
            return None
        last = results[-1]
        failure = None
        if last.at("is_error"):
            failure = last.text("result") or last.text("subtype") or "an error"
        kinds = ("input", "cache_creation_input", "cache_read_input", "output")
        return Reply(
            text=last.text("result"),
            session=last.session("session_id"),
            tokens=token_count(last.number(f"usage.{kind}_tokens") for kind in kinds),
            cost_usd=last.number("total_cost_usd"),
            failure=failure,
            http_status=last.number("api_error_status"),
            cumulative="cost_usd",
        )

    def _grants(self, checks: Sequence[Sequence[str]]) -> list[str]:
        rules = [self._rule(("git", "polaris", name)) for name in _GRANTED]
        rules += [f"mcp__{servers.NAME}__{name}" for name in _GRANTED]
        rules += map(self._rule, checks)
        # --allowedTools takes a rule's first `)` for its end. --settings does not, but the user may want that flag.
        awkward = [rule for rule in rules if rule.count(")") > 1]
        words = ["--allowedTools", *(rule for rule in rules if rule not in awkward)]
        if awkward:
            words += ["--settings", json.dumps({"permissions": {"allow": awkward}})]
        return words

    def _rule(self, command: Sequence[str]) -> str:
        """Admits the command, with any more arguments."""
        escaped = re.sub(r"[\\()]", r"\\\g<0>", shlex.join(command))
        return f"Bash({escaped}:*)"


class Codex(Agent):
    program = "codex"

    def command(self, launch: Launch) -> list[str]:
        sandbox = "read-only" if launch.reviews else "workspace-write"
        words = [self.program, "exec", "--json", "--sandbox", sandbox]
        # A login shell would lose the PATH on which the checks are found.
        settings: dict[str, object] = {"allow_login_shell": False}
        prompt = launch.prompt
        if not launch.reviews and not servers.missing_sdk():
            settings |= {f"mcp_servers.{servers.NAME}.{key}": value for key, value in self._server().items()}
            prompt += f" {_USE_TOOLS}"
        for key, value in settings.items():
            words += ["--config", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        words += launch.arguments
        if launch.session:
            return [*words, "resume", launch.session, "-"]
        return [*words, prompt]

    def read(self, printed: Sequence[Document]) -> Reply | None:
        threads = of_type(printed, "thread.started")
        ends = of_type(printed, "turn.completed", "turn.failed")
        if not threads and not ends:
            return None
        items = [each for each in of_type(printed, "item.completed") if each.at("item.type") == "agent_message"]
        # An `error` before the turn's end is one that it tried again.
        last = (ends or of_type(printed, "error") or threads)[-1]
        failure = None
        if last.at("type") in ("turn.failed", "error"):
            failure = last.text("error.message") or last.text("message") or "an error"
        return Reply(
            text="\n".join(each.text("item.text") for each in items),
            session=threads[-1].session("thread_id") if threads else None,
            tokens=token_count(last.number(f"usage.{kind}_tokens") for kind in ("input", "output")),
            failure=failure,
            cumulative="tokens",
        )

    def shortfall(self) -> str | None:
        if missing := servers.missing_sdk():
            return f"Codex cannot {', '.join(_GRANTED)} from its sandbox: {missing.hint}"
        return None

    def _server(self) -> dict[str, object]:
        """Codex's sandbox keeps a command from `.git` and the network, and it reads no rule of an untrusted folder."""
        # With -P, nothing is imported from the worktree, which the agent can write.
        start = {"command": sys.executable, "args": ["-P", "-m", "gitledger", "mcp"]}
        return {**servers.FOR_CODEX, **start, "enabled_tools": _GRANTED}


class OpenClaw(Agent):
    program = "openclaw"

    def command(self, launch: Launch) -> list[str]:
        # Its own limit is 600 seconds.
        words = [self.program, "agent", "exec", "--message-file", "-", "--cwd", ".", "--json"]
        return [*words, "--timeout", str(launch.timeout), *launch.arguments]

    def read(self, printed: Sequence[Document]) -> Reply | None:
        envelopes = [each for each in printed if each.has_any("ok") and each.has_any("sessionId", "final", "payloads")]
        if not envelopes:
            return None
        last = envelopes[-1]
        parts = (last.number(f"usage.{kind}") for kind in ("input", "output", "cacheRead", "cacheWrite"))
        failure = None
        if not last.at("ok"):
            failure = last.text("error.message") or "an error"
        return Reply(
            text=last.text("final") or "\n".join(each.text("text") for each in last.each("payloads")),
            tokens=token_count([last.number("usage.total")]) or token_count(parts),
            cost_usd=last.number("usage.cost.total") or last.number("costUsd"),
            failure=failure,
        )


class Opencode(Agent):
    program = "opencode"

    def command(self, launch: Launch) -> list[str]:
        words = [self.program, "run", launch.prompt, "--format", "json"]
        if launch.reviews:
            words += ["--agent", "plan"]
        if launch.session:
            words += ["--session", launch.session]
        return [*words, *launch.arguments]

    def read(self, printed: Sequence[Document]) -> Reply | None:
        events = [each for each in printed if each.has_any("sessionID") and each.has_any("type")]
        if not events:
            return None
        steps, last = of_type(events, "step_finish"), events[-1]
        kinds = ("input", "output", "reasoning", "cache.read", "cache.write")
        failure = None
        if last.at("type") == "error":
            failure = last.text("error.data.message") or last.text("error.name") or "an error"
        return Reply(
            text="\n".join(each.text("part.text") for each in of_type(events, "text")),
            session=last.session("sessionID"),
            tokens=token_count(step.number(f"part.tokens.{kind}") for step in steps for kind in kinds),
            cost_usd=total(step.number("part.cost") for step in steps),
            failure=failure,
            http_status=last.number("error.data.statusCode"),
        )


PRESETS: dict[str, Agent] = {"claude": Claude(), "codex": Codex(), "openclaw": OpenClaw(), "opencode": Opencode()}


def parse_agent(role: Role, given: str | Sequence[str], source: str, folder: Path) -> Program:
    """`given` is a preset's name, a line or a list of words."""
    if isinstance(given, str) and given.strip().lower() in PRESETS:
        given = PREFIX + given.strip()
    words = words_of(given, source)
    if not words or not words[0].lower().startswith(PREFIX):
        return located(Program(role, words), source, folder)
    name, arguments = words[0].lower().removeprefix(PREFIX), words[1:]
    if name not in PRESETS:
        raise InputError("bad_preset", f"{source} names no preset", f"the presets are {', '.join(PRESETS)}")
    command = PRESETS[name].command(Launch(role == "reviewer", arguments))
    return located(Program(role, tuple(command), name, arguments), source, folder)


def agent_of(command: Program) -> Agent | None:
    """The agent that a preset starts, or a command of the user's own. A check that names one is no agent."""
    if not command.is_an_agent:
        return None
    return PRESETS.get(command.preset or Path(command.words[0]).stem.lower())


def version_of(command: Program) -> Program | None:
    """The command that asks this agent for its version, if we know the agent."""
    agent = agent_of(command)
    if agent is None:
        return None
    return command._replace(words=(command.words[0], *agent.version_command()[1:]))


def read_reply(output: str) -> Reply:
    """A format is known by its shape, so a command of the user's own is read too."""
    printed = list(documents(output))
    for agent in PRESETS.values():
        if reply := agent.read(printed):
            return reply
    return Reply()
