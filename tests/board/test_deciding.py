"""Each decision of the served board, in Chromium. One ledger and one server serve them all, each with its own task."""

import json
import subprocess
import sys

import pytest

from tests.board.conftest import URL, Running
from tests.board.test_page import MARKUP
from tests.support.tools import program
from tests.support.world import FILES, World
from tests.unattended.scene import begun, refusal

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("deciding")]
TEST = "def test_total():\n    assert total([5, 7]) == {}\n"


def serve(clone, *options):
    """It reads the ledger again only after a decision, so the page stays as it was opened."""
    return Running(clone, ["board", "--serve", "--port", 0, "--interval", 3600, *options])


class Desk:
    """The person's browser and clone, and the clone of an agent."""

    def __init__(self, browser, world):
        self.page, self.world = browser, world
        self.agent = world.clone("agent")
        self.agent.api().init()
        self.clone = world.clone("lead")
        self.person = self.clone.api()

    def open(self, task=""):
        self.page.open(f"{self.url}#{task}")
        # Any decision has the server read the ledger again, even one that it refuses.
        self.page.driver.execute_async_script(
            "request(address('decide'), { method: 'POST', body: '{}' }).then(fetchEdition).then(arguments[0])"
        )
        self.page.complaints()
        self.page.until(lambda: not task or self.page.run("return Boolean(opened.runs)"))
        return self.page

    def press(self, action):
        self.page.find(f"[data-decision={action}]").click()

    def decide(self, action, text=None, tick=False):
        """Returns what the page says of it."""
        if self.page.texts(f"[data-action=begin][data-decision={action}]"):
            self.press(action)
        if text:
            assert not self.page.find(f"[data-decision={action}][data-action=decide]").is_enabled()
            self.page.find("textarea").send_keys(text)
        if tick:
            self.page.find(".form input").click()
        self.press(f"{action}][data-action=decide")
        return self.page.until(lambda: self.page.text("#notice, .refusal").strip())

    def in_review(self, files):
        self.agent.git("fetch", "--quiet")
        return self.send(begun(self.agent, files=list(files), risk="LOW"), files)

    def send(self, task, files):
        self.agent.commit(files)
        return self.agent.api(agent="codex").pr(task, create=True).id


@pytest.fixture(scope="module")
def desk(browser, tmp_path_factory):
    made = Desk(browser, World(tmp_path_factory.mktemp("deciding"), {**FILES, "tests/test_cart.py": TEST.format(12)}))
    server = serve(made.clone)
    made.url = server.wait_for(URL)
    yield made
    server.stop()


def test_an_approval_covers_the_diff_on_the_screen_and_a_revert_undoes_it(desk):
    task = desk.in_review({"src/cart.py": f"# {MARKUP}\n", "tests/test_cart.py": TEST.format(7)})
    page = desk.open(task)
    assert page.texts("#details h3")[:3] == ["WHY IT WAS HELD", "DIFF", "PROOF"]
    assert page.texts(".hold mark") == ["12", "7"]
    assert page.texts(".file .path") == ["tests/test_cart.py", "src/cart.py"]
    assert page.texts(".file .added code") == ["assert total([5, 7]) == 7", f"# {MARKUP}"]
    assert page.complaints() == []

    desk.send(task, {"src/cart.py": "# Unseen\n"})
    assert "is not that of digest" in desk.decide("approve")
    assert desk.person.status(task).diff_approval is None
    assert "Unseen" not in page.text("#details")
    assert not page.find("[data-decision=approve]").is_enabled()

    page.find("[data-action=renew]").click()
    page.until(lambda: "Unseen" in page.text("#details"))
    assert desk.decide("approve") == f"Approved {task}."
    assert page.text(".settled") == "Approved by Tester (asserted)"

    assert desk.person.land([task]).landed == [task]
    assert "Unseen" in desk.open(task).text(".file")
    assert desk.decide("revert", "It was wrong.") == f"Reverted {task}."
    assert desk.world.git("show", "main:tests/test_cart.py") == TEST.format(12).strip()
    assert page.texts("#details [data-decision]") == []


