"""A real Gitea on 127.0.0.1, for tests and benchmarks. It needs no pytest.

with Gitea(shutil.which("gitea")) as gitea:
    repo = gitea.create_repository("shop")
    git clone gitea.clone_url(repo)
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

OWNER = "owner"
_NOBODY = 65534
_CONFIG = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DOMAIN = 127.0.0.1
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[actions]
ENABLED = true
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
[git.config]
core.fsync = none
"""


class Gitea:
    """`program` is the gitea executable. Gitea will not run as root, so root runs it as `nobody`."""

    def __init__(self, program):
        self.program = os.path.realpath(program)
        self.tokens = {}
        self._process = None
        self._as = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if _is_root() else {}

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *_):
        self.stop()

    def start(self):
        # Not under pytest's folder, which only its owner may enter.
        self.home = Path(tempfile.mkdtemp(prefix="polaris-gitea-"))
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.api_url = f"{self.url}/api/v1"
        config = self.home / "custom/conf/app.ini"
        config.parent.mkdir(parents=True)
        config.write_text(_CONFIG.format(home=self.home.as_posix(), port=port))
        if self._as:
            self._hand_over()
        self._command("migrate")
        self.add_user(OWNER)
        with open(self.home / "web.log", "wb") as log:
            self._process = subprocess.Popen([self.program, "web"], stdout=log, stderr=log, **self._options())
        self._wait_until_healthy()
        return self

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
        shutil.rmtree(self.home, ignore_errors=True)

    def add_user(self, login):
        """Create a user, and return a token of theirs."""
        printed = self._command(
            "admin", "user", "create", "--username", login, "--password", secrets.token_hex(12),
            "--email", f"{login}@example.com", "--must-change-password=false",
            "--access-token", "--access-token-name", "tests", "--access-token-scopes", "all",
        )  # fmt: skip
        self.tokens[login] = next(line for line in printed.splitlines() if "Access token" in line).split()[-1]
        return self.tokens[login]

    def create_repository(self, name):
        """An empty private repository to which every user may write. Returns `OWNER/NAME`."""
        repo = self.call("POST", "/user/repos", {"name": name, "private": True, "default_branch": "main"})["full_name"]
        for login in self.tokens.keys() - {OWNER}:
            self.call("PUT", f"/repos/{repo}/collaborators/{login}", {"permission": "write"})
        return repo

    def drop_update_hook(self, repo):
        """That hook only refuses pushes to `refs/pull/`, and is a third of what each push costs."""
        (self.home / "data/gitea-repositories" / f"{repo}.git" / "hooks/update").unlink()

    def clone_url(self, repo, login=OWNER):
        return f"{self.url.replace('://', f'://{login}:{self.tokens[login]}@')}/{repo}.git"

    def call(self, verb, path, body=None, login=OWNER):
        """Ask the API. Raises `urllib.error.HTTPError` unless it agrees."""
        headers = {"Authorization": f"token {self.tokens[login]}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with _open(urllib.request.Request(self.api_url + path, data, headers, method=verb)) as reply:
            return json.loads(reply.read() or "null")

    def _hand_over(self):
        """`nobody` must own the folders, and be able to reach the executable, which may lie under /root."""
        if not all(path.stat().st_mode & 0o001 for path in [Path(self.program), *Path(self.program).parents]):
            self.program = shutil.copy(self.program, self.home / "gitea")
            os.chmod(self.program, 0o755)
        for path in [self.home, *self.home.rglob("*")]:
            os.chown(path, _NOBODY, _NOBODY)

    def _options(self):
        kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "USERNAME") if name in os.environ}
        # Each push starts gitea again for each of its hooks, and much of that start is garbage collection.
        env = {**kept, "HOME": str(self.home), "GITEA_WORK_DIR": str(self.home), "GOGC": "800"}
        return {"cwd": self.home, "env": env, "stdin": subprocess.DEVNULL, **self._as}

    def _command(self, *arguments):
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True, **self._options())
        if done.returncode:
            raise RuntimeError(f"gitea {arguments[0]} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def _wait_until_healthy(self):
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                _open(f"{self.url}/api/healthz").close()
                return
            except OSError:
                time.sleep(0.2)
        raise RuntimeError(f"gitea did not start: {(self.home / 'web.log').read_text()}")


def _open(request):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120)


def _is_root():
    return hasattr(os, "geteuid") and os.geteuid() == 0


class ScriptedRunner:
    """Takes the jobs of Gitea Actions by the runners' own protocol, and runs nothing."""

    def __init__(self, gitea, repo):
        self._url = f"{gitea.url}/api/actions/runner.v1.RunnerService/"
        self._headers = {"Content-Type": "application/json"}
        token = gitea.call("POST", f"/repos/{repo}/actions/runners/registration-token")["token"]
        runner = self._call("Register", name="scripted", token=token, labels=["scripted"])["runner"]
        self._headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def end_next_job(self, result, *lines):
        """Returns whether there was one."""
        task, now = self._call("FetchTask").get("task"), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        if task:
            self._call(
                "UpdateLog", taskId=task["id"], rows=[{"time": now, "content": each} for each in lines], noMore=True
            )
            self._call("UpdateTask", state={"id": task["id"], "result": f"RESULT_{result}", "stoppedAt": now})
        return bool(task)

    def _call(self, method, **fields):
        with _open(urllib.request.Request(self._url + method, json.dumps(fields).encode(), self._headers)) as reply:
            return json.loads(reply.read())
