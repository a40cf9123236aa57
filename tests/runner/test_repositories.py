"""The kinds of clone that a run must work in, and what it must not do to them."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gitledger.runner import list_runs
from tests.support import tools
from tests.support.gitea import OWNER, Gitea
from tests.support.network import script as shell_script
from tests.support.world import FILES, Clone, git

pytestmark = pytest.mark.slow

LOCKS_AND_EDITS = "git('polaris', 'lock', task, 'README.md'); edit(); edit('README.md')"


@pytest.mark.parametrize("where", ["", "'-C', {clone!r},"], ids=["its worktree", "the clone itself"])
def test_only_the_agent_that_sets_core_bare_is_parked(mac, script, work_off, where):
    guilty, innocent = mac.ready_task("a.txt"), mac.ready_task("src/auth.py")
    later = mac.ready_task("src/auth.py", depends_on=[innocent])
    damage = f"git({where.format(clone=str(mac.path))} 'config', 'core.bare', 'true')"
    agent = script(
        f"if task == {guilty!r}: wait_for('working'); {damage}; signal('damaged'); edit('a.txt')\n"
        "else: signal('working'); wait_for('damaged'); edit()"
    )
    worked = work_off(mac, agent, jobs=2)

    assert worked.merged == [innocent, later]
    assert [(each.task, "core.bare" in each.reason) for each in worked.waiting] == [(guilty, True)]
    assert mac.git("config", "core.bare") == ("true" if where else "false")


@pytest.mark.parametrize(("sandbox", "notes"), [("true", []), ("false", [True])])
def test_a_person_goes_on_using_the_clone(mac, script, run, signalled, tmp_path, sandbox, notes):
    mac.git("config", "polaris.sandbox.enabled", sandbox)
    task, agent = mac.ready_task("src/auth.py"), script("signal('working'); wait_for('go'); edit()")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, mac, task, agent)
        signalled("working")
        mac.git("config", "alias.st", "status")
        mac.git("switch", "--create", "feature/issue-1-work")
        mine = mac.commit({"notes.txt": "mine"})
        (tmp_path / "go").touch()

    assert running.result().state == "done"
    assert ["alias.st was added" in note for note in running.result().notes] == notes
    assert mac.git("rev-parse", "HEAD") == mine


def test_the_clones_hooks_judge_the_runners_commits(world, mac, script):
    mac.run("hooks", "install")
    shell_script(mac.path / ".git/hooks/pre-commit", "grep -q mended src/auth.py || { echo lint failed >&2; exit 1; }")
    agent = script("edit(text='# mended\\n' if 'lint failed' in given else None)")

    reply = mac.run("run", mac.ready_task("src/auth.py"), "--merge", "--", *agent, env={"POLARIS_AGENT": "codex"})

    assert (reply["run"]["state"], reply["run"]["round"]) == ("done", 2)
    assert world.git("log", "-1", "--format=%B", "main^2").count("Polaris-Task") == 1


def test_it_needs_no_git_identity(world, mac, script, run, monkeypatch):
    task = mac.ready_task("src/auth.py")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    mac.git("config", "user.useConfigOnly", "true")
    mac.git("config", "polaris.sandbox.write", world.path)
    ended = run(mac, task, script("edit()"))

    assert (ended.state, world.git("log", "-1", "--format=%an", "main^2")) == ("done", ended.agent)


def test_with_no_remote_it_merges_unless_the_base_is_checked_out(tmp_path, script, work_off):
    git(tmp_path, "init", "--quiet", "alone")
    alone = Clone(tmp_path / "alone")
    alone.commit(FILES)
    alone.api().init()
    alone.run("hooks", "install")
    task, agent = alone.ready_task("src/auth.py"), script(LOCKS_AND_EDITS)

    assert [each.code for each in work_off(alone, agent).waiting] == ["base_checked_out"]
    alone.git("switch", "--detach")
    assert work_off(alone, agent).merged == [task]
    assert alone.git("diff", "--name-only", "HEAD", "main").split() == ["README.md", "src/auth.py"]
    assert [run.state for run in list_runs(alone.api())] == ["done"]


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--sparse", "--bare"])
def test_other_kinds_of_clone(world, mac, script, run, option):
    mac.commit({"docs/guide.md": "# Second\n"})
    mac.git("push")
    world.git("config", "uploadpack.allowFilter", "true")
    clone = world.clone("other 'kind'", option, url=world.remote.as_uri())

    assert run(clone, mac.ready_task("src/auth.py"), script(LOCKS_AND_EDITS)).state == "done"
    assert world.git("diff", "--name-only", "main^", "main").split() == ["README.md", "src/auth.py"]


def test_a_remote_with_a_relative_path_and_a_folder_of_the_users_choice(mac, script, run, tmp_path):
    mac.git("remote", "set-url", "origin", "../remote.git")
    mac.git("config", "polaris.run.worktrees", "../far/away")
    agent = script(LOCKS_AND_EDITS)

    assert run(mac, mac.ready_task("src/auth.py"), agent).state == "done"
    assert Path(agent.calls[0]["cwd"]).parent == (tmp_path / "far/away").resolve()


def test_a_token_in_the_clones_config_is_not_copied(mac, script, run):
    mac.git("config", "http.extraHeader", "Authorization: hush-hush")
    ended = run(mac, mac.ready_task("src/auth.py"), script("sys.exit('hush' in git('config', 'http.extraHeader'))"))

    assert ended.code == "agent_failed"
    kept = [*Path(ended.worktree).rglob("*"), *Path(ended.log).parent.iterdir()]
    assert not [path for path in kept if path.is_file() and b"hush-hush" in path.read_bytes()]


def test_setup_may_change_config_and_its_files_are_not_committed(world, mac, script, run):
    setup = script("git('config', 'core.hooksPath', '.husky'); Path('built').touch()")

    assert run(mac, mac.ready_task("src/auth.py"), script("edit()"), setup=[setup]).state == "done"
    assert world.git("diff", "--name-only", "main^", "main") == "src/auth.py"


def test_large_files_reach_the_remote(world, mac, script, run):
    tools.program("git-lfs")
    mac.git("lfs", "install", "--local")
    mac.git("remote", "set-url", "origin", world.remote.as_uri())
    mac.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    mac.git("push")

    assert run(mac, mac.ready_task("model.bin"), script("edit('model.bin', 'weights')")).state == "done"
    assert [path.read_text() for path in (world.remote / "lfs/objects").glob("*/*/*")] == ["weights"]


def test_on_a_forge_the_reviewer_gets_the_pull_request_and_the_issue_is_closed(world, script, work_off, monkeypatch):
    with Gitea(tools.program("gitea")) as gitea:
        repo = gitea.create_repository("shop")
        world.git("push", gitea.clone_url(repo), "main")
        monkeypatch.setenv("GITEA_TOKEN", gitea.tokens[OWNER])
        clone = world.clone("forged", url=gitea.clone_url(repo))
        clone.api().init(forge="github", repo=repo, api_url=gitea.api_url)
        issue = gitea.call("POST", f"/repos/{repo}/issues", {"title": "Log in", "body": "Do it."})["number"]
        task = clone.ready_task("src/auth.py", issue=issue)
        reviewer = script("sys.exit(round == 1)")

        assert work_off(clone, script("edit()"), reviewer=reviewer).merged == [task]

        (pull,) = gitea.call("GET", f"/repos/{repo}/pulls?state=all")
        assert pull["merged"]
        assert [call["env"]["POLARIS_PULL_REQUEST"] for call in reviewer.calls] == [pull["html_url"]] * 2
        assert gitea.call("GET", f"/repos/{repo}/issues/{issue}")["state"] == "closed"
        assert clone.git("fetch") == ""
        assert clone.git("show", "origin/main:src/auth.py").endswith("round 2")


def test_a_command_in_some_bare_repository_is_not_taken_for_one_in_the_clone(world, mac, script, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", world.remote, "scratch.git")
    agent = script(f"git('-C', {str(tmp_path / 'scratch.git')!r}, 'branch', 'trial'); edit()")

    assert mac.run("run", mac.ready_task("src/auth.py"), "--", *agent)["run"]["state"] == "reviewing"


def test_a_checkout_has_the_clones_tags(mac, script, run):
    for name in ("v1.0", "v1/rc", "v1-old"):
        mac.git("tag", "--annotate", "--message", name, name)
    agent = script("assert git('tag').split() == ['v1-old', 'v1.0', 'v1/rc']; edit(text='# ' + git('describe'))")
    assert run(mac, mac.ready_task("src/auth.py"), agent).state == "done"
