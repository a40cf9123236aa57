"""A runner that the forge tells to wait."""

import time

import pytest

from gitledger.runner import load_settings, run_task
from tests.forge.standin.server import Answer
from tests.runner.scripts import Script


@pytest.mark.slow
@pytest.mark.parametrize("call", ["POST .*/pulls$", "PUT .*/merge$"])
def test_a_run_waits_as_it_is_told_and_keeps_its_work(github, hub, tmp_path, call):
    task, agent, times = github.register("src/auth.py"), Script(tmp_path, "agent", "edit()"), []

    def limit_once(serve):
        times.append(time.monotonic())
        return serve() if times[1:] else Answer(429, {"message": "Slow down"}, [("Retry-After", 2)])

    hub.intercept(call, limit_once, 2)
    ended = run_task(github.person, task.id, load_settings(github.person, agent=agent), merge=True).runs[0]

    assert (ended.state, len(agent.calls)) == ("done", 1)
    assert times[1] - times[0] >= 2
