"""From an import to tasks that can start."""

import pytest

from gitledger.importers import import_tasks

SHEET = """ID,Title,Description,Status,Depends on,Files,Risk
1,Free,Work.,,,,low
2,Bare,,,,,low
3,Dropped,Work.,cancelled,,,
4,Stranded,Work.,,3,,low
5,Unweighed,Work.,,,src/cart.py,
6,Pathless,Work.,,,,
7,Risky,Work.,,,,high
8,Later,Work.,on hold,,,low
9,Last,Work.,,1,,low
"""


@pytest.mark.slow
def test_the_command_for_each_cause_frees_its_tasks(mac):
    mac.write({"tasks.csv": SHEET})
    dry, done = mac.run("import", "tasks.csv", "--dry-run"), mac.run("import", "tasks.csv")
    assert (done["can_start"], done["held_up"]) == (["task-001"], dry["held_up"])
    assert len(done["held_up"]) == 7
    for cause in done["held_up"]:
        mac.run(*cause["command"].split()[2:])
        still = {each.code for each in mac.api().prepare().held_up}
        assert cause["code"] not in still or cause["code"] == "dependency_not_done"
    shown = mac.text("import", "tasks.csv").stdout
    assert "7 tasks can start" in shown and "1 task: other tasks come first" in shown


def test_an_unattended_ledger_can_start_a_backlog_at_once(mac, fixtures):
    mac.run("init", "--unattended")
    polaris = mac.api()
    for name in ("beads.jsonl", "taskmaster.json"):
        can_start = import_tasks(polaris, fixtures / name).can_start
        assert can_start and set(can_start) <= {task.id for task in polaris.dispatchable().tasks}


def test_an_unattended_ledger_parks_what_only_a_missing_impact_would_have_held(mac):
    mac.run("init", "--unattended")
    mac.write({
        "typo.csv": "ID,Title,Description,Depends on\n1,A,Work.,l\n",
        "gated.json": '{"tasks": [{"id": "a", "title": "A", "description": "Work.", "impact": {"risk_level": "LOW"},'
        '"human_approval": {"required": true}}]}',
    })  # fmt: skip
    for name in ("typo.csv", "gated.json"):
        assert [task.state for task in import_tasks(mac.api(), mac.path / name).tasks] == ["parked"]
