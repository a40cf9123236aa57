import pytest

from tests.forge.hosts import GiteaHost, GitHost, StandInHost
from tests.forge.standin import description
from tests.forge.standin.hub import Hub
from tests.support.gitea import OWNER, Gitea
from tests.support.tools import program
from tests.support.world import World

ON_GITEA = pytest.param("gitea", marks=[pytest.mark.slow, pytest.mark.xdist_group("gitea")])


@pytest.fixture(autouse=True)
def no_token_of_the_user(monkeypatch):
    monkeypatch.delenv("GITEA_TOKEN", raising=False)


@pytest.fixture
def plain_git(world):
    return GitHost(world.clone("mac"), world.remote)


@pytest.fixture
def hub(world):
    """The stand-in. Whatever passed through it is held to GitHub's published description afterwards."""
    with Hub(world.remote) as hub:
        yield hub
    if published := description.installed():
        for request in hub.requests:
            published.check(request)


@pytest.fixture
def github(world, hub, monkeypatch):
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "secret-of-owner")
    return StandInHost(world.clone("mac"), hub)


@pytest.fixture(scope="session")
def gitea_server():
    with Gitea(program("gitea")) as server:
        server.add_user("alice")
        yield server


@pytest.fixture(scope="session")
def new_gitea_clone(gitea_server, tmp_path_factory):
    """Makes a repository on Gitea that holds the usual project, and returns a clone of it and its name."""

    def make(name):
        world, repo = World(tmp_path_factory.mktemp(name)), gitea_server.create_repository(name)
        world.git("push", "--quiet", gitea_server.clone_url(repo), "main")
        return world.clone("mac", url=gitea_server.clone_url(repo)), repo

    return make


@pytest.fixture(scope="session")
def shared_gitea(gitea_server, new_gitea_clone):
    clone, repo = new_gitea_clone("shop")
    gitea_server.drop_update_hook(repo)
    return GiteaHost(clone, gitea_server.api_url, repo, gitea_server.tokens.get)


@pytest.fixture
def gitea(gitea_server, shared_gitea, monkeypatch):
    """Each push costs Gitea half a second, so its tests share a repository, and the ledger in it."""
    monkeypatch.setenv("GITEA_TOKEN", gitea_server.tokens[OWNER])
    yield shared_gitea
    shared_gitea.person.set_policy("require_review", False)


@pytest.fixture(params=["plain_git", "github", ON_GITEA])
def host(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["github", ON_GITEA])
def web(request):
    """The forges that keep issues."""
    return request.getfixturevalue(request.param)
