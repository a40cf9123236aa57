"""Proposing a first `.polaris.toml` from what a repository holds."""

import configparser
import json
import re
import shlex
import sys
import tomllib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shutil import which
from typing import Any

from gitledger.api.session import Session
from gitledger.errors import Failed
from gitledger.git.commit_files import CommitFiles
from gitledger.system import files

FILE = ".polaris.toml"
_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_PYTHON_TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py")
_REQUIREMENTS = ("requirements-{}.txt", "requirements_{}.txt", "requirements/{}.txt", "{}-requirements.txt",
                 "{}_requirements.txt", "{}/requirements.txt")  # fmt: skip


@dataclass
class Steps:
    """What one kind of project needs."""

    setup: list[str] = field(default_factory=list)
    check: list[str] = field(default_factory=list)
    leaves: list[str] = field(default_factory=list)
    """What these commands make in a checkout."""


@dataclass(frozen=True)
class ProposedSettings:
    path: Path | None
    """The file that was written. `None` if no checks were found, and so nothing was."""
    agent: str
    agent_is_installed: bool
    setup: list[str]
    check: list[str]
    not_ignored: list[str]
    """What the commands leave behind and git does not ignore."""


def propose(session: Session, presets: Sequence[str]) -> ProposedSettings | None:
    """Write the file into the working tree. `None` if there is one, here or on the base, or no tree to write to."""
    repository = session.repository
    head = repository.commit_of("HEAD")
    path = repository.root / FILE
    if not repository.work_tree or head is None or path.is_symlink() or path.exists():
        return None
    tree = CommitFiles(repository, head)
    if FILE in tree.files or _is_on_the_base(session):
        return None
    steps = steps_for(tree)
    installed = [name for name in presets if which(name)]
    agent = (installed or presets)[0]
    if not steps.check:
        return ProposedSettings(None, agent, bool(installed), [], [], [])
    files.write_atomically(path, _as_toml(agent, presets, steps).encode(), exclusive=True)
    ignored = repository.run("check-ignore", "--no-index", "--", *steps.leaves, check=False).text.splitlines()
    not_ignored = [name for name in steps.leaves if name not in ignored]
    return ProposedSettings(path, agent, bool(installed), steps.setup, steps.check, not_ignored)


def _is_on_the_base(session: Session) -> bool:
    try:
        base = session.base_commit()
    except Failed as failure:
        if failure.code != "base_missing":
            raise
        return False
    return bool(session.repository.run("ls-tree", "--full-tree", base, FILE).text)


def _as_toml(agent: str, presets: Sequence[str], steps: Steps) -> str:
    lines = ["[run]", f"# One of {', '.join(presets)}, or a command.", f'agent = "{agent}"']
    if steps.setup:
        lines += ["", "# Prepares a clean checkout. No shell reads these commands.", *_toml_list("setup", steps.setup)]
    lines += ["", "# Every change must pass these before it lands.", *_toml_list("check", steps.check)]
    return "\n".join(lines) + "\n"


def _toml_list(key: str, commands: list[str]) -> list[str]:
    return [f"{key} = [", *(f"    {json.dumps(command, ensure_ascii=False)}," for command in commands), "]"]


def steps_for(tree: CommitFiles) -> Steps:
    """Only what is committed counts, since a clean checkout has nothing else."""
    kinds: list[Callable[[CommitFiles], Steps]] = [_python, _node, _go, _rust]
    found = Steps()
    for kind in kinds:
        steps = kind(tree)
        if steps.check:
            found.setup += steps.setup
            found.check += steps.check
            found.leaves += steps.leaves
    # A Makefile's tests would use whatever the machine has installed, so it comes last.
    return found if found.check else _make(tree)


def _python(tree: CommitFiles) -> Steps:
    tests = list(filter(_PYTHON_TEST.fullmatch, tree.files))
    has_manifest = any(name in tree.files for name in _PYTHON_MANIFESTS)
    is_another_kind = any(name in tree.files for name in ("package.json", "go.mod", "Cargo.toml", "Makefile"))
    if not tests or (is_another_kind and not has_manifest):
        return Steps()
    project = _PythonProject(tree)
    if "uv.lock" in tree.files and which("uv"):
        setup, python = project.setup_with_uv(), "uv run --no-sync python"
    else:
        setup, python = project.setup_with_pip()
    leaves = [".venv/", "__pycache__/"]
    if project.is_run_by_django:
        return Steps(setup, [f"{python} manage.py test"], leaves)
    check = f"{python} -m pytest -q"
    if project.has_src_folder and not project.is_installable:
        check += " -o pythonpath=src"
    return Steps(setup, [check], leaves)


