"""The coding agents that we know by name. Each meets one protocol: what it needs, and how to start a turn."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from gitledger.agents import logins
from gitledger.agents.logins import Folder, Needs
from gitledger.errors import InputError
from gitledger.hooks import servers
from gitledger.sandbox import confine
from gitledger.sandbox.commands import Program, Role, located, words_of
from gitledger.sandbox.walls import NOTHING, Access, Walls

PREFIX = "preset:"
"""Before the name of a preset that is given arguments. `claude --model opus` is a command of the user's own."""
ACP = "acp"
"""What stands for the preset of any agent that speaks the Agent Client Protocol."""
_IMPLEMENT = "Do the task that standard input describes, and follow its rules."
_REVIEW = "Review the change that standard input describes, and end with the verdict line that it asks for."
_GRANTED = ("lock", "ask", "note", "release", "park")
_USE_TOOLS = (
    f"In place of git polaris {', '.join(_GRANTED)}, call the {servers.NAME} MCP server's tools of those names."
)
_PROVIDERS = (
    "ANTHROPIC_*", "OPENAI_*", "AZURE_OPENAI_*", "AZURE_API_KEY", "AZURE_RESOURCE_NAME", "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_REGION", "GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_API_KEY", "AI_GATEWAY_API_KEY",
    "GROQ_API_KEY", "MISTRAL_API_KEY", "DEEPSEEK_API_KEY", "XAI_API_KEY", "CEREBRAS_API_KEY", "TOGETHER_API_KEY",
    "FIREWORKS_API_KEY", "MOONSHOT_API_KEY", "MINIMAX_API_KEY", "ZAI_API_KEY", "OLLAMA_API_KEY", "OPENCODE_API_KEY",
)  # fmt: skip
"""For an agent that works with any provider. A key that opens more than a model, such as AWS's, needs a grant."""


class Launch(NamedTuple):
    """What a preset's command line depends on."""

    reviews: bool
    arguments: Sequence[str] = ()
    """The user's own, such as a model."""
    session: str | None = None
    """The agent's session of the round before, to go on with."""
    timeout: int = 3600
    checks: Sequence[Sequence[str]] = ()
    budget_usd: float | None = None
    """The turn's share of what is left."""

    @property
    def prompt(self) -> str:
        if self.reviews:
            return _REVIEW
        if not self.checks:
            return _IMPLEMENT
        return f"{_IMPLEMENT} You can run its checks, each by itself: {'; '.join(map(shlex.join, self.checks))}."


class Agent(Protocol):
    program: str
    needs: Needs
    """In the sandbox."""
    reports_cost: bool = True

    def command(self, launch: Launch) -> list[str]:
        """The words that start a turn. Its prompt is on standard input."""

    def variables(self) -> dict[str, str]:
        """What it is started with, in the sandbox or not."""
        return {}

    def confined(self, arguments: Sequence[str]) -> list[str]:
        """Its arguments inside our sandbox, where only a part of its own may be able to start."""
        return list(arguments)

    def version_command(self) -> list[str]:
        """Words that show that it starts, and call no model."""
        return [self.program, "--version"]

    def shortfall(self) -> str | None:
        """What the agent cannot do on this machine in its own sandbox, when ours is off."""
        return None


