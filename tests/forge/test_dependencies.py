import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitledger.forge.github.issues import dependencies_in


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("depends on #1", [1]),
        ("Fixes #9. Blocked by #2; see #8.", [2]),
        ("**Depends on:** #1, #2 and #3", [1, 2, 3]),
        ("Depends-On: issue #4\r\nblocked by #4 & #5\r\n#6 is related", [4, 5]),
        ("Depends on #1\n- #2 is related", [1]),
        ("Depends on #1 (the schema) and #2", [1, 2]),
        ("depends on #1,\n#2", [1, 2]),
        ("## Blocked by\n\n- #1 the schema\n- [ ] #2\n* #3\n\n- #4 is related", [1, 2, 3]),
        ("depends on ＃１２", [12]),
        (
            "depends on https://github.example/Acme/Shop/issues/7, acme/shop#8, [it](https://x/acme/shop/pull/9)",
            [7, 8, 9],
        ),
        ("depends on other/repo#1, #2", [2]),
        ("No longer blocked by #1. It doesn't depend on #2. Unblocked by #3. Is **not** blocked by #4.", []),
        ("~~blocked by #1~~ `depends on #2` <!-- depends on #3 -->\n> depends on #4\n```\ndepends on #5\n```", []),
        ("It depends on the colour #123abc, or depends on #123abc", []),
    ],
)
def test_dependencies_are_read_as_people_write_them(text, numbers):
    assert dependencies_in(text, "acme/shop") == numbers


@given(st.text("ab #1,-*\n"), st.lists(st.integers(1, 10**6), min_size=1, max_size=5, unique=True))
def test_a_stated_dependency_is_found_whatever_prose_stands_around_it(prose, numbers):
    stated = ", ".join(f"#{number}" for number in numbers)
    assert dependencies_in(f"{prose}\nDepends on {stated}.\n{prose}", "acme/shop") == numbers
