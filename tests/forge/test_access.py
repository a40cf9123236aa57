"""Where the token comes from, and where it may go. No test here connects to anything but its own servers."""

import sys
from types import SimpleNamespace

import pytest

from gitledger.forge.github import client
from gitledger.forge.registry import first_policy
from gitledger.format.policy import Policy
from gitledger.system.process import Finished
from tests.forge.hosts import error_of, verdict
from tests.forge.standin.server import Answer, Server


def remote(url, **config):
    values = lambda key: [config[key[8:]]] if key[8:] in config else []  # noqa: E731
    return SimpleNamespace(url=url, label="origin", repository=SimpleNamespace(config_values=values))


def api_url(url, named=None, repo="acme/shop", **config):
    return client.trusted_api_url(remote(url, **config), Policy(forge="github", repo=repo, api_url=named))


@pytest.mark.parametrize(
    ("url", "forge", "api"),
    [
        ("https://github.com/acme/shop.git", None, "https://api.github.com"),
        ("https://x-access-token:secret@GitHub.com/acme/shop/", None, "https://api.github.com"),
        ("git@github.com:acme/shop.git", None, "https://api.github.com"),
        ("ssh://git@ssh.github.com:443/acme/shop.git", None, "https://api.github.com"),
        ("acme@acme.ghe.com:acme/shop.git", None, "https://api.acme.ghe.com"),
        ("https://git.example:8443/acme/shop", "github", "https://git.example:8443/api/v3"),
        ("ssh://git@git.example:2222/acme/shop.git", "github", "https://git.example/api/v3"),
    ],
)
def test_the_repository_and_the_api_follow_from_the_remote(url, forge, api):
    policy = first_policy(remote(url), "main", forge, None, None)
    assert (policy.forge, policy.repo, client.trusted_api_url(remote(url), policy)) == ("github", "acme/shop", api)


@pytest.mark.parametrize("url", ["https://github.com.example/acme/shop", "/srv/acme/shop.git", r"C:\acme\shop", None])
def test_any_other_remote_starts_on_the_git_forge(url):
    assert first_policy(remote(url), "main", None, None, None).forge == "git"


@pytest.mark.parametrize(
    "named",
    [
        "https://other.example/api/v3",
        "https://git.example.other.example/api/v3",
        "https://api.git.example",
        "http://git.example/api/v3",
        "https://git.example:8443/api/v3",
        "https://git.example/mallory/files/raw/api/v3",
    ],
)
def test_an_api_that_only_the_ledger_names_must_be_confirmed_in_this_clone(named):
    url = "https://git.example/acme/shop.git"
    assert verdict(api_url, url, named) == (4, None, "untrusted_api_url")
    assert verdict(api_url, url, named, apiurl="https://git.example/api/v3") == (4, None, "untrusted_api_url")
    assert api_url(url, named, apiurl=named + "/") == named


def test_the_remotes_own_host_needs_no_confirmation_and_a_remote_without_one_is_never_guessed_at():
    assert api_url("http://git.example:3000/tea/acme/shop", "http://git.example:3000/tea/api/v1")
    assert api_url("git@work:acme/shop", apiurl="https://api.github.com") == "https://api.github.com"
    assert verdict(api_url, "/srv/shop.git") == (4, None, "no_api_url")


def test_a_repository_that_only_the_ledger_names_must_be_confirmed_too():
    url = "git@github.com:acme/shop.git"
    assert api_url(url, repo="Acme/Shop")
    assert verdict(api_url, url, repo="acme/payroll") == (4, None, "untrusted_repo")
    assert client.trusted_api_url(remote(url, repo="acme/store"), Policy(forge="github", repo="acme/store"))


@pytest.mark.parametrize(
    ("url", "forge", "api", "pace"),
    [
        ("git@github.com:acme/shop.git", None, None, 12),
        ("git@github.com:acme/shop.git", "git", None, 12),
        ("git@work:acme/shop.git", None, "https://api.github.com", 12),
        ("https://git.example/acme/shop", "github", None, 0),
        ("https://github.com.example/acme/shop", None, None, 0),
    ],
)
def test_a_new_ledger_paces_its_pushes_only_on_githubs_own_hosts(url, forge, api, pace):
    assert first_policy(remote(url), "main", forge, None, api).push_interval_seconds == pace


CLOUD, SERVER = ["GH_TOKEN", "GITHUB_TOKEN"], ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]


