"""What counts as an unresolved conflict, and what only looks like one."""

import pytest

from gitledger.errors import Refused
from gitledger.git.repository import Repository
from gitledger.judge import markers
from gitledger.runner.recall import RecallingRepository

CONFLICT = "one\n<<<<<<< ours\ntwo\n=======\nthree\n>>>>>>> theirs\n"


def found(clone, base, files):
    head = clone.commit(files)
    by_git, by_a_runner = (markers.find(kind(clone.path), base, head) for kind in (Repository, RecallingRepository))
    assert by_a_runner == by_git
    return list(map(str, by_git))


def test_markers_are_named_by_file_and_line_and_underlines_are_not(mac):
    files = {
        "whole é.md": CONFLICT,
        "windows.txt": "\ufeff" + CONFLICT.removeprefix("one\n").replace("\n", "\r\n"),
        "half.py": "kept\n>>>>>>> theirs\n",
        "diff3.py": "||||||| fork\n",
        "renamed.py": "<<<<<<<< HEAD:old.py\n",
        "unlabelled.txt": "<<<<<<<\na\n=======\nb\n>>>>>>>\n",
        "hidden.lock": CONFLICT,
        ".gitattributes": "*.lock binary conflict-marker-size=32\n",
        "title.rst": "Chapter\n=======\n\nSection\n>>>>>>>\n\n>>> print(1)\n",
        "quoted.md": "    <<<<<<< ours\n",
        "picture.png": b"\0\n" + CONFLICT.encode(),
    }
    assert found(mac, mac.git("rev-parse", "HEAD"), files) == [
        "diff3.py:1", "half.py:2", "hidden.lock:2", "hidden.lock:6", "renamed.py:1", "unlabelled.txt:1",
        "unlabelled.txt:5", "whole é.md:2", "whole é.md:6", "windows.txt:1", "windows.txt:5",
    ]  # fmt: skip


@pytest.mark.parametrize("line", ["<<<<<<< ours", "||||||| fork", ">>>>>>> theirs"])
def test_one_marker_is_enough(mac, line):
    assert found(mac, mac.git("rev-parse", "HEAD"), {"one.txt": f"{line}\n"}) == ["one.txt:1"]


def test_what_the_base_has_or_allows_is_no_finding(mac):
    text = CONFLICT + "".join(f"line {number}\n" for number in range(20))
    base = mac.commit({"guide.md": text, "old.md": text + "old", ".gitattributes": "data/* conflict-marker-size=9\n"})
    mac.git("mv", "old.md", "new.md")

    assert found(mac, base, {"guide.md": f">>> moved down\n{text}", "data/case": CONFLICT}) == []
    assert found(mac, base, {"guide.md": text + "<<<<<<< ours\n", "data/case": ">>>>>>>>> theirs\n"}) == [
        "data/case:1",
        "guide.md:27",
    ]


def test_a_branch_is_not_charged_with_markers_that_the_base_has_since_removed(mac):
    fork = mac.commit({"guide.md": CONFLICT})
    base = mac.commit({"guide.md": "resolved\n"})
    mac.git("switch", "--quiet", "--detach", fork)
    assert found(mac, base, {"other.md": "fine\n"}) == []

    with pytest.raises(Refused, match=r"other\.md:2, other\.md:6"):
        markers.require_none(mac.api().repository, base, mac.commit({"other.md": CONFLICT}))
