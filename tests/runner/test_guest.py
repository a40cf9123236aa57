"""A run does in a repository what its owner's `git commit` and `git push` would."""

import shutil
import subprocess
from pathlib import Path

import pytest

from gitledger.errors import Failed, InputError, Refused
from gitledger.runner import load_settings
from tests.support import tools
from tests.support.network import script as shell_script

pytestmark = pytest.mark.slow
CONVENTIONAL = """head -1 "$1" | grep -Eq '^(feat|fix): ' || { echo subject needs a type >&2; exit 1; }"""


def publish(clone, files):
    clone.commit(files)
    clone.git("push", "origin", "HEAD:main")


def hook(clone, name, body, folder=".git/hooks"):
    (clone.path / folder).mkdir(parents=True, exist_ok=True)
    shell_script(clone.path / folder / name, body)


def test_huskys_hooks_judge_the_commit_and_the_push(world, mac, script, run, tmp_path):
    publish(mac, {
        ".husky/pre-commit": "! git diff --cached | grep '^+LINT' || exit 1\n"
        "grep -q formatted src/auth.py || { echo '# formatted' >> src/auth.py; exit 1; }\n",
        ".husky/pre-push": f'echo "$1 $(cat)" >> {tmp_path}/pushes; touch report\n'
        "! git log -p origin/main..HEAD | grep ^+SECRET\n",
    })  # fmt: skip
    for name in ("pre-commit", "commit-msg", "pre-push"):
        hook(mac, name, f'[ ! -f .husky/{name} ] || sh -e .husky/{name} "$@"', ".husky/_")
    (mac.path / ".husky/_/.gitignore").write_text("*")
    (mac.path / ".husky/_/h").touch()
    mac.git("config", "core.hooksPath", ".husky/_")
    agent = script("Path('src/auth.py').write_text(['LINT', 'SECRET', 'fine'][round - 1] + '\\n')")

    ended = run(mac, mac.ready_task("src/auth.py"), agent)

    assert (ended.state, ended.round) == ("done", 3)
    assert ["+LINT" in agent.calls[1]["given"], "+SECRET" in agent.calls[2]["given"]] == [True, True]
    assert world.git("show", "main:src/auth.py").split("\n") == ["fine", "# formatted"]
    assert "SECRET" not in world.git("log", "--patch", "main", "--", "src")
    ref = f"refs/heads/{ended.branch}"
    assert (tmp_path / "pushes").read_text().split("\n")[1:] == [f"origin {ref} {ended.head} {ref} {'0' * 40}", ""]


def test_pr_create_asks_the_pre_push_hook_behind_ours(world, mac):
    hook(mac, "pre-push", "test -f allowed || { echo not yet; exit 1; }")
    mac.run("hooks", "install")
    task = mac.start_task("a")
    mac.commit({"a": "new"})
    with pytest.raises(Refused) as caught:
        mac.api().pr(task.id, create=True)
    assert (caught.value.code, "not yet" in str(caught.value.rows)) == ("pre_push_refused", True)
    assert world.git("branch", "--list", task.branch) == ""

    (mac.path / "allowed").touch()
    assert mac.api().pr(task.id, create=True).state == "reviewing"


def test_no_turn_is_spent_on_what_the_agent_cannot_change(world, mac, script, run):
    hook(mac, "commit-msg", CONVENTIONAL)
    hook(mac, "pre-commit", "./node_modules/lint")
    task, agent = mac.ready_task("src/auth.py"), script("edit()")

    assert run(mac, task, agent).code == "hook_cannot_run"
    mac.api().unpark(task)
    (mac.path / ".git/hooks/pre-commit").unlink()
    ended = run(mac, task, agent, commit_message="fix: {task} {{x}}\n\nSee #{issue}.")

    assert (ended.state, len(agent.calls)) == ("done", 1)
    assert world.git("log", "-1", "--format=%B", "main^2").startswith(f"fix: {task} {{x}}\n\nSee #1.\n")
    ended = run(mac, mac.ready_task("src/auth.py"), agent)
    assert (ended.code, ended.round, "polaris.run.commitMessage" in ended.reason) == ("commit_message_refused", 1, True)


def test_the_agent_writes_the_message_that_the_hooks_want(world, mac, script, run):
    hook(mac, "commit-msg", CONVENTIONAL)
    mac.api().set_policy("merge_method", "squash")
    agent = script(
        "edit(); assert 'needs a type' in given and '.polaris-commit-message' in given\n"
        "text = ['wrong', '\\ufefffeat: greet\\r\\n\\r\\nWhy.\\r\\nPolaris-Task: task-099'][round - 1]\n"
        "Path('.polaris-commit-message').write_bytes(text.encode())"
    )
    ended = run(mac, mac.ready_task("src/auth.py"), agent)

    assert (ended.state, ended.round) == ("done", 2)
    assert world.git("log", "-1", "--format=%B", "main").startswith("feat: greet\n\nWhy.\n\nPolaris-Task: task-001\n")


