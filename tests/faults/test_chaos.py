"""A short chaos run, and proof that its checker can fail. `python -m tests.bench.chaos` is the long one."""

import json

import pytest

from tests.bench import chaos_checker
from tests.bench.chaos import Run
from tests.support.landing import Ports


@pytest.mark.timeout(900)
@pytest.mark.slow
def test_39_agents_on_5_clones_lose_and_double_nothing(tmp_path):
    figures, violations = Run(tmp_path, seed=7, lease=4, fault_every=6, landings=8).go(operations=200)
    assert violations == {kind: [] for kind in [*chaos_checker.VIOLATIONS, "verify", "landing"]}
    assert figures["operations"] >= 200
    assert min(figures["faults"]["kill"], figures["faults"]["partition"], figures["by_exit"]["0"]) > 0


def test_the_checker_fails_without_the_compare_and_swap(tmp_path):
    _, violations = Run(tmp_path, agents=6, clones=3, fault_every=1000, compare_and_swap=False).go(operations=30)
    assert violations["lost_acknowledged"]


def test_the_checker_runs_the_checks_again_and_sees_a_base_that_fails_them(world, mac):
    ports = Ports(world)
    ports.require_on_base(mac)
    commits = [mac.commit({"ports/1": "80\n"}), mac.commit({"ports/2": "80\n", ".polaris.toml": "[run]\ncheck = []"})]
    for commit in commits:
        mac.git("push", "--quiet", "origin", f"{commit}:main")

    assert list(chaos_checker.failing_bases(world.remote)) == [f"{commits[1]} fails {ports.check}"]


def test_the_checker_sees_each_kind_of_violation(world, mac):
    task = mac.ready_task("a")
    mac.api(agent="denied").assign(task)
    for _ in range(2):
        mac.api().register(title="twice", files=["b"])
    claim = {"expires_at": "2100-01-01T00:00:00Z", "files": ["a"]}
    granted, unsent = {"ok": True, "effect_dispatched": True}, {"ok": False, "effect_dispatched": False}
    calls = [
        {"mark": mark, "holder": mark, "kind": "assign", "began": 0, "ended": 1, "reply": reply, "claim": held}
        for mark, reply, held in [("one", granted, claim), ("two", granted, claim), ("denied", unsent, None)]
    ]
    (world.path / "history").mkdir()
    (world.path / "history/agent").write_text("".join(json.dumps(call) + "\n" for call in calls))
    violations = chaos_checker.check(world.path)[1]
    assert violations["double_holders"] == ["one and two both trusted their hold on a"]
    assert [violations[kind] for kind in ("lost_acknowledged", "duplicates", "false_not_sent")] == [
        ["one", "two"], ["twice"], ["denied"],
    ]  # fmt: skip
