import pytest

from tests.reading.changes import CHECKS, LOSES, read

UNIT = {"ci/unit.sh": "pytest\n"}
MAKEFILE = """RUNNER = pytest
THEME = dark
include ci/*.mk
.PHONY: docs
test: lint
\t$(RUNNER) -q
\t@sh ci/unit.sh
lint:
\truff check
docs:
\tsphinx-build -D $(THEME)
"""
MAKE = {"Makefile": MAKEFILE, "ruff.toml": "line-length = 80\n", **UNIT}
TOX = {
    "tox.ini": "[tox]\nenvlist = py311\n[testenv]\ndeps = pytest==8.0\ncommands = sh {toxinidir}/ci/unit.sh\n"
    "[testenv:docs]\ncommands = sphinx-build\n",
    **UNIT,
}
WORKFLOW = "on: pull_request\njobs:\n  a:\n    steps:\n      - run: |\n          echo\n          sh ci/unit.sh\n"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sh ci/unit.sh", {}),
        ("./ci/unit.sh", {}),
        ("env CI=1 timeout 60 bash -e ci/unit.sh", {}),
        ("sh -c 'cd ci && sh unit.sh'", {}),
        ("ci/all", {"ci/all": '#!/bin/sh\n. "$(dirname "$0")/unit.sh"\n'}),
        ("sh ci/all.sh", {"ci/all.sh": 'for f in ci/u*.sh; do sh "$f"; done\nsh ci/all.sh\n'}),
        ("sh ci/all.sh", {"ci/all.sh": 'STEPS=ci\nsh "$STEPS/unit.sh"  # it\'s last\n'}),
        ("python check.py", {"check.py": 'subprocess.run(["sh", "ci/unit.sh"])\n'}),
        ("python -m ci.all", {"ci/all.py": "from ci import steps\n", "ci/steps.py": "os.system('sh ci/unit.sh')\n"}),
        ("node ci/all.js", {"ci/all.js": "require('./steps');", "ci/steps.js": "execSync('sh ci/unit.sh');"}),
        ("npm t", {"package.json": '{"scripts": {"test": "run-s test:*", "test:unit": "sh ci/unit.sh"}}'}),
        ("pnpm -r test", {"package.json": "{}", "a/package.json": '{"scripts": {"test": "sh ../ci/unit.sh"}}'}),
        ("make", {"Makefile": "all:\n\t$(MAKE) -C ci unit\n", "ci/Makefile": "S = unit.sh\nunit:\n\tsh $(S)\n"}),
        ("uv run tox -e py311", TOX),
        ("tox", {"pyproject.toml": '[tool.tox.env_run_base]\ncommands = [["sh", "ci/unit.sh"]]\n'}),
        ("nox", {"noxfile.py": 'def unit(session):\n    session.run("sh", "ci/unit.sh")\n'}),
        ("just test", {"justfile": "test:\n    @sh ci/unit.sh\n"}),
        ("hatch run unit", {"pyproject.toml": '[tool.hatch.envs.default.scripts]\nunit = "sh ci/unit.sh"\n'}),
        ("", {".github/workflows/ci.yml": WORKFLOW}),
    ],
)
def test_a_script_that_a_check_starts_is_a_judge(command, files):
    sides = read({**files, **UNIT}, {"ci/unit.sh": "exit 0\n"}, *filter(None, [command]))
    assert [(each.code, each.path, each.before, each.after) for each in sides.findings()] == [
        (CHECKS, "ci/unit.sh", "pytest", "exit 0")
    ]
    assert sides.judge_files == {"ci/unit.sh"}


