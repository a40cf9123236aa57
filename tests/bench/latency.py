"""One command at a time, against the cost of starting Python with our libraries."""

import re
import shutil
from functools import partial

from tests.bench import network
from tests.bench.fleet import THIS, backlog
from tests.bench.measure import FLOOR, POLARIS, Row, cost, ratio, side_by_side, with_tasks
from tests.support.installs import ROOT, install, install_last_release
from tests.support.tools import NODE_MODULES
from tests.support.world import Clone

TASKS = 1000


def reads(folder):
    world, clone = with_tasks(folder, TASKS)
    commands = [f"{name} --offline{form}" for name in ("status", "dispatchable") for form in ("", " --json")]
    runs = {name: partial(lambda name, _: cost([POLARIS, *name.split()], clone.path), name) for name in commands}
    if theirs := _backlog_md(world.clone("backlog")):
        runs["backlog"] = lambda _: cost([theirs, "task", "list", "--plain"], folder / "backlog")
    took = side_by_side(floor=lambda _: cost(FLOOR, folder), **runs)
    for name in commands:
        yield ratio(f"`{name}`, 1,000 open tasks", took[name].seconds, took["floor"].seconds, "the floor", 1.0)
    slowest = max(took[name].seconds for name in commands)
    if theirs:
        yield ratio("the slowest of those", slowest, took["backlog"].seconds, "Backlog.md's `task list --plain`", 0.5)
    else:
        yield Row("beside Backlog.md", "left out: the npm package backlog.md is not installed")


def _backlog_md(clone):
    """Its own program, past its Node launcher, with 1,000 copies of a task that it wrote."""
    program = next(NODE_MODULES.glob("backlog.md-*/backlog"), None)
    if program:
        cost([program, "init", "bench", "--defaults", "--integration-mode", "none"], clone.path)
        cost([program, "task", "create", "Case", "--description", "Say what is wrong, and change it. " * 6], clone.path)
        [first] = (clone.path / "backlog/tasks").glob("task-*.md")
        for number in range(2, TASKS + 1):
            text = re.sub(r"(?i)(id: task)-1\b", rf"\1-{number}", first.read_text())
            first.with_name(f"task-{number} - Case.md").write_text(text)
    return program


def bare_push(clone, turn):
    commit = clone.git("commit-tree", "-m", f"Floor {turn}", "HEAD^{tree}", "-p", "HEAD")
    return cost(["git", "push", "--quiet", "--force", "origin", f"{commit}:refs/floor/one"], clone.path)


def assign(folder):
    world, clone = with_tasks(folder, TASKS)
    took = side_by_side(
        floor=lambda _: cost(FLOOR, folder),
        push=partial(bare_push, clone),
        named=lambda turn: cost([POLARIS, "assign", f"task-{500 + turn}", "--agent", "codex"], clone.path),
        best=lambda _: cost([POLARIS, "assign", "--next", "--agent", "codex"], clone.path),
    )
    floor = took["floor"].seconds + took["push"].seconds
    yield ratio("`assign TASK`, uncontended, 1,000 open tasks", took["named"].seconds, floor, "the floor", 1.5)
    yield ratio("`assign --next`, the same", took["best"].seconds, floor, "the floor", 1.5)
    with network.remote(world) as (url, counts):
        clone.git("remote", "set-url", "origin", url)
        cost([POLARIS, "assign", "task-900"], clone.path)
    yield Row("its network rounds", f"{counts['push']} push, {counts['fetch']} fetches", "one", counts.total() == 1)


def hook(folder):
    _, clone = with_tasks(folder, TASKS)
    for number in range(38):
        clone.api(agent=f"agent-{number}").assign()
    clone.start_task("src/auth.py")
    cost([POLARIS, "hooks", "install"], clone.path)
    clone.write({"src/auth.py": "changed\n"})
    clone.git("add", "--all")

    def commit_msg(_):
        (folder / "message").write_text("Change\n")
        return cost([clone.path / ".git/hooks/commit-msg", folder / "message"], clone.path)

    took = side_by_side(floor=lambda _: cost(FLOOR, folder), hook=commit_msg)
    yield ratio(
        "`commit-msg`, 1,000 open tasks, 39 held", took["hook"].seconds, took["floor"].seconds, "the floor", 0.6
    )


def _commands_of(folder, program):
    backlog(folder, program, TASKS)
    clone = Clone(folder / "person")
    clone.run("assign", "task-001", program=program)
    clone.run("branch", "task-001", "feature/issue-1-work", program=program)
    clone.git("switch", "--quiet", "--create", "feature/issue-1-work")
    clone.run("hooks", "install", program=program)
    clone.write({"task-001.txt": "changed\n"})
    clone.git("add", "--all")

    def commit_msg(_):
        (folder / "message").write_text("Change\n")
        return cost([clone.path / ".git/hooks/commit-msg", folder / "message"], clone.path)

    return {
        "status --offline": lambda _: cost([*program, "status", "--offline"], clone.path),
        "dispatchable --offline": lambda _: cost([*program, "dispatchable", "--offline"], clone.path),
        "assign TASK": lambda turn: cost([*program, "assign", f"task-{500 + turn}", "--agent", "codex"], clone.path),
        "commit-msg": commit_msg,
    }


def beside_the_last_release(folder):
    """Both are installed in the same way. A developer's environment takes longer to start."""
    this = [shutil.which("python", path=install(folder / "this", ROOT)), *THIS[1:]]
    now, last = _commands_of(folder / "now", this), _commands_of(folder / "last", install_last_release(folder))
    for name in now:
        took = side_by_side(now=now[name], last=last[name])
        work = f"CPU for `{name}`, 1,000 open tasks"
        yield ratio(work, took["now"].cpu_seconds, took["last"].cpu_seconds, "the last release's", 1.0)


def pushes_per_task(folder):
    world, clone = with_tasks(folder, 1)
    with network.remote(world) as (url, counts):
        clone.git("remote", "set-url", "origin", url)
        polaris = clone.api(agent="codex")
        task = polaris.assign()
        clone.git("switch", "--create", polaris.branch(task.id, "fix/issue-1-x").branch)
        clone.commit({task.files[0]: "new\n"})
        polaris.pr(task.id, create=True)
        polaris.merge(task.id, integrate=True)
    yield Row("one task from `assign` to done, alone", f"{counts['push']} pushes, {counts['fetch']} fetches")
