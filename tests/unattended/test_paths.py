"""Tasks with no paths: `auto_lock`, and waiting for a held path."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from gitledger.advice import dispatch
from gitledger.advice.waits import ahead_of
from gitledger.errors import Refused
from gitledger.format import events
from gitledger.format.models import PullFact
from gitledger.format.notes import NewNote, Rework
from tests.support.memory import MemoryLedger, weighed
from tests.unattended.scene import CORE, bare_task, begun, push

UNATTENDED = {"approve_at": "landing", "auto_lock": True, "locks_in_review": "free"}
LINES = "".join(f"line {number}\n" for number in range(6))


def before_edit(clone, path):
    event = json.dumps({"tool_name": "Edit", "cwd": str(clone.path), "tool_input": {"file_path": path}})
    return clone.text("hook", "pre-edit", input=event, env={"POLARIS_AGENT": "codex"})


def offered(ledger):
    return [task.id for task in dispatch.dispatchable(ledger.state, ledger.leases)]


def test_only_a_stated_high_or_a_floor_holds_up_the_claim():
    ledger = MemoryLedger(**UNATTENDED, risk_floors={"ci/": "HIGH"})
    free = [ledger.register(risk=None), ledger.register("a.yml", risk="UNKNOWN")]
    ledger.register("b.py", risk="HIGH")
    ledger.register("ci/run", risk=None)
    assert offered(ledger) == free


@pytest.mark.parametrize("auto_lock", [True, False])
def test_a_wide_task_keeps_its_paths_from_later_ones(auto_lock):
    ledger = MemoryLedger(auto_lock=auto_lock)
    holder, wide, narrow, apart = (ledger.register(path) for path in ("src/a", "src/", "src/b", "docs/"))
    fence = ledger.submit(events.Assign(), holder).seq
    assert offered(ledger) == ([apart] if auto_lock else [narrow, apart])
    ledger.submit(events.Cancel("Done elsewhere", fence), holder)
    assert offered(ledger)[0] == wide


def test_a_task_that_a_conflict_returned_lets_those_on_its_paths_land_first_but_not_for_long():
    ledger, fences = MemoryLedger(locks_in_review="free"), {}
    returned, landing = ledger.register("a.py"), ledger.register("a.py")
    for task in (returned, landing):
        fence = fences[task] = ledger.submit(events.Assign(), task).seq
        branch = f"fix/issue-{ledger.task(task).issue}-a"
        ledger.submit(events.Branch(branch, fence), task)
        ledger.submit(events.OpenPull(weighed(PullFact(branch=branch, base="main", head=task, commits=1)), fence), task)
    ledger.submit(Rework(fences[returned], returned, returned, "Why", (NewNote("conflict", "ci", "a.py"),)), returned)
    assert offered(ledger) == []
    ledger.now += 601
    assert offered(ledger) == [returned]


@pytest.mark.parametrize("seed", range(20))
def test_tasks_that_edit_in_any_order_all_finish_and_each_waits_at_most_once(seed):
    chance, ledger = random.Random(seed), MemoryLedger(**UNATTENDED)
    edits = {ledger.register(risk=None): chance.sample("abcde", chance.randint(1, 5)) for _ in range(8)}
    running, waited = {}, []
    while edits:
        if len(running) < 3 and offered(ledger):
            event = ledger.submit(events.Assign())
            running[event.task] = event.seq, iter(edits[event.task])
        assert running, "deadlock"
        task = chance.choice(list(running))
        fence, paths = running[task]
        if (path := next(paths, None)) is None:
            ledger.submit(events.Cancel("Finished", fence), task)
            del running[task], edits[task]
        elif path not in ledger.task(task).files and not _takes(ledger, task, path, fence):
            ledger.submit(events.Release(None, fence, files=tuple(edits[task])), task)
            waited.append(task)
            del running[task]
    assert len(waited) == len(set(waited))


def _takes(ledger, task, path, fence):
    try:
        return not ahead_of(ledger.task(task), [path], ledger.state) and ledger.submit(
            events.Lock((path,), fence), task
        )
    except Refused:
        return False


def test_the_context_finds_likely_files_from_the_tasks_words(fleet):
    push(fleet, {"web/cartTotals.ts": "export const x = 1\n", "go/net.go": "package net\nfunc dialPeer() {}\n"})
    asked = {
        "Round the cart totals": "web/cartTotals.ts",
        "Retry in dialPeer": "go/net.go",
        r"See .\docs\Guide.md": "docs/guide.md",
    }
    for title, path in asked.items():
        assert f"from the task's words\n{path}\n" in fleet.api().context(bare_task(fleet, title)).text


@pytest.mark.slow
def test_the_hooks_lock_a_free_path_and_name_the_way_to_wait_for_a_held_one(fleet, linux):
    other = linux.api(agent="claude").assign(bare_task(linux, files=["shop/core.py"])).id
    task, polaris = begun(fleet), fleet.api()
    fleet.run("hooks", "install")
    (fleet.path / ".git/info/exclude").write_text("*.log\n")
    assert [before_edit(fleet, path).returncode for path in ("src/a[1].py", "debug.log", "CHANGELOG.md")] == [0, 0, 0]
    fleet.write({"src/b.py": ""})
    fleet.git("add", "src/b.py")
    fleet.git("commit", "--quiet", "--message", "Add", env={"POLARIS_AGENT": "codex"})
    assert polaris.status(task).files == ("src/a[1].py", "src/b.py")

    refused = before_edit(fleet, "shop/core.py")
    assert refused.returncode == 2
    assert f"git polaris release {task} --files shop/core.py" in refused.stderr
    step = fleet.run("release", task, "--files", "shop/core.py", env={"POLARIS_AGENT": "codex"})["task"]["next"]
    assert (step["gate"], step["tasks"], step["needs_person"]) == (4, [other], False)
    linux.api(agent="claude").release(other)
    assert task in [each.id for each in polaris.dispatchable().tasks]


@pytest.mark.slow
@pytest.mark.parametrize(("theirs", "turns"), [("line 3", 1), ("line 1", 2)])
def test_work_that_meets_a_held_path_goes_on_elsewhere_and_only_a_conflict_costs_a_turn(
    world, fleet, linux, run, script, work_off, theirs, turns
):
    push(fleet, {"notes.txt": LINES})
    holder = fleet.api(agent="claude")
    other = holder.assign(bare_task(fleet, files=["notes.txt"])).id
    agent = script(
        "text = Path('notes.txt').read_text()\n"
        "Path('notes.txt').write_text('both\\n' if '<<<' in text else text.replace('line 1', 'ours'))\n"
        "Path('new.bin').write_bytes(bytes(3))\n"
    )
    task = bare_task(fleet)
    assert run(fleet, task, agent).code == "waits_for_paths"
    assert fleet.api().status(task).next.tasks == (other,)

    push(fleet, {"notes.txt": LINES.replace(theirs, "theirs")})
    holder.cancel(other, "Done by hand")
    assert work_off(linux, agent).merged == [task]
    assert len(agent.calls) == turns
    assert world.git("show", "main:new.bin") == "\0\0\0"
    assert world.git("show", "main:notes.txt").split("\n")[:4] in (["line 0", "ours", "line 2", "theirs"], ["both"])
    assert world.git("for-each-ref", "refs/polaris/kept") == ""


@pytest.mark.slow
def test_an_agent_that_gives_up_at_a_refused_lock_waits_and_is_not_parked(fleet, run, script):
    other = fleet.api(agent="claude").assign(bare_task(fleet, files=["shop/core.py"])).id
    task = bare_task(fleet)
    run(fleet, task, script("subprocess.run(['git', 'polaris', 'lock', task, 'shop/core.py'])"))
    assert fleet.api().status(task).next.tasks == (other,)


@pytest.mark.slow
def test_an_agent_that_releases_for_a_path_goes_on_from_its_own_edits(world, fleet, run, script):
    holder = fleet.api(agent="claude")
    other = holder.assign(bare_task(fleet, files=["README.md"])).id
    task = bare_task(fleet)
    first = script("edit('half.txt'); git('polaris', 'release', task, '--files', 'README.md')")
    assert run(fleet, task, first).code == "waits_for_paths"
    holder.cancel(other, "Done by hand")
    assert run(fleet, task, script("edit('README.md')")).state == "done"
    assert task in world.git("show", "main:half.txt")
    assert task in world.git("show", "main:README.md")


def test_a_worker_that_finds_tasks_held_at_gate_3_names_the_command_once(mac, script):
    for name in "ab":
        mac.ready_task(f"{name}.py", risk="HIGH")
    done = mac.text("work", "--until-empty", "--", *script(""))
    assert (done.stdout + done.stderr).count("git polaris init --unattended") == 1


LANGUAGES = {
    "lib/a.py": "def f{0}():\n    return {1}\n",
    "web/a.ts": "export function f{0}() {{\n  return {1};\n}}\n",
    "go/a.go": "func F{0}() int {{\n\treturn {1}\n}}\n",
    "lib/a.rb": "def f{0}\n  {1}\nend\n",
    "rust/a.rs": "pub fn f{0}() -> i32 {{\n    {1}\n}}\n",
}
FOLLOWS_THE_PLAN = """
for path, old, new in json.loads((outside / "plan.json").read_text())[task]:
    if task.endswith("3"):
        event = json.dumps({"tool_input": {"file_path": path}})
        subprocess.run(["git", "polaris", "hook", "pre-edit"], input=event, text=True, check=True)
    Path(path).write_text(Path(path).read_text().replace(old, new))
