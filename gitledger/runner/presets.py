"""The coding agents that we know by name, and how each is started. `replies` reads what they print."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

_IMPLEMENT = "Do the task that standard input describes, and follow its rules."
_REVIEW = "Review the change that standard input describes, and end with the verdict line that it asks for."


class Launch(NamedTuple):
    """What a preset's command line depends on."""

    reviews: bool
    arguments: Sequence[str] = ()
    """The user's own, such as a model."""
    session: str | None = None
    """The agent's session of the round before, to go on with."""
    timeout: int = 3600

    @property
    def prompt(self) -> str:
        return _REVIEW if self.reviews else _IMPLEMENT


def _claude(launch: Launch) -> list[str]:
    words = ["claude", "-p", launch.prompt, "--output-format", "json"]
    if not launch.reviews:
        words += ["--permission-mode", "acceptEdits"]
        words += ["--allowedTools", "Bash(git polaris lock:*)", "Bash(git polaris park:*)"]
    if launch.session:
        words += ["--resume", launch.session]
    return [*words, *launch.arguments]


def _codex(launch: Launch) -> list[str]:
    sandbox = "read-only" if launch.reviews else "workspace-write"
    words = ["codex", "exec", "--json", "--sandbox", sandbox, *launch.arguments]
    if launch.session:
        return [*words, "resume", launch.session, "-"]
    return [*words, launch.prompt]


def _openclaw(launch: Launch) -> list[str]:
    # Its own limit is 600 seconds.
    words = ["openclaw", "agent", "exec", "--message-file", "-", "--cwd", ".", "--json"]
    return [*words, "--timeout", str(launch.timeout), *launch.arguments]


def _opencode(launch: Launch) -> list[str]:
    words = ["opencode", "run", launch.prompt, "--format", "json"]
    if launch.reviews:
        words += ["--agent", "plan"]
    if launch.session:
        words += ["--session", launch.session]
    return [*words, *launch.arguments]


PRESETS: dict[str, Callable[[Launch], list[str]]] = {
    "claude": _claude,
    "codex": _codex,
    "openclaw": _openclaw,
    "opencode": _opencode,
}
