import pytest

SHOP = {
    "auth.py": """\
def login(): ...
def logout(): ...
def again():
    login()
class Session:
    def __init__(self): ...
    def close(self): ...
def connect():
    return Session()
""",
    "views.py": """\
from auth import login as enter, logout
def home():
    return f"{enter()}"
def leave():
    "Not enter."
    logout()  # nor enter
""",
    "routes.py": "import views\nROUTES = [views.home]\ndef other(): views.leave()",
    "server.py": "from routes import ROUTES\ndef serve(): return ROUTES",
    "main.py": "from server import serve\nserve()",
    "pool.py": "from auth import connect\ndef take(): return connect()",
    "job.py": "from pool import take\ndef work(): take().close()",
    "files.py": "def login(): ...\ndef done(file): login(); file.close()",
}


def test_a_symbol_reaches_the_definitions_that_use_it_to_depth_three(project):
    impact = project(SHOP).impact(symbols=["auth.py::login"])
    assert impact.dependants == ("auth.py::again", "views.py::home", "routes.py::ROUTES", "server.py::serve")
    assert (impact.direct, impact.symbols, impact.targets) == (2, 4, ("auth.py::login",))


def test_a_method_is_found_on_a_value_that_came_through_another_file(project):
    repo = project(SHOP)
    assert repo.callers("Session.close") == repo.callers("auth.py::close") == {"job.py::work"}
    assert repo.callers("Session.__init__") == {"auth.py::connect"}
    assert repo.callers("serve") == {"main.py"}


def test_a_bare_name_means_the_one_in_the_tasks_files(project):
    repo = project(SHOP)
    assert repo.direct("files.py", symbols=["login"]) == {"files.py::done"}
    assert repo.callers(".\\Files.py::login()") == {"files.py::done"}


@pytest.mark.parametrize(
    ("symbol", "cause"),
    [
        ("login", "login is ambiguous: auth.py::login, files.py::login"),
        ("nothing", "no definition of nothing was found"),
        ("", "no definition of"),
        ("views.py::login", "no definition of views.py::login"),
        ("gone.py::login", "gone.py is no file"),
        ("a.lua::login", "a.lua is not Python"),
    ],
)
def test_a_symbol_that_is_not_exactly_one_definition_is_unknown(project, symbol, cause):
    impact = project(SHOP | {"a.lua": "def login; end"}).impact(symbols=["logout", symbol])
    assert impact.risk == "UNKNOWN"
    assert cause in impact.note


def test_javascript_symbols_are_followed_through_default_and_commonjs_exports(project):
    repo = project({
        "a.ts": "export default function login() {}\nconst hidden = () => 1\nexport { hidden as shown }",
        "b.ts": "import enter, { shown } from './a'\nexport const f = () => enter()\nclass K { m() { shown() } }",
        "c.js": "function pay() {}\nexports.refund = () => {}\nmodule.exports = { settle: pay }",
        "d.js": "const c = require('./c')\nfunction g() { c.settle() }\nfunction h() { require('./c').refund() }",
    })  # fmt: skip
    assert repo.callers("login") == {"b.ts::f"}
    assert repo.callers("hidden") == {"b.ts::K.m"}
    assert repo.callers("pay") == {"d.js::g"}
    assert repo.callers("refund") == {"d.js::h"}
