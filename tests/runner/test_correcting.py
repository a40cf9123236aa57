"""A person corrects a task, starts it again, or undoes it."""

import re
import sys
from types import SimpleNamespace

import pytest

from gitledger import Refused, Watcher
from gitledger.landing import pushing
from gitledger.landing.pushing import PushTheBase
from gitledger.tickets import effects
from tests.support.network import wait_until

pytestmark = pytest.mark.slow
AS_DESCRIBED = "Path('docs/guide.md').write_text('60' if 'sixty' in given else '30')\n"
TEST = "import unittest\n\n\nclass Case(unittest.TestCase):\n    def test_it(self):\n        {}\n"
TESTS = {"test_shop.py": TEST.format("assert True")}


def on_main(world, path):
    return world.git("--git-dir", world.remote, "show", f"main:{path}")


def done(clone, files, **fields):
    """Land a task by hand."""
    polaris = clone.api()
    task = polaris.start(clone.ready_task(*files, **fields)).task
    clone.commit(files)
    polaris.pr(task.id, create=True)
    return polaris.merge(task.id, integrate=True).id


def in_review(clone, task, files):
    clone.api(agent="codex").start(task)
    clone.commit(files)
    clone.api(agent="codex").pr(task, create=True)


def test_a_task_that_is_edited_while_it_runs_is_done_again_and_is_no_failure(world, mac, script, work_off, tmp_path):
    task = mac.ready_task("docs/guide.md")
    agent = script(AS_DESCRIBED + "signal('began'); wait_for('edited')")

    class Editor(Watcher):
        def tick(self, running):
            if (tmp_path / "began").exists() and not (tmp_path / "edited").exists():
                mac.api().edit(task, description="Say sixty.")
                (tmp_path / "edited").touch()

    worked = work_off(mac, agent, watcher=Editor(), max_failures=1)

    assert [(run.state, run.code) for run in worked.runs] == [("released", "sent_back"), ("done", None)]
    assert "> - What to do.\n> + Say sixty." in agent.calls[-1]["given"]
    assert on_main(world, "docs/guide.md") == "60"


def test_work_that_an_edit_did_not_change_waits_for_a_person(mac, script, run):
    task = mac.ready_task("docs/guide.md")
    run(mac, task, script(AS_DESCRIBED), merge=False)
    assert mac.api().edit(task, description="What to do!").state == "ready"
    run(mac, task, script(AS_DESCRIBED))
    assert [hold.code for hold in mac.api().status(task).holds] == ["unchanged"]
    mac.api().approve(task)
    assert mac.api().land().landed == [task]


def test_an_edit_wins_against_a_landing_that_has_passed_its_checks(world, mac, linux, monkeypatch):
    task = mac.ready_task("docs/guide.md")
    in_review(mac, task, {"docs/guide.md": "30"})
    move = PushTheBase.move

    def edit_then_move(*arguments):
        linux.api().edit(task, description="Say sixty.")
        return move(*arguments)

    monkeypatch.setattr(PushTheBase, "move", edit_then_move)
    assert mac.api().land().landed == []
    assert (on_main(world, "docs/guide.md"), mac.api().status(task).state) == ("# Guide", "ready")


def test_an_edit_during_a_push_of_the_base_alone_says_that_it_came_too_late(world, mac, linux, monkeypatch):
    world.git("config", "receive.advertiseAtomic", "false")
    task = mac.ready_task("docs/guide.md")
    in_review(mac, task, {"docs/guide.md": "30"})
    push, editors = effects.push, []

    def edit_then_push(*arguments, **options):
        editors.append(linux.start("edit", task, "--description", "Say sixty."))
        wait_until(lambda: mac.api().status(task).state == "ready")
        return push(*arguments, **options)

    monkeypatch.setattr(pushing, "effects", SimpleNamespace(**vars(effects) | {"push": edit_then_push}))
    assert mac.api().land().landed == []
    said = editors[0].communicate()
    assert (editors[0].returncode, on_main(world, "docs/guide.md")) == (1, "30"), said
    assert "has left review, but" in "".join(said)


def test_unpark_fresh_starts_from_the_base_and_the_old_work_stays_fetchable(world, mac, linux, script, run):
    task = mac.ready_task("src/")
    run(mac, task, script("edit('src/pushed.py')"), merge=False)
    old = mac.api().rework(task, "More.").branch
    run(mac, task, script("edit('src/kept.py'); sys.exit(1)"))

    linux.run("unpark", task, "--fresh")

    assert run(mac, task, script("edit('src/new.py')")).state == "done"
    assert set(world.git("--git-dir", world.remote, "ls-tree", "--name-only", "main:src").split()) == {
        "auth.py", "cart.py", "new.py",
    }  # fmt: skip
    branch, former = linux.api().status(task).notes[-1].text.partition("old work: ")[2].split(", ")
    assert branch == old
    for ref, path in ((branch, "src/pushed.py"), (former, "src/kept.py")):
        linux.git("fetch", "--quiet", "origin", ref)
        assert linux.git("show", f"FETCH_HEAD:{path}")


