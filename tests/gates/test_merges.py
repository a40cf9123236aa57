"""Gate 7 on the git forge: what counts as merged is proven from git objects."""

import pytest

from gitledger import Refused

LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture
def task(mac):
    """In review, with two commits."""
    mac.commit({"src/long.py": LINES})
    mac.git("push")
    started = mac.start_task("src/long.py", "src/新しい file.py")
    mac.commit({"src/long.py": LINES.replace("line 20", "changed")}, "First")
    mac.commit({"src/新しい file.py": "new\n"}, "Second")
    return mac.api().pr(started.id, create=True)


def land(clone, task, method):
    """Merge as a person would, and return the commit that did it."""
    clone.git("pull")
    branch = f"origin/{task.branch}"
    if method == "squash":
        clone.git("merge", "--squash", branch)
        clone.git("commit", "--message", "Squashed")
    elif method == "rebase":
        clone.git("cherry-pick", f"main..{branch}", env={"GIT_COMMITTER_NAME": "Rebaser"})
    else:
        clone.git("merge", "--no-edit", "--ff-only" if method == "fast-forward" else "--no-ff", branch)
    clone.git("push")
    return clone.git("rev-parse", "HEAD")


def move_base(clone, files):
    clone.git("pull")
    clone.commit(files, "Someone else's work")
    clone.git("push")


def refusal(clone, task, **options):
    with pytest.raises(Refused) as caught:
        clone.api().merge(task.id, **options)
    assert caught.value.gate == 7
    return caught.value


@pytest.mark.parametrize("afterwards", ["nothing", "moved on and deleted", "collected"])
@pytest.mark.parametrize("method", ["merge", "fast-forward", "squash", "rebase"])
def test_each_way_of_merging_is_proven(world, linux, task, method, afterwards):
    if method != "fast-forward":
        move_base(linux, {"src/long.py": "a new first line\n" + LINES})
    commit = land(linux, task, method)
    if afterwards != "nothing":
        move_base(linux, {"src/long.py": "rewritten since\n"})
        linux.git("push", "origin", "--delete", task.branch)
    if afterwards == "collected":
        world.git("gc", "--prune=now")
    polaris = world.clone("newcomer", url=world.remote.as_uri()).api()
    assert polaris.merge(task.id).merge_commit == commit
    assert polaris.log(task.id)[-2].data["fact"]["method"] == method


def test_an_unmerged_branch_is_refused_even_after_it_is_deleted(linux, task):
    move_base(linux, {"src/long.py": LINES.replace("line 20", "changed otherwise"), "src/新しい file.py": "new\n"})
    assert refusal(linux, task).code == "not_merged"
    linux.git("push", "origin", "--delete", task.branch)
    assert refusal(linux, task).code == "not_merged"


def test_a_change_that_differs_only_in_white_space_is_not_the_tasks(world, linux, task):
    move_base(linux, {"src/long.py": LINES.replace("line 20", "  changed"), "src/新しい file.py": "new\n"})
    linux.git("push", "origin", "--delete", task.branch)
    world.git("gc", "--prune=now")
    assert refusal(world.clone("newcomer", url=world.remote.as_uri()), task).code == "not_merged"


def test_half_of_a_branch_is_not_a_merge(linux, task):
    linux.git("pull")
    linux.git("cherry-pick", f"origin/{task.branch}~1")
    linux.git("push")
    assert refusal(linux, task).code == "not_merged"


@pytest.mark.parametrize("changed_meanwhile", [None, "docs/guide.md", "src/long.py"])
def test_a_branch_that_was_reset_to_the_base_is_not_merged(world, linux, task, changed_meanwhile):
    if changed_meanwhile:
        move_base(linux, {changed_meanwhile: "moved on\n"})
    world.git("update-ref", f"refs/heads/{task.branch}", "main")
    assert "no commits of its own" in refusal(linux, task).message
    assert "no commits of its own" in refusal(linux, task, integrate=True).message