class _PythonProject:
    def __init__(self, tree: CommitFiles) -> None:
        self._tree = tree
        self._manifest = _parsed(tomllib.loads, _text(tree, "pyproject.toml"))
        self.has_src_folder = any(name.startswith("src/") for name in tree.files)
        groups, extras = _table(self._manifest, "dependency-groups"), self._extras()
        requirements = [name for name in (*_FOR_TESTS, *_FOR_DEVELOPMENT) if self._requirements_for(name)]
        declared = {*groups, *extras, *requirements}
        # A development set can hold much else, so it is the second choice.
        wanted = _FOR_TESTS if declared.intersection(_FOR_TESTS) else _FOR_DEVELOPMENT
        self._groups = [name for name in wanted if name in groups]
        self._wanted_extras = [name for name in wanted if name in extras]
        self._requirements = [name for name in ["requirements.txt"] if name in tree.files]
        self._requirements += [file for name in wanted for file in self._requirements_for(name)]

    @property
    def is_installable(self) -> bool:
        if _table(self._manifest, "tool", "poetry").get("package-mode") is False:
            return False
        if _table(self._manifest, "tool", "uv").get("package") is False:
            return False
        return "setup.py" in self._tree.files or "build-system" in self._manifest

    @property
    def is_run_by_django(self) -> bool:
        declared = "".join(_text(self._tree, name) for name in (*_PYTHON_MANIFESTS, *self._requirements))
        return "manage.py" in self._tree.files and "pytest" not in declared

    def setup_with_uv(self) -> list[str]:
        words = ["uv", "sync", "--frozen"]
        if _table(self._manifest, "tool", "uv", "workspace"):
            words.append("--all-packages")
        if self._groups:
            words.append("--no-default-groups")
        words += [f"--group={name}" for name in self._groups]
        words += [f"--extra={name}" for name in self._wanted_extras]
        if self.is_run_by_django or 'name = "pytest"' in _text(self._tree, "uv.lock"):
            return [shlex.join(words)]
        return [shlex.join(words), "uv pip install --python .venv pytest"]

    def setup_with_pip(self) -> tuple[list[str], str]:
        """The commands, and the Python that they make."""
        system, python = "python3", ".venv/bin/python"
        if sys.platform == "win32":
            system, python = "py", ".venv/Scripts/python.exe"
        installs = []
        if self._groups:
            installs.append(["pip>=25.1"])  # The first that knows --group.
        if self._requirements:
            installs.append([f"--requirement={name}" for name in self._requirements])
        # The project comes last, so that it replaces any copy of it that something else brought.
        last = [*self._itself(), *(f"--group={name}" for name in self._groups), *self._poetry_tools()]
        if not self.is_run_by_django:
            last.append("pytest")
        if last:
            installs.append(last)
        commands = [f"{python} -m pip install -q {shlex.join(words)}" for words in installs]
        return [f"{system} -m venv .venv", *commands], python

    def _itself(self) -> list[str]:
        """Editable, so that the checks import the checkout's files. What is no package has only its dependencies."""
        if self.is_installable:
            extras = ",".join(self._wanted_extras)
            return ["-e", f".[{extras}]" if extras else "."]
        project = _table(self._manifest, "project")
        lists = [project.get("dependencies"), *map(_table(project, "optional-dependencies").get, self._wanted_extras)]
        named = [each for found in lists if isinstance(found, list) for each in found if isinstance(each, str)]
        return named + [name for name in _table(self._manifest, "tool", "poetry", "dependencies") if name != "python"]

    def _poetry_tools(self) -> list[str]:
        """By name alone: pip cannot read Poetry's groups."""
        poetry = _table(self._manifest, "tool", "poetry")
        groups = [_table(poetry, "group", name, "dependencies") for name in (*_FOR_TESTS, *_FOR_DEVELOPMENT)]
        return [name for name in next(filter(None, groups), _table(poetry, "dev-dependencies")) if name != "pytest"]

    def _extras(self) -> Collection[str]:
        found = set(_table(self._manifest, "project", "optional-dependencies"))
        found.update(_table(_parsed(_ini, _text(self._tree, "setup.cfg")), "options.extras_require"))
        _, _, extras = _text(self._tree, "setup.py").partition("extras_require")
        found.update(re.findall(r"""["'](\w+)["']\s*:""", extras))
        return found

    def _requirements_for(self, purpose: str) -> list[str]:
        return [name for pattern in _REQUIREMENTS if (name := pattern.format(purpose)) in self._tree.files]


