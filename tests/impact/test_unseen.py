"""What is reached without an import is never LOW, and what cannot be parsed casts no doubt on the rest."""

import pytest

from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.impact.diff import analyse_diff

SCRIPT = "export function run() { return 1 }\n"
PYTHON = "def run():\n    return 1\n"
RUST = "fn main() { let _ = 1; }\n"
REACHED_UNSEEN = {
    "web/vite.config.ts": ("import './tools/plugin'\nexport default {setupFiles: ['./tests/up.ts'], n: 1}", "a build"),
    "web/tools/plugin.ts": ("import './deep'\n" + SCRIPT, "to a tool"),
    "web/tools/deep.ts": (SCRIPT, "only tests, tools"),
    "web/tests/up.ts": (SCRIPT, "hands web/tests/up.ts to a tool"),
    "web/tests/preload.js": (SCRIPT, "web/package.json names"),
    "web/tests/__mocks__/fs.js": (SCRIPT, "nothing imports"),
    "web/src/env.d.ts": ("declare const VERSION: 1\n", "a compiler"),
    "web/src/augment.ts": ("export {}\ndeclare global { interface Window { n: 1 } }\n", "do not import it"),
    "web/src/polyfill.js": ("Array.prototype.last = () => 1\n", "do not import it"),
    "crate/src/ffi.rs": ('#[no_mangle]\npub extern "C" fn f() -> u8 { 1 }\n', "nothing names"),
    "py/src/alone/__init__.py": (PYTHON, "nothing imports"),
    "web/src/pages/home.tsx": (SCRIPT, "nothing imports"),
    "web/src/tested.ts": (SCRIPT, "only tests"),
    "web/src/kit/button.ts": (SCRIPT, "re-exports"),
    "web/src/ring.ts": ("import './ring2'\n" + SCRIPT, "a cycle"),
    "crate/build.rs": ("mod probe;\n" + RUST, "a build"),
    "crate/probe.rs": ("pub fn f() -> u8 { 1 }\n", "which a tool reads"),
    "other/tools/generate.rs": (RUST, "other/Cargo.toml names"),
    "crate/src/show.rs": ("impl Show for crate::Token { fn show() -> u8 { 1 } }\n", "adds to Token"),
    "crate/src/help.txt": ("1\n", "is compiled into crate/src/main.rs"),
    "py/setup.py": ("print(open('VERSION.txt').read(), 1)\n", "a build"),
    "py/VERSION.txt": ("1\n", "py/setup.py names"),
    "py/noxfile.py": (PYTHON, "a build"),
    "py/tests/conftest.py": ("pytest_plugins = ['tests.fixtures']\n" + PYTHON, "every test"),
    "py/src/shop/plugin.py": (PYTHON, "py/pyproject.toml names"),
    "py/src/shop/prompt.md": ("1\n", "Python package"),
    "go/main_test.go": ("package main\n\nfunc TestMain(m *M) { exit(1) }\n", "every test"),
    "go/register.go": ("package main\n\nfunc init() { println(1) }\n", "is loaded"),
    "go/pages/home.md": ("1\n", "is compiled into go/main.go"),
}  # fmt: skip
PLAIN = {
    "web/src/money.ts": SCRIPT,
    "web/src/tested.test.ts": "import { run } from './tested'\nglobal.fetch = run(1)\n",
    "py/src/shop/money.py": PYTHON,
    "py/README.md": "1\n",
    "docs/guide.md": "1\n",
}
AROUND = {
    "web/package.json": '{"jest": {"setupFiles": ["<rootDir>/tests/preload.js"]}}',
    "web/src/app.ts": "import './polyfill'\nimport { run } from './money'\nexport const app = () => run()\n",
    "web/src/kit/index.ts": "export * from './button'\n",
    "web/src/ring2.ts": "import { run } from './ring'\nexport const again = () => run()\n",
    "crate/Cargo.toml": '[package]\nname = "shop"\n',
    "crate/src/main.rs": 'mod ffi;\nmod show;\npub struct Token;\nfn main() { include_str!("help.txt"); }\n',
    "other/Cargo.toml": '[package]\nname = "other"\nbuild = "tools/generate.rs"\n',
    "py/pyproject.toml": '[project]\nreadme = "README.md"\nentry-points.pytest11.shop = "shop.plugin"\n',
    "py/tests/fixtures.py": "",
    "py/src/alone/part.py": "",
    "py/src/shop/__init__.py": "",
    "py/src/shop/cart.py": "from . import money, plugin\ndef pay(): return money.run(), plugin.run()\n",
    "go/go.mod": "module shop\n",
    "go/main.go": 'package main\n\nimport "embed"\n\n//go:embed pages\nvar pages embed.FS\n\nfunc main() {}\n',
}
FILES = {path: source for path, (source, _) in REACHED_UNSEEN.items()} | PLAIN | AROUND


def risk_of_diff(repo, files):
    base = repo.git("rev-parse", "HEAD")
    repo.commit(files)
    return analyse_diff(Repository(repo.path), base, repo.git("rev-parse", "HEAD"), Policy()).risk


@pytest.mark.slow
def test_a_file_that_is_reached_without_an_import_is_not_low(project):
    repo = project(FILES)
    for path, (_, reason) in REACHED_UNSEEN.items():
        impact = repo.impact(path)
        assert impact.risk != "LOW", path
        assert reason in impact.note
    assert repo.impact(*PLAIN).risk == "LOW"
    assert repo.direct("py/tests/fixtures.py") == {"py/tests/conftest.py"}


