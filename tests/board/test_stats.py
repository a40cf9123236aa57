"""`stats`, on histories whose times are known."""

from dataclasses import astuple

from gitledger.api.report import stats_of
from gitledger.format.events import NewTask
from gitledger.format.models import Origin
from tests.support.world import LEDGER


def figures(clone, clock):
    return stats_of(clone.api().snapshot(), clock.now)


def test_each_second_of_a_task_is_booked_to_the_gate_that_it_waited_at(clock, mac):
    codex = mac.api(agent="codex")
    task = codex.register(title="Log in", description="", files=["src/auth.py"]).id
    mac.ready_task(depends_on=[task])

    def open_pull_request():
        mac.git("switch", "--quiet", "--create", "fix/issue-1-login")
        mac.commit({"src/auth.py": "changed\n"})
        codex.pr(task, create=True)

    steps = {
        1: lambda: codex.edit(task, description="Make it work."),
        3: lambda: codex.impact(task, "LOW"),
        4: lambda: codex.assign(task),
        5: lambda: codex.branch(task, "fix/issue-1-login"),
        6: open_pull_request,
        7: lambda: codex.merge(task, integrate=True),
    }
    for gate, step in steps.items():
        clock.advance(10 * gate)
        step()
    found = figures(mac, clock)
    assert [at.median for at in found.gates] == [None, 10, 260, 30, 40, 50, 60, 70, 0]
    assert [at.waiting for at in found.gates] == [0, 0, 0, 0, 1, 0, 0, 0, 0]
    assert astuple(found.lead_time) == (1, 260, 260, 260)
    assert found.cycle_time.median == 180
    assert found.states == {"done": 1, "ready": 1}
    assert list(map(astuple, found.agents)) == [("codex", 1, 1, 0)]
    assert list(map(astuple, found.most_locked)) == [("src/auth.py", 1, 180)]

    assert mac.run("stats")["stats"]["lead_time"] == {"tasks": 1, "median": 260, "p90": 260, "longest": 260}
    assert "lead (registered to done) 1 4m 20s" in " ".join(mac.text("stats").stdout.split())


def test_takeovers_forced_releases_and_the_most_locked_paths(clock, mac):
    first, second = mac.ready_task("src/auth.py"), mac.ready_task("SRC/Auth.py", "src/cart.py")
    mac.api(agent="codex").assign(first)
    clock.advance(500)
    mac.api(agent="claude").assign(first)
    clock.advance(500)
    mac.api(agent="codex").assign(second)
    mac.api(agent="codex").lock(second, ["README.md"])
    clock.advance(7)
    mac.api(agent="codex").unlock(second, ["README.md"])
    clock.advance(3)
    mac.api().release(second, force=True, reason="wrong approach")
    clock.advance(99)
    found = figures(mac, clock)
    assert (found.claims, found.takeovers, found.forced_releases) == (3, 2, 1)
    assert list(map(astuple, found.agents)) == [("codex", 2, 0, 1), ("claude", 1, 0, 1)]
    locked = [(each.path.lower(), each.locks, each.seconds) for each in found.most_locked]
    assert locked == [("src/auth.py", 3, 1010), ("src/cart.py", 1, 10), ("readme.md", 1, 7)]


def test_a_task_that_waits_for_a_lock_is_not_counted_as_ready(mac):
    first, _, _ = mac.ready_task("src/auth.py"), mac.ready_task("src/"), mac.ready_task("docs/")
    mac.api(agent="codex").assign(first)
    assert mac.api().stats().states == {"implementing": 1, "waiting": 1, "ready": 1}


def test_the_spread_is_over_tasks_and_a_clock_that_went_back_makes_no_negative_time(clock, mac):
    tasks = [mac.api().register(title="Work", description="To do.").id for _ in range(3)]
    for task, step in zip(tasks, (-50, 60, 90), strict=True):
        clock.advance(step)
        mac.api().impact(task, "LOW")
    at_impact = figures(mac, clock).gates[3]
    assert (at_impact.tasks, at_impact.median, at_impact.p90, at_impact.longest) == (3, 10, 100, 100)


def test_tasks_imported_as_done_have_no_lead_time(clock, mac):
    mac.api().register_entries(lambda _: [NewTask("Old", "Done long ago.", origin=Origin("csv", "1"), history="done")])
    found = figures(mac, clock)
    assert found.states == {"done": 1}
    assert astuple(found.lead_time) == (0, None, None, None)


def test_commits_that_a_repair_voided_are_left_out(world, mac):
    mac.ready_task("src/auth.py")
    world.git("update-ref", LEDGER, world.git("commit-tree", "main^{tree}", "-p", world.tip(), "-m", "By hand"))
    mac.run("repair", "--yes")
    found = mac.run("stats")["stats"]
    assert (found["events"], found["states"]) == (3, {"ready": 1})