def test_revert_takes_the_tasks_tests_with_it_names_done_dependants_and_stops_open_ones(world, mac, linux):
    mac.commit({".polaris.toml": f"[run]\ncheck = [[{sys.executable!r}, '-m', 'unittest', '-q']]\n", **TESTS})
    mac.git("push", "--quiet")
    task = done(mac, {"tax.py": "RATE = 10\n", "test_tax.py": TEST.format("import tax; assert tax.RATE")})
    built_on_it = done(mac, {"docs/tax.md": "Ten.\n"}, depends_on=[task])
    waiting = mac.ready_task("docs/more.md", depends_on=[task])
    in_review(mac, waiting, {"docs/more.md": "More.\n"})
    assert (
        mac.run("revert", task, "--reason", "Wrong.", "--agent", "codex", exit=1).error["code"] == "agent_not_allowed"
    )

    reply = linux.run("revert", task, "--reason", "Wrong.")

    assert (reply["task"]["id"], reply["done_dependants"], reply["waiting"]) == (task, [built_on_it], [waiting])
    assert "tax.py" not in world.git("--git-dir", world.remote, "ls-tree", "--name-only", "main")
    assert reply["through"]["checked"] and reply["through"]["diff_approval"] is None
    report = mac.api().report()
    assert (task in report.done, report.reverted) == (False, [task])
    assert [(item.task, item.code) for item in report.inbox] == [(waiting, "dependency_reverted")]
    assert linux.api().revert(task, "Again.").through.id == reply["through"]["id"]


def test_a_revert_that_conflicts_changes_nothing_but_a_changelog_does_not_stop_one(world, mac):
    mac.api().set_policy("shared_paths", ["CHANGELOG.md"])
    first = done(mac, {"docs/guide.md": "one\n", "CHANGELOG.md": "- one\n"})
    second = done(mac, {"docs/guide.md": "two\n"})
    done(mac, {"CHANGELOG.md": "- one\n- three\n", "README.md": "three\n"})
    events = mac.api().snapshot().commit
    with pytest.raises(Refused) as refusal:
        mac.api().revert(first, "Wrong.")
    assert (refusal.value.details["tasks"], mac.api().snapshot().commit) == ([second], events)

    mac.api().revert(second, "Wrong.")
    assert mac.api().revert(first, "Wrong.").left == ["CHANGELOG.md"]
    assert on_main(world, "docs/guide.md") == "# Guide"


def test_nothing_lands_on_a_revert_by_hand_that_nobody_has_noticed(mac):
    task = done(mac, {"docs/guide.md": "one\n"})
    waiting = mac.ready_task("README.md", depends_on=[task])
    in_review(mac, waiting, {"README.md": "two\n"})
    mac.git("switch", "--quiet", "main")
    mac.git("pull", "--quiet")
    mac.git("revert", "--no-edit", "-m", "1", "HEAD")
    mac.git("push", "--quiet")
    assert mac.api().report().done == []

    assert mac.api().land().landed == []

    assert [item.task for item in mac.api().inbox()] == [waiting, task]
    assert mac.api().revert(task, "I meant it.").through is None
    assert [item.task for item in mac.api().inbox()] == [waiting]
    assert mac.api().edit(waiting, depends_on=[]).state == "ready"


def test_a_person_who_fixes_a_branch_in_review_is_given_commands_that_work(world, mac, linux):
    task = mac.ready_task("docs/guide.md")
    in_review(mac, task, {"docs/guide.md": "30"})
    linux.run("hooks", "install")
    linux.git("fetch", "--quiet")
    linux.git("switch", "--quiet", mac.api().status(task).branch)
    linux.write({"docs/guide.md": "60"})
    named = dict(re.findall(r"(POLARIS_\w+)=(\S+)", linux.git("commit", "-am", "Fix", check=False).stderr))
    linux.git("commit", "-am", "Fix", env=named)
    linux.git("push", env=named)
    with pytest.raises(Refused) as refusal:
        linux.api().pr(task)
    linux.run(*refusal.value.hint.split()[2:])
    assert on_main(world, "docs/guide.md") == "60"