def _node(tree: CommitFiles) -> Steps:
    manifest = _parsed(json.loads, _text(tree, "package.json"))
    scripts = {name: str(command) for name, command in _table(manifest, "scripts").items()}
    manager, install = _node_manager(tree)
    checks = []
    test = scripts.get("test", "")
    if "--watch" in test:
        checks = [f"{manager} run {name}" for name in ("test:ci", "test:run", "test:unit") if name in scripts][:1]
    elif "react-scripts test" in test:
        separator = " --" if manager == "npm" else ""
        checks = [f"{manager} run test{separator} --watchAll=false"]
    elif test and "no test specified" not in test:
        checks = [f"{manager} run test"]
    main = str(manifest.get("main", "")).removeprefix("./")
    is_built = main != "" and not {main, f"{main}.js", f"{main}/index.js"} & tree.files.keys()
    if "build" in scripts and (is_built or not checks):
        checks.insert(0, f"{manager} run build")
    return Steps([install], checks, ["node_modules/"])


def _node_manager(tree: CommitFiles) -> tuple[str, str]:
    """The program, and its command that installs without writing a lock file."""
    if "pnpm-lock.yaml" in tree.files:
        return "pnpm", "pnpm install --frozen-lockfile"
    if "yarn.lock" in tree.files and ".yarnrc.yml" in tree.files:
        return "yarn", "yarn install --immutable"
    if "yarn.lock" in tree.files:
        return "yarn", "yarn install --frozen-lockfile"
    if "package-lock.json" in tree.files or "npm-shrinkwrap.json" in tree.files:
        return "npm", "npm ci"
    if "bun.lock" in tree.files or "bun.lockb" in tree.files:
        return "bun", "bun install --frozen-lockfile"
    return "npm", "npm install --no-package-lock"


def _go(tree: CommitFiles) -> Steps:
    if "go.mod" not in tree.files:
        return Steps()
    return Steps(["go mod download"], ["go test ./..."])


def _rust(tree: CommitFiles) -> Steps:
    if "Cargo.toml" not in tree.files:
        return Steps()
    if "Cargo.lock" in tree.files:
        return Steps(["cargo fetch"], ["cargo test --workspace --locked"], ["target/"])
    return Steps(["cargo fetch"], ["cargo test --workspace"], ["target/", "Cargo.lock"])


def _make(tree: CommitFiles) -> Steps:
    makefile = next((name for name in ("GNUmakefile", "makefile", "Makefile") if name in tree.files), None)
    if makefile is None:
        return Steps()
    rules = re.findall(r"^([^\s#:=][^#:=\n]*):(?!:?=)", _text(tree, makefile), re.MULTILINE)
    targets = " ".join(rules).split()
    for name in ("test", "check", "tests"):
        if name in targets:
            return Steps(check=[f"make {name}"])
    return Steps(check=["make"] if "all" in targets else [])


def _text(tree: CommitFiles, name: str) -> str:
    return tree.read(name).decode("utf-8-sig", "replace") if name in tree.files else ""


def _ini(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _parsed(parse: Callable[[str], Any], text: str) -> dict[str, Any]:
    """A manifest that does not parse tells nothing. Its own tool will say what is wrong with it."""
    try:
        return _table(parse(text))
    except (ValueError, configparser.Error):
        return {}


def _table(document: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        document = _table(document).get(key)
    return document if isinstance(document, dict) else {}
