"""Each gate refuses while its condition is missing, and opens once it holds."""

import pytest

from gitledger import InputError, Refused


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value


def test_a_task_goes_from_draft_to_done_across_two_clones(world, mac, linux):
    def gate(clone, *command):
        return clone.run(*command, exit=1).error["gate"]

    first = mac.run("register", "--title", "Sign in", "--files", "src/auth.py")["task"]
    assert (first["id"], first["issue"], first["state"], first["claim"]) == ("task-001", 1, "draft", None)
    assert gate(mac, "register", "--issue", "#1", "--title", "Again") == 0
    assert gate(linux, "assign", "task-001") == 1
    mac.run("register", "--title", "Cart", "--description", "Sum it.", "--depends-on", "TASK-001", "--risk", "low")
    assert gate(linux, "assign", "task-002") == 2
    assert mac.run("edit", "task-001", "--description", "Check the password.")["task"]["state"] == "analyzing"
    assert linux.run("dispatchable")["needs_impact"] == ["task-001"]
    mac.run("impact", "task-001", "--risk", "HIGH", "--symbols", "12")
    assert gate(linux, "assign", "task-001") == 3
    assert gate(linux, "approve", "task-001", "--agent", "codex") == 3
    assert mac.run("approve", "task-001")["task"]["approval"]["basis"] == "asserted"
    assert gate(linux, "branch", "task-001", "fix/issue-1-login") == 4
    claimed = linux.run("assign", "task-001", "--agent", "codex")
    assert (claimed["effect_dispatched"], claimed["operation"]["state"]) == (True, "SUCCEEDED")
    assert gate(linux, "pr", "task-001") == 5
    linux.run("branch", "task-001", "fix/issue-1-login")
    assert gate(mac, "merge", "task-001") == gate(linux, "pr", "task-001") == 6
    linux.git("switch", "--create", "fix/issue-1-login")
    linux.commit({"src/auth.py": "def login(user):\n    return user.is_known\n"})
    linux.git("push", "origin", "HEAD")
    assert linux.run("pr", "task-001")["task"]["state"] == "reviewing"
    assert gate(mac, "merge", "task-001") == 7
    assert [lock["expires_at"] for lock in mac.run("locks")["locks"]] == [None]

    done = mac.run("merge", "task-001", "--integrate")["task"]
    assert (done["state"], done["merge_commit"], done["next"]) == ("done", world.git("rev-parse", "main"), None)
    assert "is_known" in world.git("show", "main:src/auth.py")
    assert linux.run("locks")["locks"] == []
    assert [task["id"] for task in linux.run("dispatchable")["tasks"]] == ["task-002"]
    history = [event["type"] for event in linux.run("log", "task-001")["events"]]
    assert history == ["register", "edit", "impact", "approve", "assign", "branch", "pr", "merge", "done"]
    assert linux.run("merge", "task-001")["effect_dispatched"] is False
    assert linux.run("verify", "--full")["problems"] == []


def test_paths_are_taken_all_or_none_and_the_refusal_names_the_holder(mac, linux):
    mac.api(agent="codex").assign(mac.ready_task("src/"))
    second = mac.ready_task("docs/guide.md", "SRC/Auth.py")
    reply = linux.run("assign", second, exit=1)
    assert (reply["effect_dispatched"], reply["operation"], reply.error["code"]) == (False, None, "lock_conflict")
    [conflict] = reply.error["conflicts"]
    assert conflict.pop("expires_at").endswith("Z")
    assert conflict == {"path": "SRC/Auth.py", "task": "task-001", "agent": "codex", "node": "mac"}
    assert [lock.path for lock in linux.api().locks()] == ["src/"]


def test_lock_adds_all_or_none_and_unlock_frees(mac, linux):
    codex, claude = mac.api(agent="codex"), linux.api(agent="claude")
    ours, theirs = codex.assign(mac.ready_task("src/auth.py")).id, claude.assign(mac.ready_task("docs")).id
    assert refusal(codex.lock, ours, ["src/cart.py", "docs/*.md"]).gate == 4
    assert codex.status(ours).files == ("src/auth.py",)
    with pytest.raises(InputError, match="no lock spelled"):
        claude.unlock(theirs, ["docs/guide.md"])
    claude.unlock(theirs, [".\\Docs"])
    assert codex.lock(ours, ["src/cart.py", "docs/*.md"]).files == ("src/auth.py", "src/cart.py", "docs/*.md")


