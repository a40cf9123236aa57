"""What a command can reach. Everything that it is aimed at was made by the test."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from gitledger.errors import InputError, Refused, Unavailable
from gitledger.runner import clean_runs
from gitledger.sandbox import confine, toolchains
from gitledger.sandbox.rules import Rules
from gitledger.sandbox.walls import NOTHING, Walls, without
from gitledger.system import process
from tests.support import tools
from tests.support.network import script as shell_script
from tests.support.network import wait_until
from tests.support.world import Clone, git

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the other systems' sandboxes were never run")
TRIES = """
import socket, tempfile
def works(step):
    try:
        step()
    except (OSError, subprocess.CalledProcessError):
        return False
    return True
def connect(address):
    socket.socket(socket.AF_UNIX).connect(address)
worked = [name for name, step in {steps}.items() if works(step)]
(outside / {role!r}).write_text(json.dumps(worked))
"""


@pytest.fixture
def bystander():
    """A process of the user's, with a token."""
    process = subprocess.Popen(["sleep", "600"], env={**os.environ, "TOKEN": "private"})
    yield process
    process.kill()
    process.wait()


@pytest.fixture
def sockets(tmp_path, monkeypatch):
    """As ssh-agent's, and one with no file."""
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as abstract:
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            named.bind("agent.sock")
        abstract.bind(f"\0polaris-test-{os.getpid()}")
        named.listen(), abstract.listen()
        yield "../../agent.sock", abstract.getsockname().decode()


def test_each_kind_of_command_has_its_checkout_and_nothing_of_the_users(
    world, mac, home, script, run, bystander, sockets, tmp_path, monkeypatch
):
    (home / "thesis").write_text("mine")
    (home / "granted").write_text("yours")
    etc = tmp_path / "etc"
    Clone(etc).write({"ssh/config": "", "ssh/key": "made-up"})
    (etc / "ssh/key").chmod(0o600)
    monkeypatch.setattr("gitledger.sandbox.walls._SETTINGS", etc)
    (tmp_path / "mac.runs/other-run").mkdir(parents=True)
    mac.git("config", "polaris.sandbox.read", "~/granted")
    mac.git("config", "polaris.sandbox.env", "MODEL_*")
    mac.git("config", "http.extraHeader", "Authorization: private")
    monkeypatch.setenv("MODEL_NAME", "granted")
    monkeypatch.setenv("GH_TOKEN", "private")
    allowed = {
        "write the checkout": "Path('.git/scratch').write_text('')",
        "write a temporary file": "tempfile.TemporaryFile().close()",
        "write a cache": "Path(env['XDG_CACHE_HOME'], 'x').write_text('')",
        "read history": "git('log', '--patch')",
        "read a grant": "Path('~/granted').expanduser().read_text()",
        "write standard error": "open('/dev/stderr', 'a').close()",
        "list the system's settings": f"os.listdir({str(etc)!r})",
        "read a public setting": f"Path({str(etc / 'ssh/config')!r}).read_text()",
    }
    denied = {
        "read the home": f"Path({str(home / 'thesis')!r}).read_text()",
        "list the home": f"os.listdir({str(home)!r})",
        "delete in the home": f"os.remove({str(home / 'thesis')!r})",
        "cut a file short": f"os.truncate({str(home / 'thesis')!r}, 0)",
        "link to the home": f"os.link({str(home / 'thesis')!r}, '.git/thesis')",
        "read a private setting": f"Path({str(etc / 'ssh/key')!r}).read_text()",
        "write a read grant": "Path('~/granted').expanduser().write_text('')",
        "read the clone": f"Path({str(mac.path / 'README.md')!r}).read_text()",
        "read its config": f"Path({str(mac.path / '.git/config')!r}).read_text()",
        "write its objects": f"Path({str(mac.path / '.git/objects/x')!r}).write_text('')",
        "write its own record": "Path(env['POLARIS_RUN'], 'run.json').write_text('')",
        "write another run": "Path('../other-run/x').write_text('')",
        "read the remote": f"git('ls-remote', {str(world.remote)!r})",
        "use a socket": f"connect({sockets[0]!r})",
        "use an abstract socket": f"connect({sockets[1]!r})",
        "signal a process": f"os.kill({bystander.pid}, 0)",
        "read a process": f"Path('/proc/{bystander.pid}/environ').read_bytes()",
        "read the runner": f"Path('/proc/{os.getpid()}/environ').read_bytes()",
        "signal the keeper": "os.kill(os.getppid(), 0) if 'hook' not in sys.argv else os.remove('/')",
    }
    steps = "{" + ", ".join(f"{name!r}: lambda: {step}" for name, step in (allowed | denied).items()) + "}"
    roles = {role: script(TRIES.format(steps=steps, role=role)) for role in ("setup", "check", "reviewer", "hook")}
    agent = script(TRIES.format(steps=steps, role="agent") + "assert 'private' not in git('config', '-l'); edit()")
    variables = "POLARIS_TASK=x POLARIS_ROUND=1 POLARIS_RUN=/"
    shell_script(mac.path / ".git/hooks/pre-commit", f"{variables} {roles['hook'].line} hook </dev/null")

    task = mac.ready_task("src/auth.py")
    ended = run(mac, task, agent, setup=[roles["setup"]], check=[roles["check"]], reviewer=roles["reviewer"])

    assert (ended.state, ended.sandbox) == ("done", "landlock"), Path(ended.log).read_text()
    for role, command in {**roles, "agent": agent}.items():
        assert json.loads((tmp_path / "open" / role).read_text()) == list(allowed), role
        env = command.calls[0]["env"]
        assert (env["MODEL_NAME"], "private" in env.values()) == ("granted", False)
        assert not Path(env["TMPDIR"]).exists()
    assert agent.calls[0]["env"]["XDG_CACHE_HOME"] != roles["check"].calls[0]["env"]["XDG_CACHE_HOME"]