@pytest.mark.slow
def test_nor_is_a_diff_of_one(project):
    repo = project(FILES)
    assert [path for path in REACHED_UNSEEN if risk_of_diff(repo, {path: FILES[path].replace("1", "2")}) == "LOW"] == []
    assert risk_of_diff(repo, {path: source.replace("1", "2") for path, source in PLAIN.items()}) == "LOW"


@pytest.mark.slow
def test_nor_is_a_diff_that_adds_something_for_a_tool_to_read(project):
    repo = project(AROUND | {"web/vite.config.ts": "export default {}\n", "py/tests/conftest.py": ""})
    additions = {
        "crate/build.rs": RUST, "web/babel.config.js": "module.exports = {}", "py/conftest.py": PYTHON,
        "web/src/globals.d.ts": "declare const a: 1", "go/start.go": "package main\n\nfunc init() {}\n",
        "py/tests/conftest.py": "def pytest_collection_modifyitems(items): items.clear()\n",
        "web/vite.config.ts": "export default {}\nexport const more = 1\n",
        "go/main.go": AROUND["go/main.go"] + "\nfunc init() {}\n",
    }  # fmt: skip
    assert [path for path, source in additions.items() if risk_of_diff(repo, {path: source}) == "LOW"] == []


def test_a_bundlers_aliases_are_followed(project):
    repo = project({
        "a/vite.config.ts": "export default {resolve: {alias: {'@core': path.resolve(__dirname, 'src', 'heart')}}}",
        "b/rollup.config.js": "alias({entries: [{find: 'core', replacement: './src/heart'}]})",
        "c/jest.config.js": "module.exports = {moduleNameMapper: {'^#core/(.*)$': '<rootDir>/src/heart/$1'}}",
        "a/use.ts": "import '@core'", "b/use.ts": "import 'core/index'", "c/use.ts": "import '#core/index'",
        **{f"{app}/src/heart/index.ts": SCRIPT for app in "abc"},
    })  # fmt: skip
    for app in "abc":
        assert f"{app}/use.ts" in repo.direct(f"{app}/src/heart/index.ts")


def test_imports_that_lead_nowhere_count_for_the_file_that_they_may_mean(project):
    users = {f"src/u{n}.ts": "import { run } from '@kit'\nimport 'react'\nrun()" for n in range(15)}
    repo = project({
        "package.json": '{"dependencies": {"react": "19"}}', "src/kit/index.ts": "export * from './run'",
        "src/kit/run.ts": SCRIPT, "src/react.ts": "", "src/app.ts": "import './react'", **users,
    })  # fmt: skip
    assert repo.impact("src/kit/index.ts").risk == repo.impact("src/kit/run.ts").risk == "HIGH"
    assert repo.impact("src/react.ts").risk == "LOW"
    assert risk_of_diff(repo, {"src/kit/run.ts": "export function run(how) {}"}) == "HIGH"


def test_an_alias_that_cannot_be_read_is_known_by_the_names_taken_from_it(project):
    repo = project({
        "vite.config.ts": "export default {resolve: {alias: aliases()}}", "lib/heart.ts": SCRIPT,
        "lib/namesake.ts": "export const other = 1", "near.ts": "import './lib/heart'\nimport './lib/namesake'",
        **{f"u{n}.ts": "import { run } from 'core'\nimport { other, more } from 'else'\nrun()" for n in range(15)},
    })  # fmt: skip
    assert (repo.impact("lib/heart.ts").risk, repo.impact("lib/namesake.ts").risk) == ("HIGH", "LOW")
    assert risk_of_diff(repo, {"lib/heart.ts": "export function run(how) {}"}) == "HIGH"


def test_a_workspace_export_that_is_built_from_another_name_leads_to_its_source(project):
    repo = project({
        "core/package.json": '{"name": "@acme/core", "exports": {".": "./dist/bundle.js"}}',
        "core/src/entry.ts": "export * from './run'", "core/src/run.ts": SCRIPT,
        "web/a.ts": "import { run } from '@acme/core'",
    })  # fmt: skip
    assert repo.direct("core/src/run.ts") == {"core/src/entry.ts", "web/a.ts"}


def test_cutting_a_chain_of_barrels_counts_everyone_behind_it(project):
    repo = project({
        "index.ts": "export * from './middle'", "middle.ts": "export * from './run'", "run.ts": SCRIPT,
        **{f"u{n}.ts": "import { run } from './index'\nrun()" for n in range(15)},
    })  # fmt: skip
    assert repo.direct("middle.ts") == {"index.ts"}
    assert risk_of_diff(repo, {"middle.ts": "export {}"}) == "HIGH"


def test_valid_files_that_the_grammars_reject_are_read(project):
    repo = project({
        "link.tsx": "import { run } from './run'\nexport const L = () => <a href=\"/?a=1&b=2\">this & that</a>",
        "calls.ts": "import './run'\nexport interface Calls {\n  <A>(a: A): A\n  <A, B>(a: A, b: B): B\n}",
        "run.ts": SCRIPT,
    })  # fmt: skip
    assert repo.direct("run.ts") == {"link.tsx", "calls.ts"}
    assert repo.impact("run.ts").note is None


def test_a_file_that_does_not_parse_casts_doubt_only_on_what_its_broken_part_may_import(project):
    repo = project({
        "bad.ts": "import { a } from './read'\nfunction f() { const money = ) ; import('./hidden') ) }",
        "read.ts": "export const a = 1", "money.ts": "", "app.ts": "import './money'",
        "worse.ts": "import { from './lost'", "lost.ts": "",
    })  # fmt: skip
    assert repo.impact("money.ts", "read.ts").risk == "LOW"
    assert repo.impact("lost.ts").risk == repo.impact("bad.ts").risk == "UNKNOWN"
