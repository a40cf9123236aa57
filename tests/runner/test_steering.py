"""The runner under a question, a pause, and a merge that is left to a person."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitledger.system.process import is_running
from tests.runner.test_stopping import STALLS, short_leases
from tests.support.world import finish

pytestmark = pytest.mark.slow
ASKS = f"""
if "> Argon2." in given and "> Which hash?" in given:
    edit(text="# argon2\\n")
else:
    edit(text="# begun\\n")
    subprocess.run([{sys.executable!r}, "-m", "gitledger", "ask", task, "Which hash?"], check=True)
"""


def merged_text(clone):
    clone.git("pull", "--quiet")
    return (clone.path / "src/auth.py").read_text()


@pytest.mark.parametrize("goes_on_at", ["mac", "linux"])
def test_an_agent_that_asks_keeps_its_work_and_goes_on_with_the_answer(mac, goes_on_at, request, script, work_off):
    task, agent = mac.ready_task("src/auth.py"), script(ASKS)
    check = script("assert 'argon2' in Path('src/auth.py').read_text() or 'begun' not in open('src/auth.py').read()")

    result = work_off(mac, agent, check=[check], max_failures=1)

    assert (result.error, [run.code for run in result.runs], check.calls) == (None, ["question"], [])
    assert [(each.task, each.code) for each in result.waiting] == [(task, "question")]
    clone = request.getfixturevalue(goes_on_at)
    clone.api().answer(task, "Argon2.")
    assert work_off(clone, agent).merged == [task]
    assert merged_text(clone).endswith("# begun\n# argon2\n")
    assert len(agent.calls) == 2


def test_pause_now_stops_the_agent_ends_the_worker_and_keeps_the_work(mac, linux, script, signalled, work_off):
    short_leases(mac, seconds=60)
    task, agent = mac.ready_task("src/auth.py"), script(STALLS)
    worker = mac.start("work", "--until-empty", "--merge", "--max-failures", "1", "--", *agent)
    try:
        signalled("working")
        linux.api().pause("Too dear.", now=True)
        reply = finish(worker)
    finally:
        worker.kill()

    assert (reply.exit, [(run["state"], run["code"]) for run in reply["runs"]]) == (0, [("released", "paused")])
    assert [each["code"] for each in reply["waiting"]] == ["paused"]
    assert not is_running(agent.calls[0]["pid"])
    linux.api().resume()
    assert work_off(linux, script("edit(text='# ended\\n')")).merged == [task]
    assert merged_text(linux).endswith("round 1\n# ended\n")


def test_a_merge_that_is_left_to_a_person_is_in_every_inbox(world, mac, linux, script, run, work_off):
    by_runner = mac.ready_task("src/cart.py")
    run(mac, by_runner, script("edit('src/cart.py')"), merge=False)
    by_hand = mac.start_task("src/auth.py")
    mac.commit({"src/auth.py": "new\n"})
    mac.api(agent="codex").pr(by_hand.id, create=True)
    assert [item.task for item in linux.api().inbox()] == [by_runner]

    waiting = work_off(mac, script("pass"), merge=False).waiting

    items = linux.api().inbox()
    assert [(item.task, item.code) for item in items] == [(by_runner, "not_merged"), (by_hand.id, "not_merged")]
    assert [(each.task, each.command) for each in waiting] == [(item.task, item.command) for item in items]
    for item in items:
        assert linux.run(*item.command.split()[2:])["task"]["state"] == "done"


@pytest.mark.parametrize("note", [None, "Name it."])
def test_a_turn_that_ended_before_a_pause_is_repeated_only_for_a_new_note(mac, script, signalled, work_off, note):
    short_leases(mac, seconds=60)
    task, agent, check = mac.ready_task("src/auth.py"), script("edit()"), script("signal('checking'); time.sleep(600)")
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work_off, mac, agent, check=[check], timeout=60)
        signalled("checking")
        mac.api().pause("Lunch.", now=True)
    assert [run.code for run in working.result().runs] == ["paused"]
    if note:
        mac.api().note(task, note)
    mac.api().resume()
    assert (work_off(mac, agent).merged, len(agent.calls)) == ([task], 2 if note else 1)


def test_why_a_worker_cannot_land_a_task_is_in_every_inbox(world, mac, linux, script, work_off):
    task = mac.start_task("src/auth.py").id
    mac.commit({"src/auth.py": "new\n"})
    mac.api(agent="codex").pr(task, create=True)
    world.hook("update", '[ "$1" != refs/heads/main ]')

    (waiting,) = work_off(mac, script("pass")).waiting

    (item,) = linux.api().inbox()
    assert (item.code, waiting.code, waiting.reason) == ("push_declined", item.code, f"it {item.reason}")
