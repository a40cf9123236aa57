"""A CI for the stand-in and for Gitea. It runs once on each new head of a branch, and fails if two files clash."""

from tests.support.world import git

CLASH = "port = 80\n"


class Ci:
    def __init__(self, host, remote):
        """`remote` is the forge's bare repository."""
        self.host, self.remote = host, remote
        self.runs = []
        """Each commit that it has begun on."""
        self.passed_trees = set()

    def git(self, *arguments, **options):
        return git(self.remote, "-c", "safe.directory=*", f"--git-dir={self.remote}", *arguments, **options)

    def branches(self, pattern="*"):
        return self.git("for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{pattern}").split()

    def begin(self):
        """Returns the commits that it began on. A push to the base starts no run."""
        lines = self.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads").splitlines()
        new = [commit for commit, ref in map(str.split, lines) if ref != "refs/heads/main" and commit not in self.runs]
        self.runs += new
        for commit in new:
            self._report(commit, "pending")
        return new

    def end(self, commit):
        clashing = self.git("grep", "-l", "-F", CLASH.strip(), commit, check=False).stdout.split()
        if len(clashing) < 2:
            self.passed_trees.add(self.git("rev-parse", f"{commit}^{{tree}}"))
        self._report(commit, "success" if len(clashing) < 2 else "failure")

    def run(self, *_):
        for commit in self.begin():
            self.end(commit)

    def note_values_of_the_base(self):
        self.git("config", "core.logAllRefUpdates", "true")
        self._start = self.git("rev-parse", "main")

    def untested(self):
        """The values that the base was given, and whose tree has not passed."""
        values = map(str.split, self.git("log", "--walk-reflogs", "--format=%H %T", "main", "--").splitlines())
        return [commit for commit, tree in values if commit != self._start and tree not in self.passed_trees]

    def _report(self, commit, state):
        self.host.call("POST", f"/statuses/{commit}", {"context": "ci", "state": state})


def in_review(host, clashes=False):
    task = host.start()
    if clashes:
        host.clone.commit({task.files[0] + "port.py": CLASH})
    else:
        host.work(task)
    return host.agent.pr(task.id, create=True)


def protect_on_gitea(server, repo):
    """Nobody may push to the base, and a merge needs CI and an up-to-date branch. Returns the bare repository."""
    rules = {"enable_status_check": True, "status_check_contexts": ["ci"], "block_on_outdated_branch": True}
    body = {"rule_name": "main", "block_admin_merge_override": True, **rules}
    server.call("POST", f"/repos/{repo}/branch_protections", body)
    return server.home / "data/gitea-repositories" / f"{repo}.git"
