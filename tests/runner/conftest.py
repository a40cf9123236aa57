import itertools

import pytest

from gitledger.runner import load_settings, run_task, work
from tests.runner.scripts import Script
from tests.support.network import wait_until


@pytest.fixture
def script(tmp_path):
    numbers = itertools.count()
    return lambda body: Script(tmp_path, f"script{next(numbers)}", body)


@pytest.fixture
def signalled(tmp_path):
    """Wait until a script has called `signal(name)`."""
    return lambda name: wait_until((tmp_path / name).exists)


@pytest.fixture
def run():
    """`git polaris run`, in this process. Returns the run's record."""

    def run(clone, task, agent, merge=True, **flags):
        polaris = clone.api()
        return run_task(polaris, task, load_settings(polaris, agent=agent, **flags), merge=merge).runs[0]

    return run


@pytest.fixture
def work_off():
    """`git polaris work --until-empty`, in this process."""

    def work_off(clone, agent, merge=True, jobs=1, max_failures=10, watcher=None, **flags):
        polaris = clone.api()
        options = {"merge": merge, "jobs": jobs, "max_failures": max_failures, "watcher": watcher}
        return work(polaris, load_settings(polaris, agent=agent, **flags), until_empty=True, **options)

    return work_off
