"""A worker takes its order, and what it leaves to a person, from the same advice as everyone."""

from gitledger.board.feed import read
from gitledger.board.page import picture


def test_a_worker_the_board_and_status_name_the_same_tasks_for_a_person(mac, script, work_off):
    polaris = mac.api()
    gone, parked = mac.ready_task(), mac.ready_task()
    others = [
        mac.ready_task(depends_on=[gone]),
        polaris.impact_auto(mac.ready_task()).id,
        polaris.register(title="Blank").id,
    ]
    mac.ready_task(depends_on=[parked])
    polaris.cancel(gone, "not needed")
    polaris.park(parked, "later")

    by_status = {task.id: task.next.command for task in polaris.tasks() if task.next.needs_person}

    assert list(by_status) == [parked, *others]
    assert {each.task: each.command for each in work_off(mac, script("pass")).waiting} == by_status
    assert {each["task"]: each["command"] for each in picture(read(polaris))["wanted"]} == by_status


def test_a_worker_does_the_urgent_first_and_leaves_what_it_is_not_equipped_for(mac, script):
    polaris = mac.api()
    plain = mac.ready_task("task-001.txt")
    urgent = mac.ready_task("task-002.txt", priority=1, needs=["gpu"])
    mac.ready_task("task-003.txt", priority=0, needs=["gpu", "xcode"])
    settings = polaris.run_settings(agent=script("edit(task + '.txt')"))

    worked = polaris.work(settings, until_empty=True, merge=True, has=["GPU"])

    assert (worked.merged, worked.error) == ([urgent, plain], None)
