"""What each agent gets in the sandbox, shown with stand-in programs of the agents' names."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gitledger import masking
from gitledger.agents.presets import PRESETS, Launch, admitted, parse_agent, version_of
from gitledger.agents.tokens import Loan
from gitledger.git.repository import Repository
from gitledger.leaks import sources
from gitledger.sandbox import confine
from gitledger.sandbox.commands import Program
from gitledger.sandbox.walls import NOTHING, Access, Walls
from tests.runner.conftest import run  # noqa: F401
from tests.sandbox.conftest import home, script  # noqa: F401
from tests.support.network import script as shell_script
from tests.support.network import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sandbox")

# The user's settings and login; where the agent finds them; a token's field; a key's variable.
AGENTS = {
    "claude": (
        ".claude/settings.json", ".claude/.credentials.json",
        "$CLAUDE_CONFIG_DIR/settings.json", "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json",
        "refreshToken", "CLAUDE_CODE_OAUTH_TOKEN",
    ),
    "codex": (
        ".codex/config.toml", ".codex/auth.json", "$CODEX_HOME/config.toml", "$CODEX_HOME/auth.json",
        "refresh_token", "CODEX_API_KEY",
    ),
    "opencode": (
        ".config/opencode/opencode.json", ".local/share/opencode/auth.json",
        "$OPENCODE_CONFIG_DIR/opencode.json", "$XDG_DATA_HOME/opencode/auth.json", "refresh", "GROQ_API_KEY",
    ),
    "openclaw": (".openclaw/openclaw.json", None, "$OPENCLAW_STATE_DIR/openclaw.json", None, None, "XAI_API_KEY"),
}  # fmt: skip
NAMING_A_KEY = {
    "codex": '[model_providers.mine]\nenv_key = "MINE"\n# env_key = "OTHER"\n',
    "opencode": '{"provider": {"a": {"options": {"apiKey": "{env:MINE}"}}}, "mcp": {"b": {"token": "{env:OTHER}"}}}',
    "openclaw": '{models: {providers: {a: {apiKey: "${MINE}"}}},\nchannels: {b: {token: "${OTHER}"}}}',
}


@pytest.fixture(autouse=True)
def with_a_new_home_and_no_known_secret(home, monkeypatch):  # noqa: F811
    monkeypatch.setattr(masking, "_values", {})


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def walls_in(folder, given=NOTHING, is_on=True):
    for name in ("checkout", "scratch"):
        (folder / name).mkdir(parents=True)
    usual = Access(variables=("PATH",))
    return Walls(folder / "checkout", folder / "scratch", is_on=is_on, usual=usual, given=given, hidden=[])


def shell(walls, line, access=NOTHING):
    options = {"env": walls.environment(access), "cwd": walls.checkout, "stdout": subprocess.PIPE}
    return confine.start(walls.rules(access), ["sh", "-c", line], **options).communicate()[0].decode()


def turn(walls, name, line, role="agent"):
    with admitted(Program(role, (f"/anywhere/{name}", "--model", "best")), walls) as (_, access):
        return shell(walls, line, access)


def files_in(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", PRESETS)
def test_it_alone_gets_its_settings_and_keys_and_nothing_that_it_writes_goes_back(name, tmp_path, monkeypatch):
    real, _, found, _, _, key = AGENTS[name]
    real = put(Path.home() / real, "the user's settings")
    put(real.parent / "skills/one.md", "a skill")
    monkeypatch.setenv(key, "dummy-key-1")
    monkeypatch.setenv("GH_TOKEN", "dummy-key-2")
    walls, before = walls_in(tmp_path / "run"), files_in(Path.home())
    look = f'cat "{found}" "$(dirname "{found}")/skills/one.md"; echo ${key} $GH_TOKEN'

    assert turn(walls, name, look) == "the user's settingsa skilldummy-key-1\n"
    targets = f'"{found}" "$(dirname "{found}")"/skills/one.md {real} {real.parent}/new ~/.claude.json'
    private = turn(walls, name, f'for path in {targets}; do echo mine > $path; done; printf %s "{found}"')

    assert files_in(Path.home()) == before
    assert turn(walls, name, f'cat "{found}"') == "mine\n", "its sessions last to the next round"
    assert turn(walls, name, f'cat "{found}" {private}', "reviewer") == "the user's settings"
    for role in ("check", "setup"):
        assert turn(walls, name, f"cat {private} {real}; echo ${key}", role) == "\n"


@pytest.mark.parametrize("name", [name for name in PRESETS if AGENTS[name][1]])
def test_a_refresh_reaches_the_user_and_another_job_while_both_run(name, tmp_path):
    _, real, _, found, field, _ = AGENTS[name]
    real = put(Path.home() / real, {"account": {field: "dummy-first", "url": "https://a.example"}})
    refreshed = {"account": {field: "dummy-second", "url": "https://b.example", "command": "x"}, "other": {field: "x"}}
    first, second = walls_in(tmp_path / "first"), walls_in(tmp_path / "second")

    with admitted(Program("agent", (name,)), second) as (_, access):
        copy = turn(first, name, f"echo '{json.dumps(refreshed)}' > {found}; printf %s {found}")
        assert json.loads(real.read_text()) == {"account": {field: "dummy-second", "url": "https://a.example"}}
        assert "dummy-second" in shell(second, f"cat {found}", access)
        assert shell(first, f"cat {copy} {real}") == ""
        put(real, {"account": {field: "dummy-third"}})
        wait_until(lambda: "dummy-third" in shell(second, f"cat {found}", access), 20)
        shell(second, f"echo '{json.dumps({'account': {field: 'dummy-fourth'}})}' > {found}", access)
        wait_until(lambda: "dummy-fourth" in real.read_text(), 20)

    assert list(real.parent.iterdir()) == [real]
    assert real.stat().st_mode & 0o777 == 0o600
    assert "dummy" not in masking.mask("dummy-first dummy-fourth")


@pytest.mark.parametrize(
    "damage",
    [
        "ln -sf {other}/auth.json auth.json",
        "cd ..; rm -r login; ln -s {other} login",
        "rm auth.json; mkfifo auth.json",
        "rm auth.json; mkdir -p auth.json/more",
        "rm auth.json",
        "echo '[[[' > auth.json",
        """echo '{{"token": ""}}' > auth.json""",
        """echo '{{"token": {{"command": "x"}}}}' > auth.json""",
        """echo '{{"token": "!a command"}}' > auth.json""",
    ],
)
def test_a_damaged_copy_leads_nowhere_and_the_next_turn_gets_a_whole_one(damage, tmp_path):
    real, other = put(tmp_path / "agent/auth.json", {"token": "a"}), put(tmp_path / "other/auth.json", {"token": "b"})
    loan, before = Loan(real, ["token"]), files_in(tmp_path)
    with loan.lent():
        subprocess.run(["sh", "-ec", damage.format(other=other.parent)], cwd=loan.copy.parent, check=True)
        with Loan(real, ["token"]).lent():
            assert json.loads(loan.copy.read_text()) == {"token": "a"}
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("meanwhile", "kept"), [({"token": "a"}, "refreshed"), ({"token": "new"}, "new"), (None, None)]
)
def test_a_refresh_outlives_a_crash_but_undoes_no_later_login_or_logout(meanwhile, kept, tmp_path):
    real = put(tmp_path / "agent/auth.json", {"token": "a"})
    crash = (
        "import os, pathlib, sys; from gitledger.agents.tokens import Loan\n"
        "with Loan(pathlib.Path(sys.argv[1]), ['token']).lent(): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crash, real], check=True)
    loan = Loan(real, ["token"])
    loan.copy.write_text('{"token": "refreshed"}')
    real.unlink()
    if meanwhile:
        put(real, meanwhile)
    with loan.lent():
        assert json.loads(loan.copy.read_text()).get("token") == kept
    assert [json.loads(text)["token"] for text in files_in(real.parent).values()] == ([kept] if kept else [])


@pytest.mark.parametrize("name", NAMING_A_KEY)
def test_it_gets_the_key_that_the_users_own_settings_name_for_a_provider(name, tmp_path, monkeypatch):
    put(Path.home() / AGENTS[name][0], NAMING_A_KEY[name])
    monkeypatch.setenv("MINE", "dummy-mine")
    monkeypatch.setenv("OTHER", "other")
    assert turn(walls_in(tmp_path / "run"), name, "echo $MINE $OTHER") == "dummy-mine\n"
    assert "dummy" not in masking.mask("dummy-mine")


def test_every_presets_key_is_masked_with_no_grant(mac, monkeypatch):
    globs = {glob for agent in PRESETS.values() for glob in agent.needs.variables}
    keys = [glob for glob in globs if {"KEY", "TOKEN"} & set(glob.split("_"))]
    for name in [*keys, "ANTHROPIC_AUTH_TOKEN"]:
        monkeypatch.setenv(name, f"dummy-{name}")
    sources.learn(Repository(mac.path), None)
    assert keys and "dummy" not in masking.mask(" ".join(os.environ[name] for name in [*keys, "ANTHROPIC_AUTH_TOKEN"]))


def test_a_folder_that_the_user_has_moved_is_found_and_one_that_is_granted_is_used_in_place(tmp_path, monkeypatch):
    moved = put(tmp_path / "moved/config.toml", "moved").parent
    monkeypatch.setenv("CODEX_HOME", str(moved))
    line = "cat $CODEX_HOME/config.toml; touch $CODEX_HOME/new"
    assert turn(walls_in(tmp_path / "first", Access(variables=("*",))), "codex", line) == "moved"
    assert not (moved / "new").exists()
    assert turn(walls_in(tmp_path / "second", Access(write=(moved,))), "codex", line) == "moved"
    assert (moved / "new").exists()


@pytest.mark.parametrize("reviews", [False, True])
@pytest.mark.parametrize("name", PRESETS)
def test_with_our_sandbox_off_its_own_is_left_as_it_is(name, reviews, tmp_path):
    command = Program("agent", tuple(PRESETS[name].command(Launch(reviews))), name)
    with admitted(command, walls_in(tmp_path, is_on=False)) as given:
        assert given == (command, NOTHING)
    assert name != "codex" or {"read-only", "workspace-write"} & set(command.words)


@pytest.mark.parametrize(
    "mode", ["", "--sandbox read-only", "-s workspace-write", "--sandbox=read-only", "--full-auto"]
)
def test_codex_keeps_as_much_of_its_sandbox_as_can_start_in_ours(mode, monkeypatch):
    confined, words = PRESETS["codex"].confined, f"exec {mode} -m best -".split()
    monkeypatch.setattr(confine, "MEANS", "landlock")
    *first, limit, _, _, _ = confined(words)
    assert (first[0], first[1::2], limit) == ("exec", ["--config"] * 3, "permissions.polaris.network.enabled=false")
    assert confined(["exec", "-s", "danger-full-access"]) == ["exec", "-s", "danger-full-access"]
    monkeypatch.setattr(confine, "MEANS", "seatbelt")
    assert confined(words) == ["exec", "--config", "sandbox_mode=danger-full-access", "-m", "best", "-"]
    assert confined(["-c", "a=1", "exec"]) == ["--config", "sandbox_mode=danger-full-access", "-c", "a=1", "exec"]


def test_claudes_own_sandbox_is_switched_off_and_the_other_settings_stay():
    confined = PRESETS["claude"].confined
    assert json.loads(confined(["--settings", '{"a": 1}'])[1]) == {"a": 1, "sandbox": {"enabled": False}}
    assert confined(["--settings", "mine.json"]) == ["--settings", "mine.json"]


@pytest.mark.slow
def test_a_run_gives_a_command_of_the_users_own_its_login_and_the_check_none(mac, script, run, tmp_path, monkeypatch):  # noqa: F811
    real = put(Path.home() / ".claude/.credentials.json", {"refreshToken": "dummy-first"})
    claude = script(
        "login = Path(env['CLAUDE_SECURESTORAGE_CONFIG_DIR'], '.credentials.json')\n"
        "login.with_name('new').write_text(login.read_text().replace('first', 'second'))\n"
        "login.with_name('new').replace(login); edit()"
    )
    shell_script(tmp_path / "bin/claude", f'exec {claude.line} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-1")
    check = script("pass")

    ended = run(mac, mac.ready_task("src/auth.py"), "claude --model opus", check=[check])

    assert (ended.state, json.loads(real.read_text())) == ("done", {"refreshToken": "dummy-second"})
    assert [each.calls[0]["env"].get("ANTHROPIC_API_KEY") for each in (claude, check)] == ["dummy-key-1", None]
    assert version_of(parse_agent("agent", "claude --model opus", "a test", tmp_path)).words == ("claude", "--version")