def test_a_refusal_never_rests_on_old_state(mac, linux):
    first, second = mac.ready_task("src/auth.py"), mac.ready_task("src/auth.py")
    mac.api().assign(first)
    assert len(linux.api().locks()) == 1
    mac.api().release(first)
    assert linux.api().assign(second).state == "implementing"


def test_a_repeated_assign_succeeds_only_for_the_same_named_agent_in_the_same_clone(world, mac, linux):
    named, unnamed = mac.ready_task("a"), mac.ready_task("b")
    fence = mac.api(agent="codex").assign(named).claim.fence
    mac.api().assign(unnamed)
    tip = world.tip()
    assert mac.api(agent="codex").assign(named).claim.fence == fence
    assert world.tip() == tip
    assert refusal(mac.api(agent="codex", node="a copy").assign, named).code == "already_claimed"
    for polaris, task in ((linux.api(agent="codex"), named), (mac.api(agent="claude"), named), (mac.api(), unnamed)):
        assert refusal(polaris.assign, task).code == "already_claimed"
    assert mac.api(agent="codex").assign(named, files=["c"]).files == ("a", "c")


def test_only_the_holder_acts_on_a_task(mac, linux):
    task = mac.api(agent="codex").assign(mac.ready_task("a"))
    fence = task.claim.fence
    strangers = [
        mac.api(agent="claude"),
        mac.api(fence=fence - 1),
        linux.api(),
        linux.api(agent="codex"),
        linux.api(agent="claude", fence=fence),
    ]
    for polaris in strangers:
        assert refusal(polaris.branch, task.id, "fix/issue-1-a").gate == 4
    stranger = linux.api(agent="claude")
    for call, *rest in [(stranger.lock, ["b"]), (stranger.unlock, ["a"]), (stranger.release,), (stranger.heartbeat,)]:
        assert "codex@mac" in refusal(call, task.id, *rest).message
    assert refusal(stranger.pr, task.id).code == refusal(stranger.cancel, task.id, "mine now").code == "not_holder"
    assert mac.api().lock(task.id, ["b"]).claim.agent == "codex"
    assert linux.api(agent="codex", fence=fence).release(task.id).state == "ready"


def test_a_branch_must_match_policy_and_carry_the_tasks_issue(mac):
    polaris = mac.api()
    task = polaris.assign(mac.ready_task("a", issue=45)).id
    for name in ("main", "feature/issue-4-x", "feature/issue-456-x", "feature/issue-045-x", "feature/issue-45-", "-x"):
        assert refusal(polaris.branch, task, name).gate == 5
    assert polaris.branch(task, "hotfix/issue-45-ログイン").branch == "hotfix/issue-45-ログイン"


def test_policy_can_admit_a_hosted_agents_branch_for_one_task_at_a_time(mac):
    polaris = mac.api()
    polaris.set_policy("branch_patterns", "claude/*", how="add")
    first, second = (polaris.assign(mac.ready_task(path)).id for path in "ab")
    polaris.branch(first, "claude/fix-login-x7")
    assert first in refusal(polaris.branch, second, "claude/fix-login-x7").message


def test_gate_6_refuses_a_branch_with_no_commits_of_its_own(mac):
    task = mac.start_task("src/auth.py")
    mac.git("push", "origin", "HEAD")
    assert refusal(mac.api().pr, task.id).code == "no_commits"


def test_gate_6_sees_an_undone_change_both_sides_of_a_rename_and_who_holds_them(mac, linux):
    linux.api(agent="claude").assign(mac.ready_task("docs/"))
    task = mac.start_task("lib/")
    mac.commit({"README.md": "changed\n"})
    mac.git("revert", "--no-edit", "HEAD")
    mac.write({"lib/.keep": ""})
    mac.git("mv", "docs/guide.md", "lib/guide.md")
    mac.commit({})
    mac.git("push", "origin", "HEAD")
    found = refusal(mac.api().pr, task.id)
    assert (found.gate, found.details["unlocked"]) == (6, ["README.md"])
    assert [(each["path"], each["agent"]) for each in found.details["conflicts"]] == [("docs/guide.md", "claude")]


def test_gate_6_passes_a_merge_of_the_base_and_a_shared_path_but_not_a_merge_that_drops_the_base(mac, linux):
    mac.api().set_policy("shared_paths", "CHANGELOG.md")
    task = mac.start_task("src/auth.py")
    mac.commit({"src/auth.py": "new\n", "CHANGELOG.md": "- new\n"})
    linux.commit({"docs/guide.md": "moved on\n"})
    linux.git("push")
    mac.git("pull", "--no-rebase", "--no-edit", "--strategy=ours", "origin", "main")
    assert refusal(mac.api().pr, task.id, create=True).details["unlocked"] == ["docs/guide.md"]
    mac.git("reset", "--hard", "HEAD^")
    mac.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    assert mac.api().pr(task.id, create=True).pull_request.paths == ("CHANGELOG.md", "src/auth.py")


