"""A run takes no secret and no large file to the remote."""

import pytest

from gitledger.leaks.scan import LARGEST
from tests.leaks.made import is_on_remote, password, private_key, token

COMMIT = "git('add', '--all'); git('commit', '--message', {!r})"


def test_a_key_goes_back_to_the_agent_by_file_and_line(world, mac, script, run):
    key = private_key()
    agent = script(f"edit(); edit('src/key', {key!r}) if round == 1 else os.remove('src/key')")

    ran = run(mac, mac.ready_task("src/"), agent)

    told, line = agent.calls[1]["given"], key.splitlines()[2]
    assert (ran.state, "src/key:2: a private key" in told, line in told) == ("done", True, False)
    assert not is_on_remote(world, line)


@pytest.mark.slow
def test_what_a_failing_check_prints_of_a_copied_file_is_masked(world, mac, script):
    secret, task = password(), mac.start_task("src/auth.py")
    mac.commit({"src/auth.py": "broken"})
    mac.api(agent="codex").pr(task.id, create=True)
    mac.write({".env": f"DB_PASSWORD={secret}\n"})
    check = script("print(open('.env').read()); sys.exit('broken' in open('src/auth.py').read())")

    mac.run("land", "--copy", ".env", "--check", check.line, exit=1)

    assert "DB_PASSWORD=***" in mac.api().status(task.id).notes[-1].text
    assert not is_on_remote(world, secret)


@pytest.mark.slow
def test_the_agents_commits_are_undone_from_the_first_that_leaks(world, mac, script, run):
    in_file, in_message = token(), token()
    steps = [
        f"edit(); {COMMIT.format('Clean')}",
        f"edit('src/key', {in_file!r}); {COMMIT.format('Add a key')}",
        f"os.remove('src/key'); edit('src/cart.py'); {COMMIT.format(f'Drop {in_message}')}",
    ]

    ran = run(mac, mac.ready_task("src/"), script("\n".join(steps)), allow_commits=True)

    assert (ran.state, ran.round) == ("done", 1)
    assert world.git("log", "--format=%s", "main^..main^2").splitlines() == ["Work", "Clean"]
    assert not is_on_remote(world, in_file) and not is_on_remote(world, in_message)


@pytest.mark.slow
def test_a_merge_of_the_base_outlasts_the_commits_that_are_undone(world, mac, linux, script, run):
    task, secret = mac.start_task("src/"), token()
    clean = mac.commit({"src/cart.py": "# clean\n"})
    mac.commit({"src/key": secret})
    mac.git("switch", "main")
    mac.api(agent="codex").release(task.id)
    base = linux.commit({"docs/guide.md": "moved"})
    linux.git("push", "origin", "main")

    ran = run(mac, task.id, script("os.remove('src/key'); edit()"))

    assert (ran.state, world.git("log", "-1", "--format=%P", ran.head)) == ("done", f"{clean} {base}")
    assert not is_on_remote(world, secret)


@pytest.mark.slow
def test_a_large_file_goes_back_and_leaves_no_commit(world, mac, script, run):
    add = f"edit(); edit('src/dump', 'a' * {LARGEST + 1}); {COMMIT.format('Dump')}"
    agent = script(f"if round == 1: {add}\nelse: os.remove('src/dump')")

    ran = run(mac, mac.ready_task("src/"), agent, allow_commits=True)

    assert (ran.state, "src/dump: a new file of over 10 MB" in agent.calls[1]["given"]) == ("done", True)
    assert not is_on_remote(world, "a" * 1000)


@pytest.mark.slow
def test_unfinished_work_with_a_secret_stays_in_the_clone_and_goes_on_from_there(world, mac, script, run):
    task, secret = mac.ready_task("src/"), token()

    first = run(mac, task, script(f"edit(text='# kept'); edit('src/key', {secret!r})"), rounds=1)
    assert (first.state, first.code, first.kept_ref) == ("parked", "secret_found", None)
    assert any("stays in this clone" in note for note in first.notes)
    mac.api().unpark(task)
    second = run(mac, task, script("os.remove('src/key')"))

    assert (second.state, "# kept" in world.git("show", "main:src/auth.py")) == ("done", True)
    assert not is_on_remote(world, secret)


@pytest.mark.slow
def test_a_secret_in_the_agents_commit_message_is_masked(world, mac, script, run):
    secret = token()
    ran = run(mac, mac.ready_task("src/"), script(f"edit(); edit('.polaris-commit-message', 'Use {secret}')"))
    assert world.git("log", "-1", "--format=%s", ran.head) == "Use ***"


@pytest.mark.slow
def test_an_agents_note_and_its_reviewers_objection_are_masked(world, mac, script, run, monkeypatch):
    granted, copied = password(), password()
    monkeypatch.setenv("SHOP_LOGIN", granted)
    mac.git("config", "polaris.sandbox.env", "SHOP_*")
    mac.write({".env": f"DB_PASSWORD={copied}\n"})
    said = "env['SHOP_LOGIN'] + ' ' + open('.env').read()"
    agent = script(f"edit(); git('polaris', 'note', task, {said})")
    reviewer = script(f"print('a' * 188, {said}); sys.exit(1)")
    task = mac.ready_task("src/")

    run(mac, task, agent, reviewer=reviewer.line, copy=[".env"], rounds=1)

    shown = mac.api().status(task)
    assert "*** DB_PASSWORD=***" in shown.notes[0].text and "aaa ***" in shown.reason
    assert not is_on_remote(world, granted[:9]) and not is_on_remote(world, copied)


@pytest.mark.slow
def test_a_secret_that_a_hook_adds_to_the_commit_is_not_pushed(world, mac, script, run):
    secret, hook = token(), mac.path / ".git/hooks/commit-msg"
    hook.parent.mkdir(exist_ok=True)
    hook.write_bytes(f'#!/bin/sh\necho {secret} >> "$1"\n'.encode())
    hook.chmod(0o755)

    ran = run(mac, mac.ready_task("src/"), script("edit()"), rounds=1)

    assert (ran.state, ran.code, is_on_remote(world, secret)) == ("parked", "secret_found", False)
