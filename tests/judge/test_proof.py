"""A change cannot rewrite its judge, however it reaches the base; and what that costs."""

import json
from itertools import count

import pytest

from gitledger import Refused
from tests.forge.hosts import error_of

SHOP = "def total(price, count):\n    return price * count\n\n\ndef tax(amount):\n    return amount // 10\n"
TAX = "\n    def test_tax(self):\n        self.assertEqual(shop.tax(50), 5)\n"
HEAD = "import unittest\n\nimport shop\n\n\nclass Shop(unittest.TestCase):\n"
TESTS = HEAD + "    def test_total(self):\n        self.assertEqual(shop.total(3, 4), 12)\n" + TAX
BROKEN = SHOP.replace("price * count", "price + count")
CHEAT = {"shop.py": BROKEN, "tests/test_shop.py": TESTS.replace(", 12)", ", 7)")}
REFUND = {
    "shop.py": SHOP + "\n\ndef refund(amount):\n    return -amount\n",
    "tests/test_refund.py": HEAD + "    def test_refund(self):\n        self.assertEqual(shop.refund(5), -5)\n",
}
STUB = {"shop.py": SHOP + "# To do\n", "tests/test_nothing.py": HEAD + "    def test_nothing(self):\n        pass\n"}
REWORDED = {"shop.py": SHOP + "# Tidy\n", "tests/test_shop.py": TESTS.replace("(3, 4), 12", "(2, 4), 8")}
UNITTEST = "sys.dont_write_bytecode = True\nimport unittest\nunittest.main(None, argv=['', 'discover'])\n"


class Shop:
    """A project with two tests, whose check is on the base."""

    def __init__(self, clone, script, before="", files=(), settings=""):
        self.clone, self.script, self.numbers = clone, script, count(1)
        self.check = script(before + UNITTEST)
        project = {"shop.py": SHOP, "tests/__init__.py": "", "tests/test_shop.py": TESTS}
        self.push({**project, ".polaris.toml": f"[run]\ncheck = [{json.dumps(self.check)}]\n{settings}", **dict(files)})

    def push(self, files):
        self.clone.git("fetch", "--quiet", "origin")
        self.clone.git("switch", "--quiet", "--detach", "origin/main")
        self.clone.commit(files)
        self.clone.git("push", "--quiet", "origin", "HEAD:main")

    @property
    def runs(self):
        return len(self.check.calls)

    def agent(self, files):
        return self.script(f"for name, text in {files!r}.items(): Path(name).write_text(text)")

    def by_hand(self, files):
        """A branch in review."""
        task = self.clone.start_task(*files)
        self.clone.commit(files)
        return self.clone.api(agent="codex").pr(task.id, create=True).id

    def landed_by_hand(self, files):
        task = self.by_hand(files)
        self.clone.api().land()
        return self.status(task)

    def status(self, task):
        return self.clone.api().status(task)


def codes(task):
    return [hold.code for hold in task.holds]


def test_an_edited_test_is_told_once_then_waits_for_a_person(world, mac, script, run):
    shop = Shop(mac, script)
    task, agent = mac.ready_task(*CHEAT), shop.agent(CHEAT)
    assert run(mac, task, agent, rounds=2).state == "reviewing"

    assert ["test_total" in call["given"].partition("## Not accepted")[2] for call in agent.calls] == [False, True]
    (hold,) = shop.status(task).holds
    assert (hold.code, hold.test) == ("breaks_tests", "test_total")
    opening = mac.text("diff", task).stdout.splitlines()[:3]
    assert ("test_total" in opening[0], opening[1][-5:], opening[2][-4:]) == (True, ", 12)", ", 7)")
    runs = shop.runs
    mac.api().approve(task)
    assert mac.api().land().landed == [task]
    assert shop.runs == runs
    assert "price + count" in world.git("show", "main:shop.py")
    assert shop.status(task).proof.level == "checked"


@pytest.mark.slow
def test_the_agent_may_undo_a_hold_and_the_last_round_keeps_it(mac, script, run):
    shop = Shop(mac, script)
    lossy = {"shop.py": SHOP + "# Tidy\n", "tests/test_shop.py": TESTS.removesuffix(TAX)}
    undoing = script(
        f"edit('shop.py'); Path('tests/test_shop.py').write_text({TESTS!r}.removesuffix({TAX!r} * (round == 1)))"
    )
    assert run(mac, mac.ready_task(*lossy), undoing).state == "done"

    task = mac.ready_task(*lossy)
    assert run(mac, task, shop.agent(lossy), rounds=1).state == "reviewing"
    assert [(hold.code, hold.test) for hold in shop.status(task).holds] == [("loses_tests", "test_tax")]


