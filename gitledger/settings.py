"""What a run and a landing are told to do. Each setting is declared once, as a field of `Settings`.

A value comes from a flag, else from git config, else from `.polaris.toml` on the base. Checks are the exception: those
of all three count. Nothing comes from the ledger or from a task's branch.
"""

import contextlib
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TypeVar

from gitledger.advice.fields import tags
from gitledger.agents.presets import PRESETS, admitted, parse_agent
from gitledger.context import DEFAULT_LINES
from gitledger.errors import InputError
from gitledger.git.repository import Repository
from gitledger.leaks.sources import SETTINGS_FILE
from gitledger.sandbox import toolchains
from gitledger.sandbox.commands import Program, Role, parse
from gitledger.sandbox.walls import Access, Walls

FILE = SETTINGS_FILE
T = TypeVar("T")
_PLACEHOLDERS = re.compile(r"\{\{|\}\}|\{(title|task|issue|branch)\}")
_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NO_AGENT = Program("agent", ("none",))
_TITLE = "{title}"


class Given(NamedTuple):
    """A value as it was written."""

    value: Any
    source: str
    folder: Path

    def each(self) -> list["Given"]:
        if isinstance(self.value, list | tuple):
            return [self._replace(value=value) for value in self.value]
        return [self]

    def wrong(self, wanted: str) -> InputError:
        return InputError("bad_config", f"{self.source} must be {wanted}", "git polaris run -h")


def _command(role: Role, given: Given) -> Program | None:
    """An empty one switches off what a lower source names."""
    if given.value in ("", [], ()):
        return None
    if not isinstance(given.value, Sequence) or not all(isinstance(word, str) for word in given.value):
        raise given.wrong("a command, as one string or as a list of words")
    if role in ("agent", "reviewer"):
        return parse_agent(role, *given)
    return parse(role, *given)


def _commands(role: Role, given: Given) -> tuple[Program, ...]:
    return tuple(filter(None, (_command(role, each) for each in given.each())))


def _agents_by_tag(given: Given) -> tuple[tuple[str, Program], ...]:
    if isinstance(given.value, dict):
        pairs = list(given.value.items())
    else:
        pairs = [_tag_and_command(line) for line in given.each() if line.value]
    found = []
    for names, value in pairs:
        for agent in _commands("agent", given._replace(value=value)):
            found += [(tag, agent) for tag in tags(names)]
    return tuple(found)


def _tag_and_command(given: Given) -> tuple[str, str]:
    tag, _, command = str(given.value).partition("=")
    if len(tag.split()) != 1 or not command.strip():
        raise given.wrong("TAG=COMMAND, such as hard=codex")
    return tag, command


def _globs(given: Given) -> tuple[str, ...]:
    values = [each.value for each in given.each()]
    if not all(isinstance(value, str) and "\0" not in value for value in values):
        raise given.wrong("a list of paths")
    paths = [PureWindowsPath(value) for value in values if value]
    if any(path.anchor or ".." in path.parts for path in paths):
        raise given.wrong("paths inside the repository, from its root")
    return tuple(path.as_posix() for path in paths)


def _template(given: Given) -> str:
    if not isinstance(given.value, str) or re.search(r"[{}\0]|\A\s+\Z", _PLACEHOLDERS.sub("x", given.value)):
        raise given.wrong("text, in which {title}, {task}, {issue} and {branch} are filled in")
    return given.value.strip() or _TITLE


def _whole(given: Given) -> int:
    text = str(given.value).strip()
    if not text.isdecimal() or len(text) >= 10:
        raise given.wrong("a whole number")
    return int(text)


def _positive(given: Given) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,8}", str(given.value).strip()):
        raise given.wrong("a whole number above 0")
    return int(given.value)


def _truth(given: Given) -> bool:
    truth = _TRUTH.get(str(given.value).strip().lower())
    if truth is None:
        raise given.wrong("true or false")
    return truth


def _folder(given: Given) -> Path:
    return (given.folder / Path(given.value).expanduser()).resolve()


class Declared(NamedTuple):
    """How a setting is written and read."""

    read: Callable[[Given], Any]
    help: str | None
    """For its flag. One without help has no flag."""
    metavar: str | None = None
    """A flag without one takes no value."""
    key: str = ""
    """In the file, if it is not the field's name. The flag and the name in git config follow from it."""
    repeats: bool = False
    for_landing: bool = False
    """A landing needs it, and reads it anew from each base."""
    is_shared: bool = True
    """Whether the base may set it."""
    is_local: bool = True
    """Whether git config or a flag may set it."""
    default: Any = None

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    def config_name(self) -> str:
        return f"polaris.run.{self.key.replace('_', '')}"


