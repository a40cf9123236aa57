import random

import pytest

from gitledger.git.repository import Repository
from gitledger.reading import failed_tests, read_change
from tests.reading import test_dependencies, test_go, test_javascript, test_python, test_rust
from tests.reading.changes import LOSES, edited, read
from tests.support.world import Clone

TEST = "def test_total():\n    assert total() == 12\n"
RUST = "fn total() -> u32 { 12 }\n\n#[test]\nfn sums() { assert_eq!(total(), 12); }\n"
FILES = {"shop.py": "A = 12\n", "old.py": "", "tests/test_shop.py": TEST, "tests/data": "a\n", "src/lib.rs": RUST}


@pytest.fixture
def clone(tmp_path):
    made = Clone(tmp_path)
    made.git("init", "--quiet", "--template=")
    made.commit(FILES)
    return made


def change(clone, edits):
    for path in [path for path in edits if edits[path] is None]:
        (clone.path / path).unlink()
    head = clone.commit({path: text for path, text in edits.items() if text is not None})
    return read_change(Repository(clone.path), head + "^", head + "^{tree}", commands=[["pytest"]], judge_files=[])


def files_of(clone, tree):
    repository = Repository(clone.path)
    paths = repository.run("ls-tree", "-r", "-z", "--name-only", tree).text.strip("\0").split("\0")
    return {path: repository.run("cat-file", "blob", f"{tree}:{path}").stdout.decode() for path in paths}


def test_each_mixed_tree_has_one_sides_code_and_the_others_judge(clone):
    code = {"shop.py": "A = 7\n", "old.py": None, "new é.py": "B = 1\n"}
    judge = {
        "tests/test_shop.py": TEST.replace("12", "7"),
        "tests/data": None,
        "tests/data/a": "a\n",
        "conftest.py": "",
    }
    reading = change(clone, {**code, **judge, "src/lib.rs": RUST.replace("12", "7")})

    assert set(reading.judge_paths) == {*judge, "src/lib.rs"}
    assert set(reading.other_paths) == {*code, "src/lib.rs"}
    assert files_of(clone, reading.with_old_judge()) == edited(FILES, {**code, "src/lib.rs": ("{ 12", "{ 7")})
    assert files_of(clone, reading.with_old_code()) == edited(FILES, {**judge, "src/lib.rs": (", 12", ", 7")})
    assert {each.test for each in reading.changed_assertions} == {"test_total", "sums"}


def test_the_digest_moves_only_with_the_bases_judge_files():
    edits = {"tests/test_shop.py": ("12", "7"), "src/lib.rs": (", 12", ", 7")}
    other_code = edited(FILES, {"shop.py": "A = 1\n", "src/lib.rs": ("{ 12", "{ 5 + 7")})
    other_judges = [{"tests/test_shop.py": ("", "\n")}, {"src/lib.rs": ("sums", "adds")}, {"pytest.ini": ""}]
    bases = [FILES, other_code, *(edited(FILES, each) for each in other_judges)]
    first, second, *rest = (read(base, edits, "pytest").digest() for base in bases)
    assert first == second and first not in rest


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEST + "#" * 2_000_000, "is larger than 2 MB"),
        (TEST + "    assert 1\n    a = " + "[" * 3000 + "]" * 3000, "is nested too deeply"),
        (b"\xff\xfe\x00(" + TEST.encode(), "does not parse"),
    ],
    ids=["large", "deep", "binary"],
)
def test_a_test_file_that_cannot_be_read_is_held(text, words):
    [found] = read(FILES, {"tests/test_shop.py": text}, "pytest").findings()
    assert found.code == LOSES and words in found.detail


def test_a_finding_is_short_and_cannot_act_on_a_terminal():
    test = f"it('\x1b[2Ja', () => {{ expect(f('{'x' * 900}')).toBe(1); }});"
    [found] = read({"a.test.js": test}, {"a.test.js": ("toBe(1)", "toBe(2)")}, "jest").changed_assertions()
    assert found.test == "\\x1b[2Ja" and found.detail.isprintable()
    assert found.before.endswith("toBe(1)") and found.after.endswith("toBe(2)") and len(found.before) <= 200


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("FAILED tests/test_a.py::TestA::test_b[1-2] - assert 1\nERROR tests/test_a.py::test_c", ["test_b", "test_c"]),
        ("____ TestA.test_b[x] ____\ntests/test_a.py::test_c PASSED", ["test_b"]),
        ("FAIL: test_b (tests.A.test_b)\nERROR: test_c (tests.A.test_c)\nFAILED (failures=1)", ["test_b", "test_c"]),
        ("ok 1 - a\n    not ok 2 - adds up\nnot ok 3 - later # TODO", ["adds up"]),
        ("✖ totals (2ms)\n✖ failing tests:\ntest at a.js:2:1\r\n\x1b[31m✖ adds up (1.5ms)\x1b[39m", ["adds up"]),
        ("not ok 1 - totals\n  ---\n  type: 'suite'\n  failureType: 'subtestsFailed'\n  ...", []),
        ("  ✕ adds up (3 ms)\n  ● totals › adds up\n  ● Console", ["adds up"]),
        (" FAIL  a.test.ts > totals > adds up", ["adds up"]),
        ("    1) adds up\n\n  1 failing\n\n  1) totals\n       adds up:\n     Error: no", ["adds up"]),
        ("--- FAIL: TestA (0.00s)\n    --- FAIL: TestA/pen (0.00s)\nFAIL\tshop", ["TestA"]),
        ("test tests::a ... FAILED\ntest b ... ok\ntest src/lib.rs - tax (line 3) ... FAILED", ["a", "tax"]),
        ("Segmentation fault", []),
    ],
)
def test_failed_tests_are_named_as_findings_name_them(output, names):
    assert failed_tests(output) == names


@pytest.mark.parametrize("language", [test_python, test_javascript, test_go, test_rust, test_dependencies])
def test_no_damage_to_a_file_makes_reading_fail(language):
    chance = random.Random(20)
    for _ in range(20):
        path, text = chance.choice(sorted(language.FILES.items()))
        start, end = sorted(chance.randrange(len(text) + 1) for _ in range(2))
        damaged = text[:start] + chance.choice(["", "(", "{", '"', "\n", text]) + text[min(end, start + 12) :]
        for before, after in ((text, damaged), (damaged, text)):
            sides = read({**language.FILES, path: before}, {path: after}, "pytest", "npm test")
            assert all(each.detail.isprintable() for each in (*sides.findings(), *sides.changed_assertions()))
            assert set(sides.old_tests_in_new_code([path])) | set(sides.new_tests_in_old_code()) <= {path}
