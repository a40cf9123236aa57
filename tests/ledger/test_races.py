"""Real processes on five clones, all at once."""

import subprocess
from collections import Counter

import pytest

from gitledger.api.drafts import Draft
from tests.support.world import LEDGER, finish


@pytest.fixture
def clones(world, mac):
    return [mac, *(world.clone(f"clone-{number}") for number in range(4))]


def at_once(clones, commands):
    started = [clones[index % len(clones)].start(*command) for index, command in enumerate(commands)]
    return [finish(process) for process in started]


def the_one_winner(replies, code):
    [winner] = [reply["task"] for reply in replies if reply.exit == 0]
    losers = [reply for reply in replies if reply.exit != 0]
    assert [(reply.exit, reply["effect_dispatched"], reply.error["code"]) for reply in losers] == [
        (1, False, code)
    ] * 19
    told = {(each["task"], each["agent"]) for reply in losers for each in reply.error["conflicts"]}
    assert told == {(winner["id"], winner["claim"]["agent"])}
    return winner


def test_of_20_processes_that_claim_one_task_one_wins_and_19_are_told_who(mac, clones):
    task = mac.ready_task("src/auth.py")
    replies = at_once(clones, [["assign", task, "--agent", f"agent-{number}"] for number in range(20)])
    assert the_one_winner(replies, "already_claimed")["claim"]["agent"] == mac.api().status(task).claim.agent


def test_of_20_tasks_that_share_a_file_one_is_claimed(mac, clones):
    drafts = [Draft(title="T", description="D", risk="LOW", files=[f"own/{n}.py", "src/auth.py"]) for n in range(20)]
    tasks = mac.api().register_many(drafts)
    replies = at_once(clones, [["assign", task.id, "--agent", f"agent-{task.issue}"] for task in tasks])
    assert {lock.task for lock in mac.api().locks()} == {the_one_winner(replies, "lock_conflict")["id"]}


@pytest.mark.slow
def test_39_processes_register_and_claim_distinct_tasks_in_a_linear_history(world, mac, clones):
    fields = ["--description", "D", "--risk", "LOW"]
    registered = at_once(clones, [["register", "--title", f"T{n}", "--files", f"f{n}.py", *fields] for n in range(39)])
    claimed = at_once(clones, [["assign", "--next", "--agent", f"agent-{n}"] for n in range(39)])

    assert Counter(reply.exit for reply in registered + claimed) == {0: 78}
    assert [reply["task"]["title"] for reply in registered] == [f"T{n}" for n in range(39)]
    assert sorted(reply["task"]["id"] for reply in registered) == [f"task-{n:03d}" for n in range(1, 40)]
    holders = {task.id: task.claim.agent for task in mac.api().tasks()}
    assert holders == {reply["task"]["id"]: f"agent-{n}" for n, reply in enumerate(claimed)}
    assert (world.git("rev-list", "--count", LEDGER), world.git("rev-list", "--merges", LEDGER)) == ("79", "")
    assert mac.api().verify(full=True).problems == []


def test_requests_that_wait_in_one_clone_go_out_in_one_push(world, mac):
    """The remote holds the first push until the other five have queued behind it."""
    tickets = (mac.path / ".git/polaris/default/tickets").as_posix()
    ready = f'[ $(ls "{tickets}" | grep -c json) -ge 6 ] || [ -e seen ]'
    wait = f"for i in $(seq 1000); do {ready} && break; sleep 0.1; done"
    world.hook("pre-receive", f"echo push >> pushes; {wait}; : > seen")
    replies = at_once([mac], [["register", "--title", f"T{n}"] for n in range(6)])
    assert len({reply["task"]["id"] for reply in replies}) == len({reply["operation"]["id"] for reply in replies}) == 6
    assert len((world.remote / "pushes").read_text().split()) <= 2


def test_racing_inits_make_one_ledger(world):
    replies = at_once([world.clone(f"clone-{n}") for n in range(3)], [["init"]] * 6)
    assert Counter((reply.exit, reply["created"]) for reply in replies) == {(0, True): 1, (0, False): 5}
    assert len({reply["ledger"] for reply in replies}) == 1


def test_racing_integrations_land_each_task_once(world, mac, linux):
    tasks = []
    for name in "abc":
        tasks.append(mac.start_task(f"{name}.py").id)
        mac.commit({f"{name}.py": name})
        mac.api().pr(tasks[-1], create=True)
    replies = at_once([mac, linux], [["merge", task, "--integrate"] for task in tasks * 2])
    assert [(reply.exit, reply["task"]["state"]) for reply in replies] == [(0, "done")] * 6
    assert world.git("rev-list", "--count", "--merges", "main") == "3"


def test_a_waiting_assign_gets_the_file_once_it_is_released(mac, linux):
    first, second = mac.ready_task("src/auth.py"), mac.ready_task("src/auth.py")
    mac.api().assign(first)
    assert linux.run("assign", second, "--wait", "0.3", exit=1).error["gate"] == 4
    waiting = linux.start("assign", second, "--wait", "200")
    with pytest.raises(subprocess.TimeoutExpired):
        waiting.wait(1.5)
    mac.api().release(first)
    assert finish(waiting)["task"]["state"] == "implementing"
