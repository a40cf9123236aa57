"""Merging two commits: the same answer in every clone, and changelog entries that come out whole."""

import random

import pytest

from gitledger.git.merges import begin_merge, merge_commits
from gitledger.git.repository import Repository

LOG = "CHANGELOG.md"
TOP, OLD = "# Changes\n\n", "## 1.0\n\n### Fixed\n\n- old\n"


def diverge(clone, fork, base, head):
    """Commit the three sets of files, and leave `topic` checked out."""
    clone.git("switch", "--quiet", "main")
    clone.commit(fork)
    clone.git("switch", "--quiet", "--force-create", "topic")
    topic = clone.commit(head)
    clone.git("switch", "--quiet", "main")
    main = clone.commit(base)
    clone.git("switch", "--quiet", "topic")
    return main, topic


def merged_text(clone, name, fork, base, head, shared=("**",), **more):
    """`None` for a conflict."""
    tips = diverge(clone, {name: fork, **more}, {name: base}, {name: head})
    repository = Repository(clone.path)
    merged = merge_commits(repository, *tips, shared)
    return None if merged.conflicts else repository.run("show", f"{merged.tree}:{name}").stdout.decode()


@pytest.fixture
def clone(world):
    return world.clone("a")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ("- a\n  see the guide\n\n", "- b\n  see the guide\n\n", "- a\n  see the guide\n\n- b\n  see the guide\n\n"),
        ("## Next\n\n- a\n\n", "## Next\n\n- b\n\n", "## Next\n\n- a\n- b\n\n"),
        (
            "## Next\n\n### Added\n\n- a\n\n",
            "## Next\n\n### Fixed\n\n- b\n\n",
            "## Next\n\n### Added\n\n- a\n\n### Fixed\n\n- b\n\n",
        ),
        ("- a\n- b\n\n", "- b\n\n", "- a\n- b\n\n"),
    ],
)
def test_entries_added_at_one_place_come_out_whole(clone, first, second, both, end):
    texts = [(TOP + entry + OLD).replace("\n", end) for entry in ("", first, second, both)]
    assert merged_text(clone, LOG, *texts[:3]) == texts[3]


def test_entries_after_a_last_line_that_has_no_end_are_joined(clone):
    assert merged_text(clone, "NEWS", "- old", "- old\n- a", "- old\n- b") == "- old\n- a\n- b\n"


@pytest.mark.parametrize("seed", range(4))
def test_each_of_many_entries_from_one_fork_stays_in_one_piece(clone, seed):
    dice = random.Random(seed)
    lines = ["\n", "### Fixed\n", "- old\n", "  Thanks!\n"]
    entries = [f"## Entry {n}\n" + "".join(dice.choices(lines, k=dice.randint(0, 4))) + "\n" for n in range(4)]
    text = TOP + entries[0] + OLD
    for entry in entries[1:]:
        text = merged_text(clone, LOG, TOP + OLD, text, TOP + entry + OLD)
    assert all(entry in text for entry in [TOP, *entries, OLD])
    assert len(text) == len(TOP + "".join(entries) + OLD)


@pytest.mark.parametrize(
    ("name", "fork", "base", "head", "shared"),
    [
        (LOG, "- old\n", "- older\n", "- oldest\n", [LOG]),
        (LOG, "- old\n", "- old\n- a\n", "- old\n- b\n", []),
        (LOG, "\0\n", "\0\na\n", "\0\nb\n", [LOG]),
        ("a.json", '{\n"z": 0\n}\n', '{\n"a": 1,\n"z": 0\n}\n', '{\n"a": 2,\n"z": 0\n}\n', ["*.json"]),
        ("yarn.lock", "z\n", "a@1\nz\n", "a@2\nz\n", ["yarn.lock"]),
        ("requirements.txt", "z\n", "a==1\nz\n", "a==2\nz\n", ["*.txt"]),
    ],
)
def test_anything_else_is_a_conflict(clone, name, fork, base, head, shared):
    assert merged_text(clone, name, fork, base, head, shared) is None


def test_a_union_keeps_lines_that_two_entries_have_in_common(clone):
    attributes = {".gitattributes": "list merge=union\n"}
    assert merged_text(clone, "list", "", "a\nend\n", "b\nend\n", (), **attributes) == "a\nend\nb\nend\n"


@pytest.mark.parametrize("kind", [[], ["--bare"], ["--sparse"], ["--filter=blob:none", "--no-checkout"]])
def test_every_clone_gives_the_same_answer(world, clone, kind, tmp_path, monkeypatch):
    world.git("config", "uploadpack.allowFilter", "true")
    other = world.clone("b", *kind, url=world.remote.as_uri())
    fork = {"docs/.gitattributes": "list merge=union\n", "docs/list": "0\n", "code": "0\n"}
    tips = diverge(clone, fork, {"docs/list": "0\na\n", "code": "a\n"}, {"docs/list": "0\nb\n", "code": "b\n"})
    clone.git("push", "--quiet", "origin", "main", "topic")
    expected = merge_commits(Repository(clone.path), *tips)
    other.git("fetch", "--quiet", "origin", "main", "topic")
    other.git("config", "merge.default", "union")
    other.git("config", "merge.conflictStyle", "diff3")
    (Repository(other.path).git_dir / "info").mkdir(exist_ok=True)
    (Repository(other.path).git_dir / "info" / "attributes").write_text("code merge=union\nlist -merge\n")
    (tmp_path / "git").mkdir()
    (tmp_path / "git" / "attributes").write_text("* merge=union\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert merge_commits(Repository(other.path), *tips) == expected
    assert (expected.conflicts, expected.joined) == (("code",), ("docs/list",))


def test_a_work_tree_gets_the_same_answer_and_git_can_finish_the_merge(clone):
    sides = [{LOG: f"- {name}\n", "code": f"{name}\n"} for name in "ab"]
    main, topic = diverge(clone, {LOG: "", "code": "0\n"}, *sides)
    repository = Repository(clone.path)
    begin_merge(repository, main, merge_commits(repository, main, topic, [LOG]))
    assert clone.git("status", "--porcelain").splitlines() == [f"M  {LOG}", "UU code"]
    clone.git("checkout", "--ours", "code")
    clone.commit({})
    assert clone.git("show", f"HEAD:{LOG}", "HEAD:code").split("\n") == ["- a", "- b", "b"]
    assert clone.git("rev-parse", "HEAD^1", "HEAD^2").split() == [topic, main]
