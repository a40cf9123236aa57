"""The commit-msg hook, through real `git commit`."""

import re
import sys

import pytest

from gitledger.guard import Guard
from gitledger.guard.runner_commits import has_runner_trailer
from tests.hooks.machine import clock_off_by, unplug, worktree
from tests.hooks.scene import HOLDER, hold, installation, is_stale, passes, push, refused, sneak, try_commit
from tests.support.world import Clone, git


def test_a_commit_of_the_tasks_own_paths_passes_and_names_the_task_once(hooked, task):
    passes(try_commit(hooked, {"src/cart.py": "1", "lib/new.py": "1"}))
    hooked.git("commit", "--amend", "--no-edit")
    assert hooked.git("log", "-1", "--format=%B") == f"Change\n\nPolaris-Task: {task.id}"


def test_a_passing_commit_uses_no_network_and_imports_nothing_heavy(hooked, task, tmp_path):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "GIT_TRACE": str(tmp_path / "trace")}
    imported = set(re.findall(r"\| +(\S+)$", passes(try_commit(hooked, {"lib/a": "1"}, env=env)).stderr, re.MULTILINE))
    assert "gitledger.hooks.commit" in imported
    assert not imported & {"click", "pydantic", "pygit2", "psutil", "gitledger.format.events", "gitledger.api"}
    verbs = set(re.findall(r"built-in: git (\S+)", (tmp_path / "trace").read_text()))
    assert "cat-file" in verbs and not verbs & {"fetch", "push", "ls-remote"}


def test_a_refusal_names_every_path_and_its_holder(hooked, task):
    hold(hooked, "docs/", agent="gemini")
    pages = {f"docs/page-{number}.md": "1" for number in range(60)}
    said = refused(try_commit(hooked, {"src/auth.py": "1", "src/cart.py": "1", **pages}), "gate 4")
    assert re.search(r"src/auth.py +task-001 +claude@linux +lease ends in", said)
    assert all(re.search(rf"{page} +task-003 +gemini@mac", said) for page in pages)
    assert "src/cart.py" not in said


def test_a_path_that_nobody_locked_needs_a_lock_unless_policy_shares_it(hooked, task):
    refused(try_commit(hooked, {"my notes.md": "1"}), f"next: git polaris lock {task.id} 'my notes.md'")
    hooked.api().set_policy("shared_paths", ["*.md"])
    passes(try_commit(hooked, {}))


def test_the_base_and_exempt_branches_are_free_of_gate_5_but_not_of_locks(hooked):
    passes(try_commit(hooked, {"README.md": "1"}))
    assert "Polaris-Task" not in hooked.git("log", "-1", "--format=%B")
    hooked.git("switch", "-c", "release/1")
    refused(try_commit(hooked, {"README.md": "2"}), "gate 5", "matches none of feature/issue-{issue}-{slug}")
    hooked.api().set_policy("exempt_branches", ["release/*"])
    passes(try_commit(hooked, {}))
    refused(try_commit(hooked, {"src/auth.py": "1"}), *HOLDER)


def test_a_branch_needs_a_claimed_task(hooked):
    hooked.git("switch", "-c", "fix/issue-2-later")
    refused(try_commit(hooked, {"README.md": "1"}), "gate 5", "issue #2, which has no task")
    hooked.ready_task("README.md")
    refused(try_commit(hooked, {}), "task-002 is not claimed", "git polaris assign task-002")
    hooked.api(agent="codex").assign("task-002")
    passes(try_commit(hooked, {}))


def test_a_branch_without_an_issue_number_is_the_tasks_once_recorded(hooked):
    hooked.api().set_policy("branch_patterns", ["claude/*"])
    hooked.git("switch", "-c", "claude/login")
    refused(try_commit(hooked, {"src/auth.py": "1"}), "git polaris branch task-001 claude/login")
    hooked.api().branch("task-001", "claude/login")
    passes(try_commit(hooked, {}))


def test_another_agents_task_branch_is_refused(hooked, task, linux):
    refused(try_commit(hooked, {"lib/a": "1"}, env={"POLARIS_AGENT": "gemini"}), "held by codex@mac, not by gemini")
    installation(linux).install()
    linux.git("switch", "-c", task.branch)
    refused(try_commit(linux, {"lib/a": "1"}), "held by codex@mac")
    passes(try_commit(linux, {}, env={"POLARIS_AGENT": "codex", "POLARIS_FENCE": str(task.claim.fence)}))


def test_an_old_fence_is_refused(hooked, task):
    env = {"POLARIS_AGENT": "codex", "POLARIS_FENCE": str(task.claim.fence - 1)}
    refused(try_commit(hooked, {"lib/a": "1"}, env=env), "is not the one by which codex@mac holds")