@pytest.fixture
def gh(monkeypatch):
    """A `gh` that prefers any token in its environment to its one login, as old ones do. Lists the hosts asked for."""
    asked = []

    def run(command, timeout, env):
        asked.append(command[-1])
        found = [env[name] for name in (*CLOUD, *SERVER) if name in env]
        found += ["of-gh"] if command[-1] == "logged-in.example" else []
        return Finished(0, f"{found[0]}\r\n".encode(), b"") if found else Finished(1, b"", b"")

    monkeypatch.setattr(client, "run", run)
    yield asked
    client._login_of_gh.cache_clear()


@pytest.mark.parametrize(
    ("api", "names"),
    [
        ("https://api.github.com", CLOUD),
        ("https://API.acme.ghe.com", CLOUD),
        ("https://git.example/api/v3", SERVER),
        ("https://git.example/api/v1", ["GITEA_TOKEN"]),
        ("http://api.github.com", SERVER),
        ("https://api.github.com.example", SERVER),
        ("https://api.notghe.com", SERVER),
        ("https://git.example/api.github.com", SERVER),
    ],
)
def test_a_host_gets_only_the_variables_that_are_for_it_in_their_order(api, names, gh, monkeypatch):
    for name in (*CLOUD, *SERVER, "GITEA_TOKEN"):
        monkeypatch.setenv(name, f" of-{name}\n")
    for name in names:
        assert client.token_for(api) == f"of-{name}"
        monkeypatch.delenv(name)
    error = error_of(client.token_for, api)
    assert (error.code, error.hint.partition(",")[0]) == ("no_token", f"set {names[0]}")


def test_the_login_of_gh_comes_last_and_never_goes_to_gitea(gh, monkeypatch):
    assert verdict(client.token_for, "https://logged-in.example/api/v1") == (4, None, "no_token")
    assert (client.token_for("https://logged-in.example/api/v3"), gh) == ("of-gh", ["logged-in.example"])
    monkeypatch.setenv("GH_TOKEN", "top\nsecret")
    assert "secret" not in error_of(client.token_for, "https://api.github.com").message


def test_a_server_is_sent_nothing_when_the_only_token_is_for_github_com(github, hub, gh, monkeypatch):
    monkeypatch.delenv("GH_ENTERPRISE_TOKEN")
    monkeypatch.setenv("GH_TOKEN", "secret-of-owner")
    hub.requests.clear()
    assert "GH_TOKEN is only for github.com" in error_of(github.person.sync).message
    assert hub.requests == []


def test_neither_the_ledger_nor_a_reply_can_send_the_token_to_another_server(github, hub):
    with Server(lambda request: Answer(200, {})) as other:
        issue = hub.add("alice", "Work", labels=["agent"]).number
        for status in (301, 302, 307):
            hub.faults[:] = [["", lambda serve, s=status: Answer(s, {}, [("Location", f"{other.url}/api/v3/x")]), 99]]
            assert verdict(github.person.register, issue=issue) == (4, None, "forge_redirected")
        hub.faults.clear()
        hub.intercept("/issues$", lambda serve: serve()._replace(headers=[("Link", f'<{other.url}/>; rel="next"')]))
        assert len(github.person.register_label("agent")) == 1

        github.person.set_policy("api_url", f"{other.url}/api/v3")
        assert verdict(github.person.sync) == (4, None, "untrusted_api_url")
    assert other.requests == []


def test_a_bad_token_stops_pr_create_before_it_pushes(github, world, monkeypatch):
    task = github.start()
    github.work(task)
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", "expired")
    assert verdict(github.agent.pr, task.id, create=True) == (4, None, "bad_token")
    assert world.git("branch", "--list", task.branch) == ""


def test_commands_that_need_no_forge_never_import_pygithub(github):
    task = github.register("a.py")
    commands = [
        ["status"],
        ["assign", task.id],
        ["branch", task.id, "fix/issue-1-x"],
        ["heartbeat"],
        ["verify"],
        ["-h"],
    ]
    script = f"""
import contextlib, io, json, sys
from gitledger.cli.boundary import run
def after(command):
    with contextlib.redirect_stdout(io.StringIO()):
        return run(command), "github" in sys.modules
print(json.dumps({{"without": [after(each) for each in {commands!r}], "with": after(["sync"])}}))
"""
    reply = github.clone.run(program=[sys.executable, "-c", script])
    assert (reply["without"], reply["with"]) == ([[0, False]] * len(commands), [0, True])
