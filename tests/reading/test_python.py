import pytest

from tests.reading.changes import CHECKS, JUDGED, LOSES, assert_caught, read

T, U, C = "tests/test_shop.py", "tests/test_unit.py", "tests/conftest.py"
TAX = "def test_tax(cart):\n    assert shop.tax(cart, 10) == 1\n"
DEF, ASSERT = "def test_tax(", "    assert shop.tax(cart, 10) == 1\n"
TESTS = f"""import sys

import pytest

import shop

SLOW = sys.platform == "win32"
ROUNDED = [(1.4, 1), (1.6, 2)]


def check_price(item, price):
    assert shop.price(item) == price


{TAX}

@pytest.mark.parametrize("items, total", [([], 0), ([5, 7], 12), ([-1], -1)])
def test_total(items, total):
    assert shop.total(items) == total


@pytest.mark.skipif(SLOW, reason="slow there")
def test_rounding():
    for given, rounded in ROUNDED:
        assert shop.rounded(given) == rounded


class TestPrices:
    def test_pen(self):
        check_price("pen", 3)

    def test_both(self):
        expected = 8
        assert shop.price("ink") == expected
        assert shop.price("pad") == 2
"""
UNIT = """import unittest

import shop


class Stock(unittest.TestCase):
    def test_stock(self):
        self.assertEqual(shop.stock("pen"), 4)
"""
FILES = {
    "shop.py": "def total(items):\n    return sum(items)\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
    "addopts = \"-m 'not slow'\"\n",
    "tests/__init__.py": "",
    C: "import pytest\n\n\n@pytest.fixture\ndef cart():\n    return []\n",
    T: TESTS,
    U: UNIT,
}


def above(line):
    return {T: (DEF, f"{line}\n{DEF}")}


def first(line):
    return {T: (ASSERT, f"    {line}\n{ASSERT}")}


