import pytest

from gitledger.format.policy import Policy
from gitledger.git.repository import Repository
from gitledger.impact.analysis import analyse
from gitledger.impact.diff import analyse_diff
from tests.support.world import Clone


class Project(Clone):
    def impact(self, *locks, symbols=(), policy=None):
        return analyse(Repository(self.path), self.git("rev-parse", "HEAD"), locks, symbols, policy or Policy())

    def diff(self, files):
        """Commits the files, `None` for one to remove, and judges that commit."""
        base = self.git("rev-parse", "HEAD")
        for path in [path for path in files if files[path] is None]:
            (self.path / path).unlink()
        head = self.commit({path: content for path, content in files.items() if content is not None})
        return analyse_diff(Repository(self.path), base, head, Policy())

    def direct(self, *locks, symbols=()):
        impact = self.impact(*locks, symbols=symbols)
        assert impact.risk != "UNKNOWN", impact.note
        return set(impact.dependants[: impact.direct])

    def callers(self, symbol):
        return self.direct(symbols=[symbol])


@pytest.fixture
def project(tmp_path):
    """Makes a repository that holds the given files."""

    def make(files):
        made = Project(tmp_path / "project")
        made.path.mkdir()
        made.git("init", "--quiet", "--template=")
        made.commit(files)
        return made

    return make
