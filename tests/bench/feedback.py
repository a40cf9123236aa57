"""How long a failure of CI takes to reach the agent: `python -m tests.bench.feedback [--ci SECONDS]`.

One `work --merge` runs on each forge, in real time. The clock runs from the failed status to the agent's next start.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.measure import Row
from tests.forge.hosts import GiteaHost, StandInHost
from tests.forge.standin.hub import Hub
from tests.runner.scripts import Script
from tests.support.gitea import OWNER, Gitea
from tests.support.network import wait_until
from tests.support.tools import program
from tests.support.world import World, finish


def seconds_to_hear(host, folder, ci_seconds):
    def report(commit, state):
        host.call("POST", f"/statuses/{commit}", {"context": "tests", "state": state, "description": "2 tests failed"})

    report(host.base(), "success")
    host.clone.git("config", "polaris.sandbox.write", str(folder))
    task, agent = host.register("src/auth.py"), Script(folder, "agent", "edit()")
    worker = host.clone.start("work", "--merge", "--", *agent)
    try:
        head = wait_until(lambda: host.person.status(task.id).pull_request, 300, pause=2).head
        report(head, "pending")
        time.sleep(ci_seconds)
        report(head, "failure")
        failed_at = time.monotonic()
        wait_until(lambda: len(agent.calls) > 1, 300, pause=0.2)
        assert "2 tests failed" in agent.calls[1]["given"]
        return time.monotonic() - failed_at
    finally:
        worker.terminate()
        finish(worker)


def on_gitea(folder, ci_seconds):
    with Gitea(program("gitea")) as gitea:
        gitea.add_user("alice")
        os.environ["GITEA_TOKEN"] = gitea.tokens[OWNER]
        world, repo = World(folder), gitea.create_repository("shop")
        world.git("push", "--quiet", gitea.clone_url(repo), "main")
        host = GiteaHost(world.clone("mac", url=gitea.clone_url(repo)), gitea.api_url, repo, gitea.tokens.get)
        return seconds_to_hear(host, folder, ci_seconds)


def on_the_stand_in(folder, ci_seconds, interval=0):
    world = World(folder)
    with Hub(world.remote) as hub:
        host = StandInHost(world.clone("mac"), hub)
        host.person.set_policy("push_interval_seconds", interval)
        return seconds_to_hear(host, folder, ci_seconds)


def with_pacing(folder, ci_seconds):
    return on_the_stand_in(folder, ci_seconds, interval=12)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ci", type=float, default=130, metavar="SECONDS", help="how long CI runs before it fails")
    ci_seconds = parser.parse_args().ci
    cases = {"Gitea": on_gitea, "the stand-in": on_the_stand_in, "the stand-in, paced as github.com": with_pacing}
    with tempfile.TemporaryDirectory(prefix="polaris-bench-") as folder, ThreadPoolExecutor(len(cases)) as threads:
        config = Path(folder, "gitconfig")
        config.write_text("[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1", GH_ENTERPRISE_TOKEN="secret-of-owner")
        begun = {
            name: threads.submit(case, Path(tempfile.mkdtemp(dir=folder)), ci_seconds) for name, case in cases.items()
        }
        for name, ending in begun.items():
            print(Row(name, f"{ending.result():.0f} s", "at most 30 s", ending.result() <= 30), flush=True)


if __name__ == "__main__":
    main()