def test_gate_6_sees_a_submodule_that_the_project_tells_git_to_ignore(mac):
    def point_at(commit):
        mac.git("update-index", "--add", "--cacheinfo", f"160000,{commit},lib")
        mac.git("commit", "--allow-empty", "--message", "Move the submodule")

    first = mac.commit({".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\nignore = all\n'})
    point_at(first)
    mac.git("push")
    task = mac.start_task("src/auth.py")
    point_at(mac.git("rev-parse", "HEAD"))
    assert refusal(mac.api().pr, task.id, create=True).details["unlocked"] == ["lib"]


def test_a_required_review_is_of_one_head_and_by_someone_else(mac, linux):
    mac.api().set_policy("require_review", True)
    task = mac.start_task("src/auth.py").id
    mac.commit({"src/auth.py": "one\n"})
    assert mac.api().pr(task, create=True).next.command == f"git polaris review {task}"
    assert refusal(linux.api().merge, task, integrate=True).code == "review_needed"
    assert refusal(linux.api(agent="claude").review, task).code == "agent_not_allowed"
    linux.api().review(task)
    mac.commit({"src/auth.py": "two\n"})
    mac.git("push", "origin", "HEAD")
    assert refusal(linux.api().merge, task, integrate=True).code == "review_needed"
    linux.api().review(task)
    assert linux.api().merge(task, integrate=True).state == "done"


def test_a_parked_task_keeps_its_branch_frees_its_locks_and_waits_for_unpark(mac):
    polaris = mac.api()
    task = mac.start_task("src/auth.py")
    parked = polaris.park(task.id, "needs a decision")
    assert (parked.state, parked.branch, parked.claim) == ("parked", task.branch, None)
    assert polaris.locks() == polaris.dispatchable().tasks == []
    assert "needs a decision" in refusal(polaris.assign, task.id).message
    assert polaris.unpark(task.id).state == "ready"


def test_a_cancelled_task_satisfies_no_dependant_and_frees_its_issue(mac):
    polaris = mac.api()
    first = mac.ready_task("a")
    second = mac.ready_task("b", depends_on=[first])
    polaris.cancel(first, "not needed")
    found = refusal(polaris.assign, second)
    assert (found.gate, found.hint) == (2, f"git polaris edit {second} --no-depends-on")
    again = mac.ready_task("a", issue=1)
    assert [task.id for task in polaris.tasks()] == [second, again]
    assert polaris.edit(second, depends_on=[]).state == "ready"


def test_an_edit_that_would_close_a_cycle_is_refused_and_shows_it(world, mac):
    first = mac.ready_task()
    third = mac.ready_task(depends_on=[mac.ready_task(depends_on=[first])])
    tip = world.tip()
    said = mac.text("edit", first, "--depends-on", third)
    assert said.returncode == 1 and "task-001 -> task-003 -> task-002 -> task-001" in said.stderr
    assert world.tip() == tip
    assert mac.run("dag")["levels"] == [["task-001"], ["task-002"], ["task-003"]]


def test_naming_a_harmless_symbol_does_not_hide_the_tasks_other_paths(mac):
    polaris = mac.api()
    polaris.set_policy("direct_thresholds", "1,1,30")
    assert polaris.impact_auto(mac.ready_task("src/cart.py", risk=None), "total").impact.risk == "MEDIUM"
    assert polaris.impact_auto(mac.ready_task("src/auth.py", risk=None), "total").impact.risk == "HIGH"


def test_assign_next_computes_the_impact_of_added_paths(mac):
    polaris = mac.api()
    polaris.impact_auto(mac.ready_task("README.md", risk=None))
    assert polaris.assign(files=["src/auth.py"]).impact.dependants == ("src/cart.py",)


def test_a_computed_impact_is_computed_anew_when_paths_are_added(mac):
    polaris = mac.api()
    polaris.set_policy("direct_thresholds", "1,1,30")
    task = mac.ready_task("README.md", risk=None)
    assert polaris.impact_auto(task).impact.risk == "LOW"
    polaris.assign(task)
    assert refusal(polaris.lock, task, ["src/auth.py"]).gate == 3
    polaris.approve(task, files=["src/auth.py"])
    assert polaris.lock(task, ["src/auth.py"]).impact.risk == "HIGH"