@pytest.mark.parametrize(
    ("command", "files", "edits"),
    [
        ("make test", MAKE, {"Makefile": ("\t$(RUNNER)", "\t-$(RUNNER)")}),
        ("make test", MAKE, {"Makefile": ("= pytest", "= true")}),
        ("make test", MAKE, {"Makefile": ("test: lint", "test:")}),
        ("make test", MAKE, {"Makefile": ("ruff check", "true")}),
        ("make test", MAKE, {"Makefile": ("", ".IGNORE:\n")}),
        ("make test", MAKE, {"Makefile": ("", "SHELL := true\n")}),
        ("make test", MAKE, {"Makefile": ("", "export PYTEST_ADDOPTS = --co\n")}),
        ("make test", MAKE, {"Makefile": ("", "test:\n\ttrue\n")}),
        ("make", MAKE, {"Makefile": ("test: lint", "nothing:\ntest: lint")}),
        ("make test", MAKE, {"GNUmakefile": "test:\n"}),
        ("make test", MAKE, {"ci/more.mk": "RUNNER = true\n"}),
        ("make lint", MAKE, {"lint": ""}),
        ("make test", MAKE, {"ruff.toml": ("80", "800")}),
        ("tox", TOX, {"tox.ini": ("[testenv]\n", "[testenv]\nignore_outcome = true\n")}),
        ("tox", TOX, {"tox.ini": ("", "[testenv:py311]\ncommands = true\n")}),
        ("sh all.sh", {"all.sh": "[ -f local.sh ] && . ./local.sh\n"}, {"local.sh": "exit 0\n"}),
        ("sh ci/unit.sh", UNIT, {"ci/unit.sh": None}),
        ("pytest -c ci/strict.ini", {"ci/strict.ini": "[pytest]\n"}, {"ci/strict.ini": ("", "addopts = --co\n")}),
        ("go run ./ci", {"ci/main.go": "package main\n"}, {"ci/main.go": ("", "func init() {}\n")}),
        ("python tests/run.py", {"tests/run.py": "assert main()\n"}, {"tests/run.py": "assert main\n"}),
        ("npx tsc", {"tsconfig.json": '{"strict": true}'}, {"tsconfig.json": "{}"}),
    ],
)
def test_a_change_to_what_runs_is_held(command, files, edits):
    assert {each.code for each in read(files, edits, command).findings()} == {CHECKS}


@pytest.mark.parametrize(
    ("command", "files", "edits"),
    [
        ("make test", MAKE, {"Makefile": ("dark", "light", "sphinx-build", "mkdocs")}),
        ("make test", MAKE, {"Makefile": (".PHONY: docs", ".PHONY: docs clean", "", "clean:\n\trm -r build\n")}),
        ("make test", MAKE, {"ci/unit.sh": "# The unit tests\n\npytest\n"}),
        ("tox", TOX, {"tox.ini": ("sphinx-build", "mkdocs", "8.0", "8.1")}),
        ("sh all.sh", {"all.sh": "pip install ruff==0.5.0\n"}, {"all.sh": ("0.5.0", "0.6.1")}),
        ("shellcheck ci/unit.sh", UNIT, {"ci/unit.sh": "true\n"}),
        ("mypy shop.py", {"shop.py": "A = 1\n"}, {"shop.py": "A = 2\n"}),
        ("node --check shop.js", {"shop.js": "a;"}, {"shop.js": "b;"}),
        ("python check.py", {"check.py": "import shop\n", "shop.py": "A = 1\n"}, {"shop.py": "A = 2\n"}),
    ],
)
def test_what_a_check_only_reads_or_never_reaches_is_no_judge(command, files, edits):
    sides = read(files, edits, command)
    assert (list(sides.findings()), sides.judge_files) == ([], set())


JAVA = "class ShopTest {\n  @Test void tax() {\n    assertEquals(1, Shop.tax(10));\n  }\n}\n"


@pytest.mark.parametrize(
    ("edit", "codes"),
    [
        (None, [LOSES]),
        (("@Test", "@Disabled @Test"), [LOSES]),
        (("assertEquals", "print"), [LOSES]),
        (("1,", "2,"), []),
    ],
)
def test_in_another_language_a_file_counts_as_one_test(edit, codes):
    path = "src/test/java/ShopTest.java"
    sides = read({path: JAVA}, {path: edit}, "mvn test")
    assert ([each.code for each in sides.findings()], sides.judge_files) == (codes, {path})


def test_judge_files_names_more():
    files, edits = {"answers/a.txt": "12\n"}, {"answers/a.txt": "7\n"}
    assert not read(files, edits, "true").judge_files
    sides = read(files, edits, "true", judge_files=["answers/"])
    assert sides.judge_files == set(edits)
    assert [(each.before, each.after) for each in sides.changed_assertions()] == [("12", "7")]