class Claude(Agent):
    program = "claude"
    needs = Needs(
        folders=[
            Folder(
                "CLAUDE_CONFIG_DIR",
                ".claude",
                settings=(
                    "settings.json", ".claude.json", "*.md", "agents", "commands", "hooks", "output-styles", "plugins",
                    "rules", "skills", "local",
                ),
                in_the_home=[".claude.json"],
                login=".credentials.json",
                refreshed=["accessToken", "refreshToken", "expiresAt", "refreshTokenExpiresAt"],
                login_variable="CLAUDE_SECURESTORAGE_CONFIG_DIR",
            )
        ],
        variables=(
            "ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*", "CLAUDE_CODE_MAX_*",
            "CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_SUBAGENT_MODEL", "CLAUDE_CODE_EFFORT_LEVEL", "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING", "DISABLE_PROMPT_CACHING*", "DO_NOT_TRACK", "API_TIMEOUT_MS", "BASH_*_TIMEOUT_MS",
            "MAX_THINKING_TOKENS", "AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION", "CLOUD_ML_REGION", "VERTEX_REGION_*",
        ),
        values={"CLAUDE_CODE_TMPDIR": "{tmp}", "DISABLE_AUTOUPDATER": "1"},
    )  # fmt: skip

    def command(self, launch: Launch) -> list[str]:
        words = [self.program, "-p", launch.prompt, "--output-format", "stream-json", "--verbose"]
        if not launch.reviews:
            words += ["--permission-mode", "acceptEdits"]
            words += self._grants(launch.checks)
        if launch.session:
            words += ["--resume", launch.session]
        # The last one counts, and a limit of the user's own must hold.
        if launch.budget_usd and not has_own_budget(launch.arguments):
            words += ["--max-budget-usd", f"{launch.budget_usd:.6f}"]
        return [*words, *launch.arguments]

    def confined(self, arguments: Sequence[str]) -> list[str]:
        """Its sandbox, which settings can switch on, is bubblewrap or Seatbelt. Neither starts inside ours."""
        words, off = list(arguments), {"sandbox": {"enabled": False}}
        if "--settings" not in words:
            return ["--settings", json.dumps(off), *words]
        # It reads only one. A file is the user's to write.
        for at, word in enumerate(words[:-1]):
            if word == "--settings":
                with suppress(ValueError, TypeError):
                    words[at + 1] = json.dumps(json.loads(words[at + 1]) | off)
        return words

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
    needs = Needs(
        folders=[
            Folder(
                "CODEX_HOME",
                ".codex",
                settings=("*.toml", "*.md", ".env", "hooks*", "agents", "packages", "plugins", "rules", "skills"),
                login="auth.json",
                refreshed=["id_token", "access_token", "refresh_token", "last_refresh"],
            )
        ],
        variables=("OPENAI_*", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_OSS_*", "CODEX_*_URL_OVERRIDE"),
        key_setting=r"""^[^#\n]*\benv_key\s*=\s*["'](\w+)""",
    )
    reports_cost = False
    _OFF_THE_NETWORK = (
        "--config", 'default_permissions="polaris"',
        "--config", 'permissions.polaris.filesystem={":root"="write"}',
        "--config", "permissions.polaris.network.enabled=false",
    )  # fmt: skip
    _NO_SANDBOX = ("danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo")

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

    def confined(self, arguments: Sequence[str]) -> list[str]:
        """Any limit on files takes bubblewrap, which cannot start under Landlock. The limit on the network is seccomp.

        On macOS both are Seatbelt, which does not nest.
        """
        if any(word.rpartition("=")[2].strip('"') in self._NO_SANDBOX for word in arguments):
            return list(arguments)
        words, given = [], iter(arguments)
        for word in given:
            if word in ("--sandbox", "-s"):
                next(given, None)
            elif word != "--full-auto" and not word.startswith("--sandbox="):
                words.append(word)
        ours = self._OFF_THE_NETWORK if confine.MEANS == "landlock" else ("--config", "sandbox_mode=danger-full-access")
        # Settings after a subcommand can replace all those before it, so ours stand beside the user's.
        places = [at for at, word in enumerate(words) if word in ("--config", "-c")]
        places += [at + 1 for at, word in enumerate(words) if word in ("exec", "e")]
        at = next(iter(places), 0)
        return [*words[:at], *ours, *words[at:]]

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
    # Its stored logins are in a database with the rest of its state, from which no refresh could be carried back.
    needs = Needs(
        folders=[Folder("OPENCLAW_STATE_DIR", ".openclaw", settings=("openclaw.json", ".env", "extensions", "skills"))],
        variables=_PROVIDERS,
        key_setting=r"""^[^/\n]*\bapiKey["']?\s*:\s*["']\$\{(\w+)\}""",
    )

    def command(self, launch: Launch) -> list[str]:
        # Its own limit is 600 seconds.
        words = [self.program, "agent", "exec", "--message-file", "-", "--cwd", ".", "--json"]
        return [*words, "--timeout", str(launch.timeout), *launch.arguments]


class Opencode(Agent):
    program = "opencode"
    needs = Needs(
        folders=[
            Folder("OPENCODE_CONFIG_DIR", ".config/opencode", settings=["*"]),
            Folder(
                "XDG_DATA_HOME",
                ".local/share",
                inner="opencode",
                login="auth.json",
                refreshed=["access", "refresh", "expires"],
            ),
        ],
        variables=(*_PROVIDERS, "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION", "OPENCODE_DISABLE_*"),
        key_setting=r'"(?:apiKey|baseURL)"\s*:\s*"\{env:(\w+)\}',
    )

    def command(self, launch: Launch) -> list[str]:
        words = [self.program, "run", launch.prompt, "--format", "json", "--print-logs", "--log-level", "ERROR"]
        if launch.reviews:
            words += ["--agent", "plan"]
        if launch.session:
            words += ["--session", launch.session]
        return [*words, *launch.arguments]

    def variables(self) -> dict[str, str]:
        """It rejects each permission prompt, and would then end its turn."""
        with suppress(ValueError, TypeError, AttributeError):
            config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
            config["experimental"] = {"continue_loop_on_deny": True} | config.get("experimental", {})
            return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}
        return {}


