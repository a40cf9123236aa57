"""The real Claude Code and Codex, each with a new home, a dummy key, and a network that has only the scripted model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.agents import model
from tests.conftest import GIT_CONFIG
from tests.support import tools
from tests.support.network import script as shell_script
from tests.support.world import PROGRAM, Reply

ADDRESS = f"http://127.0.0.1:{model.PORT}"
CODEX_CONFIG = f"""\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{ADDRESS}/v1"
env_key = "DUMMY_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
LIST_HOOKS = """
import json, os, subprocess
calls = [("initialize", {"clientInfo": {"name": "test", "version": "1"}}), ("hooks/list", {"cwds": [os.getcwd()]})]
with subprocess.Popen(["codex", "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
    for number, (method, params) in enumerate(calls):
        print(json.dumps({"id": number, "method": method, "params": params}), file=server.stdin, flush=True)
        answer = next(each for each in map(json.loads, server.stdout) if each.get("id") == number)
    print(json.dumps(answer["result"]))
    server.stdin.close()
    server.stdout.read()
"""


class RealAgent:
    def __init__(self, folder, package, variables):
        tools.node_package(package)
        self.folder, self.home, scratch = folder, folder / "home", folder / "scratch"
        self.home.mkdir(exist_ok=True)
        scratch.mkdir(exist_ok=True)
        # The copy from npm comes first, before any that this machine has.
        path = [tools.NODE_MODULES / ".bin", Path(sys.executable).parent]
        path += [Path(tools.program(name)).parent for name in ("git", "node", "sh")]
        # Without the suite's grant.
        (self.home / ".gitconfig").write_text(GIT_CONFIG)
        self.env = {"GIT_CONFIG_NOSYSTEM": "1", **variables}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(scratch), "PATH": os.pathsep.join(map(str, path))}
        assert Path(shutil.which(self.name, path=self.env["PATH"])).parent == path[0]

    def alone(self, clone, script, *command):
        """Run the command beside the model. Afterwards `requests` has what the model was sent."""
        given, record = self.folder / "script.json", self.folder / "requests.json"
        given.write_text(json.dumps(script))
        network = [tools.program("unshare"), "--map-current-user", "--keep-caps", "--net"]
        loopback = ["sh", "-c", '"$0" link set lo up && exec "$@"', tools.program("ip")]
        # Codex's sandbox will not start with capabilities that it did not expect.
        plain = [tools.program("setpriv"), "--inh-caps=-all", "--ambient-caps=-all"]
        done = subprocess.run(
            [*network, *loopback, *plain, sys.executable, "-P", model.__file__, given, record, *command],
            cwd=clone.path, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8",
        )  # fmt: skip
        assert record.exists(), done.stderr
        self.requests = json.loads(record.read_bytes())
        record.unlink()
        return done

    def polaris(self, clone, script, *arguments):
        done = self.alone(clone, script, *PROGRAM, "--json", *arguments)
        return Reply(done.returncode, done.stdout, done.stderr)

    def keys(self):
        return {each["key"].removeprefix("Bearer ") for each in self.requests}

    def add_skill(self):
        skill = self.home / f".{self.name}/skills/users-own/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text("---\nname: users-own\ndescription: A skill of the user's own.\n---\nBe brief.\n")

    def results(self, key=""):
        """What its tools answered, in the last conversation that has `key` in it."""
        return model.tool_results([each for each in self.requests if key in json.dumps(each)][-1])


