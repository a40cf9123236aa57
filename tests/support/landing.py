"""Changes that pass alone and fail together, and a judge of what became of the base. It needs a POSIX shell.

A change is one file under `ports/`. The check fails when two of them hold the same number, or one holds none.
"""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path

from gitledger.api.diffs import weigh
from gitledger.api.drafts import Draft
from gitledger.format.events import Assign, Branch, OpenPull
from tests.support.network import script
from tests.support.world import git

_CHECK = """\
ports=$(cat ports/* 2>/dev/null)
wrong=$(echo "$ports" | sort | uniq -d; echo "$ports" | grep '[^0-9]')
[ -n "$wrong" ] && echo "bad port: $wrong" && echo failed >> "{log}" && exit 1
git write-tree >> "{log}"
"""


class Ports:
    def __init__(self, world):
        self.world = world
        self.log = Path(world.path, "checked")
        self.log.touch()
        self.check = [str(script(world.path / "check-ports", _CHECK.format(log=self.log)))]
        self._names = count(1)
        self.start = world.git("rev-parse", "main")
        world.git("config", "core.logAllRefUpdates", "true")

    @property
    def runs(self):
        return len(self.log.read_text().split())

    def put_in_review(self, clone, *ports):
        """One task for each, with a branch made by hand. They pass each gate together, which saves many pushes."""
        polaris = clone.api()
        session = polaris.session
        paths = [f"ports/{next(self._names)}" for _ in ports]
        tasks = polaris.register_many(
            [Draft(title=path, description="Serve.", files=[path], risk="LOW") for path in paths]
        )
        stream = ""
        for task, port in zip(tasks, ports, strict=True):
            stream += f"commit refs/heads/{_branch(task)}\ncommitter A <a@example.com> 1700000000 +0000\ndata 0\n"
            stream += f"from {self.start}\nM 644 inline {task.files[0]}\ndata <<END\n{port}\nEND\n"
        self.world.git("fast-import", "--quiet", input=stream)

        authors = {task.id: clone.api(agent=f"author-of-{task.id}").session for task in tasks}

        def each(action):
            state = session.snapshot(fetch=False).state
            session.writer.submit([authors[task.id].propose(action(state.task(task.id)), task) for task in tasks])

        def open_pull(task):
            fact = session.forge(policy).pull_request(task, None, False)
            diff = weigh(session, policy, task, fact.head, fact.base_commit)
            return OpenPull(replace(fact, diff=diff), task.claim.fence)

        policy = session.snapshot(fetch=False).state.policy
        each(lambda task: Assign())
        each(lambda task: Branch(_branch(task), task.claim.fence))
        each(open_pull)
        return [task.id for task in tasks]

    def push_by_hand(self, clone, files):
        """Returns whether the push was taken."""
        clone.git("fetch", "--quiet", "origin", "main")
        clone.git("reset", "--quiet", "--hard", "FETCH_HEAD")
        clone.commit(files, "By hand")
        return clone.git("push", "origin", "HEAD:main", check=False).returncode == 0

    def require_on_base(self, clone):
        """Make the check the repository's own."""
        assert self.push_by_hand(clone, {".polaris.toml": f"[run]\ncheck = [{json.dumps(self.check)}]\n"})

    def values(self):
        """Each value that the base was given, by plain git: its commit, its tree and its subject."""
        lines = git(self.world.remote, "log", "--walk-reflogs", "--format=%H %T %s", "main", "--").splitlines()
        return [line.split(" ", 2) for line in reversed(lines)]

    def unchecked(self):
        """Those that no person pushed, and whose tree the check has never passed."""
        passed = self.log.read_text().split()
        return [commit for commit, tree, subject in self.values() if subject != "By hand" and tree not in passed]

    def overwritten(self):
        kept = self.world.git("rev-list", "main").split()
        return [commit for commit, _, _ in self.values() if commit not in kept]

    def merged(self):
        """A task for each merge commit on the base, oldest first."""
        trailer = "--format=%(trailers:key=Polaris-Task,valueonly)"
        return self.world.git("log", "--first-parent", "--reverse", trailer, "main").split()


def _branch(task):
    return f"feature/issue-{task.issue}-port"