@pytest.mark.parametrize("newer", ["adds", "undoes"])
@pytest.mark.parametrize("method", ["merge", "fast-forward", "squash", "rebase"])
def test_newer_commits_that_were_not_merged_are_refused(mac, linux, task, method, newer):
    land(linux, task, method)
    if newer == "adds":
        mac.commit({"src/新しい file.py": "newer\n"})
    else:
        mac.git("revert", "--no-edit", "HEAD")
    mac.git("push", "origin", "HEAD")
    assert "newer" in refusal(linux, task).message


@pytest.mark.parametrize("method", ["merge", "fast-forward", "squash"])
def test_paths_are_checked_again_for_the_head_that_was_merged(mac, linux, task, method):
    mac.commit({"README.md": "slipped in after gate 6\n"})
    mac.git("push", "origin", "HEAD")
    land(linux, task, method)
    assert refusal(linux, task).details["unlocked"] == ["README.md"]


def test_a_merge_commit_shows_what_a_deleted_branch_gained_after_gate_6(world, mac, linux, task):
    mac.commit({"README.md": "slipped in after gate 6\n"})
    mac.git("push", "origin", "HEAD")
    land(linux, task, "merge")
    linux.git("push", "origin", "--delete", task.branch)
    assert refusal(world.clone("newcomer"), task).details["unlocked"] == ["README.md"]


def test_a_merge_that_discards_the_branchs_changes_is_none(linux, task):
    linux.git("pull")
    linux.git("merge", "--no-edit", "--strategy=ours", f"origin/{task.branch}")
    linux.git("push")
    assert "discarded" in refusal(linux, task).message


def test_merging_the_base_into_a_squashed_branch_adds_nothing_to_it(mac, linux, task):
    commit = land(linux, task, "squash")
    mac.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    mac.git("push", "origin", "HEAD")
    assert linux.api().merge(task.id).merge_commit == commit


@pytest.mark.parametrize("method", ["merge", "squash"])
def test_work_that_was_merged_while_nobody_held_the_task_finishes_it_and_no_later_one(mac, linux, task, method):
    polaris = mac.api()
    polaris.release(task.id)
    commit = land(linux, task, method)
    polaris.pr(polaris.assign(task.id).id)
    assert polaris.merge(task.id).merge_commit == commit
    reopened = polaris.assign(mac.ready_task(*task.files, issue=task.issue)).id
    polaris.branch(reopened, task.branch)
    mac.git("push", "origin", task.branch)
    with pytest.raises(Refused, match=f"merged for {task.id}"):
        polaris.pr(reopened)


def test_a_branch_that_was_rebased_after_gate_6_and_fast_forwarded_is_merged(mac, linux, task):
    move_base(linux, {"docs/guide.md": "moved on\n"})
    mac.git("pull", "--rebase", "origin", "main")
    mac.git("push", "--force", "origin", "HEAD", "HEAD:main")
    assert linux.api().merge(task.id).merge_commit == mac.git("rev-parse", "HEAD")


def test_a_branch_that_grew_after_gate_6_then_was_squashed_and_deleted_is_proven_by_a_clone_that_saw_it(
    mac, linux, task
):
    mac.commit({"src/新しい file.py": "after review\n"})
    mac.git("push", "origin", "HEAD")
    commit = land(linux, task, "squash")
    linux.git("push", "origin", "--delete", task.branch)
    assert mac.api().merge(task.id).merge_commit == commit


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1)])
def test_integrate_lands_the_branch_without_touching_head_index_or_work_tree(world, linux, task, method, parents):
    linux.api().set_policy("merge_method", method)
    move_base(linux, {"docs/guide.md": "moved on\n"})
    linux.write({"staged.txt": "staged\n", "README.md": "unstaged\n"})
    linux.git("add", "staged.txt")

    def mine():
        index = (linux.path / ".git/index").read_bytes()
        return index, linux.git("rev-parse", "HEAD"), linux.git("--no-optional-locks", "status", "--short")

    before = mine()
    assert linux.api().merge(task.id, integrate=True).merge_commit == world.git("rev-parse", "main")
    assert mine() == before
    assert len(world.git("log", "-1", "--format=%P", "main").split()) == parents
    assert (world.git("show", "main:docs/guide.md"), world.git("show", "main:src/新しい file.py")) == (
        "moved on",
        "new",
    )