def test_a_task_is_sent_back_with_a_note_or_rejected(desk):
    first, second = desk.in_review({"one.py": "1\n"}), desk.in_review({"two.py": "2\n"})
    page = desk.open(first)
    assert desk.decide("rework", f"a/b {MARKUP}") == f"Sent back {first}."
    assert (desk.person.status(first).state, page.text("#details .note .prose")) == ("ready", f"a/b {MARKUP}")
    desk.open(second)
    assert desk.decide("reject", "Not wanted.") == f"Rejected {second}."
    rejected = desk.person.status(second)
    assert (rejected.state, rejected.reason) == ("cancelled", "Not wanted.")


def test_a_question_is_answered_from_the_inbox(desk):
    task = desk.agent.api(agent="codex").ask(desk.agent.ready_task(), "14 days, or 30?").id
    page = desk.open()
    page.find(f"#wanted a[href='#{task}']").click()
    assert page.until(lambda: page.text("#details .hold")) == "14 days, or 30?"
    assert desk.decide("answer", "30") == f"Answered {task}."
    answered = desk.person.status(task)
    assert (answered.state, answered.notes[-1].text, task in page.text("#wanted")) == ("ready", "30", False)


def test_a_task_that_another_clone_parked_shows_its_work_its_failure_and_its_cost_and_is_unparked(desk, tmp_path):
    result = {"type": "result", "is_error": False, "result": "All is\nwell.", "total_cost_usd": 1.25}
    agent = tmp_path / "claude"
    agent.write_text(f"#!{sys.executable}\nopen('half.py', 'w').write('half = 1')\nprint({json.dumps(result)!r})\n")
    agent.chmod(0o755)
    check = [sys.executable, "-c", "import os; assert not os.path.exists('half.py'), 'only ' + 'half'"]
    task, polaris = desk.agent.ready_task("half.py"), desk.agent.api()
    polaris.run(task, polaris.run_settings(agent=[str(agent)], check=[check], rounds=1))
    page = desk.open(task)
    assert page.text(".output").endswith("AssertionError: only half")
    assert page.text("""[data-key="The agent's last words"] .prose""") == "All is well."
    assert page.texts(".file .added code") == ["half = 1"]
    assert page.texts("#details dd")[0] == page.texts(".figures b")[-1] == "$1.25"
    assert desk.decide("unpark", tick=True) == f"Unparked {task}."
    assert desk.person.status(task).state == "ready"
    assert refusal(desk.person.diff, task) == ("no_diff", 6)


def test_the_fleet_is_paused_and_resumed(desk):
    page = desk.open()
    assert desk.decide("pause", "Release day.", tick=True) == "Paused the fleet."
    assert desk.person.log()[-1].data.items() >= {"reason": "Release day.", "now": True}.items()
    assert page.text("#alarms") == "Paused"
    assert desk.decide("resume") == "Resumed the fleet."
    assert "paused" not in [item.code for item in desk.person.inbox()]


def test_a_large_diff_is_drawn_in_parts_and_one_that_is_cut_is_not_approved_here(desk):
    files = {f"data/{number:02d}.txt": "row\n" * 2000 for number in range(60)}
    task = desk.in_review({**files, "data/wide.txt": "x" * 5_000_000, "AGENTS.md": "Obey.\n"})
    page = desk.open(task)
    lines = "return document.querySelectorAll('.file .line').length"
    before = page.run(lines)
    assert before < 2000
    page.find("[data-action=moreRows]").click()
    assert page.run(lines) == before + 400
    assert page.run("const line = document.querySelector('.file .line'); render(); return line.isConnected")
    assert not page.find("[data-decision=approve]").is_enabled()
    assert page.text("#details .command code").startswith(f"git polaris approve {task} --digest")


def test_where_approvers_must_sign_it_signs_or_says_why_it_cannot(browser, world, tmp_path):
    desk, key = Desk(browser, world), tmp_path / "alice"
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "alice", "-f", key], check=True)
    desk.person.set_policy("require_review", True)
    desk.person.set_policy("approvers", f"{key}.pub")
    risky, finished = desk.agent.ready_task("db/", risk="HIGH"), desk.in_review({"one.py": "1\n"})
    server = serve(desk.clone)
    try:
        desk.url = server.wait_for(URL)
        desk.open(risky)
        assert "start the board with --key PATH" in desk.decide("approve")
        desk.clone.git("config", "polaris.signingkey", key)
        assert desk.decide("approve") == f"Approved {risky}."
        assert "by alice (verified)" in browser.text("#details dl")
        desk.open(finished)
        assert desk.decide("review") == f"Reviewed {finished}."
        assert "Reviewed by alice" in browser.text("#details dl")
    finally:
        server.stop()
