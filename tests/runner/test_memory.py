"""A worker runs for weeks, so it must not keep what it has finished with."""

import gc
import subprocess
import sys
import weakref

from gitledger.api.drafts import Draft
from gitledger.ledger import replica

_COUNTS_COLLECTIONS = """
import gc, sys
from gitledger import __main__

def run(arguments):
    kept = [[] for _ in range(400_000)]
    print(gc.get_stats()[2]["collections"] - before)

before = gc.get_stats()[2]["collections"]
__main__._run = run
__main__.main()
"""


def test_a_command_that_goes_on_gets_full_collections():
    assert int(subprocess.check_output([sys.executable, "-c", _COUNTS_COLLECTIONS])) > 0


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
