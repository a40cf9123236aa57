"""What to run: from flags, else local git config, else a file on the base branch. Never from the ledger."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from gitledger.advice.fields import tags
from gitledger.api.client import LedgerClient
from gitledger.context import DEFAULT_LINES
from gitledger.errors import InputError
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.runner.commands import Program, Role, parse
from gitledger.runner.presets import PRESETS

FILE = ".polaris.toml"
_FOR_LANDING = ("setup", "check", "check_retries", "timeout", "copy", "log_megabytes")
_OTHER_AGENTS = ("fallback", "reviewer_fallback", "agent_for")
_FOR_WORK = ("agent", "reviewer", "rounds", "allow_commits", "context_lines", "commit_message")
_SHARED = (*_FOR_LANDING, *_OTHER_AGENTS, *_FOR_WORK)
_PLACEHOLDERS = re.compile(r"\{\{|\}\}|\{(title|task|issue|branch)\}")
_NO_AGENT = Program("agent", ("none",))
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Settings:
    agent: Program
    setup: tuple[Program, ...]
    checks: tuple[Program, ...]
    reviewer: Program | None
    rounds: int
    """How many turns the agent gets in one run."""
    timeout: int
    """The seconds that any one command may take."""
    allow_commits: bool
    context_lines: int
    worktrees: Path | None
    check_retries: int = 0
    """How many more tries a check gets when it fails."""
    fallbacks: tuple[Program, ...] = ()
    """The agents that stand in, in order, while the service of `agent` is unavailable."""
    reviewer_fallbacks: tuple[Program, ...] = ()
    agents_for: tuple[tuple[str, Program], ...] = ()
    """The agents for tasks that need a tag."""
    copy: tuple[str, ...] = ()
    """Globs for the clone's untracked files that each worktree gets."""
    commit_message: str = "{title}"
    log_megabytes: int = 20


class _Given(NamedTuple):
    value: Any
    source: str
    folder: Path


def load_settings(polaris: LedgerClient, **flags: Any) -> Settings:
    """Each flag is named as in the file, and `None` leaves it to the config. Every program must be there."""
    given = _gather(polaris, flags)
    agent = _command("agent", given.get("agent"))
    if agent is None:
        hint = f"give its command after --, or --preset {'|'.join(PRESETS)}, or git config polaris.run.agent COMMAND"
        raise InputError("no_command", "no agent is configured", hint)
    return _settings(agent, given)


def load_landing_settings(polaris: LedgerClient, **flags: Any) -> Settings:
    """A machine that only lands needs neither the agent nor the reviewer."""
    given = _gather(polaris, flags)
    return _settings(_NO_AGENT, {key: given[key] for key in (*_FOR_LANDING, "worktrees") if key in given})


def _gather(polaris: LedgerClient, flags: dict[str, Any]) -> dict[str, _Given]:
    if unknown := flags.keys() - {*_SHARED, "worktrees"}:
        raise TypeError(f"load_settings() has no flag {min(unknown)!r}")
    repository = polaris.repository
    given = _from_base(polaris) | _from_config(repository)
    for key, value in flags.items():
        if value is not None:
            source = "the agent's command" if key == "agent" else f"--{key.replace('_', '-')}"
            given[key] = _Given(value, source, repository.cwd)
    return given


def _settings(agent: Program, given: dict[str, _Given]) -> Settings:
    worktrees = given.get("worktrees")
    return Settings(
        agent=agent,
        setup=_commands("setup", given.get("setup")),
        checks=_commands("check", given.get("check")),
        reviewer=_command("reviewer", given.get("reviewer")),
        rounds=_whole(given.get("rounds"), 3),
        timeout=_whole(given.get("timeout"), 3600),
        allow_commits=_truth(given.get("allow_commits")),
        context_lines=_whole(given.get("context_lines"), DEFAULT_LINES),
        worktrees=(worktrees.folder / Path(worktrees.value).expanduser()).resolve() if worktrees else None,
        check_retries=_whole(given.get("check_retries"), 0, least=0),
        fallbacks=_commands("agent", given.get("fallback")),
        reviewer_fallbacks=_commands("reviewer", given.get("reviewer_fallback")),
        agents_for=tuple(_agents_for(given.get("agent_for"))),
        copy=_globs(given.get("copy")),
        commit_message=_template(given.get("commit_message")),
        log_megabytes=_whole(given.get("log_megabytes"), Settings.log_megabytes),
    )


