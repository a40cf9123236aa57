import subprocess
import time
from types import SimpleNamespace

import pytest

from gitledger.ledger import snapshot
from tests.support.network import Network
from tests.support.tools import program


@pytest.fixture
def link(world, mac):
    """The link between `mac` and the remote."""
    network = Network(world, mac)
    yield network
    network.let_go()


class Clock:
    """This process's wall clock, standing still at a number of seconds after the test began."""

    def __init__(self):
        self.zero = self.now = float(int(time.time()))
        self.ticks = 1000.0

    def set(self, seconds):
        self.now = self.zero + seconds

    def wait(self, seconds):
        """Time passes, which `set` cannot show to someone who distrusts the wall clock."""
        self.now += seconds
        self.ticks += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now)
    monkeypatch.setattr(snapshot, "time", SimpleNamespace(monotonic=lambda: clock.ticks))
    return clock


@pytest.fixture
def make_key(tmp_path):
    def make(name, passphrase=""):
        path = tmp_path / f"{name}_key"
        command = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", passphrase, "-C", name, "-f", path]
        subprocess.run(command, check=True)
        return str(path)

    return make


@pytest.fixture
def started():
    """Wraps a process that the test starts, so that it does not outlive the test."""
    processes = []
    yield lambda process: processes.append(process) or process
    for process in processes:
        process.kill()
        process.wait()
