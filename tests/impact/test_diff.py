import pytest

from gitledger import InputError
from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.impact.diff import analyse_diff

AUTH = "def login(name):\n    return name\n\n\ndef logout(name):\n    return None\n"
SHOP = {
    "auth.py": AUTH,
    "cart.py": "from auth import logout\n\n\ndef leave():\n    logout('x')\n",
    **{f"page{n}.py": "from auth import login\n\n\ndef show():\n    login('x')\n" for n in range(15)},
    **{f"tests/test_{n}.py": "from auth import logout\n\n\ndef test_it():\n    logout('x')\n" for n in range(15)},
}


def changes(impact):
    return {str(change): (change.how, change.direct) for change in impact.changes}


@pytest.mark.parametrize(
    ("source", "risk", "expected"),
    [
        (AUTH.replace("None", "name"), "LOW", {"auth.py::logout": ("changed", 1)}),
        (AUTH.replace("return name", "return 1"), "HIGH", {"auth.py::login": ("changed", 15)}),
        (AUTH.replace("login(name", "login(name, key"), "HIGH", {"auth.py::login": ("signature", 15)}),
        ("@cache\n" + AUTH, "HIGH", {"auth.py::login": ("signature", 15)}),
        (AUTH.replace("login", "sign_in"), "HIGH", {"auth.py::login": ("removed", 15)}),
        (AUTH + "\n\ndef login(name):\n    pass\n", "HIGH", {"auth.py::login": ("signature", 15)}),
        (AUTH + "\ndel login\n", "HIGH", {"auth.py": ("changed", 16)}),
        (AUTH + "\n\ndef reset():\n    login('x')\n", "LOW", {}),
        ('"""Who is who."""\nimport os  # soon\n' + AUTH.replace("(name)", "( name )"), "LOW", {}),
        ("\ufeff" + AUTH.replace("\n", "\r\n"), "LOW", {}),
    ],
    ids=["quiet", "body", "signature", "decorator", "renamed", "redefined", "deleted", "new", "layout", "saved"],
)
def test_a_diff_starts_from_the_definitions_that_it_changes(project, source, risk, expected):
    impact = project(SHOP).diff({"auth.py": source})
    assert (impact.risk, changes(impact)) == (risk, expected)


@pytest.mark.parametrize(
    "files",
    [
        {"auth.py": None},
        {"auth.py": None, "accounts.py": AUTH},
        {"auth.py": AUTH + "def broken(:\n"},
        {"auth/__init__.py": "x = 1\n"},
        {"auth.py": "from other import login\n" + AUTH[AUTH.index("def logout") :], "other.py": "login = None\n"},
    ],
    ids=["removed", "moved", "broken", "shadowed", "replaced by an import"],
)
def test_a_much_used_function_cannot_be_taken_away_quietly(project, files):
    assert project(SHOP).diff(files).risk in ("HIGH", "CRITICAL")


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("lib.ts", "export function login() {}", "function login() {}"),
        ("lib.ts", "function login() {}\nexport { login }", "function login() {}\nexport {}"),
        ("lib.ts", "const a = 1, b = 2\nexport { a as login }", "const a = 1, b = 2\nexport { b as login }"),
        ("lib.ts", "export * from './real'", "export {}"),
        ("lib.ts", "export { login } from './real'", "export { other as login } from './real'"),
        ("lib.js", "function login() {}\nmodule.exports = { login }", "function login() {}\nmodule.exports = {}"),
    ],
)
def test_withdrawing_an_export_reaches_those_who_took_it(project, path, before, after):
    users = {f"page{n}.ts": "import { login } from './lib'\nexport const show = () => login()" for n in range(15)}
    made = project({path: before, "real.ts": "export function login() {}\nexport function other() {}", **users})
    assert made.diff({path: after}).risk in ("HIGH", "CRITICAL")


def test_a_new_override_reaches_those_who_call_the_inherited_method(project):
    made = project({
        "base.py": "class Store:\n    def save(self):\n        pass\n",
        "disk.py": "from base import Store\n\n\nclass Disk(Store):\n    kind = 1\n",
        "app.py": "from disk import Disk\n\n\ndef run():\n    Disk().save()\n",
    })  # fmt: skip
    heir = "from base import Store\n\n\nclass Disk(Store):\n    kind = 1\n\n    def save(self):\n        pass\n"
    (change,) = made.diff({"disk.py": heir}).changes
    assert (change.name, change.how, change.users) == ("Disk.save", "added", ("app.py::run",))


def test_a_constructor_is_used_through_heirs_but_not_through_classes_that_only_hold_one(project):
    base = "class Store:\n    def __init__(self):\n        pass\n"
    made = project({
        "base.py": base,
        "kinds.py": "from base import Store as S\n\nclass Disk(\n    S,\n): ...\n\nclass Shop:\n    store: S\n",
        "app.py": "from kinds import Disk, Shop\n\ndef save():\n    Disk()\n\ndef sell():\n    Shop()\n",
    })  # fmt: skip
    (change,) = made.diff({"base.py": base.replace("self", "self, size")}).changes
    assert change.users == ("app.py::save", "kinds.py::Disk", "kinds.py::Shop")


def test_a_rust_constructor_is_not_every_types(project):
    source = "pub struct A;\nimpl A { pub fn new() -> A { A } }\nfn a() { A::new(); }\nfn b() { Vec::new(); }\n"
    (change,) = project({"lib.rs": source}).diff({"lib.rs": source.replace("fn new(", "fn new(n: u8")}).changes
    assert change.users == ("lib.rs::a",)