def _from_base(polaris: LedgerClient) -> dict[str, _Given]:
    files = CommitFiles(polaris.repository, polaris.base_commit())
    if FILE not in files.files:
        return {}
    where, hint = f"{FILE} on the base branch", "mend it there, and push"
    try:
        document = tomllib.loads(files.read(FILE).decode("utf-8-sig"))
    except ValueError as error:
        raise InputError("bad_config", f"{where} is not TOML in UTF-8: {error}", hint) from None
    table = document.get("run", {})
    if not isinstance(table, dict) or any(not isinstance(value, dict) for value in document.values()):
        raise InputError("bad_config", f"{where} must have its keys under [run]", hint)
    _require_known(document, ["run"], f"{where} has the unknown table", hint)
    _require_known(table, _SHARED, f"{where} has the unknown key", hint)
    return {key: _Given(value, f"{key} in {where}", polaris.repository.root) for key, value in table.items()}


def _from_config(repository: Repository) -> dict[str, _Given]:
    given, names = {}, {f"polaris.run.{key.replace('_', '')}": key for key in (*_SHARED, "worktrees")}
    present = (name for name in repository.config_keys() if name.startswith("polaris.run."))
    _require_known(
        present, list(names), "git config has the unknown key", "git config --list --show-origin shows where"
    )
    for name, key in names.items():
        if values := repository.config_values(name):
            value = values if key in ("setup", "check", "copy", *_OTHER_AGENTS) else values[-1]
            given[key] = _Given(value, f"git config {name}", repository.root)
    return given


def _require_known(names: Iterable[str], known: Sequence[str], complaint: str, hint: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        nearest = get_close_matches(unknown[0], known, n=1, cutoff=0)[0]
        raise InputError("bad_config", f"{complaint} {unknown[0]!r}; the nearest is {nearest}", hint)


def _globs(given: _Given | None) -> tuple[str, ...]:
    if given is None:
        return ()
    values = given.value if isinstance(given.value, list | tuple) else [given.value]
    if not all(isinstance(value, str) and "\0" not in value for value in values):
        raise _wrong(given, "a list of paths")
    paths = [PureWindowsPath(value) for value in values if value]
    if any(path.anchor or ".." in path.parts for path in paths):
        raise _wrong(given, "paths inside the repository, from its root")
    return tuple(path.as_posix() for path in paths)


def _template(given: _Given | None) -> str:
    if given is None or given.value == "":
        return Settings.commit_message
    if not isinstance(given.value, str) or re.search(r"[{}\0]|\A\s+\Z", _PLACEHOLDERS.sub("x", given.value)):
        raise _wrong(given, "text, in which {title}, {task}, {issue} and {branch} are filled in")
    return given.value.strip()


def _command(role: Role, given: _Given | None) -> Program | None:
    """An empty one switches off what a lower source names."""
    if given is None or given.value in ("", [], ()):
        return None
    if not isinstance(given.value, Sequence) or not all(isinstance(word, str) for word in given.value):
        raise _wrong(given, "a command, as one string or as a list of words")
    return parse(role, given.value, given.source, given.folder)


def _commands(role: Role, given: _Given | None) -> tuple[Program, ...]:
    if given is None:
        return ()
    values = given.value if isinstance(given.value, list | tuple) else [given.value]
    return tuple(filter(None, (_command(role, given._replace(value=value)) for value in values)))


def _agents_for(given: _Given | None) -> Iterator[tuple[str, Program]]:
    if given is None:
        return
    if isinstance(given.value, dict):
        pairs = list(given.value.items())
    else:
        lines = given.value if isinstance(given.value, list | tuple) else [given.value]
        pairs = [_tag_and_command(given, str(line)) for line in lines if line]
    for tag, value in pairs:
        for agent in _commands("agent", given._replace(value=value)):
            yield from ((each, agent) for each in tags(tag))


def _tag_and_command(given: _Given, line: str) -> tuple[str, str]:
    tag, _, command = line.partition("=")
    if len(tag.split()) != 1 or not command.strip():
        raise _wrong(given, "TAG=COMMAND, such as hard=codex")
    return tag, command


def _whole(given: _Given | None, default: int, least: int = 1) -> int:
    if given is None:
        return default
    text = str(given.value).strip()
    if not (text.isdecimal() and len(text) < 10 and int(text) >= least):
        raise _wrong(given, "a whole number above 0" if least else "a whole number")
    return int(text)


def _truth(given: _Given | None) -> bool:
    if given is None:
        return False
    if (truth := _TRUTH.get(str(given.value).strip().lower())) is None:
        raise _wrong(given, "true or false")
    return truth


def _wrong(given: _Given, wanted: str) -> InputError:
    return InputError("bad_config", f"{given.source} must be {wanted}", "git polaris run -h")
