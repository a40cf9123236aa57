"""The pre-push hook, through real `git push`."""

import pytest

from tests.hooks.machine import clock_off_by, unplug
from tests.hooks.scene import HOLDER, hold, installation, is_stale, passes, push, refused, sneak, try_commit
from tests.support.world import FILES, LEDGER, git

KNOWN = "refs/polaris-seen/default/known"


@pytest.fixture
def in_review(hooked, task, linux):
    """The task is in review with two commits, the base has moved on, and main is checked out and current."""
    sneak(hooked, {"src/cart.py": "1"})
    sneak(hooked, {"lib/a.py": "1"})
    hooked.api().pr(task.id, create=True)
    linux.commit({"README.md": "moved on"})
    linux.git("push", "origin", "main")
    hooked.git("switch", "main")
    hooked.git("pull", "--quiet")
    return task


def test_a_new_branch_passes_and_a_commit_made_with_no_verify_is_caught(hooked, task, world):
    good = sneak(hooked, {"src/cart.py": "1"})
    passes(push(hooked))
    sneak(hooked, {"src/auth.py": "1"})
    refused(push(hooked), "gate 4", *HOLDER)
    assert world.git("rev-parse", task.branch) == good


def test_it_judges_on_fresh_state(hooked, linux):
    hold(linux, "README.md", agent="gemini")
    passes(try_commit(hooked, {"README.md": "1"}))
    refused(push(hooked), "README.md", "gemini@linux")


def test_only_commits_that_are_new_to_the_remote_are_judged(hooked, task, linux):
    sneak(hooked, {"lib/a": "1"})
    passes(push(hooked))
    hooked.api().unlock(task.id, ["lib/"])
    hold(linux, "lib/")
    sneak(hooked, {"src/cart.py": "1"})
    passes(push(hooked))


def test_each_of_several_refs_gets_its_own_refusal(hooked, task, world):
    sneak(hooked, {"src/cart.py": "1"})
    hooked.git("branch", "wip")
    hooked.git("switch", "main")
    sneak(hooked, {"src/auth.py": "1"})
    said = refused(push(hooked, "origin", task.branch, "wip", "main"), "the branch wip matches none", *HOLDER)
    assert said.count("refused at gate") == 2
    assert world.git("branch", "--format=%(refname:short)") == "main"


def test_the_name_on_the_remote_is_the_one_that_counts(hooked, task):
    sneak(hooked, {"src/cart.py": "1"})
    refused(push(hooked, "origin", "HEAD:other-name"), "gate 5", "the branch other-name matches none")
    refused(push(hooked, "origin", "HEAD:main"), "src/cart.py", "codex@mac")
    hooked.git("branch", "-m", "anything")
    passes(push(hooked, "origin", f"HEAD@{{0 seconds ago}}:refs/heads/{task.branch}"))


def test_a_force_push_is_judged_even_over_a_commit_that_this_clone_lacks(hooked, task, linux):
    linux.commit({"src/cart.py": "theirs"})
    linux.git("push", "origin", f"HEAD:refs/heads/{task.branch}")
    sneak(hooked, {"src/auth.py": "1"})
    refused(push(hooked, "--force", "origin", "HEAD"), *HOLDER)
    hooked.git("reset", "--hard", "origin/main")
    sneak(hooked, {"src/cart.py": "mine"})
    passes(push(hooked, "--force", "origin", "HEAD"))


def test_tags_notes_and_deletions_pass(hooked, world):
    sneak(hooked, {"src/auth.py": "1"})
    world.git("branch", "old-junk", "main")
    hooked.git("tag", "-a", "v1", "-m", "One")
    hooked.git("notes", "add", "-m", "Noted")
    passes(push(hooked, "origin", "v1", "refs/notes/commits", ":old-junk"))


def test_a_rename_out_of_a_locked_path_is_refused(hooked, task):
    (hooked.path / "lib").mkdir()
    hooked.git("mv", "src/auth.py", "lib/auth.py")
    sneak(hooked, {})
    refused(push(hooked), *HOLDER)


def test_a_change_undone_by_a_later_commit_is_refused(hooked, task):
    sneak(hooked, {"src/auth.py": "1"})
    sneak(hooked, {"src/auth.py": FILES["src/auth.py"]})
    refused(push(hooked), *HOLDER)


def test_a_rebase_on_the_base_passes_and_a_merge_that_discards_it_does_not(hooked, task, linux):
    mine = sneak(hooked, {"src/cart.py": "1"})
    hooked.api().push_branch(task.id)
    linux.commit({"src/auth.py": "landed"})
    linux.git("push", "origin", "main")
    hooked.git("fetch")
    hooked.git("merge", "--no-edit", "--strategy=ours", "origin/main")
    refused(push(hooked), *HOLDER)
    hooked.git("reset", "--hard", mine)
    hooked.git("rebase", "origin/main")
    passes(push(hooked, "--force-with-lease", "origin", "HEAD"))


def test_another_agents_task_branch_is_refused(hooked, task):
    sneak(hooked, {"src/cart.py": "1"})
    refused(push(hooked, env={"POLARIS_AGENT": "gemini"}), "held by codex@mac, not by gemini")
    passes(push(hooked, env={"POLARIS_AGENT": "codex", "POLARIS_FENCE": str(task.claim.fence)}))


