"""`approve_at landing`, through real git."""

import subprocess

import pytest

from tests.unattended.scene import CORE, DANGEROUS, bare_task, in_review, push, refusal, users

WAITS = ("approval_needed", 7)


def test_init_prints_each_key_keeps_what_was_set_and_may_be_repeated(world, mac):
    push(mac, {"CHANGELOG.md": "# Changes\n", "history.py": ""})
    mac.api().set_policy("exempt_branches", "release/*")
    printed = mac.text("init", "--unattended").stdout
    for line in (
        'approve_at is "landing"',
        "auto_lock is true",
        'locks_in_review is "free"',
        '".polaris.toml": "HIGH"',
    ):
        assert line in printed
    policy, tip = mac.api().policy(), world.tip()
    assert (policy.shared_paths, policy.exempt_branches) == (("CHANGELOG.md",), ("release/*", "*"))
    assert mac.api().init(unattended=True).policy == policy
    assert world.tip() == tip


def test_init_on_an_existing_ledger_is_a_persons_change_and_needs_the_newest_format(world):
    clone = world.clone("old").init_format(1)
    assert "upgrade" in clone.run("init", "--unattended", exit=1).error["hint"]
    clone.api().upgrade(apply=True)
    assert (
        clone.run("init", "--unattended", env={"POLARIS_AGENT": "codex"}, exit=1).error["code"] == "agent_not_allowed"
    )


def test_a_harmless_diff_lands_with_nobody_asked(fleet):
    task = in_review(fleet, {"shop/core.py": CORE.replace("unused(item)", "unused(item, rate)")})
    assert task.diff.impact.targets == ("shop/core.py::unused",)
    assert fleet.api().locks() == []
    assert task.next.command == f"git polaris land {task.id}"
    assert fleet.api().merge(task.id, integrate=True).state == "done"


@pytest.mark.slow
def test_a_dangerous_diff_waits_whatever_was_stated_and_the_approver_sees_it(world, fleet):
    task, polaris = in_review(fleet, DANGEROUS, risk="LOW"), fleet.api()
    base = world.git("rev-parse", "main")
    assert (task.next.code, task.next.gate, task.next.needs_person) == (*WAITS, True)
    polaris.impact(task.id, "LOW")
    assert refusal(polaris.merge, task.id, integrate=True) == WAITS
    assert refusal(polaris.check) == WAITS
    assert polaris.land().landed == []
    assert world.git("rev-parse", "main") == base

    shown = fleet.text("diff", task.id).stdout
    for text in ("+def price(item, rate):", "shop/core.py::price", "shop/price_0.py::use", task.next.command):
        assert text in shown
    assert refusal(polaris.approve, task.id, digest="0" * 16) == ("approval_outdated", 7)
    fleet.run(*task.next.command.split()[2:])
    polaris.check()
    assert polaris.land().landed == [task.id]
    assert polaris.verify().problems == []


@pytest.mark.slow
@pytest.mark.parametrize("way", ["merge", "land"])
def test_a_later_push_is_weighed_and_every_machine_is_told(fleet, linux, way):
    task = in_review(fleet, {"shop/core.py": CORE + "# A comment.\n"})
    push(fleet, DANGEROUS)
    if way == "merge":
        assert refusal(linux.api().merge, task.id, integrate=True) == WAITS
    else:
        assert linux.api().land().landed == []
    assert fleet.api().status(task.id).next.code == "approval_needed"


@pytest.mark.slow
def test_merging_the_base_in_keeps_an_approval_and_any_other_change_ends_it(fleet, linux):
    task, polaris = in_review(fleet, DANGEROUS), fleet.api()
    polaris.approve(task.id)
    push(linux, {"README.md": "# Moved\n"})
    fleet.git("pull", "--quiet", "--no-rebase", "--no-edit", "origin", "main")
    polaris.check()

    push(linux, {"README.md": "# Moved again\n"})
    fleet.git("pull", "--quiet", "--no-rebase", "--no-commit", "origin", "main")
    push(fleet, {"shop/core.py": DANGEROUS["shop/core.py"] + "# Slipped into the merge.\n"})
    assert refusal(polaris.merge, task.id, integrate=True) == WAITS

    polaris.diff(task.id)
    polaris.approve(task.id)
    push(linux, {"README.md": "# And again\n"})
    fleet.git("pull", "--quiet", "--no-rebase", "--no-edit", "origin", "main")
    fleet.git("push", "--quiet", "origin", "HEAD")
    assert polaris.merge(task.id, integrate=True).state == "done"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["--no-ff", "--ff-only", "--squash"])