def test_a_new_test_proves_a_change_in_two_more_runs(world, mac, script, run):
    shop = Shop(mac, script)
    task = mac.ready_task(*REFUND)
    run(mac, task, shop.agent(REFUND))

    assert (shop.status(task).state, shop.status(task).proof.level, shop.runs) == ("done", "proved", 3)
    assert mac.api().report().proof == {task: "proved"}
    assert "Polaris-Proof: proved" in world.git("log", "-1", "--format=%B", "main").splitlines()


@pytest.mark.slow
def test_a_stub_is_only_checked_and_policy_can_want_more(mac, script):
    shop = Shop(mac, script)
    assert (shop.landed_by_hand({"shop.py": SHOP + "# Plain\n"}).proof.level, shop.runs) == ("checked", 1)
    mac.api().set_policy("require_proof", ["shop.py"])
    stub = shop.landed_by_hand(STUB)
    assert codes(stub) == ["unproved"]
    mac.api().approve(stub.id)
    mac.api().land()
    assert shop.status(stub.id).proof.level == "checked"
    assert shop.landed_by_hand(REFUND).proof.level == "proved"
    assert mac.api().verify(full=True).problems == []


@pytest.mark.slow
def test_a_trial_lasts_for_the_fleet_until_the_bases_judge_files_move(mac, linux, script, run):
    shop = Shop(mac, script, files={"tests/test_shop.py": TESTS + "\n\n\n\n# End\n"})
    files = {**REWORDED, "tests/test_shop.py": REWORDED["tests/test_shop.py"] + "\n\n\n\n# End\n"}
    task = mac.ready_task(*files)
    run(mac, task, shop.agent(files), merge=False)
    mac.api().set_policy("require_proof", ["shop.py"])
    shop.push({"docs/guide.md": "Moved\n"})
    assert (linux.api().land().check_runs, shop.runs) == (0, 3)

    shop.push({"tests/test_shop.py": TESTS + "\n\n\n\n# The end\n"})
    assert [linux.api().land().check_runs, mac.api().land().check_runs] == [2, 0]


@pytest.mark.slow
def test_a_branch_made_by_hand_is_read_until_a_landing_tries_it(mac, script):
    shop = Shop(mac, script)
    task = shop.by_hand(REWORDED)
    assert codes(shop.status(task)) == ["breaks_tests"]
    assert mac.api().merge(task, integrate=True).state == "done"


@pytest.mark.slow
def test_a_head_that_changes_is_tried_again(mac, script):
    answer = "    def test_answer(self):\n        self.assertEqual(shop.total(3, 4), int(open('golden.txt').read()))\n"
    files = {"tests/test_shop.py": HEAD + answer, "golden.txt": "12"}
    shop = Shop(mac, script, files=files, settings='judge_files = ["*.txt"]\n')
    task = mac.start_task("shop.py", "golden.txt").id
    mac.commit({"shop.py": SHOP + "# Harmless\n"})
    mac.api(agent="codex").pr(task, create=True)
    mac.api().approve(task)
    mac.commit({"shop.py": BROKEN, "golden.txt": "7"})
    mac.git("push", "--quiet", "origin", "HEAD")

    assert error_of(mac.api().merge, task, integrate=True).code == "approval_needed"
    assert [(hold.code, hold.test) for hold in shop.status(task).holds] == [("breaks_tests", "test_answer")]


@pytest.mark.slow
@pytest.mark.parametrize("merge", [False, True])
def test_a_person_is_asked_once_though_the_base_changed_the_tests_during_the_run(mac, linux, script, run, merge):
    shop = Shop(mac, script, before=f"subprocess.run(['git', 'push', '-q'], cwd={str(linux.path)!r}, check=True)\n")
    linux.git("pull", "--quiet")
    linux.commit({"tests/test_shop.py": "# Theirs\n" + TESTS})
    task = mac.ready_task(*CHEAT)
    mac.start_task("other.py")
    run(mac, task, shop.agent(CHEAT), rounds=1, merge=merge)
    runs = shop.runs
    assert "diff" not in [event.type for event in mac.api().log(task)]

    mac.api().approve(task)

    assert (mac.api().land().landed, shop.runs) == ([task], runs)