def _setting(default: T, read: Callable[[Given], Any], help: str | None, metavar: str | None = None, **more: Any) -> T:
    return field(default=default, metadata={"declared": Declared(read, help, metavar, default=default, **more)})


def _list(read: Callable[[Given], Any], help: str, metavar: str, **more: Any) -> Any:
    return _setting((), read, help, metavar, repeats=True, **more)


@dataclass(frozen=True)
class Settings:
    agent: Program = _setting(_NO_AGENT, partial(_command, "agent"), None)
    fallbacks: tuple[Program, ...] = _list(
        partial(_commands, "agent"), "Stands in while the agent is unavailable.", "CMD", key="fallback"
    )
    agents_for: tuple[tuple[str, Program], ...] = _list(
        _agents_by_tag, "The agent for tasks that need TAG.", "TAG=CMD", key="agent_for"
    )
    setup: tuple[Program, ...] = _list(partial(_commands, "setup"), "Prepares each checkout.", "CMD", for_landing=True)
    copy: tuple[str, ...] = _list(_globs, "Untracked files to copy into each checkout.", "GLOB", for_landing=True)
    checks: tuple[Program, ...] = _list(
        partial(_commands, "check"), "Must pass, after the base's own checks.", "CMD", key="check", for_landing=True
    )
    test_keys: tuple[str, ...] = _setting((), _globs, None, repeats=True, for_landing=True, is_local=False)
    judge_files: tuple[str, ...] = _setting((), _globs, None, repeats=True, for_landing=True, is_local=False)
    check_retries: int = _setting(0, _whole, "More tries for a check that fails.", "N", for_landing=True)
    reviewer: Program | None = _setting(
        None, partial(_command, "reviewer"), "A command or a preset that reviews the pushed branch.", "CMD"
    )
    reviewer_fallbacks: tuple[Program, ...] = _list(
        partial(_commands, "reviewer"), "Stands in for the reviewer.", "CMD", key="reviewer_fallback"
    )
    rounds: int = _setting(3, _positive, "How many turns the agent gets to meet objections.", "N")
    timeout: int = _setting(3600, _positive, "The longest that one command may take.", "SECONDS", for_landing=True)
    silence: int = _setting(900, _whole, "Stop an idle agent that is silent so long; 0 never does.", "SECONDS")
    allow_commits: bool = _setting(False, _truth, "Let the agent commit on its branch.")
    commit_message: str = _setting(_TITLE, _template, "A template, such as 'fix: {title}'.", "TEXT")
    context_lines: int = _setting(DEFAULT_LINES, _positive, "The size of the agent's context.", "N")
    log_megabytes: int = _setting(20, _positive, None, for_landing=True)
    worktrees: Path | None = _setting(
        None,
        _folder,
        "Where checkouts go.  [default: CLONE.runs, beside the clone]",
        "FOLDER",
        for_landing=True,
        is_shared=False,
    )

    shared: Mapping[str, Given] = field(default_factory=dict, repr=False)
    """What the base sets, by key."""
    local: tuple[Mapping[str, Given], ...] = field(default=(), repr=False)
    """What git config sets, and then what the flags do."""

    @property
    def declares_no_checks(self) -> bool:
        """Whether the base says `check = []`."""
        return "check" in self.shared and self.shared["check"].value == []

    @property
    def commands(self) -> tuple[Program, ...]:
        """What a run of the checks starts, in order."""
        return (*self.setup, *self.checks)

    @property
    def own_commands(self) -> list[Program]:
        """Those of them that this machine adds."""
        return [each for each in self.commands if not self.is_named_by_the_base(each)]

    @property
    def reviewers(self) -> tuple[Program, ...]:
        if self.reviewer is None:
            return ()
        return (self.reviewer, *self.reviewer_fallbacks)

    @property
    def all_agents(self) -> tuple[Program, ...]:
        """With the reviewers, and all stand-ins."""
        return (self.agent, *self.fallbacks, *(agent for _, agent in self.agents_for), *self.reviewers)

    def agents(self, needs: Iterable[str]) -> tuple[Program, ...]:
        """In the order in which they are tried: those of the first need that has any, or else the usual ones."""
        for need in needs:
            if chosen := tuple(agent for tag, agent in self.agents_for if tag == need):
                return chosen
        return (self.agent, *self.fallbacks)

    def on_base(self, repository: Repository, commit: str) -> "Settings":
        """With the checks, and all else that a landing needs, as that commit of the base has them."""
        shared = _from_base(repository, commit)
        if shared == self.shared:
            return self
        return replace(self, shared=shared, **dict(_values([shared, *self.local], for_landing=True)))

    @contextlib.contextmanager
    def access_for(self, command: Program, walls: Walls) -> Iterator[tuple[Program, Access]]:
        """Its program, an agent's login, and the files that this machine's own settings name in it."""
        ours = _words_in([given.value for source in self.local for given in source.values()])
        named = [word for word in command.words[1:] if os.path.isabs(word) and os.path.isfile(word) and word in ours]
        with admitted(command, walls) as (fitted, login):
            yield fitted, toolchains.for_program(command.words[0]) | Access(tuple(map(Path, named))) | login

    def is_named_by_the_base(self, command: Program) -> bool:
        given = self.shared.get(command.role)
        return given is not None and command in _commands(command.role, given)


