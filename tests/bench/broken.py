"""Three workers, one of them broken: `python -m tests.bench.broken [--tasks N] [WAY...]`.

The broken one starts first, and has the backlog to itself until it has reported. Afterwards it is mended.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gitledger.api.drafts import Draft
from tests.bench.measure import Row
from tests.support.network import wait_until
from tests.support.world import FILES, PROGRAM, World

PATIENCE = 3000
AGENT = 'echo done > "$POLARIS_TASK.txt"'
LOGGED_OUT = json.dumps({"type": "result", "is_error": True, "result": "Not logged in · Please run /login"})
NEEDS_A_DATABASE = ["sh", "-c", '[ "$POLARIS_NODE" != broken ] || [ -n "$MENDED" ] || { echo no database; exit 1; }']


class Way(NamedTuple):
    cause: str
    """What the inbox must say."""
    agent: str = AGENT
    flags: tuple[str, ...] = ()
    on_the_base: str = "check = []"


WAYS = {
    "start": Way("absent-runtime", agent="exec env absent-runtime"),
    "login": Way("not logged in", agent=f"echo '{LOGGED_OUT}'; exit 1"),
    "setup": Way("no database", on_the_base=f"check = []\nsetup = {json.dumps([NEEDS_A_DATABASE])}"),
    "quick": Way("bad config", agent="echo bad config; exit 1"),
    "check": Way("no database", on_the_base=f"check = {json.dumps([NEEDS_A_DATABASE])}"),
    "flag": Way("no linter", flags=("--check", "sh -c 'echo no linter; exit 1'")),
}


class Seen(NamedTuple):
    done: int
    parks: int
    """Events, so that a task which was parked for a while counts too."""
    inbox: list
    inbox_once_mended: list
    broken_runs: int


def night(folder, way, tasks):
    world = World(folder, FILES | {".polaris.toml": f"[run]\n{way.on_the_base}\n"})
    person, broken, *healthy = (world.clone(name) for name in ("person", "broken", "first", "second"))
    polaris = person.api()
    polaris.init()
    _register(polaris, range(1, tasks + 1))
    workers = [_start(broken, way.agent, way.flags)]
    try:
        wait_until(lambda: polaris.inbox() or workers[0].poll() is not None, PATIENCE, pause=1)
        workers += [_start(clone, AGENT) for clone in healthy]
        _await(workers, folder)
        events, inbox = polaris.log(), polaris.inbox()
        done = sum(task.state == "done" for task in polaris.tasks(finished=True))

        _register(polaris, [tasks + 1])
        broken.git("config", "polaris.sandbox.env", "MENDED")
        workers.append(_start(broken, AGENT, MENDED="yes"))
        _await(workers, folder)
    finally:
        for worker in workers:
            worker.terminate()
    claims = Counter(event.node for event in events if event.type == "assign")
    return Seen(done, sum(event.type == "park" for event in events), inbox, polaris.inbox(), claims["broken"])


def is_as_promised(seen, way, tasks):
    named = [(item.code, item.node, way.cause in item.reason) for item in seen.inbox]
    is_told = named == [("machine_failed", "broken", True)]
    return (seen.done, seen.parks) == (tasks, 0) and is_told and not seen.inbox_once_mended


def _register(polaris, numbers):
    paths = [f"task-{number:03}.txt" for number in numbers]
    polaris.register_many([Draft(title="Work", description="Do it.", files=[path], risk="LOW") for path in paths])


def _start(clone, agent, flags=(), **env):
    command = [*PROGRAM, "work", "--until-empty", "--merge", "--node", clone.path.name, *flags, "--", "sh", "-c", agent]
    with open(f"{clone.path}.log", "a") as log:
        return subprocess.Popen(command, cwd=clone.path, env={**os.environ, **env}, stdout=log, stderr=log)


def _await(workers, folder):
    statuses = [worker.wait(PATIENCE) for worker in workers]
    assert not any(statuses), "".join(path.read_text() for path in folder.glob("*.log"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=f"any of {', '.join(WAYS)}; by default, all")
    parser.add_argument("--tasks", type=int, default=30)
    given, rows = parser.parse_args(), []
    if unknown := set(given.ways) - set(WAYS):
        parser.error(f"no such way: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="polaris-bench-", ignore_cleanup_errors=True) as folder:
        config = Path(folder, "gitconfig")
        config.write_text("[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
        for name in dict.fromkeys(given.ways or WAYS):
            Path(folder, name).mkdir()
            seen = night(Path(folder, name), WAYS[name], given.tasks)
            measured = (
                f"{seen.done} of {given.tasks} landed, {seen.parks} parked, {seen.broken_runs} runs on the broken one; "
                f"inbox: {len(seen.inbox)}, and {len(seen.inbox_once_mended)} once mended"
            )
            rows.append(Row(name, measured, "all, 0; 1, 0", is_as_promised(seen, WAYS[name], given.tasks)))
            print(rows[-1], flush=True)
    sys.exit(not all(row.met for row in rows))


if __name__ == "__main__":
    main()