def test_commit_all_and_commit_path_are_judged_by_what_they_commit(hooked, task):
    hooked.write({"src/auth.py": "1", "src/cart.py": "1"})
    refused(hooked.git("commit", "-am", "Both", check=False), *HOLDER)
    hooked.git("add", "src/auth.py")
    passes(Clone(hooked.path / "src").git("commit", "-m", "Only mine", "cart.py", check=False))


def test_amending_cannot_add_a_held_path_but_can_take_one_out(hooked, task):
    sneak(hooked, {"src/cart.py": "1"})
    refused(try_commit(hooked, {"src/auth.py": "1"}, "--amend"), *HOLDER)
    passes(try_commit(hooked, {}, "--amend", "--no-verify"))
    hooked.git("checkout", "origin/main", "--", "src/auth.py")
    passes(try_commit(hooked, {}, "--amend"))
    passes(push(hooked))


def test_a_rename_out_of_a_locked_path_is_refused_whatever_the_diff_settings(hooked, task):
    hooked.git("config", "diff.renames", "copies")
    hooked.git("config", "diff.relative", "true")
    (hooked.path / "lib").mkdir()
    hooked.git("mv", "src/auth.py", "lib/auth.py")
    refused(try_commit(hooked, {}), *HOLDER)


@pytest.mark.parametrize(
    ("locked", "changed"),
    [("資料/認証.md", "資料/認証.md"), ("Notes/Plan.md", "notes/PLAN.md"), ("caf\u00e9.md", "cafe\u0301.md")],
    ids=["non-ascii", "letter case", "decomposed"],
)
def test_another_spelling_of_a_held_path_is_the_same_path(hooked, locked, changed):
    hold(hooked, locked, agent="gemini")
    said = refused(try_commit(hooked, {changed: "1"}), "gemini@mac")
    assert changed in said or locked in said
    sneak(hooked, {})
    refused(push(hooked), "gemini@mac")


def test_merging_the_base_passes_and_merging_another_branch_is_judged(hooked, task, linux):
    sneak(hooked, {"src/cart.py": "mine"})
    linux.commit({"src/auth.py": "landed", "README.md": "landed"})
    linux.git("push", "origin", "main")
    # Pulling by address updates no remote-tracking ref.
    hooked.git("pull", "--no-rebase", "--no-edit", hooked.git("remote", "get-url", "origin"), "main")
    passes(push(hooked))
    linux.commit({"src/auth.py": "not landed"})
    linux.git("push", "origin", "HEAD:other")
    hooked.git("fetch")
    refused(hooked.git("merge", "--no-edit", "origin/other", check=False), *HOLDER)


def test_a_merge_of_the_base_cannot_smuggle_a_change(hooked, task, linux):
    sneak(hooked, {"src/cart.py": "mine"})
    linux.commit({"src/cart.py": "theirs", "src/auth.py": "landed"})
    linux.git("push", "origin", "main")
    assert hooked.git("pull", "--no-rebase", "origin", "main", check=False).returncode == 1
    refused(try_commit(hooked, {"src/cart.py": "both", "src/auth.py": "smuggled"}), *HOLDER)
    passes(try_commit(hooked, {"src/auth.py": "landed"}))


def test_a_commit_during_a_rebase_is_judged_as_its_branch(hooked, task, linux):
    sneak(hooked, {"src/cart.py": "mine"})
    linux.commit({"src/cart.py": "theirs", "src/auth.py": "landed"})
    linux.git("push", "origin", "main")
    assert hooked.git("pull", "--rebase", "origin", "main", check=False).returncode == 1
    refused(try_commit(hooked, {"src/cart.py": "both", "README.md": "1"}), f"git polaris lock {task.id} README.md")
    hooked.git("checkout", "HEAD", "--", "README.md")
    passes(try_commit(hooked, {}))
    hooked.git("rebase", "--continue")
    passes(push(hooked))


def test_a_detached_head_may_change_its_agents_own_paths_and_free_ones(hooked, task):
    hooked.git("switch", "--detach")
    env = {"POLARIS_AGENT": "codex"}
    passes(try_commit(hooked, {"src/cart.py": "1", "README.md": "1"}, env=env))
    refused(try_commit(hooked, {"src/auth.py": "1"}, env=env), *HOLDER)


def test_a_linked_worktree_is_judged_by_its_own_branch_and_index(hooked, task):
    hooked.git("switch", "main")
    linked = worktree(hooked, "linked", task.branch)
    passes(try_commit(linked, {"src/cart.py": "1"}))
    passes(push(linked))
    refused(try_commit(linked, {"src/auth.py": "1"}), *HOLDER)
    hooked.write({"README.md": "1"})
    hooked.git("commit", "-am", "Unaffected")


def test_the_holder_is_sent_to_its_branch_from_the_base(hooked, task):
    hooked.git("switch", "main")
    refused(try_commit(hooked, {"src/cart.py": "1"}), f"next: git switch {task.branch}, and")