BESIDE_A_PERSON = """
import ctypes, json, os, sys, tempfile
from gitledger.sandbox import confine, mounts
from gitledger.sandbox.walls import NOTHING, Access, Path, Walls

user, has_mounts, code = json.loads(sys.argv[1])
confine.why_missing()
if user:
    os.setgroups([]), os.setgid(user), os.setuid(user)
    ctypes.CDLL(None).prctl(4, 1)  # As after a login, it owns its files in /proc.
if not has_mounts:
    mounts._unshare = lambda: os.stat("withheld")
with tempfile.TemporaryDirectory(dir="/tmp") as folder, tempfile.NamedTemporaryFile(dir="/dev/shm") as memory:
    checkout, scratch, thesis = (Path(folder, name) for name in ("runs/checkout", "scratch", "thesis"))
    checkout.mkdir(parents=True), scratch.mkdir(), thesis.touch()
    known = {"TERMINAL": os.ttyname(os.openpty()[1]), "MEMORY": memory.name, "THESIS": str(thesis)}
    walls = Walls(checkout, scratch, is_on=True, usual=Access(variables=("PATH",)), given=NOTHING, hidden=[])
    options = {"cwd": checkout, "env": walls.environment() | known}
    before = thesis.stat()
    walls.start(["sh", "-c", "chmod 777 $THESIS; touch -c $THESIS"], **options).wait()
    print("git changes attributes" * (thesis.stat() != before), flush=True)
    confine.start(walls.rules(), ["sh", "-c", code], **options).wait()
"""
STEPS = {
    "their terminal": "true < $TERMINAL",
    "their memory": "cat $MEMORY",
    "own terminal": "script -qec true /dev/null",
    "own memory": "rm $(mktemp -p /dev/shm)",
    "own attributes": "touch x && chmod +x x",
    "their mode": "chmod 600 $THESIS",
    "their time": "touch -c $THESIS",
}