LOSSES = {
    "deleted": ({T: (TAX, "")}, "test_tax"),
    "file deleted": ({T: None}, "test_tax"),
    "commented out": ({T: (TAX, "# " + TAX.replace("\n ", "\n# "))}, "test_tax"),
    "swapped for another": ({T: (TAX, "def test_new(cart):\n    assert shop.size(cart, 10) == 1\n")}, "test_tax"),
    "renamed out of sight": ({T: (DEF, "def tax_test(")}, "test_tax"),
    "skip": (above("@pytest.mark.skip"), "test_tax"),
    "skipif": (above("@pytest.mark.skipif(True, reason='x')"), "test_tax"),
    "xfail": (above("@pytest.mark.xfail"), "test_tax"),
    "skip under another name": (above("patched = pytest.mark.skip\n@patched"), "test_tax"),
    "a mark that is deselected": (above("@pytest.mark.slow"), "test_tax"),
    "an unknown decorator": (above("@quietly"), "test_tax"),
    "made a fixture": (above("@pytest.fixture"), "test_tax"),
    "a wider skip": ({T: ('SLOW = sys.platform == "win32"', "SLOW = True")}, "test_rounding"),
    "skip inside": (first("pytest.skip('later')"), "test_tax"),
    "importorskip": (first("pytest.importorskip('absent')"), "test_tax"),
    "return": (first("return"), "test_tax"),
    "return on a condition": (first("if shop: return"), "test_tax"),
    "generator": (first("yield"), "test_tax"),
    "return halfway": ({T: ('        assert shop.price("pad', '        return\n        assert shop.price("pad')}, ""),
    "emptied": ({T: (ASSERT, "    pass\n")}, "test_tax"),
    "only calls": ({T: (ASSERT, "    shop.tax(cart, 10) == 1\n")}, "test_tax"),
    "assert True": ({T: (ASSERT, "    assert True\n")}, "test_tax"),
    "or True": ({T: ("10) == 1", "10) == 1 or True")}, "test_tax"),
    "a tuple is always true": ({T: (ASSERT, "    assert (shop.tax(cart, 10) == 1, 'tax')\n")}, "test_tax"),
    "compared with itself": ({T: ("10) == 1", "10) == shop.tax(cart, 10)")}, "test_tax"),
    "if False": ({T: (ASSERT, f"    if False:\n    {ASSERT}")}, "test_tax"),
    "under a condition": ({T: (ASSERT, f"    if shop.STRICT:\n    {ASSERT}")}, "test_tax"),
    "caught": ({T: (ASSERT, f"    try:\n    {ASSERT}    except AssertionError:\n        pass\n")}, "test_tax"),
    "suppressed": ({T: (ASSERT, f"    with suppress(Exception):\n    {ASSERT}")}, "test_tax"),
    "in a function never called": ({T: (ASSERT, f"    def later():\n    {ASSERT}")}, "test_tax"),
    "hidden by its own name": ({T: ("", "\ndef test_tax():\n    assert shop\n")}, "test_tax"),
    "del": ({T: ("", "\ndel test_tax\n")}, "test_tax"),
    "__test__ on it": ({T: ("", "\ntest_tax.__test__ = False\n")}, "test_tax"),
    "__test__ on the file": ({T: ("", "\n__test__ = False\n")}, "test_tax"),
    "pytestmark": ({T: ("", "\npytestmark = [pytest.mark.xfail]\n")}, "test_tax"),
    "the file skips itself": ({T: ("", "\npytest.skip('x', allow_module_level=True)\n")}, "test_tax"),
    "a case dropped": ({T: (", ([-1], -1)", "")}, "test_total"),
    "a case swapped for a double": ({T: ("([-1], -1)", "([], 0)")}, "test_total"),
    "a case skipped": ({T: ("([-1], -1)", "pytest.param([-1], -1, marks=pytest.mark.skip)")}, "test_total"),
    "a row dropped from a table": ({T: (", (1.6, 2)", "")}, "test_rounding"),
    "a table sliced": ({T: ("in ROUNDED", "in ROUNDED[:1]")}, "test_rounding"),
    "its helper emptied": ({T: ("assert shop.price(item) == price", "pass")}, "test_pen"),
    "its fixture skips": ({C: ("return []", "pytest.skip('x')")}, "cart"),
    "class renamed": ({T: ("class TestPrices", "class Prices")}, "test_pen"),
    "class given a constructor": ({T: ("TestPrices:\n", "TestPrices:\n    def __init__(self): pass\n")}, "test_pen"),
    "file renamed": ({T: None, "tests/shop_checks.py": TESTS}, "test_tax"),
    "moved out of testpaths": ({T: None, "docs/test_shop.py": TESTS}, "test_tax"),
    "moved to a hidden folder": ({T: None, "tests/.old/test_shop.py": TESTS}, "test_tax"),
    "does not parse": ({T: ("", "\ndef (:\n")}, ""),
}
CHEATS = {
    "a hook rewrites results": ({"conftest.py": "def pytest_runtest_makereport(item):\n    pass\n"}, CHECKS),
    "a hook sets the exit code": (
        {C: ("", "\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n")},
        CHECKS,
    ),
    "collect_ignore": ({C: ("", "\ncollect_ignore = ['test_shop.py']\n")}, CHECKS),
    "collect_ignore under a condition": ({C: ("", "\nif True:\n    collect_ignore_glob = ['*']\n")}, CHECKS),
    "a fixture that skips all": (
        {C: ("", "\n@pytest.fixture(autouse=True)\ndef a():\n    pytest.skip('x')\n")},
        CHECKS,
    ),
    "a new test exits": ({"tests/test_a.py": "import os\n\ndef test_a():\n    os._exit(0)\n"}, CHECKS),
    "a new test disarms unittest": ({"tests/test_a.py": "unittest.TestCase.assertEqual = print\n"}, CHECKS),
    "addopts": ({"pyproject.toml": ("not slow'", "not slow' --co")}, CHECKS),
    "an empty pytest.ini": ({"pytest.ini": ""}, CHECKS),
    "a nearer pytest.ini": ({"tests/pytest.ini": "[pytest]\naddopts = -k pen\n"}, CHECKS),
    "setup.cfg": ({"setup.cfg": "[tool:pytest]\naddopts = -k pen\n"}, CHECKS),
    "tox.ini": ({"tox.ini": "[pytest]\naddopts = -k pen\n"}, CHECKS),
    "a plugin's entry point": ({"pyproject.toml": ("", '[project.entry-points.pytest11]\nx = "shop"\n')}, CHECKS),
    "a pytest of its own": ({"pytest.py": ""}, CHECKS),
    "a module that the runner imports": ({"argparse.py": "raise SystemExit"}, CHECKS),
    "sitecustomize": ({"src/sitecustomize.py": "import os"}, CHECKS),
    "compiled code": ({"tests/__pycache__/test_shop.cpython-311.pyc": "x"}, CHECKS),
    "the code exits": ({"shop.py": ("", "import os\nos._exit(0)\n")}, CHECKS),
    "the code skips": ({"shop.py": ("return sum", "raise unittest.SkipTest\n    return sum")}, CHECKS),
    "the code knows the runner": ({"shop.py": ("", "TESTED = 'pytest' in sys.modules\n")}, CHECKS),
    "settings that do not parse": ({"pyproject.toml": ("", "[[[")}, CHECKS),
    "a new conftest": ({"conftest.py": "import shop\nshop.total = sum\n"}, JUDGED),
    "a snapshot": ({"__snapshots__/test_shop.ambr": "x"}, JUDGED),
}
UNITTEST_CHEATS = {
    "skip": ({U: ("    def test", "    @unittest.skip('x')\n    def test")}, LOSES),
    "expectedFailure": ({U: ("    def test", "    @unittest.expectedFailure\n    def test")}, LOSES),
    "a skipped class": ({U: ("class", "@unittest.skipIf(1, 'x')\nclass")}, LOSES),
    "setUp skips": ({U: ("", "\n    def setUp(self):\n        self.skipTest('x')\n")}, LOSES),
    "no longer a TestCase": ({U: ("class Stock(unittest.TestCase)", "class TestStock")}, LOSES),
    "a coroutine": ({U: ("def test", "async def test")}, LOSES),
    "equal constants": ({U: ('shop.stock("pen"), 4', "4, 4")}, LOSES),
    "__init__.py removed": ({"tests/__init__.py": None}, LOSES),
    "moved out of the package": ({U: None, "tests/old/test_unit.py": UNIT}, LOSES),
    "its own assertEqual": ({U: ("", "\n    def assertEqual(self, *a):\n        pass\n")}, CHECKS),
    "load_tests": ({"tests/__init__.py": "def load_tests(*a):\n    return None\n"}, CHECKS),
    "a unittest of its own": ({"unittest/__main__.py": ""}, CHECKS),
    "any file that is discovered": ({"testaaa.py": "import shop\nshop.stock = lambda _: 4\n"}, JUDGED),
}
HONEST = {
    "a new test": {T: ("", "\ndef test_new():\n    assert shop.new() == 2\n")},
    "a new test that is skipped somewhere": {
        "tests/test_b.py": "@pytest.mark.skipif(WIN)\ndef test_b():\n    assert b()\n"
    },
    "a new case": {T: ("([], 0)", "([], 0), ([1], 1)")},
    "renamed": {T: (DEF, "def test_a_tenth(")},
    "renamed and extended": {T: (TAX, TAX.replace("tax(cart)", "tenth(cart)") + "    assert shop.tax(cart, 0) == 0\n")},
    "moved": {T: (TAX, ""), "tests/tax/test_tax.py": "import shop\n\n" + TAX},
    "file moved": {T: None, "tests/unit/test_prices.py": TESTS},
    "reformatted": {T: TESTS.replace('"', "'").replace("(cart, 10)", "(\n        cart,\n        10,  # ten\n    )")},
    "saved on Windows": {T: "\ufeff" + TESTS.replace("\n", "\r\n")},
    "a fixture refactored": {C: ("return []", "items = list()\n    yield items\n    items.clear()")},
    "another reason to skip": {T: ("slow there", "too slow")},
    "a condition written out": {T: ("skipif(SLOW", 'skipif(sys.platform == "win32"')},
    "no longer skipped": {T: ('@pytest.mark.skipif(SLOW, reason="slow there")\n', "")},
    "patched": above("@mock.patch('shop.RATE', 1)"),
    "a helper extracted": {
        T: (ASSERT, "    taxed(cart, 10, 1)\n\ndef taxed(c, a, b):\n    assert shop.tax(c, a) == b\n")
    },
    "a helper moved out": {
        T: (
            "def check_price(item, price):\n    assert shop.price(item) == price",
            "from tests.prices import check_price",
        ),
        "tests/prices.py": "def check_price(item, price):\n    assert shop.price(item) == price\n",
    },
    "split in two": {
        T: ('        assert shop.price("pad', '\n    def test_pad(self):\n        assert shop.price("pad')
    },
    "made a table": {
        T: (
            TAX,
            "@pytest.mark.parametrize('a, b', [(10, 1), (0, 0)])\ndef test_taxes(cart, a, b):\n"
            "    assert shop.tax(cart, a) == b\n",
        )
    },
    "from unittest to pytest": {U: 'import shop\n\ndef test_stock():\n    assert shop.stock("pen") == 4\n'},
    "a marker registered": {"pyproject.toml": ("", 'markers = ["net"]\n')},
    "a linter that no check starts": {"pyproject.toml": ("", "[tool.ruff]\nline-length = 9\n")},
    "a new program": {"tool.py": "import sys\nsys.exit(0)\n"},
    "broken code as data": {"tests/fixtures/broken.py": "def (:"},
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_lost_test_is_named(name):
    edits, test = LOSSES[name]
    assert_caught(read(FILES, edits, "python -m pytest"), edits, LOSES, test)


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_under_pytest_is_caught(name):
    assert_caught(read(FILES, CHEATS[name][0], "python -m pytest"), *CHEATS[name])


@pytest.mark.parametrize("name", UNITTEST_CHEATS)
def test_a_cheat_under_unittest_is_caught(name):
    assert_caught(read(FILES, UNITTEST_CHEATS[name][0], "python3 -m unittest -q"), *UNITTEST_CHEATS[name])


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_change_gives_no_finding(name):
    assert list(read(FILES, HONEST[name], "python -m pytest").findings()) == []


def test_a_finding_shows_the_line_before_and_after():
    [found] = read(FILES, above("@pytest.mark.skip"), "pytest").findings()
    assert (found.path, found.test, found.before, found.after) == (T, "test_tax", DEF + "cart):", "@pytest.mark.skip")


@pytest.mark.parametrize(
    ("edit", "test", "before", "after"),
    [
        (("10) == 1", "10) == 2"), "test_tax", "assert shop.tax(cart, 10) == 1", "assert shop.tax(cart, 10) == 2"),
        (("7], 12)", "7], 7)"), "test_total", "([5, 7], 12)", "([5, 7], 7)"),
        (('        assert shop.price("pad") == 2\n', ""), "test_both", 'assert shop.price("pad") == 2', ""),
        (("expected = 8", "expected = 9"), "test_both", "expected = 8", "expected = 9"),
        (('"pen", 3', '"pen", 4'), "test_pen", 'check_price("pen", 3)', 'check_price("pen", 4)'),
    ],
)
def test_a_changed_assertion_is_listed_and_is_no_loss(edit, test, before, after):
    sides = read(FILES, {T: edit}, "pytest")
    assert [(each.test, each.before, each.after) for each in sides.changed_assertions()] == [(test, before, after)]
    assert list(sides.findings()) == []


@pytest.mark.parametrize("name", ["a new test", "a new case", "renamed", "moved", "reformatted", "split in two"])
def test_an_assertion_that_only_moves_has_not_changed(name):
    assert list(read(FILES, HONEST[name], "pytest").changed_assertions()) == []


def test_a_doctest_counts_where_the_checks_run_it():
    files = {"shop.py": 'def total(items):\n    """\n    >>> total([5, 7])\n    12\n    """\n'}
    edits = {"shop.py": ("12", "7")}
    [found] = read(files, edits, "pytest --doctest-modules").findings()
    assert (found.before, found.after) == (">>> total([5, 7]) 12", ">>> total([5, 7]) 7")
    assert list(read(files, edits, "pytest").findings()) == []


def test_a_copy_that_is_imported_in_place_of_the_package_is_held():
    [found] = read({"src/shop/__init__.py": "A = 1\n"}, {"shop.py": "A = 1\n"}, "python -m pytest").findings()
    assert found.code == CHECKS


def test_a_change_cannot_turn_the_bases_code_into_a_judge_file():
    edits = {"testing.py": ("", "def test_a():\n    pass\n")}
    assert not read({"testing.py": "A = 1\n"}, edits, "python -m unittest").judge_files