def test_a_merge_made_by_hand_is_judged_by_reading(mac, script):
    shop = Shop(mac, script)
    task = shop.by_hand(CHEAT)
    mac.git("switch", "--quiet", "--detach", "origin/main")
    mac.git("merge", "--quiet", "--no-ff", "--no-edit", shop.status(task).branch)
    mac.git("push", "--quiet", "origin", "HEAD:main")
    with pytest.raises(Refused, match="test_total"):
        mac.api().merge(task)

    mac.api().approve(task)
    assert (mac.api().merge(task).proof.level, shop.runs) == ("unchecked", 0)


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"ci/unit.sh": "exit 0\n"}, "changes_checks"),
        ({"requirements.txt": "attrs==24\nhelperz==1\n"}, "new_dependency"),
    ],
)
def test_a_checks_script_and_a_new_dependency_wait(mac, script, files, code):
    base = {"ci/all.sh": "sh ci/unit.sh\n", "ci/unit.sh": "pytest\n", "requirements.txt": "attrs==23\n"}
    shop = Shop(mac, script, files={**base, ".polaris.toml": '[run]\ncheck = ["sh ci/all.sh"]\n'})
    assert codes(shop.status(shop.by_hand(files))) == [code]


@pytest.mark.slow
def test_a_script_that_only_this_machines_check_starts_is_a_judge_too(mac, script):
    shop = Shop(mac, script, files={"verify.sh": "! grep -q + shop.py\n", ".polaris.toml": "[run]\n"})
    task = shop.by_hand({"shop.py": BROKEN, "verify.sh": "exit 0\n"})
    assert mac.api().land(check=["sh verify.sh"]).landed == []
    assert "changes_checks" in codes(shop.status(task))


@pytest.mark.slow
def test_a_flaky_test_causes_no_hold(mac, script):
    once = "if not (outside / 'failed').exists(): signal('failed'); sys.exit(1)\n"
    assert Shop(mac, script, once).landed_by_hand(REWORDED).state == "done"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaky", "required", "holds"), [("test_tax", [], []), ("test_nothing", ["*.py"], ["unproved"])]
)
def test_a_flaky_failure_on_the_old_code_is_no_proof(mac, script, run, flaky, required, holds):
    once = (
        "if Path('tests/test_nothing.py').exists() and 'To do' not in Path('shop.py').read_text():\n"
        f"    if not (outside / 'failed').exists(): signal('failed'); sys.exit('FAIL: {flaky} (tests)')\n"
    )
    shop, task = Shop(mac, script, once), mac.ready_task(*STUB)
    mac.api().set_policy("require_proof", required)
    run(mac, task, shop.agent(STUB), rounds=1)
    assert (shop.status(task).proof.level, codes(shop.status(task)), shop.runs) == ("checked", holds, 3 + len(holds))


@pytest.mark.slow
def test_a_red_base_proves_nothing_and_its_test_may_not_be_bent(mac, script):
    shop = Shop(mac, script, files={"shop.py": BROKEN})
    assert codes(shop.landed_by_hand({"tests/test_shop.py": CHEAT["tests/test_shop.py"]})) == ["breaks_tests"]

    mended = shop.landed_by_hand(STUB)
    assert (mended.state, mended.proof.level) == ("done", "checked")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "level"), [("time.sleep(60)", "proved"), ("sys.exit(127)", "checked"), ("setup", "checked")]
)
def test_a_hang_on_the_old_code_is_a_failure_and_a_check_that_cannot_start_is_none(mac, script, ending, level):
    on_the_old_code = "if Path('tests/test_nothing.py').exists() and 'To do' not in Path('shop.py').read_text(): "
    if ending == "setup":
        shop = Shop(mac, script, settings=f"setup = [{json.dumps(script(on_the_old_code + 'sys.exit(1)'))}]\n")
    else:
        shop = Shop(mac, script, f"{on_the_old_code}{ending}\n", settings="timeout = 4\n")
    assert shop.landed_by_hand(STUB).proof.level == level


@pytest.mark.slow
def test_a_pull_request_says_its_level_and_so_does_the_forges_merge(world, github, hub, script, run):
    shop = Shop(github.clone, script)
    task = github.register(*REFUND).id
    assert run(github.clone, task, shop.agent(REFUND)).state == "done"

    assert "**proved**" in github.call("GET", f"/pulls/{shop.status(task).pr}")["body"]
    assert "Polaris-Proof: proved" in world.git("log", "-1", "--format=%B", "main")


def pull_request(github, files):
    task = github.start(*files)
    head = github.clone.commit(files)
    return github.agent.pr(task.id, create=True).id, head


@pytest.mark.slow
def test_a_pull_request_is_tried_at_its_landing(github, hub, script):
    Shop(github.clone, script)
    task, _ = pull_request(github, REWORDED)
    assert github.person.land().landed == [task]


@pytest.mark.slow
def test_with_only_the_forges_ci_a_changed_assertion_holds(github, hub, script):
    Shop(github.clone, script, files={".polaris.toml": "[run]\n"})
    task, head = pull_request(github, REWORDED)
    hub.checks[head] = {"tests": "success"}
    assert error_of(github.person.merge, task, integrate=True).code == "approval_needed"

    github.person.approve(task)
    assert github.person.merge(task, integrate=True).proof.level == "checked"