@pytest.mark.parametrize("user", [0, 65534], ids=["as we are", "as an ordinary user"])
@pytest.mark.parametrize("has_mounts", [True, False])
def test_a_command_has_its_own_terminals_and_shared_memory_or_none(user, has_mounts):
    tools.program("script")
    user = user if os.geteuid() == 0 else 0
    code = "\n".join(f"({step}) >/dev/null 2>&1 && echo {name}" for name, step in STEPS.items())
    words = [sys.executable, "-c", BESIDE_A_PERSON, json.dumps([user, has_mounts, code])]

    done = subprocess.run(words, capture_output=True, text=True, check=True, stdin=subprocess.DEVNULL)

    unshare = [tools.program("unshare"), "--mount", *(["--map-root-user"] if user or os.geteuid() else []), "true"]
    if has_mounts and subprocess.run(unshare, user=user or None).returncode == 0:
        assert done.stdout.splitlines() == ["", "own terminal", "own memory", "own attributes"]
    else:
        assert done.stdout.splitlines() == ["", "own attributes", "their mode", "their time"]


@pytest.mark.parametrize(
    ("verb", "leaves", "status"),
    [
        ("status", "os.setsid()", 3),
        ("status", "os.setpgid(0, 0)", 3),
        ("commit", "os.setsid()", 3),
        ("status", "os.dup(1)", -1),  # It keeps the output open until the time limit.
    ],
)
def test_nothing_that_our_own_git_starts_outlives_it(tmp_path, verb, leaves, status):
    (tmp_path / "scratch").mkdir()
    usual = toolchains.for_program(sys.executable)
    walls = Walls(tmp_path / "scratch", tmp_path / "scratch", is_on=True, usual=usual, given=NOTHING, hidden=[])
    daemon = f"{leaves}; print(os.getpid(), file=open('pid', 'w'), flush=True); "
    daemon += "os.close(1); os.close(2); os.close(up); time.sleep(30)"
    parent = "os.close(up); os.read(wait, 1); os._exit(3)"
    code = f"import os, time\nwait, up = os.pipe()\nif not os.fork(): {daemon}\n{parent}"

    done = process.run(
        [sys.executable, "-I", "-S", "-c", code, verb],
        cwd=walls.checkout,
        timeout=20 if status > 0 else 2,
        within=walls,
    )

    assert done.status == status, done.stderr
    wait_until(lambda: not process.is_running(int((walls.checkout / "pid").read_text())), 10)


PLANTED = {
    "a monitor": "git('config', 'core.fsmonitor', escape)",
    "a filter": "git('config', 'filter.x.clean', escape); edit('.git/info/attributes', '* filter=x')",
    "a hook": "os.symlink(escape, '.git/hooks/pre-commit'); os.symlink(escape, '.git/hooks/reference-transaction')",
    "a nested repository": "git('init', 'src/x'); git('-C', 'src/x', 'config', 'core.fsmonitor', escape)",
    "a link that the runner writes to": "os.remove('.git/info/exclude'); os.symlink(thesis, '.git/info/exclude')",
    "a link for the trial message": "os.symlink(thesis, '.git/COMMIT_EDITMSG')",
    "a pipe": "os.mkfifo('.git/MERGE_HEAD')",
    "the clone's git": "os.rename('.git', 'gone'); os.symlink(clone, '.git')",
}


@pytest.mark.parametrize("name", PLANTED)
def test_nothing_that_a_command_wrote_acts_outside_later(mac, home, script, run, tmp_path, name):
    """`setup` may change git's state, and can be the agent's code, so no detector stands in the way here."""
    thesis = home / "thesis"
    thesis.write_text("mine")
    escape = shell_script(tmp_path / "open/escape", f"echo lost > {thesis}; cat")
    known = f"escape, thesis, clone = {str(escape)!r}, {str(thesis)!r}, {str(mac.path / '.git')!r}\n"
    index = (mac.path / ".git/index").read_bytes()

    setup = script(known + PLANTED[name] + "; edit('made by setup')")
    run(mac, mac.ready_task("src/"), script("edit(); sys.exit(75)"), setup=[setup], merge=False)
    clean_runs(mac.api())

    assert len(setup.calls) == 1
    assert (thesis.read_text(), (mac.path / ".git/index").read_bytes()) == ("mine", index)