def test_integrate_names_the_files_on_a_conflict_and_changes_nothing(world, linux, task):
    move_base(linux, {"src/新しい file.py": "theirs\n"})
    before = world.git("for-each-ref")
    assert refusal(linux, task, integrate=True).details["files"] == ["src/新しい file.py"]
    assert world.git("for-each-ref") == before


def test_integrate_refuses_a_path_slipped_in_after_gate_6_before_it_merges(world, mac, linux, task):
    mac.commit({"README.md": "slipped in\n"})
    mac.git("push", "origin", "HEAD")
    base = world.git("rev-parse", "main")
    assert refusal(linux, task, integrate=True).code == "path_not_locked"
    assert world.git("rev-parse", "main") == base


@pytest.mark.parametrize("merges", ["the base", "the empty branch"])
def test_someones_pull_and_push_gives_an_empty_branch_no_work(mac, linux, task, merges):
    mac.api().merge(task.id, integrate=True)
    mac.git("switch", "main")
    mac.git("pull")
    empty = mac.start_task(*task.files)
    mac.git("push", "origin", "HEAD")
    linux.commit({"docs/guide.md": "meanwhile\n"})
    linux.git("pull", "--no-rebase", "--no-edit", "origin", "main" if merges == "the base" else empty.branch)
    linux.git("push")
    with pytest.raises(Refused) as caught:
        mac.api().pr(empty.id)
    assert caught.value.code == "no_commits"


def test_commits_that_cancel_out_are_no_work(mac, linux, task):
    mac.git("revert", "--no-edit", "main..HEAD")
    mac.git("push", "origin", "HEAD")
    land(linux, task, "merge")
    assert "changes nothing" in refusal(linux, task).message


@pytest.mark.parametrize("how", ["on a side branch", "in a conflict"])
def test_work_that_a_merge_threw_away_on_its_way_is_not_merged(linux, task, how):
    branch = f"origin/{task.branch}"
    linux.git("pull")
    linux.git("switch", "--create", "side")
    if how == "in a conflict":
        linux.commit({"src/long.py": LINES.replace("line 20", "a rival")})
        linux.git("merge", "--no-edit", "--strategy-option=ours", branch)
    else:
        linux.commit({"docs/guide.md": "more\n"})
        linux.git("merge", "--no-edit", "--strategy=ours", branch)
    linux.git("switch", "main")
    linux.git("merge", "--no-edit", "--no-ff", "side")
    linux.git("push")
    assert "discarded" in refusal(linux, task).message


def test_a_conflict_that_was_resolved_by_combining_both_sides_counts(linux, task):
    move_base(linux, {"src/long.py": LINES.replace("line 20", "a rival")})
    linux.git("merge", "--no-commit", "--strategy-option=ours", f"origin/{task.branch}")
    linux.commit({"src/long.py": LINES.replace("line 20", "changed, with a rival")})
    linux.git("push")
    assert linux.api().merge(task.id).state == "done"


def test_two_tasks_list_a_shared_changelog_and_both_entries_land(world, mac, linux):
    mac.api().set_policy("shared_paths", ["CHANGELOG.md"])
    move_base(mac, {"CHANGELOG.md": "# Changes\n\n- old\n"})
    linux.git("pull")
    tasks = []
    for clone, name in ((mac, "one"), (linux, "two")):
        started = clone.start_task(f"{name}.py", "CHANGELOG.md")
        clone.commit({f"{name}.py": "new\n", "CHANGELOG.md": f"# Changes\n\n- {name}\n- old\n"})
        tasks.append(clone.api().pr(started.id, create=True))
    assert [lock.path for lock in mac.api().locks()] == ["one.py", "two.py"]
    assert [mac.api().merge(each.id, integrate=True).state for each in tasks] == ["done", "done"]
    assert world.git("show", "main:CHANGELOG.md") == "# Changes\n\n- one\n- two\n- old"
