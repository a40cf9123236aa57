import itertools
import random
import re

import pytest

from gitledger import InputError
from gitledger.format import events, paths
from gitledger.format.paths import Globs
from tests.format import pairwise
from tests.support.memory import MemoryLedger

PATTERN_NAMES = ["a", "b", "ab", "*", "?", "a*", "*b", "??", "**"]
NAMES = ["a", "b", "aa", "ab", "bb"]
UNIVERSE = ["/".join(names) for depth in range(1, 6) for names in itertools.product(NAMES, repeat=depth)]


def conflict(one, other):
    return bool(paths.index_of([one]).conflicting(other))


def matched_by(lock):
    """Brute force: every path of the universe that a regular expression for the lock matches."""
    names = [name or "**" for name in lock.split("/")]
    parts = ["(/[^/]+)*" if name == "**" else "/" + name.replace("*", "[^/]*").replace("?", "[^/]") for name in names]
    pattern = re.compile("".join(parts))
    return {path for path in UNIVERSE if pattern.fullmatch("/" + path)}


def lies_under(lock, file):
    return not paths.is_glob(file) and not file.endswith("/") and lock.startswith(file + "/")


@pytest.fixture(scope="module")
def locks():
    chance = random.Random(7)
    made = {
        "/".join(chance.choices(PATTERN_NAMES, k=chance.randint(1, 3))) + chance.choice(["", "", "/"])
        for _ in range(150)
    }
    return {lock: matched_by(lock) for lock in sorted(made)}


def test_two_locks_conflict_exactly_when_brute_force_says_so(locks):
    verdicts = set()
    for (one, its), (other, theirs) in itertools.product(locks.items(), repeat=2):
        expected = not its.isdisjoint(theirs) or lies_under(one, other) or lies_under(other, one)
        assert conflict(one, other) == pairwise.conflict(one, other) == expected, (one, other)
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_a_lock_covers_exactly_the_paths_that_it_matches(locks):
    sample = random.Random(3).sample(UNIVERSE, 60) + UNIVERSE[:30]
    for lock, matched in locks.items():
        assert {path for path in sample if paths.index_of([lock]).covers(path)} == matched.intersection(sample), lock


def test_a_lock_is_never_called_within_one_that_misses_some_of_its_paths(locks):
    inside = [(one, other) for one, other in itertools.product(locks, repeat=2) if pairwise.within(one, other)]
    assert len(inside) > len(locks)
    assert all(locks[one] <= locks[other] for one, other in inside)


def random_lock(chance, letters):
    def name():
        return "".join(chance.choices(letters, k=chance.randint(1, 4)))

    names = [chance.choice(["a", "b", "**", name(), name(), name()]) for _ in range(chance.randint(1, 4))]
    return "/".join(names) + chance.choice(["", "", "", "/"])


@pytest.mark.parametrize("letters", ["ab", "abA*?", "aabbcc.*", "éÉe*"])
def test_the_index_answers_as_comparing_every_pair_does(letters):
    chance = random.Random(letters)
    entries = [(random_lock(chance, letters), number // 4) for number in range(60)]
    index = paths.LockIndex(entries)
    for query in [random_lock(chance, letters) for _ in range(80)] + [lock for lock, _ in entries[:10]]:
        found = pairwise.in_order([entry for entry in entries if pairwise.conflict(query, entry[0])], query)
        assert index.conflicting(query) == found
        assert index.owners_in_the_way(query) == list(dict.fromkeys(owner for _, owner in found))
        covering = [entry for entry in entries if pairwise.covers(entry[0], query)]
        assert index.covering(query) == pairwise.in_order(covering, paths.literal(query))
        for start in range(0, len(entries), 6):
            few = [lock for lock, _ in entries[start : start + 6]]
            assert paths.index_of(few).includes(query) == any(pairwise.within(query, lock) for lock in few)


@pytest.mark.parametrize("shape", ["**/{}.py", "src/**/{}_*.ts", "**/*.{}", "{}*/lib/*.go", "src/*/*_{}.rs"])
def test_four_times_the_globs_take_about_four_times_the_steps(monkeypatch, shape):
    steps = []
    patterns = Globs.__base__
    past = patterns._past
    monkeypatch.setattr(patterns, "_past", lambda *given: steps.append(len(given[2])) or past(*given))

    def cost(count):
        steps.clear()
        ledger = MemoryLedger()
        for letter in "ab":
            globs = [shape.format(f"{letter}{number:03}{letter}") for number in range(count)]
            ledger.submit(events.Assign(), ledger.register(*globs))
        return sum(steps)

    assert 0 < cost(120) < 5 * cost(30)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("glob", ["*a" * 17, "**/a/" * 17, "*" + "a" * 161])
def test_a_pathological_glob_is_never_written(version, glob):
    with pytest.raises(InputError, match="too complex"):
        MemoryLedger(format=version).register(glob)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/auth.py", "SRC/Auth.PY", True),
        ("docs/ガイド.md", "docs/カ\u3099イト\u3099.md", True),
        ("src/", "src2/a.py", False),
        ("src/a.py", "src/a.pyc", False),
        ("app/[id]/page.tsx", "app/i/page.tsx", False),
        ("app/[id]/page.tsx", "app/[id]/", True),
        ("**/*.py", "README.md", False),
        ("src/*.py", "src/*.md", False),
        ("src/*.py", "src/deep/a.py", False),
        ("src/**/*.py", "src/deep/", True),
    ],
)
def test_conflicts_as_people_meet_them(one, other, expected):
    assert conflict(one, other) == conflict(other, one) == expected


def test_a_star_in_a_real_files_name_is_no_wildcard():
    assert not paths.index_of(["src/a.py"]).covers("src/*.py")
    assert paths.index_of(["src/"]).covers("src/*.py")


@pytest.mark.parametrize(
    ("typed", "folder", "lock"),
    [
        (".\\src\\a.py", "", "src/a.py"),
        ("src//deep/../a.py", "", "src/a.py"),
        ("../docs/", "src", "docs/"),
        (".", "src", "src/"),
        (".", "", "**"),
        ("-rf", "", "-rf"),
        ("cafe\u0301.md", "", "caf\u00e9.md"),
    ],
)
def test_a_typed_path_is_normalised(typed, folder, lock):
    assert paths.normalise(typed, folder) == lock == paths.normalise(lock)


@pytest.mark.parametrize(
    "typed", ["", "  ", "../x", "a/../../x", "/etc/passwd", ".git/config", "a\0b", "x" * 2000, "**/../a"]
)
def test_a_path_that_no_commit_could_change_is_an_input_error(typed):
    with pytest.raises(InputError):
        paths.normalise(typed)
