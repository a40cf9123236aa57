import json
from pathlib import Path

import pytest

from gitledger import Refused

REPORT = Path(__file__).with_name("gitnexus.json").read_text(encoding="utf-8")


def test_a_computed_impact_opens_gate_three(mac):
    task = mac.ready_task("src/auth.py", risk=None)
    mac.commit({"src/not_pushed.py": "import src.auth"})
    found = mac.run("impact", task, "--auto")["task"]
    assert found["state"] == "ready"
    assert [found["impact"][key] for key in ("risk", "symbols", "dependants")] == ["LOW", 1, ["src/cart.py"]]
    named = mac.run("impact", task, "--auto", "--symbol", "total")["task"]["impact"]
    # Nothing uses `total`, but the task's own file does not define it, and is still analysed.
    assert (named["symbols"], named["targets"]) == (1, ["total"])


def test_an_unknown_impact_keeps_gate_three_closed_until_a_risk_is_stated(mac):
    task = mac.ready_task("Main.kt", risk=None)
    found = mac.run("impact", task, "--auto")["task"]
    assert (found["impact"]["risk"], found["next"]["gate"]) == ("UNKNOWN", 3)
    with pytest.raises(Refused, match=r"Main\.kt is not Python"):
        mac.api().assign(task)
    stated = mac.run("impact", task, "--risk", "medium", "--symbols", 7)["task"]
    assert (stated["state"], stated["impact"]["risk"], stated["impact"]["symbols"]) == ("ready", "MEDIUM", 7)


def test_a_risk_floor_raises_a_computed_risk(mac):
    mac.run("policy", "set", "risk_floors", "migrations/**=HIGH")
    found = mac.api().impact_auto(mac.ready_task("migrations/0002_users.py", risk=None))
    assert (found.impact.risk, found.next.code) == ("HIGH", "approval_needed")


def test_adding_paths_computes_the_impact_anew(mac):
    polaris = mac.api(agent="codex")
    task = mac.ready_task("docs/guide.md", risk=None)
    assert polaris.impact_auto(task).impact.symbols == 0
    assert polaris.assign(task, files=["src/auth.py"]).impact.dependants == ("src/cart.py",)


def test_a_gitnexus_report_is_read_as_powershell_saves_it(mac):
    task = mac.ready_task("src/auth.py", risk=None)
    mac.write({
        "failed.json": json.dumps({"error": "Target 'x' not found", "impactedCount": 0}),
        "cut.json": REPORT[:100],
        "report.json": REPORT.replace("\n", "\r\n").encode("utf-16"),
    })  # fmt: skip
    assert mac.api().impact_from(task, mac.path / "failed.json").state == "analyzing"
    assert mac.run("impact", task, "--from", "cut.json", exit=2).error["code"] == "bad_impact_report"
    found = mac.run("impact", task, "--from", "report.json")["task"]
    assert (found["state"], found["impact"]["symbols"], found["impact"]["basis"]) == ("ready", 3, "asserted")
