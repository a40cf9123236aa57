"""A ledger with a long past, written by the real rules and loaded through `git fast-import`."""

import subprocess
import time
from collections import defaultdict, deque
from dataclasses import replace

from gitledger.format import codec, events
from gitledger.format.apply import apply
from gitledger.format.leases import Leases
from gitledger.format.models import Actor, ClosingFact, Impact, MergeFact, PullFact, task_id
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.format.times import stamp
from gitledger.ledger import proposals
from tests.support.memory import weighed
from tests.support.world import LEDGER

AGENTS = 39
DESCRIPTION = "Say what is wrong, change it, and add a test that would have caught it. " * 3


class Records:
    def __init__(self):
        self.folders = defaultdict(dict)

    def get(self, path, kind):
        return self.folders[path.partition("/")[0]].get(path)

    def under(self, folder, kind):
        return self.folders[folder]


class History:
    def __init__(self, stream):
        self.stream, self.records, self.seq, self.now = stream, Records(), 0, time.time() - 86400

    def submit(self, action, task=None, agent="person"):
        self.seq, self.now = self.seq + 1, self.now + 0.5
        event = replace(events.propose(action, Actor(agent, "node", "c1"), task), operation=f"{self.seq:032x}")
        state = State(self.records) if self.seq > 1 else None
        event = (
            proposals.resolve(state, event, Leases(self.now, {}))
            if state
            else replace(event, seq=1, time=stamp(self.now))
        )
        message = f"{event.type} {task}\n\nPolaris-Operation: {event.operation}\n".encode()
        lines = [
            f"commit {LEDGER}\ncommitter {agent} <bench@example.com> {int(self.now)} +0000\n".encode(),
            _data(message),
        ]
        for path, record in apply(state, event).items():
            folder = self.records.folders[path.partition("/")[0]]
            if record is None:
                folder.pop(path, None)
                lines.append(f"D {path}\n".encode())
            else:
                folder[path] = record
                lines += [f"M 100644 inline {path}\n".encode(), _data(codec.canonical(record))]
        self.stream.write(b"".join(lines))

    def register(self, number, impact=None):
        files = (f"src/part{number % 40}/file{number}.py", f"tests/test_file{number}.py")
        self.submit(events.Register((events.NewTask(f"Case {number}", DESCRIPTION, files=files, impact=impact),)))
        return files

    def life(self, number):
        """A task's ten events, one for each turn that it is given."""
        task, agent, head = task_id(number), f"agent-{number % AGENTS}", f"{number:040x}"
        files, branch = self.register(number), f"fix/issue-{number}-x"
        yield
        yield self.submit(events.Edit(title=f"Rework the handling of case {number}"), task)
        yield self.submit(events.RecordImpact(Impact("LOW", "stated", 3)), task)
        fence = self.seq + 1
        yield self.submit(events.Assign(), task, agent)
        yield self.submit(events.Branch(branch, fence), task, agent)
        yield self.submit(events.Lock((f"docs/case{number}.md",), fence), task, agent)
        yield self.submit(events.Unlock((f"docs/case{number}.md",), fence), task, agent)
        yield self.submit(events.OpenPull(weighed(PullFact(branch, "main", head, 2, paths=files)), fence), task, agent)
        yield self.submit(events.Merge(weighed(MergeFact(head, files, head, "merge")), fence), task, agent)
        self.submit(events.Done(ClosingFact(True)), task, agent)


def _data(content):
    return b"data %d\n%s\n" % (len(content), content)


def write(world, finished, still_open):
    """`finished` tasks pass through every gate, 39 at a time; then `still_open` ready ones are registered."""
    loader = subprocess.Popen(["git", "fast-import", "--quiet"], cwd=world.remote, stdin=subprocess.PIPE)
    history, active, started = History(loader.stdin), deque(), 0
    history.submit(events.Init(Policy()))
    while active or started < finished:
        if len(active) < AGENTS and started < finished:
            started += 1
            active.appendleft(history.life(started))
        life = active.popleft()
        if next(life, "ended") != "ended":
            active.append(life)
    for number in range(finished + 1, finished + still_open + 1):
        history.register(number, Impact("LOW", "stated"))
    loader.communicate()
    assert loader.returncode == 0
    world.git("gc", "--quiet")
    return history.seq
