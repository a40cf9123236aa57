"""The `.polaris.toml` that `init` proposes."""

import json
import sys
import tomllib

import pytest

from gitledger.api import settings_file
from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from tests.unattended.conftest import run, script  # noqa: F401
from tests.unattended.scene import bare_task, push

BUILT = '[build-system]\nrequires = ["setuptools"]\n[project]\nname = "shop"\nversion = "1"\n'
TEST = {"tests/test_shop.py": "import shop\n\n\ndef test_price():\n    assert shop.PRICE == 1\n"}
PYTHON = ".venv/Scripts/python.exe" if sys.platform == "win32" else ".venv/bin/python"
VENV = "py -m venv .venv" if sys.platform == "win32" else "python3 -m venv .venv"
PIP, PYTEST = f"{PYTHON} -m pip install -q", f"{PYTHON} -m pytest -q"
MAKE = {"Makefile": "X := 1\n.PHONY: check\nbuild check:\n\ttrue\n"}


def package(**fields):
    return {"package.json": json.dumps(fields)}


PROJECTS = {
    "a dependency group": (
        TEST | {"pyproject.toml": BUILT + '[dependency-groups]\ndev = ["tox"]\ntests = ["pytest"]\n', "uv.lock": ""},
        [VENV, f"{PIP} 'pip>=25.1'", f"{PIP} -e . --group=tests pytest"], [PYTEST],
    ),
    "an extra, a BOM and a Makefile": (
        TEST | MAKE | {"pyproject.toml": "\ufeff" + BUILT + '[project.optional-dependencies]\ndev = ["x"]\n'},
        [VENV, f"{PIP} -e '.[dev]' pytest"], [PYTEST],
    ),
    "setup.py and requirements": (
        TEST | {"setup.py": "setup(extras_require={'test': []})"}
        | {"requirements/test.txt": "", "requirements-dev.txt": ""},
        [VENV, f"{PIP} --requirement=requirements/test.txt", f"{PIP} -e '.[test]' pytest"], [PYTEST],
    ),
    "no package": (
        TEST | {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["a>=1"]\n'},
        [VENV, f"{PIP} 'a>=1' pytest"], [f"{PYTEST} -o pythonpath=src"],
    ),
    "poetry": (
        TEST | {"pyproject.toml": BUILT + '[tool.poetry.group.dev.dependencies]\npytest = "^8"\nfaker = "*"\n'},
        [VENV, f"{PIP} -e . faker pytest"], [PYTEST],
    ),
    "django": (
        {"manage.py": "", "shop/tests.py": "", "requirements.txt": "django\n"},
        [VENV, f"{PIP} --requirement=requirements.txt"], [f"{PYTHON} manage.py test"],
    ),
    "npm": (package(scripts={"test": "mocha"}) | {"package-lock.json": "{}"}, ["npm ci"], ["npm run test"]),
    "npm with no lock, built first": (
        package(main="dist/a.js", scripts={"test": "mocha", "build": "tsc"}),
        ["npm install --no-package-lock"], ["npm run build", "npm run test"],
    ),
    "pnpm, whose test watches": (
        package(scripts={"test": "jest --watch", "test:ci": "jest"}) | {"pnpm-lock.yaml": ""},
        ["pnpm install --frozen-lockfile"], ["pnpm run test:ci"],
    ),
    "go and rust": (
        {"go.mod": "", "Cargo.toml": "", "Cargo.lock": ""},
        ["go mod download", "cargo fetch"], ["go test ./...", "cargo test --workspace --locked"],
    ),
    "make": (MAKE | package(scripts={"test": 'echo "Error: no test specified" && exit 1'}), [], ["make check"]),
    "broken manifests": ({"package.json": "[1", "pyproject.toml": "=", "setup.cfg": "x"}, [], []),
}  # fmt: skip


@pytest.fixture
def mac(mac):
    """A project that has no settings yet."""
    mac.git("rm", "--quiet", ".polaris.toml")
    push(mac, {})
    return mac


def steps(clone, files):
    found = settings_file.steps_for(CommitFiles(Repository(clone.path), clone.commit(files)))
    return found.setup, found.check


@pytest.mark.parametrize("kind", PROJECTS)
def test_each_kind_of_project_gets_its_commands(mac, monkeypatch, kind):
    monkeypatch.setattr(settings_file, "which", lambda name: None)
    files, setup, check = PROJECTS[kind]
    assert steps(mac, files) == (setup, check)


def test_uv_is_used_where_it_has_locked_the_project_and_is_installed(mac, monkeypatch):
    monkeypatch.setattr(settings_file, "which", lambda name: name)
    files = PROJECTS["a dependency group"][0] | {"uv.lock": 'name = "pytest"'}
    assert steps(mac, files) == (
        ["uv sync --frozen --no-default-groups --group=tests"],
        ["uv run --no-sync python -m pytest -q"],
    )


def test_init_writes_the_file_once_and_says_what_comes_next(mac, linux):
    push(mac, package(scripts={"test": "mocha"}))
    linux.git("pull", "--quiet")
    said = mac.text("init").stdout
    assert "counts only once it is on main" in said and "node_modules/; add that to .gitignore" in said
    file = mac.path / ".polaris.toml"
    assert tomllib.loads(file.read_text())["run"].keys() == {"agent", "setup", "check"}
    file.write_text("# Mine.\n")
    assert mac.run("init")["settings"] is None
    assert file.read_text() == "# Mine.\n"
    push(mac, {})
    assert linux.api().propose_settings() is None
    assert not (linux.path / ".polaris.toml").exists()


def test_a_project_with_no_tests_is_never_said_to_need_no_checks(mac):
    assert "found no tests" in mac.text("init").stdout
    assert mac.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_a_second_machine_lands_by_the_proposal_and_commits_nothing_that_setup_made(world, mac, linux, run, script):  # noqa: F811
    push(mac, TEST | {"pyproject.toml": BUILT, "src/shop/__init__.py": "PRICE = 1\n"})
    mac.run("init", "--unattended")
    push(mac, {})
    before = world.git("rev-parse", "main")
    honest, breaking = bare_task(mac), bare_task(mac)
    run(linux, honest, script("edit('README.md')"))
    run(linux, breaking, script("edit('src/shop/__init__.py', 'PRICE = 2')"), rounds=1)
    assert [linux.api().status(task).state for task in (honest, breaking)] == ["done", "parked"]
    assert world.git("diff", "--name-only", before, "main") == "README.md"