def _words_in(value: object) -> set[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(_words_in, value))
    words = {str(value)}
    with contextlib.suppress(ValueError):
        words.update(shlex.split(str(value)))
    return words


DECLARED: dict[str, Declared] = {
    each.name: each.metadata["declared"]._replace(key=each.metadata["declared"].key or each.name)
    for each in fields(Settings)
    if each.metadata
}
"""By the name of the field."""


def load(repository: Repository, base: str, flags: Mapping[str, Any], *, for_landing: bool = False) -> Settings:
    """Each flag is named as in the file, and `None` leaves it to the config. Every program must be there.

    A machine that only lands needs neither the agent nor the reviewer.
    """
    shared = _from_base(repository, base)
    local = (_from_config(repository), _from_flags(repository, flags))
    values = dict(_values([shared, *local], for_landing))
    if not for_landing and values["agent"] in (None, _NO_AGENT):
        hint = f"give its command after --, or --preset {'|'.join(PRESETS)}, or git config polaris.run.agent <CMD>"
        raise InputError("no_command", "no agent is configured", hint)
    return Settings(shared=shared, local=local, **values)


def _values(sources: Sequence[Mapping[str, Given]], for_landing: bool) -> Iterator[tuple[str, Any]]:
    """A later source overrules an earlier one, but a machine can only add checks."""
    for name, declared in DECLARED.items():
        if for_landing and not declared.for_landing:
            continue
        given = [source[declared.key] for source in sources if declared.key in source]
        if not given:
            yield name, declared.default
        elif name == "checks":
            checks: list[Program] = []
            for each in given:
                checks += [check for check in declared.read(each) if check not in checks]
            yield name, tuple(checks)
        else:
            yield name, declared.read(given[-1])


def _from_base(repository: Repository, commit: str) -> dict[str, Given]:
    if not repository.run("ls-tree", "--full-tree", commit, "--", FILE).stdout:
        return {}
    content = repository.run("cat-file", "blob", f"{commit}:{FILE}").stdout
    where, hint = f"{FILE} on the base branch", "mend it there, and push"
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError("bad_config", f"{where} is not TOML in UTF-8: {error}", hint) from None
    if any(not isinstance(value, dict) for value in document.values()):
        raise InputError("bad_config", f"{where} must have its keys under [run]", hint)
    _require_known(document, ["run"], f"{where} has the unknown table", hint)
    table = document.get("run", {})
    keys = [each.key for each in DECLARED.values() if each.is_shared]
    _require_known(table, keys, f"{where} has the unknown key", hint)
    return {key: Given(value, f"{key} in {where}", repository.root) for key, value in table.items()}


def _from_config(repository: Repository) -> dict[str, Given]:
    present = [name for name in repository.config_keys() if name.startswith("polaris.run.")]
    names = [each.config_name for each in DECLARED.values() if each.is_local]
    _require_known(present, names, "git config has the unknown key", "git config --list --show-origin shows where")
    given = {}
    for declared in DECLARED.values():
        if values := repository.config_values(declared.config_name):
            value = values if declared.repeats else values[-1]
            given[declared.key] = Given(value, f"git config {declared.config_name}", repository.root)
    return given


def _from_flags(repository: Repository, flags: Mapping[str, Any]) -> dict[str, Given]:
    sources = {each.key: each.flag for each in DECLARED.values() if each.is_local}
    sources["agent"] = "the agent's command"
    if unknown := flags.keys() - sources.keys():
        raise TypeError(f"there is no setting {min(unknown)!r}")
    return {key: Given(value, sources[key], repository.cwd) for key, value in flags.items() if value is not None}


def _require_known(names: Iterable[str], known: Sequence[str], complaint: str, hint: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        nearest = get_close_matches(unknown[0], known, n=1, cutoff=0)[0]
        raise InputError("bad_config", f"{complaint} {unknown[0]!r}; the nearest is {nearest}", hint)