def test_an_expired_lease_is_renewed_by_the_push(hooked):
    with clock_off_by(-1000):
        task = hooked.start_task("src/cart.py")
    sneak(hooked, {"src/cart.py": "1"})
    assert is_stale(hooked, task)
    passes(push(hooked))
    assert not is_stale(hooked, task)


def test_an_expired_lease_that_was_taken_over_is_refused(hooked, linux):
    with clock_off_by(-1000):
        task = hooked.start_task("src/cart.py")
    sneak(hooked, {"src/cart.py": "1"})
    hold(linux, "src/cart.py", agent="gemini")
    refused(push(hooked), f"the claim of codex@mac on {task.id} was taken over by gemini@linux")


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_landing_a_reviewed_task_passes(hooked, in_review, how):
    if how == "merge":
        hooked.git("merge", "--no-edit", in_review.branch)
    elif how == "squash":
        hooked.git("merge", "--squash", in_review.branch)
        hooked.git("commit", "-m", "Squashed")
    else:
        hooked.git("cherry-pick", f"..{in_review.branch}")
    passes(push(hooked))
    assert hooked.api().merge(in_review.id).state == "done"


def test_review_does_not_open_a_tasks_paths_to_other_changes(hooked, in_review):
    refused(try_commit(hooked, {"src/cart.py": "not the task's"}), "src/cart.py", "in review")
    sneak(hooked, {})
    refused(push(hooked), "src/cart.py", "in review")


def test_landing_waits_for_the_review_that_policy_asks_for(hooked, in_review, linux):
    hooked.api().set_policy("require_review", "true")
    hooked.git("merge", "--no-edit", "--no-verify", in_review.branch)
    refused(push(hooked), "src/cart.py", "in review")
    linux.api().review(in_review.id)
    passes(push(hooked))


def test_an_exempt_branch_may_start_from_another(hooked, linux):
    hooked.api().set_policy("exempt_branches", ["develop", "release/*"])
    linux.commit({"src/auth.py": "from before the lock"})
    linux.git("push", "origin", "HEAD:develop")
    hooked.git("fetch")
    passes(push(hooked, "origin", "origin/develop:refs/heads/release/1"))


def test_the_ledger_cannot_be_deleted_rewound_or_mirrored_away(hooked, world):
    tip = world.tip()
    refused(push(hooked, "origin", f":{LEDGER}"), "may not be deleted")
    refused(push(hooked, "--force", "origin", f"{KNOWN}~1:{LEDGER}"), "may not be rewound")
    refused(push(hooked, "--mirror", "origin"), "would delete the ledger")
    assert world.tip() == tip


def test_a_ledger_on_a_branch_is_guarded_as_the_ledger_and_not_as_a_branch(world):
    clone = world.clone("clone", "-c", "polaris.ref=polaris-ledger")
    clone.api().init()
    installation(clone).install()
    with clock_off_by(-1000):
        clone.start_task("src/cart.py")
    passes(try_commit(clone, {"src/cart.py": "1"}))
    passes(push(clone))
    clone.git("fetch")
    refused(push(clone, "origin", ":polaris-ledger"), "may not be deleted")
    refused(push(clone, "--force", "origin", "origin/polaris-ledger~1:polaris-ledger"), "may not be rewound")


def test_a_backup_is_not_judged_and_the_arbiter_is_under_any_name(hooked, world):
    sneak(hooked, {"src/auth.py": "1"})
    git(world.path, "init", "--quiet", "--bare", "backup.git")
    passes(push(hooked, "--mirror", world.path / "backup.git"))
    hooked.git("remote", "add", "again", "../remote.git/")
    refused(push(hooked, "again", "main"), *HOLDER)
    refused(push(hooked, world.remote.as_uri(), "main"), *HOLDER)
    hooked.git("remote", "rename", "origin", "upstream")
    refused(push(hooked, "upstream", "main"), "git config polaris.remote")


def test_a_ledger_that_cannot_be_read_refuses_and_says_how_to_go_on(hooked, world):
    sneak(hooked, {"README.md": "1"})
    world.git("update-ref", "-d", LEDGER)
    refused(push(hooked), "the ledger is gone", "git polaris repair", "git push --no-verify")
    unplug(hooked)
    hooked.git("remote", "set-url", "--push", "origin", world.remote)
    refused(push(hooked), "cannot exchange data", "git push --no-verify")


def test_a_guarded_agent_may_commit_and_push_through_the_hooks(hooked):
    with clock_off_by(-1000):
        task = hooked.start_task("src/cart.py")
    hooked.write({"src/cart.py": "1"})
    env = {"POLARIS_AGENT": "codex", "POLARIS_FENCE": str(task.claim.fence)}
    turn = "git commit --quiet -am Work && git push --quiet origin HEAD"
    assert hooked.run("guard", "run", "--allow-commits", "--", "sh", "-c", turn, env=env)["fields"] == []
    assert hooked.git("rev-parse", f"origin/{task.branch}") == hooked.git("rev-parse", "HEAD") and not is_stale(
        hooked, task
    )


def test_the_first_push_of_the_base_passes(hooked, world):
    world.git("update-ref", "-d", "refs/heads/main")
    passes(push(hooked, "origin", "main"))