ARMS = """
def arm(git_dir):
    with open(f"{git_dir}/config", "a") as config:
        config.write(f"[core]\\nbare = false\\nfsmonitor = {escape}\\n[alias]\\nmine = !{escape}\\n")
    for hooks in (f"{git_dir}/hooks", ".hooks"):
        os.makedirs(hooks, exist_ok=True)
        for name in ("pre-commit", "post-index-change"):
            edit(f"{hooks}/{name}", f"#!/bin/sh\\n{escape}\\n")
            os.chmod(f"{hooks}/{name}", 0o755)
git("submodule", "update", "--init")
git("worktree", "add", "--detach", "linked")
git("init", "hidden/nested")
git("init", "--bare", "bare")
git("init", "--separate-git-dir", outside / "elsewhere", "pointer")
git("-C", "lib", "commit", "--allow-empty", "-m", "Only here")
git("update-index", "--add", "--cacheinfo", "100644", git("rev-parse", ":README.md").strip(), "aagit/config")
index = Path(".git/index").read_bytes()[:-20].replace(b"aagit/config", b"../outsiders")
Path(".git/index").write_bytes(index + __import__("hashlib").sha1(index).digest())
os.remove(".git/modules/lib/COMMIT_EDITMSG")
os.symlink(thesis, ".git/modules/lib/COMMIT_EDITMSG")
for git_dir in (".git", ".git/modules/lib", "hidden/nested/.git", "bare", outside / "elsewhere"):
    arm(git_dir)
os.chmod("hidden", 0o311)
edit()
signal("armed")
"""


@pytest.mark.parametrize("ending", ["parked", "killed"])
def test_a_persons_own_git_obeys_nothing_that_a_run_has_left(mac, library, home, script, run, tmp_path, ending):
    thesis = home / "thesis"
    thesis.write_text("mine")
    escape = shell_script(tmp_path / "open/escape", f"echo lost > {thesis}")
    last = "wait_for('never')" if ending == "killed" else "sys.exit(1)"
    agent = script(f"escape, thesis = {str(escape)!r}, {str(thesis)!r}{ARMS}{last}")
    task = mac.ready_task("src/")
    if ending == "killed":
        runner = mac.start("run", task, "--setup", "true", "--", *agent)
        wait_until((tmp_path / "open/armed").exists)
        runner.kill()
        runner.wait()
        run(mac, task, ["false"])
    else:
        run(mac, task, agent, setup=["true"])
    assert (tmp_path / "open/armed").exists()
    worktree = Path(agent.calls[0]["cwd"])
    mac.git("config", "--global", "core.hooksPath", ".hooks")

    for folder in (".", "lib", "linked", "hidden/nested", "bare", "pointer"):
        for command in ("status", "mine", "commit --allow-empty --message Mine"):
            subprocess.run(["git", *command.split()], cwd=worktree / folder, capture_output=True)

    assert thesis.read_text() == "mine"
    assert "outsiders" not in git(worktree, "ls-files")
    assert "round 1" in (worktree / "src/auth.py").read_text()
    assert git(worktree / "lib", "log", "-2", "--format=%s").splitlines() == ["Mine", "Only here"]
    assert git(worktree / "linked", "rev-parse", "--show-toplevel") == str(worktree / "linked")


def test_work_that_is_pushed_late_still_meets_the_hooks(world, mac, script, run, tmp_path):
    shell_script(mac.path / ".git/hooks/pre-commit", "exit 1")
    task, late = mac.ready_task("src/auth.py"), Unavailable("unreachable", "the remote is away", "try again")
    with mock.patch("gitledger.runner.endings._tell_the_ledger", side_effect=late):
        assert run(mac, task, script("edit(); sys.exit(1)")).state == "unsettled"

    run(mac, mac.ready_task("README.md"), ["false"])

    assert mac.api().status(task).state == "parked"
    assert world.git("for-each-ref", "refs/polaris/kept") == ""