class AnyAcpAgent(Agent):
    """One that we know nothing of but its protocol. Its command is the user's."""

    program = ACP
    needs = Needs(folders=[], variables=(*_PROVIDERS, "GEMINI_MODEL", "GOOSE_PROVIDER", "GOOSE_MODEL"))

    def command(self, launch: Launch) -> list[str]:
        return list(launch.arguments)


class ClaudeOverAcp(AnyAcpAgent):
    program = "claude-agent-acp"
    needs = Claude.needs


class CodexOverAcp(AnyAcpAgent):
    program = "codex-acp"
    # In any other mode its commands need bubblewrap, which cannot start in our sandbox.
    needs = replace(Codex.needs, values={"INITIAL_AGENT_MODE": "agent-full-access"})
    reports_cost = False

    def variables(self) -> dict[str, str]:
        """A login shell would lose the PATH. It uses a key only when it is told to."""
        variables = {"CODEX_CONFIG": json.dumps({"allow_login_shell": False})}
        if os.environ.get("CODEX_API_KEY") or os.environ.get("OPENAI_API_KEY"):
            variables["DEFAULT_AUTH_REQUEST"] = json.dumps({"methodId": "api-key"})
        return {name: os.environ.get(name, value) for name, value in variables.items()}


PRESETS: dict[str, Agent] = {"claude": Claude(), "codex": Codex(), "openclaw": OpenClaw(), "opencode": Opencode()}
_BY_PROGRAM = {each.program: each for each in (*PRESETS.values(), ClaudeOverAcp(), CodexOverAcp())}
# Isolated, and with our own import path, so that no module of the checkout is run.
_START_CLIENT = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from gitledger.agents.acp_client import main; sys.exit(main(json.loads(sys.argv[2]), sys.argv[3:]))"
)


def parse_agent(role: Role, given: str | Sequence[str], source: str, folder: Path) -> Program:
    """`given` is a preset's name, `acp:COMMAND`, a line or a list of words."""
    if isinstance(given, str) and given.strip().lower() in PRESETS:
        given = PREFIX + given.strip()
    words = words_of(given, source)
    if words and words[0].lower().startswith(f"{ACP}:"):
        program = words[0][len(ACP) + 1 :]
        words = (program, *words[1:]) if program else words[1:]
        return located(Program(role, words, ACP), source, folder)
    if not words or not words[0].lower().startswith(PREFIX):
        return located(Program(role, words), source, folder)
    name, arguments = words[0].lower().removeprefix(PREFIX), words[1:]
    if name not in PRESETS:
        raise InputError("bad_preset", f"{source} names no preset", f"give {', '.join(PRESETS)} or {ACP}:COMMAND")
    command = PRESETS[name].command(Launch(role == "reviewer", arguments))
    return located(Program(role, tuple(command), name, arguments), source, folder)


def has_own_budget(arguments: Sequence[str]) -> bool:
    return any(word.startswith("--max-budget-usd") for word in arguments)


def agent_of(command: Program) -> Agent | None:
    """The agent that a preset starts, or a command of the user's own. A check that names one is no agent."""
    if not command.is_an_agent:
        return None
    if command.preset in PRESETS:
        return PRESETS[command.preset]
    unknown = AnyAcpAgent() if command.preset == ACP else None
    return _BY_PROGRAM.get(Path(command.words[0]).stem.lower(), unknown)


def launched(command: Program, launch: Launch, *, is_confined: bool) -> Program:
    """The command for one turn."""
    if command.preset is None:
        return command
    if command.preset != ACP:
        return command._replace(words=tuple(PRESETS[command.preset].command(launch)))
    imports = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
    orders = {
        "reviews": launch.reviews,
        "is_confined": is_confined,
        "session": launch.session,
        "commands": [*launch.checks, *(("git", "polaris", name) for name in _GRANTED)],
    }
    client = (sys.executable, "-I", "-S", "-c", _START_CLIENT, json.dumps(imports), json.dumps(orders))
    return command._replace(client=client)


def variables_of(command: Program) -> dict[str, str]:
    agent = agent_of(command)
    return agent.variables() if agent else {}


@contextmanager
def admitted(command: Program, walls: Walls) -> Iterator[tuple[Program, Access]]:
    """The command as it must run within the walls, and what it gets there if it is an agent that we know."""
    agent = agent_of(command)
    if agent is None or not walls.is_on:
        yield command, NOTHING
        return
    program, *arguments = command.words
    with logins.provided(agent.needs, walls, f"{command.role}-{agent.program}") as access:
        yield command._replace(words=(program, *agent.confined(arguments))), access


def version_of(command: Program) -> Program | None:
    """The command that asks this agent for its version, if we know the agent."""
    agent = agent_of(command)
    if agent is None or isinstance(agent, AnyAcpAgent):
        return None
    return command._replace(words=(command.words[0], *agent.version_command()[1:]))