def test_a_merge_by_hand_counts_only_with_the_approval(fleet, how):
    task, polaris = in_review(fleet, {"shop/core.py": CORE + "# A comment.\n"}), fleet.api()
    push(fleet, DANGEROUS)
    fleet.git("switch", "--quiet", "main")
    fleet.git("merge", "--quiet", "--no-edit", how, task.branch)
    if how == "--squash":
        fleet.git("commit", "--quiet", "--message", "Squash")
    fleet.git("push", "--quiet", "origin", "main")
    assert refusal(polaris.merge, task.id) == WAITS
    assert "price(item, rate)" in polaris.diff(task.id).patch
    polaris.approve(task.id)
    assert polaris.merge(task.id).state == "done"


@pytest.mark.slow
def test_a_diff_that_the_one_before_it_in_the_queue_makes_dangerous_waits(fleet):
    first = in_review(fleet, users("unused"))
    second = in_review(fleet, {"shop/core.py": CORE.replace("unused(item)", "unused(item, rate)")})
    assert second.next.code == "not_merged"
    assert fleet.api().land().landed == [first.id]
    assert fleet.api().status(second.id).next.code == "approval_needed"


@pytest.mark.slow
def test_a_waiting_diff_passes_neither_the_check_under_another_name_nor_a_push_to_the_base(fleet):
    task = in_review(fleet, DANGEROUS)
    fleet.git("switch", "--quiet", "--create", "my-own")
    assert refusal(fleet.api().check) == WAITS
    fleet.run("hooks", "install")
    assert task.next.command in fleet.git("push", "origin", "HEAD:main", check=False).stderr
    fleet.api().approve(task.id)
    fleet.api().check()
    fleet.git("push", "origin", "HEAD:main")


def test_a_floor_on_a_path_found_during_the_work_asks_once_about_the_diff(fleet):
    task = in_review(fleet, {".github/workflows/ci.yml": "on: push\n"})
    assert (task.next.code, task.next.gate) == WAITS
    assert fleet.api().approve(task.id).next.code == "not_merged"


def test_with_approvers_a_diff_needs_a_signature(fleet, tmp_path):
    task, key = in_review(fleet, DANGEROUS), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "ann", "-f", key], check=True)
    fleet.api().set_policy("approvers", [key.with_suffix(".pub").read_text().strip()])
    assert refusal(fleet.api().approve, task.id)[1] == 7
    assert fleet.api(key=str(key)).approve(task.id).diff_approval.basis == "verified"


def test_several_are_approved_or_unparked_in_one_push_or_none_is(mac):
    polaris = mac.api()
    tasks = [mac.ready_task(f"{name}.py", risk="HIGH") for name in "ab"]
    assert refusal(polaris.approve_many, [*tasks, bare_task(mac)])[1] == 3
    assert polaris.status(tasks[0]).approval is None
    assert [task["state"] for task in mac.run("approve", *tasks)["tasks"]] == ["ready", "ready"]
    for task in tasks:
        polaris.park(task, "Later")
    assert [task["id"] for task in mac.run("unpark", "--all")["tasks"]] == tasks
    assert polaris.unpark_many() == []


def test_split_makes_the_dependants_wait_for_every_part(mac):
    whole = mac.ready_task("a.py", risk="HIGH")
    after = mac.ready_task("b.py", depends_on=(whole,))
    mac.write({"parts.jsonl": '{"title": "One", "description": "x", "risk": "LOW"}\n{"title": "Two"}\n'})
    parts = mac.run("split", whole, "--from", "parts.jsonl")["tasks"]
    assert [part["title"] for part in parts] == ["One", "Two"]
    assert parts[0]["next"]["code"] == "approval_needed"
    assert mac.api().status(after).waiting_on == tuple(part["id"] for part in parts)
    assert mac.api().status(whole).state == "cancelled"
    assert [event["type"] for event in mac.run("log", whole)["events"]] == ["register", "split"]


def test_the_check_scripts_and_an_agents_settings_in_any_folder_have_a_floor(mac):
    settings = '[run]\ncheck = ["sh ./ci/check.sh", "lint README.md"]\n'
    mac.commit({".polaris.toml": settings, "ci/check.sh": "true\n", "ci/other.sh": "true\n"})
    mac.git("push", "--quiet")
    policy = mac.api().init(unattended=True).policy

    steering = ["ci/check.sh", ".claude/settings.json", "web/.claude/skills/a/SKILL.md", "CLAUDE.local.md"]
    files = [*steering, "ci/other.sh", "README.md"]
    assert [name for name in files if policy.floor_of((name,)) == "HIGH"] == steering