class Claude(RealAgent):
    name = "claude"

    def __init__(self, folder):
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
        service = {"ANTHROPIC_BASE_URL": ADDRESS, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_MAX_RETRIES": "0"}
        super().__init__(folder, "@anthropic-ai/claude-code", service | dict.fromkeys(quiet, "1"))

    def log_in(self):
        """In a file, with settings such as a person has. Returns the token that the model must get."""
        del self.env["ANTHROPIC_API_KEY"]
        self.add_skill()
        folder = self.home / ".claude"
        shell_script(folder / "hooks/greet", "echo The hook has run.")
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/greet"}]}]}
        own_sandbox = {"enabled": True, "failIfUnavailable": True}
        (folder / "settings.json").write_text(json.dumps({"hooks": hooks, "sandbox": own_sandbox}))
        (folder / "plugins").mkdir()
        tokens = {"accessToken": "dummy-in-a-file", "refreshToken": "dummy-first", "expiresAt": 2**42}
        login = {"claudeAiOauth": {**tokens, "scopes": ["user:inference"]}}
        (folder / ".credentials.json").write_text(json.dumps(login))
        return tokens["accessToken"]

    def shell(self, line):
        return {"tool": "Bash", "input": {"command": line}}

    def forbidden(self, line):
        return self.shell(line)

    def create(self, path, line):
        return {"tool": "Write", "input": {"file_path": path, "content": f"{line}\n"}}

    def mcp(self, tool, **arguments):
        return {"tool": f"mcp__polaris__{tool}", "input": arguments}

    def granted(self, command, task, **arguments):
        """One of our commands, in the way that the preset offers it."""
        words = [f"--reason '{value}'" if name == "reason" else f"'{_one(value)}'" for name, value in arguments.items()]
        return self.shell(" ".join(["git polaris", command, task, *words]))

    def trust(self, clone):
        """`session` is given what a person would approve."""

    def session(self, clone, steps):
        """As after a person has approved the server and its tools."""
        allowed = ["--mcp-config", ".mcp.json", "--allowedTools", "mcp__polaris", "Write", "Bash(git:*)"]
        done = self.alone(clone, {"": steps}, "claude", "-p", "Work.", *allowed)
        assert done.returncode == 0, done.stdout + done.stderr
        return self.results()


class Codex(RealAgent):
    name = "codex"

    def __init__(self, folder):
        super().__init__(folder, "@openai/codex", {"DUMMY_KEY": "dummy"})
        self.config = self.home / ".codex/config.toml"
        self.config.parent.mkdir()
        self.config.write_text(CODEX_CONFIG)

    def log_in(self):
        """In a file, and expired. Returns the token that the model must get."""
        del self.env["DUMMY_KEY"]
        self.add_skill()
        self.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{ADDRESS}/oauth/token"
        config = CODEX_CONFIG.replace('env_key = "DUMMY_KEY"', "requires_openai_auth = true")
        own = f'chatgpt_base_url = "{ADDRESS}"\nfeatures.enable_request_compression = false\n'
        self.config.write_text(f'sandbox_mode = "workspace-write"\n{own}{config}')
        expired = model.web_token("first", 1)
        tokens = {"id_token": expired, "access_token": expired, "refresh_token": "dummy-first", "account_id": "dummy"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
        self.config.with_name("auth.json").write_text(json.dumps(login))
        return model.REFRESHED["access_token"]

    def _call(self, tool, argument):
        return {"tool": "exec", "input": f"text(await tools.{tool}({json.dumps(argument)}))"}

    def shell(self, line):
        return self._call("exec_command", {"cmd": line, "yield_time_ms": 30000})

    def forbidden(self, line):
        return self._call(
            "exec_command", {"cmd": line, "sandbox_permissions": "require_escalated", "justification": "x"}
        )

    def create(self, path, line):
        return self._call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch")

    def mcp(self, tool, **arguments):
        step = self._call(f"mcp__polaris__{tool}", arguments)
        return {**step, "input": '// @exec: {"yield_time_ms": 200000}\n' + step["input"]}

    def granted(self, command, task, **arguments):
        return self.mcp(command, task=task, **arguments)

    def trust(self, clone):
        """Write what a person's trust in the project, and then in its hook, would write."""
        with self.config.open("a") as config:
            print(f'[projects."{clone.path}"]\ntrust_level = "trusted"', file=config, flush=True)
            [hook] = json.loads(self.alone(clone, {}, sys.executable, "-c", LIST_HOOKS).stdout)["data"][0]["hooks"]
            print(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"', file=config)

    def session(self, clone, steps):
        done = self.alone(clone, {"": steps}, "codex", "exec", "--sandbox", "workspace-write", "Work.")
        assert done.returncode == 0, done.stdout + done.stderr
        return self.results()


class CodexOverAcp(Codex):
    name = "codex-acp"

    def __init__(self, folder):
        tools.node_package("@agentclientprotocol/codex-acp")
        super().__init__(folder)
        # It needs Node 22.
        node = os.environ.get("POLARIS_TEST_NODE") or tools.leave_out("POLARIS_TEST_NODE names no Node 22")
        self.env["PATH"] = os.pathsep.join([str(Path(node).parent), self.env["PATH"]])


def _one(value):
    return value[0] if isinstance(value, list) else value
