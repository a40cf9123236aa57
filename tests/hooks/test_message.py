"""Where the task's trailer goes in a message."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gitledger.git.repository import Repository
from gitledger.hooks.commit import add_task_trailer
from tests.support.world import git

TRAILER = b"Polaris-Task: task-001"
SCISSORS = b"# ------------------------ >8 ------------------------\n"


@pytest.fixture
def marked(tmp_path):
    git(tmp_path, "init", "--quiet")

    def mark(message, repository=None):
        path = tmp_path / "message"
        path.write_bytes(message)
        add_task_trailer(repository or Repository(tmp_path), path, "task-001")
        return path.read_bytes().replace(TRAILER, b"T")

    return mark


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"Fix", b"Fix\n\nT\n"),
        (b"fix: login\n", b"fix: login\n\nT\n"),
        (b"Fix\n\nSigned-off-by: A <a@b>\n", b"Fix\n\nSigned-off-by: A <a@b>\nT\n"),
        (b"Fix\n\nhttps://example.com/1\n", b"Fix\n\nhttps://example.com/1\n\nT\n"),
        (b"Fix\n\n---\nmore\n", b"Fix\n\n---\nmore\n\nT\n"),
        (b"Fix\r\n\r\nCaf\xe9\r\n", b"Fix\r\n\r\nCaf\xe9\r\n\r\nT\r\n"),
        (b"Fix\n\n# advice\n" + SCISSORS + b"diff\n", b"Fix\n\nT\n\n# advice\n" + SCISSORS + b"diff\n"),
        (b"\n# advice\n", b"\n# advice\n"),
        (b"#45 stripped by git\n", b"#45 stripped by git\n"),
        (b"\n\nSigned-off-by: A <a@b>\n", b"\n\nSigned-off-by: A <a@b>\n"),
    ],
)
def test_the_trailer_follows_what_the_user_wrote_and_changes_none_of_it(marked, message, expected):
    assert marked(message) == expected


def test_without_an_editor_a_leading_hash_is_text(marked, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", ":")
    assert marked(b"#45 Fix\n") == b"#45 Fix\n\nT\n"


@pytest.mark.parametrize("setting", [";", "auto"])
def test_the_users_comment_character_is_respected(marked, tmp_path, setting):
    git(tmp_path, "config", "core.commentChar", setting)
    assert marked(b"# Fix\n; advice\n;\n") == b"# Fix\n\nT\n; advice\n;\n"


def test_an_unedited_template_is_left_for_git_to_refuse(marked, tmp_path):
    (tmp_path / "template").write_text("Why:\n# Say why.\n")
    git(tmp_path, "config", "commit.template", "template")
    assert marked(b"Why:\n# Say why.\n# advice\n") == b"Why:\n# Say why.\n# advice\n"
    assert marked(b"Why: because\n") == b"Why: because\n\nT\n"


def test_git_reads_the_trailer_back_from_any_message(marked, tmp_path):
    repository = Repository(tmp_path)
    line = st.sampled_from(["", "text", "Key: value", " indented", "# advice", "https://x", "日本語", "a b: c"])

    @settings(max_examples=60)
    @given(st.lists(line, max_size=6))
    def holds(lines):
        marked("\n".join(["Subject", *lines]).encode(), repository)
        once = (tmp_path / "message").read_bytes()
        marked(once, repository)
        assert (tmp_path / "message").read_bytes() == once
        assert TRAILER.decode() in git(tmp_path, "interpret-trailers", "--parse", "message").split("\n")

    holds()
