"""Questions, the pause and the inbox."""

import pytest

from gitledger import Refused
from gitledger.advice import dispatch
from gitledger.advice.waits import for_a_person
from gitledger.format import events
from gitledger.format.fleet import CheckBase, Pause, Resume
from gitledger.format.models import PullFact, Stall
from gitledger.format.notes import Answer, Ask, RecordStall
from tests.advice.test_waits import advanced_to, waits
from tests.forge.hosts import error_of
from tests.support.memory import MemoryLedger, weighed


def inbox(ledger):
    return [(item.task, item.code) for item in for_a_person(ledger.state, ledger.leases)]


def refusal(ledger, *arguments):
    return error_of(ledger.submit, *arguments).code


def test_a_question_reaches_another_machine_and_its_answer_the_context(mac, linux):
    task = mac.start_task("src/auth.py")
    mac.api(agent="codex").ask(task.id, "Argon2\nor bcrypt?")

    command = f"git polaris answer {task.id} TEXT"
    item = {"task": task.id, "code": "question", "reason": "asks: Argon2 or bcrypt?", "command": command}
    assert linux.run("inbox")["items"] == [{**item, "node": None}]
    assert linux.api().locks() == []
    assert linux.run("unpark", "--all")["tasks"] == []

    answered = linux.run("answer", task.id, "Argon2.")["task"]
    assert (answered["state"], answered["branch"]) == ("ready", task.branch)
    context = mac.api().context(task.id).text
    assert "> or bcrypt?" in context and "> Argon2." in context
    assert mac.text("inbox").stdout == "nothing waits for a person\n"


def test_only_the_holder_asks_and_only_the_answer_to_that_question_frees_the_task():
    ledger = MemoryLedger()
    task = ledger.register()
    fence = ledger.submit(events.Assign(), task).seq
    assert refusal(ledger, Answer(fence, "Yes."), task) == "no_question"
    assert refusal(ledger, Ask("Why?"), task, "claude") == "not_holder"
    first = ledger.submit(Ask("Why?", fence), task).seq
    assert ledger.submit(Ask("Why?", fence), task) is None
    assert {refusal(ledger, each, task) for each in (events.Unpark(), Ask("How?"))} == {"question"}
    assert refusal(ledger, events.Assign(), task) == "parked"

    ledger.submit(Answer(first, "Because."), task)
    second = ledger.submit(Ask("How?"), task).seq
    assert refusal(ledger, Answer(first, "Because."), task) == "question_changed"
    ledger.submit(events.Park("Not this week."), task)
    ledger.submit(Answer(second, "So."), task)
    assert inbox(ledger) == [(task, "parked")]


def test_a_pause_refuses_every_claim_and_is_in_the_inbox_once():
    ledger = MemoryLedger()
    free, held = ledger.register(), advanced_to(ledger, ledger.register(), "no_branch")
    ledger.submit(Pause(1, "release day"))

    assert {refusal(ledger, events.Assign(), task) for task in (free, None)} == {"paused"}
    assert ledger.submit(events.Lock(("a.py",), held.claim.fence), held.id, held.claim.agent)
    ledger.now += 3600
    assert {waits(ledger, task).code for task in (free, held.id)} == {"paused"}
    assert (inbox(ledger), list(dispatch.dispatchable(ledger.state, ledger.leases))) == ([(None, "paused")], [])

    ledger.submit(Resume(2))
    assert refusal(ledger, Pause(1, "release day")) == "pause_changed"
    assert ledger.submit(events.Assign(), free)


def test_the_inbox_has_a_red_base_and_what_no_worker_can_land_until_a_new_head():
    ledger = MemoryLedger()
    ledger.submit(CheckBase("abc", "digest", "pytest failed"))
    assert inbox(ledger) == [(None, "base_red")]
    task = advanced_to(ledger, ledger.register(), "base_red")
    (item,) = for_a_person(ledger.state, ledger.leases)
    assert (item.task, item.code) == (None, "base_red")
    assert item.reason.endswith("pytest failed (1 task in review cannot land)")
    ledger.submit(CheckBase("def", "digest"))
    assert inbox(ledger) == []

    ledger.submit(RecordStall(task.pr.head, Stall("base_red", "lint fails on main too", "mac")), task.id)
    assert inbox(ledger) == [(None, "base_red")]

    stalled = RecordStall(task.pr.head, Stall("merge_declined", "#2 is a draft", "mac"))
    ledger.submit(stalled, task.id)
    assert inbox(ledger) == [(task.id, "merge_declined")]
    ledger.submit(events.OpenPull(weighed(PullFact(task.branch, "main", "newer", 2)), task.claim.fence), task.id, "z")
    assert (ledger.submit(stalled, task.id), inbox(ledger)) == (None, [])


def test_nothing_lands_during_a_pause_but_a_persons_merge_is_recorded(mac, linux):
    task = mac.start_task("src/auth.py")
    mac.commit({"src/auth.py": "new\n"})
    mac.api(agent="codex").pr(task.id, create=True)
    linux.run("pause", "--reason", "release day")

    assert error_of(mac.api().merge, task.id, integrate=True).code == "paused"
    landed = mac.api().land()
    assert (landed.landed, landed.error.code) == ([], "paused")
    mac.git("push", "--quiet", "origin", "HEAD:main")
    assert mac.api().merge(task.id).state == "done"


def test_an_agent_may_not_answer_pause_or_resume(mac):
    task = mac.ready_task("src/auth.py")
    agent = mac.api(agent="codex", fence=1)
    mac.api().ask(task, "Why?")
    mac.api().pause("Lunch.")
    tries = (lambda: agent.answer(task, "Because."), lambda: agent.pause("No."), agent.resume)
    assert {error_of(each).code for each in tries} == {"agent_not_allowed"}


@pytest.mark.parametrize("action", [Ask("Why?"), Answer(1, "So."), Pause(1, "Lunch."), Resume(1)])
def test_format_1_has_no_question_and_no_pause(action):
    ledger = MemoryLedger(format=1)
    with pytest.raises(Refused, match="needs format 2"):
        ledger.submit(action, ledger.register())