@pytest.mark.parametrize(
    ("before", "files"),
    [
        ({"conf.yml": "a: 1"}, {"conf.yml": "a: 2"}),
        ({}, {"deploy.sh": "rm -r build"}),
        ({}, {"new.py": "def f(:\n"}),
        ({"plugin.py": "def hook():\n    pass\n"}, {"plugin.py": "def hook():\n    return 1\n"}),
        ({"Cargo.toml": '[package]\nname = "a"\n'}, {"build.rs": "fn main() {}"}),
        ({"vite.config.ts": "export default {}"}, {"vite.config.ts": "export default { base: 1 }"}),
        ({"tests/conftest.py": "x = 1\n"}, {"tests/conftest.py": "x = 2\n"}),
        ({"tests/test_a.py": "x = 1\n"}, {"tests/test_a.py": None}),
        ({"app/__init__.py": "", "app/prompt.md": "a"}, {"app/prompt.md": "b"}),
        ({"a.ts": "import logo from './logo.svg'", "logo.svg": "a"}, {"logo.svg": "b"}),
    ],
)
def test_what_cannot_be_analysed_is_never_low(project, before, files):
    impact = project({"README.md": "", **before}).diff(files)
    assert impact.risk == "MEDIUM"
    assert next(iter(files)) in impact.notes[0]


def test_prose_tests_and_new_code_are_low(project):
    files = {"README.md": "Hello", "tests/test_0.py": "x = 1\n", "new.py": "from auth import login\n"}
    impact = project(SHOP | {"README.md": ""}).diff(files)
    assert (impact.risk, impact.symbols, impact.notes) == ("LOW", 0, ())


@pytest.mark.parametrize(
    ("path", "source", "user"),
    [
        ("src/money.ts", "export function price(a: number) {}", "import { price } from '#shop/money'\nprice(1)"),
        ("globals.d.ts", "declare function price(a: number): void", "export const total = () => price(1)"),
    ],
    ids=["alias", "global"],
)
def test_users_that_no_import_leads_to_are_counted(project, path, source, user):
    made = project({path: source, **{f"src/page{n}.ts": user for n in range(15)}})
    assert made.diff({path: source.replace("number", "string")}).risk == "HIGH"


def test_source_with_no_grammar_is_estimated_and_says_so(project):
    users = {f"Page{n}.kt": "fun show() = priceOf(1)" for n in range(15)}
    made = project({"Money.kt": "fun priceOf(a: Int) = a\nfun rare() = 1\n", **users})
    quiet = made.diff({"Money.kt": "fun priceOf(a: Int) = a\nfun rare() = 2\n"})
    assert (quiet.risk, quiet.estimated, changes(quiet)) == ("MEDIUM", True, {"Money.kt": ("estimated", 0)})
    wide = made.diff({"Money.kt": "fun rare() = 2\n"})
    assert (wide.risk, wide.direct) == ("HIGH", 15)
    assert "estimated" in wide.recorded().note


@pytest.mark.parametrize("mode", ["160000", "120000"], ids=["submodule", "link"])
def test_code_from_outside_the_repository_needs_a_person(project, mode):
    made = project({"target": "../../etc"})
    base = made.git("rev-parse", "HEAD")
    made.git("update-index", "--add", "--cacheinfo", mode, base if mode == "160000" else blob(made), "lib")
    made.git("commit", "--quiet", "-m", "Point elsewhere")
    assert analyse_diff(Repository(made.path), base, made.git("rev-parse", "HEAD"), Policy()).risk == "HIGH"


def blob(made):
    return made.git("rev-parse", "HEAD:target")


def test_users_are_counted_on_the_base_as_it_is_now(project):
    made = project({"auth.py": AUTH})
    fork = made.git("rev-parse", "HEAD")
    made.commit(SHOP)
    base = made.git("rev-parse", "HEAD")
    made.git("checkout", "--quiet", fork)
    made.commit({"auth.py": AUTH.replace("login", "sign_in")})
    impact = analyse_diff(Repository(made.path), base, made.git("rev-parse", "HEAD"), Policy())
    assert changes(impact) == {"auth.py::login": ("removed", 15)}


def test_the_command_shows_definitions_and_users_and_heeds_floors(mac):
    mac.commit({"lib.py": AUTH, "use.py": SHOP["cart.py"].replace("auth", "lib")})
    mac.commit({"lib.py": AUTH.replace("logout(name", "logout(")})
    impact = mac.run("impact", "--diff", "HEAD~", "HEAD")["impact"]
    assert (impact["risk"], impact["direct"], impact["symbols"]) == ("LOW", 1, 1)
    assert impact["changes"] == [
        {"path": "lib.py", "name": "logout", "how": "signature", "direct": 1, "users": ["use.py::leave"]}
    ]
    mac.run("policy", "set", "risk_floors", "lib.py=HIGH")
    assert mac.api().impact_diff("HEAD~", "HEAD").risk == "HIGH"
    with pytest.raises(InputError, match="'--all' names no commit"):
        mac.api().impact_diff("--all", "HEAD")


def test_removing_many_test_files_is_dangerous_and_moving_them_is_not(project):
    suite = {f"tests/test_{number}.py": f"assert {number}\n" for number in range(10)}
    moved = {path.replace("/", "/unit/"): text for path, text in suite.items()}
    made = project(suite)

    assert made.diff(dict.fromkeys(suite) | moved).risk == "MEDIUM"
    assert made.diff(dict.fromkeys(moved)).risk == "HIGH"