edit("CHANGELOG.md", f"- {task}\\n")
"""


@pytest.mark.slow
def test_twenty_tasks_with_no_paths_land_on_three_workers_but_for_the_dangerous_one(
    world, fleet, script, work_off, tmp_path
):
    files = {path: "\n".join(form.format(number, 0) for number in range(20)) for path, form in LANGUAGES.items()}
    push(fleet, files | {"go/a.go": "package a\n\n" + files["go/a.go"], "go.mod": "module example.com/m\n"})
    chance, plan = random.Random(1), {}
    for number in range(19):
        forms = chance.sample(sorted(LANGUAGES.items()), 5 if number == 4 else 2)
        plan[bare_task(fleet)] = [(path, form.format(number, 0), form.format(number, 7)) for path, form in forms]
    dangerous = bare_task(fleet)
    (tmp_path / "plan.json").write_text(json.dumps(plan | {dangerous: [("shop/core.py", "price(item)", "price()")]}))
    agent, clones = script(FOLLOWS_THE_PLAN), [world.clone(f"worker{number}") for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda clone: work_off(clone, agent, max_failures=2), clones))

    assert [result.error for result in results] == [None] * 3
    assert [(task.id, task.next.code) for task in fleet.api().tasks()] == [(dangerous, "approval_needed")]
    assert len(agent.calls) == 20
    assert any(run.code == "waits_for_paths" for result in results for run in result.runs)
    landed = {path: world.git("show", f"main:{path}") + "\n" for path in LANGUAGES}
    assert all(new in landed[path] for edits in plan.values() for path, _, new in edits)
    assert world.git("show", "main:shop/core.py") == CORE.strip()
    assert fleet.api().verify().problems == []