def test_a_first_commit_in_a_repository_that_is_its_own_arbiter(tmp_path):
    git(tmp_path, "init", "--quiet", "alone")
    alone = Clone(tmp_path / "alone")
    alone.api().init()
    task = hold(alone, "a.py")
    installation(alone).install()
    refused(try_commit(alone, {"a.py": "1", "b.py": "1"}), "a.py", "claude@")
    (alone.path / "a.py").unlink()
    passes(try_commit(alone, {}))

    alone.api().branch(task.id, "fix/issue-1-a")
    alone.git("switch", "-c", "fix/issue-1-a")
    passes(try_commit(alone, {"a.py": "1"}))
    refused(push(alone, ".", "HEAD:main"), "a.py")
    alone.api().pr(task.id)
    alone.git("switch", "main")
    alone.git("merge", "--no-ff", "--no-edit", "fix/issue-1-a")
    assert alone.api().merge(task.id).state == "done"

    hold(alone, "b.py")
    git(tmp_path, "init", "--quiet", "--bare", "new.git")
    alone.git("remote", "add", "origin", tmp_path / "new.git")
    passes(push(alone, "origin", "main"))


def test_it_fetches_before_it_refuses(hooked, linux):
    linux.api().release("task-001", force=True, reason="Gone.")
    passes(try_commit(hooked, {"src/auth.py": "1"}))


def test_offline_it_judges_by_the_last_known_ledger(hooked, task):
    unplug(hooked)
    assert passes(try_commit(hooked, {"src/cart.py": "1"})).stderr == ""
    refused(try_commit(hooked, {"src/auth.py": "1"}), "last known ledger", *HOLDER)


def test_with_no_ledger_to_judge_by_it_refuses_and_says_how_to_go_on(linux):
    installation(linux).install()
    unplug(linux)
    refused(try_commit(linux, {"README.md": "1"}), "cannot exchange data", "git commit --no-verify")


def test_a_ledger_whose_objects_are_gone_refuses(hooked, task):
    tip = hooked.git("rev-parse", "refs/polaris-seen/default/known^{tree}")
    (hooked.path / ".git/objects" / tip[:2] / tip[2:]).chmod(0o644)
    (hooked.path / ".git/objects" / tip[:2] / tip[2:]).unlink()
    refused(try_commit(hooked, {"src/cart.py": "1"}), "lacks the git object", "--no-verify")


def test_an_expired_lease_is_a_warning_offline_and_is_renewed_online(hooked, world):
    with clock_off_by(-1000):
        task = hooked.start_task("src/cart.py")
    unplug(hooked)
    assert f"the lease on {task.id} has ended" in passes(try_commit(hooked, {"src/cart.py": "1"})).stderr
    hooked.git("remote", "set-url", "origin", world.remote)
    assert passes(try_commit(hooked, {"src/cart.py": "2"})).stderr == ""
    assert not is_stale(hooked, task)


def test_a_holder_that_was_replaced_is_told_by_whom(hooked, linux):
    with clock_off_by(-1000):
        task = hooked.start_task("src/cart.py")
    linux.api(agent="gemini").assign(task.id)
    refused(try_commit(hooked, {"src/cart.py": "1"}), "was taken over by gemini@linux")


def test_anothers_lapsed_lease_still_holds_and_the_refusal_says_how_to_take_it(hooked, task, linux):
    with clock_off_by(-1000):
        hold(linux, "README.md", agent="gemini")
    hooked.api().snapshot()
    refused(try_commit(hooked, {"README.md": "1"}), "can be taken over", f"git polaris lock {task.id} README.md")
    hooked.api().lock(task.id, ["README.md"])
    passes(try_commit(hooked, {}))


def test_only_the_runner_may_write_its_trailer(hooked, task, monkeypatch):
    monkeypatch.setenv("POLARIS_AGENT", "codex")
    monkeypatch.setenv("POLARIS_FENCE", str(task.claim.fence))
    guard = Guard(hooked.path)
    run = guard.begin()
    guard.commit(run, "start", allow_empty=True)
    assert not guard.end(run).fields
    message = hooked.git("log", "-1", "--format=%B")
    assert has_runner_trailer(message)
    assert hooked.git("log", "-1", "--format=%(trailers:key=Polaris-Task,valueonly)") == task.id
    refused(try_commit(hooked, {"lib/a": "1"}, message=message), "the runner is not making this commit")


def test_an_editor_left_without_a_message_still_gives_up_the_commit(hooked, task, tmp_path):
    hooked.write({"src/cart.py": "1"})
    done = hooked.git("commit", "--all", "--verbose", check=False, env={"GIT_EDITOR": "true"})
    assert "empty commit message" in done.stderr
    editor = tmp_path / "editor.py"
    editor.write_text("import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_bytes(b'Typed' + p.read_bytes())\n")
    hooked.git("commit", "--all", "--verbose", env={"GIT_EDITOR": f"'{sys.executable}' '{editor}'"})
    assert hooked.git("log", "-1", "--format=%B") == f"Typed\n\nPolaris-Task: {task.id}"
