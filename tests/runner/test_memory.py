"""A worker runs for weeks, so it must not keep what it has finished with."""

import gc
import subprocess
import sys
import weakref

from gitledger.api.drafts import Draft
from gitledger.ledger import replica

_DROPS_AN_OLD_CYCLE = """
import weakref
from gitledger import __main__

def run(arguments):
    def cycle(): ...
    cycle.itself, left = cycle, weakref.ref(cycle)
    kept = [[] for _ in range(250_000)]
    del cycle
    kept += [[] for _ in range(1_000_000)]
    print(left())

__main__._run = run
__main__.main()
"""


def test_a_command_that_goes_on_frees_old_garbage():
    assert subprocess.check_output([sys.executable, "-c", _DROPS_AN_OLD_CYCLE], text=True) == "None\n"


def test_a_session_lets_go_of_the_tasks_that_it_has_read(mac, monkeypatch):
    polaris = mac.api()
    name = polaris.cancel(mac.ready_task("a.txt"), "not needed").id
    read = weakref.ref(polaris.snapshot().state.task(name))
    polaris.register_many([Draft(title="Another")])
    polaris.snapshot()
    gc.collect()
    assert read() is not None

    monkeypatch.setattr(replica, "_KEPT_SECONDS", 0)
    assert len(polaris.snapshot().state.open_tasks()) == 1
    gc.collect()

    assert read() is None
