import pytest

from gitledger import InputError, Refused
from tests.support.world import Clone


def test_it_claims_branches_from_the_remotes_base_and_can_be_repeated(mac, linux):
    task = mac.ready_task("src/auth.py")
    base = mac.commit({"new.txt": "new\n"})
    mac.git("push")
    begun = Clone(linux.path / "docs").run("start")
    assert (begun["task"]["id"], begun["context"]["task"]) == (task, task)
    assert linux.git("branch", "--show-current") == begun["task"]["branch"]
    assert linux.git("rev-parse", "HEAD") == base

    work = linux.commit({"src/auth.py": "fixed\n"})
    linux.git("switch", "--quiet", "main")
    again = linux.api().start(task, files=["more.py"])
    assert (again.task.claim.fence, again.task.files) == (begun["task"]["claim"]["fence"], ("src/auth.py", "more.py"))
    assert linux.git("rev-parse", "HEAD") == again.context.commit == work


def test_it_goes_on_from_the_work_that_was_pushed(mac, linux):
    task = mac.ready_task("src/auth.py")
    for clone in (mac, linux, mac):
        polaris = clone.api(agent=clone.path.name)
        polaris.start(task)
        clone.commit({"src/auth.py": (clone.path / "src/auth.py").read_text() + f"# {clone.path.name}\n"})
        polaris.push_branch(task)
        polaris.release(task)
    assert (mac.path / "src/auth.py").read_text().endswith("# mac\n# linux\n# mac\n")


def test_when_git_cannot_switch_the_edits_stay_and_the_task_is_free(mac, linux):
    task = mac.ready_task("src/auth.py")
    mac.commit({"README.md": "theirs\n"})
    mac.git("push")
    linux.write({"README.md": "mine\n"})
    with pytest.raises(Refused, match=r"README\.md") as refused:
        linux.api().start(task)
    assert refused.value.code == "cannot_switch"
    assert ((linux.path / "README.md").read_text(), linux.api().status(task).claim) == ("mine\n", None)


def test_it_claims_nothing_in_a_worktree_that_another_uses_or_on_bad_input(world, mac):
    first, second = mac.ready_task("src/auth.py"), mac.ready_task("src/cart.py")
    mac.api(agent="one").start(first)
    tip = world.tip()
    with pytest.raises(Refused, match="one is working on task-001"):
        mac.api(agent="two").start()
    with pytest.raises(Refused):
        mac.api().start(first)
    with pytest.raises(InputError):
        mac.api(agent="one").start(second, lines=0)
    assert world.tip() == tip
    mac.git("worktree", "add", "--detach", "../second")
    assert Clone(world.path / "second").api(agent="two").start().task.id == second