def test_every_commit_is_signed_as_in_the_clone(world, mac, script, run, tmp_path):
    subprocess.run([tools.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "work").write_text("[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = .git/key\n")
    mac.git("config", f"includeIf.gitdir:{mac.path.resolve()}/.path", tmp_path / "work")
    task, before = mac.ready_task("src/auth.py"), world.git("rev-parse", "main")
    other = world.clone("other")
    other.commit({"moved": "yes"})
    agent = script("edit()")
    moves_main = script(f"git('-C', {str(world.remote)!r}, 'fetch', {str(other.path)!r}, 'HEAD:main')")

    with pytest.raises(Failed) as caught:
        run(mac, task, agent)
    assert (caught.value.code, agent.calls) == ("signing_failed", [])
    shutil.copy(tmp_path / "key", mac.path / ".git/key")
    assert run(mac, task, agent, check=["true"], reviewer=moves_main).state == "done"

    ours = world.git("rev-list", "main", f"^{before}", f"^{other.git('rev-parse', 'HEAD')}").split()
    assert ["\ngpgsig " in world.git("cat-file", "commit", commit) for commit in ours] == [True] * 3


def test_what_setup_makes_stays_and_is_not_committed(world, mac, script, run):
    publish(mac, {".gitignore": "node_modules/\n.env\n", "lock": "1\n", "gone": "1\n", "src/version": "1\n"})
    (mac.path / "node_modules").mkdir()
    for name in (".env", "src/a [1].local"):
        (mac.path / name).write_text("TOKEN")
    setup = script(
        f"os.symlink({str(mac.path / 'node_modules')!r}, 'node_modules'); os.remove('gone')\n"
        "for name in ('tmp/empty', 'src/made', 'venv'): os.makedirs(name, exist_ok=True)\n"
        "for name in ('lock', 'src/version', 'src/made/x *', 'src/made/y', 'db'): edit(name, 'setup')\n"
        "for number in range(101): edit(f'venv/{number}')\n"
        "git('add', 'lock')"
    )
    agent = script("for name in ('src/version', 'src/made/y', 'src/made/new', 'db', 'venv/cache'): edit(name)")
    check = script(
        "assert all(map(os.path.exists, ['node_modules', '.env', 'src/a [1].local', 'tmp/empty', 'src/made/x *']))\n"
        "assert 'setup' in Path('lock').read_text() and not os.path.exists('gone')\n"
        "edit('lock'); edit('left over')"
    )
    flags = {"setup": [setup], "check": [check, check], "copy": [".env", ".\\src\\*.local"]}
    ended = run(mac, mac.ready_task("src/"), agent, **flags)

    assert (ended.state, ended.round, ended.worktree) == ("done", 1, None)
    assert world.git("diff", "--name-only", "main^", "main").split() == ["src/made/new", "src/made/y", "src/version"]


def test_files_that_are_dirty_from_the_checkout_are_not_the_agents(world, mac, script, run):
    for name in ("a.bat", "b.bat", "c.bat", "d.bat"):
        (mac.path / name).write_bytes(b"one\r\ntwo\n")
    mac.git("add", ".")
    mac.git("commit", "--message", "Mixed line endings")
    (mac.path / ".gitattributes").write_text("*.bat text eol=crlf\n")
    mac.git("add", ".gitattributes")
    mac.git("commit", "--message", "Attributes")
    mac.git("push", "origin", "HEAD:main")
    other = world.clone("other")
    (other.path / "c.bat").write_text("moved\n")
    other.git("commit", "--message", "Move", "c.bat")
    moves_main = f"git('-C', {str(world.remote)!r}, 'fetch', {str(other.path)!r}, 'HEAD:main')"
    agent = script(
        f"os.utime('a.bat', (1, 1)); os.utime('c.bat', (1, 1)); edit('b.bat'); os.chmod('d.bat', 0o755)\n{moves_main}"
    )

    ended = run(mac, mac.ready_task("b.bat", "d.bat"), agent, check=["grep -q moved c.bat"])

    assert (ended.state, ended.round) == ("done", 1)
    assert world.git("diff", "--name-only", "main^", "main").split() == ["b.bat", "d.bat"]


def test_git_crypt_files_are_plain_to_the_agent_and_encrypted_on_the_remote(world, mac, script, run):
    subprocess.run([tools.program("git-crypt"), "init"], cwd=mac.path, check=True)
    publish(mac, {".gitattributes": "secret filter=git-crypt diff=git-crypt\n", "secret": "old\n"})
    agent = script("assert Path('secret').read_text() == 'old\\n'; edit('secret', 'new\\n')")

    assert run(mac, mac.ready_task("secret"), agent, check=["grep -q new secret"]).state == "done"
    mac.git("pull", "origin", "main")
    stored = subprocess.run(["git", "show", "main:secret"], cwd=world.remote, capture_output=True).stdout
    assert (stored[:9], (mac.path / "secret").read_text()) == (b"\0GITCRYPT", "old\nnew\n")


def test_jobs_have_their_own_numbers_and_logs_their_limit(mac, script, work_off):
    mac.ready_task("task-001"), mac.ready_task("task-002")
    agent = script(
        "signal(task); wait_for('task-001'); wait_for('task-002'); edit(task)\n"
        "print('first'); print(('x' * 999 + '\\n') * 3000); print('last')"
    )
    worked = work_off(mac, agent, jobs=2, merge=False, log_megabytes=1)

    assert sorted(call["env"]["POLARIS_JOB"] for call in agent.calls) == ["1", "2"]
    for log in (Path(each.log).read_text() for each in worked.runs):
        assert (len(log) <= 1_000_000, "\nfirst\n" in log, "left out" in log, log[-5:]) == (True, True, True, "last\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[runner]\ncheck = ['false']", "unknown table 'runner'; the nearest is run"),
        ("[run]\ncommit_message = '{title.__class__}'", "{title}, {task}"),
        ("[run]\ncopy = ['../.env']", "inside the repository"),
        ("", "'polaris.run.checks'; the nearest is polaris.run.check"),
    ],
)
def test_a_mistaken_setting_is_an_error(mac, text, words):
    if text:
        publish(mac, {".polaris.toml": text})
    else:
        mac.git("config", "polaris.run.checks", "false")
    with pytest.raises(InputError) as caught:
        load_settings(mac.api(), agent=["true"])
    assert words in caught.value.message