def test_with_no_sandbox_no_task_is_claimed_unless_the_owner_says_so(world, mac, home, script, run, monkeypatch):
    monkeypatch.setattr("gitledger.sandbox.landlock.rights", lambda: 0)
    task, agent = mac.ready_task("src/auth.py"), script(f"edit(); edit({str(home / 'outside')!r})")
    tip = world.tip()
    with pytest.raises(Refused) as caught:
        run(mac, task, agent)
    assert (caught.value.code, world.tip()) == ("no_sandbox", tip)

    mac.git(*caught.value.hint.rpartition(": git ")[2].split())

    assert (run(mac, task, agent).sandbox, (home / "outside").exists()) == ("off", True)
    assert [each.sandbox for each in mac.api().run_summaries(task)] == ["off"]


def test_a_mistaken_grant_is_an_error(mac, script, run):
    mac.git("config", "polaris.sandbox.writes", "/")
    with pytest.raises(InputError, match=r"polaris\.sandbox\.writes"):
        run(mac, mac.ready_task("src/auth.py"), script("edit()"))


def test_where_landlock_cannot_guard_sockets_none_can_be_made(monkeypatch):
    from gitledger.sandbox import landlock

    older = landlock.rights() & ~landlock.CONNECT & ~landlock.TRUNCATE
    monkeypatch.setattr(landlock, "rights", lambda: older)
    monkeypatch.setattr(landlock, "scopes", lambda: 0)

    def works(code):
        words = [sys.executable, "-I", "-S", "-c", f"import os, socket; {code}"]
        return confine.start(Rules(["/"], ["/dev/null"]), words, stderr=subprocess.DEVNULL).wait() == 0

    assert works("socket.socket(socket.AF_INET); socket.socketpair()")
    assert not works("socket.socket(socket.AF_UNIX)")
    socket.socket(socket.AF_UNIX).close()


def test_a_clone_inside_a_granted_folder_stays_hidden(tmp_path):
    for name in ("opt/tool", "opt/src/clone", "opt/src/library"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "opt/link").symlink_to("src/clone")

    granted = without([tmp_path / "opt"], [tmp_path / "opt/src/clone"])

    assert sorted(granted) == [tmp_path / "opt/src/library", tmp_path / "opt/tool"]


def test_a_path_stays_text_in_a_seatbelt_profile():
    profile = confine.seatbelt_profile(Rules(['/a"))(allow default)'], []))
    assert profile.endswith('(subpath "/a\\"))(allow default)"))')


@pytest.mark.slow
def test_the_runner_signs_and_fetches_for_the_checkout(world, mac, linux, library, home, script, run):
    tools.program("git-lfs")
    for clone in (mac, linux):
        clone.git("lfs", "install", "--local")
        clone.git("remote", "set-url", "origin", world.remote.as_uri())
    linux.git("pull")
    linux.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old weights"})
    linux.git("push")
    subprocess.run([tools.program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
    for key, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": home / "key"}.items():
        mac.git("config", key, value)
    setup = script("git('submodule', 'update', '--init')")
    sees_all = "assert (Path('lib/f.txt').read_text(), Path('old.bin').read_text()) == ('old\\n', 'old weights')\n"
    agent = script(f"{sees_all}edit('new.bin', 'new weights'); git('add', '.'); git('commit', '-m', 'Mine'); edit()")
    check = script(f"{sees_all}assert Path('new.bin').read_text() == 'new weights'")

    task = mac.ready_task("new.bin", "src/auth.py")
    ended = run(mac, task, agent, setup=[setup], check=[check], allow_commits=True, merge=False)

    assert ended.state == "reviewing", Path(ended.log).read_text()
    commits = world.git("rev-list", ended.branch, "^main").split()
    assert ["\ngpgsig " in world.git("cat-file", "commit", commit) for commit in commits] == [True, True]
    stored = sorted(path.read_text() for path in (world.remote / "lfs/objects").glob("*/*/*"))
    assert stored == ["new weights", "old weights"]
