import itertools
import random
import re

import pytest

from gitledger import InputError
from gitledger.format import paths

PATTERN_NAMES = ["a", "b", "ab", "*", "?", "a*", "*b", "??", "**"]
NAMES = ["a", "b", "aa", "ab", "bb"]
UNIVERSE = ["/".join(names) for depth in range(1, 6) for names in itertools.product(NAMES, repeat=depth)]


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
        assert paths.conflict(one, other) == expected, (one, other)
        verdicts.add(expected)
    assert verdicts == {True, False}


def test_a_lock_covers_exactly_the_paths_that_it_matches(locks):
    sample = random.Random(3).sample(UNIVERSE, 60) + UNIVERSE[:30]
    for lock, matched in locks.items():
        assert {path for path in sample if paths.covers(lock, path)} == matched.intersection(sample), lock


def test_a_lock_is_never_called_within_one_that_misses_some_of_its_paths(locks):
    inside = [(one, other) for one, other in itertools.product(locks, repeat=2) if paths.within(one, other)]
    assert len(inside) > len(locks)
    assert all(locks[one] <= locks[other] for one, other in inside)


def test_the_index_finds_what_comparing_with_every_lock_finds(locks):
    index = paths.LockIndex((lock, None) for lock in locks)
    for lock in locks:
        assert {found for found, _ in index.conflicting(lock)} == {each for each in locks if paths.conflict(lock, each)}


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
    assert paths.conflict(one, other) == paths.conflict(other, one) == expected


def test_a_star_in_a_real_files_name_is_no_wildcard():
    assert not paths.covers("src/a.py", "src/*.py")
    assert paths.covers("src/", "src/*.py")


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
