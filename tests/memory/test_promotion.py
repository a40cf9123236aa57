"""Promoting a memo to its issue, or into docs/."""

import pytest

from gitledger.context import build_context
from gitledger.errors import InputError, Refused
from gitledger.memory import Notebook, promote_to_docs, promote_to_issue
from tests.support.world import finish


def note(clone, text="Tokens expire early.", **options):
    return Notebook(clone.api(agent="codex")).add(text, **options)


def test_on_the_git_forge_a_memo_joins_the_description_once_and_so_the_context(world, mac):
    task = mac.ready_task("src/auth.py")
    memo = note(mac, task=task)
    promoted = mac.run("memo", "promote", memo.id)
    assert (promoted["effect_dispatched"], promoted["memo"]["state"], promoted["memo"]["promoted_to"]) == (
        True,
        "promoted",
        task,
    )
    after = world.tip()
    promote_to_issue(mac.api(), memo.id)
    assert world.tip() == after
    expected = f"What to do.\n\nMemo {memo.id}, by codex on {memo.date}:\n\nTokens expire early."
    assert mac.api().status(task).description == expected
    assert "Tokens expire early." in build_context(mac.api(), task).text
    assert Notebook(mac.api()).undecided() == []


def test_promotions_that_race_lose_no_memo_and_double_none(mac, linux):
    task = mac.ready_task()
    memos = [(mac, note(mac, "from mac")), (linux, note(linux, "from linux"))]
    started = [clone.start("memo", "promote", memo.id, "--task", task) for clone, memo in memos * 2]
    assert [finish(process).exit for process in started] == [0] * 4
    description = mac.api().status(task).description
    assert (description.count("from mac"), description.count("from linux")) == (1, 1)


def test_a_memo_opens_no_gate_and_stays_undecided_when_refused(mac):
    polaris, memo = mac.api(), note(mac)
    draft = polaris.register(title="No description", risk="LOW")
    with pytest.raises(Refused) as refused:
        promote_to_issue(polaris, memo.id, task=draft.id)
    assert (refused.value.gate, polaris.status(draft.id).state) == (1, "draft")
    with pytest.raises(Refused, match="cancelled"):
        promote_to_issue(polaris, memo.id, task=polaris.cancel(draft.id, "Not wanted").id)
    with pytest.raises(InputError, match="about no task"):
        promote_to_issue(polaris, memo.id)
    assert Notebook(polaris).undecided() == [memo]


def test_promoting_into_docs_commits_that_file_alone_and_once(clone):
    clone.write({"src/auth.py": "staged\n", "new.py": "staged\n"})
    clone.git("add", "src/auth.py", "new.py")
    clone.write({"src/auth.py": "and edited since\n"})
    memo = note(clone)
    before = clone.git("status", "--porcelain"), clone.git("diff", "--cached")
    promoted = clone.run("memo", "promote", memo.id, "--to", "docs")
    assert promoted["commit"] == clone.git("rev-parse", "HEAD")
    assert clone.git("show", "--name-only", "--format=") == "docs/notes.md"
    assert clone.git("show", "HEAD:docs/notes.md") == f"# Notes\n\n<!-- from memo {memo.id} -->\nTokens expire early."
    assert (clone.git("status", "--porcelain"), clone.git("diff", "--cached")) == before
    assert promote_to_docs(clone.api(), memo.id).commit is None
    assert (clone.git("rev-parse", "HEAD"), Notebook(clone.api()).undecided()) == (promoted["commit"], [])


def test_a_document_keeps_its_line_ends_and_its_name_is_no_pattern(clone):
    clone.commit({"docs/[a].md": "# A\r\nNo line end", "docs/a.md": "# Other\n"})
    clone.write({"docs/a.md": "edited\n"})
    memo = note(clone, "one\ntwo")
    promote_to_docs(clone.api(), memo.id, path=".\\docs\\[a].md")
    expected = f"# A\r\nNo line end\r\n\r\n<!-- from memo {memo.id} -->\r\none\r\ntwo\r\n"
    assert (clone.path / "docs/[a].md").read_bytes() == expected.encode()
    assert clone.git("show", "--name-only", "--format=") == "docs/[a].md"


@pytest.mark.parametrize("path", ["docs/guide.md", "docs/untracked.md"])
def test_a_persons_unfinished_edit_is_never_committed_with_a_memo(clone, path):
    clone.write({path: "half a thought"})
    with pytest.raises(Refused, match="not committed"):
        promote_to_docs(clone.api(), note(clone).id, path=path)
    assert (clone.path / path).read_text() == "half a thought"


@pytest.mark.parametrize("path", ["docs/guide.md", "docs/new/page.md"])
def test_when_a_hook_refuses_the_commit_everything_is_as_it_was(clone, path):
    clone.write({".git/hooks/commit-msg": "#!/bin/sh\necho that path is held >&2\nexit 1\n"})
    (clone.path / ".git/hooks/commit-msg").chmod(0o755)
    memo = note(clone)
    with pytest.raises(Refused, match="that path is held"):
        promote_to_docs(clone.api(), memo.id, path=path)
    assert clone.git("status", "--porcelain") == "?? memory/"
    assert Notebook(clone.api()).undecided() == [memo]


def test_a_promotion_that_was_killed_before_its_commit_is_finished_by_the_next(clone):
    memo = note(clone)
    clone.write({"docs/guide.md": f"# Guide\n\n<!-- from memo {memo.id} -->\nTokens expire early.\n"})
    assert promote_to_docs(clone.api(), memo.id, path="docs/guide.md").commit == clone.git("rev-parse", "HEAD")
    assert clone.git("show", "HEAD:docs/guide.md").count("Tokens") == 1


def test_a_memo_goes_nowhere_but_into_a_text_file_under_docs(clone):
    (clone.path / "docs/link.md").symlink_to("../src/auth.py")
    memo = note(clone)
    for path in ["README.md", "docs/../src/a.md", "../docs/a.md", "docs/conf.py", "docs/*.md", "docs/link.md"]:
        with pytest.raises(InputError):
            promote_to_docs(clone.api(), memo.id, path=path)
    assert clone.git("status", "--porcelain").split("\n") == ["?? docs/link.md", "?? memory/"]
