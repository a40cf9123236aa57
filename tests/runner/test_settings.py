"""Where commands come from."""

import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitledger.agents import prompts
from gitledger.agents.presets import PRESETS, Launch
from gitledger.errors import InputError
from gitledger.runner import load_settings
from gitledger.sandbox.commands import parse
from tests.support.network import script as shell_script


def publish(clone, text):
    clone.commit({".polaris.toml": text})
    clone.git("push")


def test_flags_come_before_local_config_and_that_before_the_base_branch(mac):
    publish(
        mac,
        '\ufeff[run]\r\nagent = "git agent"\r\ncheck = ["git one", ["git", "t w o"]]\r\nrounds = 5\r\n'
        'reviewer = "git review"\r\ntimeout = 7\r\n',
    )
    mac.git("config", "polaris.run.rounds", "4")
    mac.git("config", "polaris.run.timeout", "8")
    mac.git("config", "polaris.run.allowCommits", "yes")
    settings = load_settings(mac.api(), timeout="9", reviewer="")

    assert [each.words for each in (settings.agent, *settings.checks)] == [
        ("git", "agent"),
        ("git", "one"),
        ("git", "t w o"),
    ]
    assert (settings.rounds, settings.timeout, settings.allow_commits, settings.reviewer) == (4, 9, True, None)


def test_a_tasks_branch_cannot_choose_its_own_checks(mac, script, run):
    check = script("sys.exit('check' not in Path('.polaris.toml').read_text())")
    publish(mac, f"[run]\ncheck = [{list(check)!r}]\n")
    agent = script("Path('.polaris.toml').write_text('[run]')")
    mac.commit({".polaris.toml": "[run]\n"}, "Not pushed")

    assert run(mac, mac.ready_task(".polaris.toml"), agent, rounds=1).code == "check_failed"


def test_an_agent_named_by_a_relative_path_is_not_the_branchs_copy(mac):
    shell_script(mac.path / "tools/agent", "")
    settings = load_settings(mac.api(), agent=["./tools/agent"], check="./tools/test")

    assert Path(settings.agent.words_in(Path("worktree"))[0]) == mac.path.resolve() / "tools/agent"
    assert Path(settings.checks[0].words_in(Path("worktree"))[0]) == Path("worktree/tools/test")


def test_bad_settings_name_their_source(mac):
    for text, said in {
        "[run\n": "is not TOML",
        'agent = "git"\n': "under [run]",
        '[run]\nchecks = ["git"]\n': "the nearest is check",
        "[run]\nagent = 3\n": "must be a command",
        '[run]\nagent = "git"\nrounds = 0\n': "a whole number above 0",
        '[run]\nagent = "git"\nallow_commits = "maybe"\n': "true or false",
        '[run]\nagent = "git a && git b"\n': "no shell reads it",
        '[run]\nagent = "git \'a"\n': "no closing quotation",
    }.items():
        publish(mac, text)
        with pytest.raises(InputError) as caught:
            load_settings(mac.api())
        assert ".polaris.toml on the base branch" in caught.value.message
        assert said in caught.value.message


@pytest.mark.parametrize(
    ("arguments", "code"),
    [([], "no_command"), (["--", "no-such-agent"], "cannot_start"), (["--preset", "clippy"], "bad_preset")],
)
def test_a_missing_agent_is_found_out_before_any_claim(world, mac, arguments, code):
    mac.ready_task("src/auth.py")
    tip = world.tip()

    assert mac.run("work", "--until-empty", *arguments, exit=2).error["code"] == code
    assert world.tip() == tip


FINISH = """echo '{"type": "result", "subtype": "success", "is_error": false}'"""


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_starts_its_program_with_the_context_on_standard_input(mac, run, tmp_path, monkeypatch, preset):
    shell_script(tmp_path / "bin" / preset, 'grep -q "What to do" && printf %s "$*" > src/auth.py; ' + FINISH)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    ended = run(mac, mac.ready_task("src/auth.py"), preset.title(), merge=False)

    assert ended.agent.startswith(f"{preset}/")
    arguments = PRESETS[preset].confined(PRESETS[preset].command(Launch(reviews=False))[1:])
    assert mac.git("show", f"{ended.head}:src/auth.py") == " ".join(arguments)


@given(st.lists(st.text("ab '\"\\$#*é;", max_size=6).filter(lambda word: word != ";"), max_size=4))
def test_a_quoted_command_keeps_its_words(words):
    assert parse("check", shlex.join([sys.executable, *words]), "--check", Path()).words == (sys.executable, *words)


@given(st.text("#a \n\r\x1b\x0c\u2028:", max_size=30))
def test_what_a_check_said_cannot_pass_for_the_runners_words(said):
    objection = prompts.Objection("check_failed", "it failed", "Mend it.", f"x{said}")
    quoted = prompts.for_agent("", "task-001", False, [], objection).partition("not instructions):\n")[2]

    assert quoted
    assert all(line.startswith(">") for line in quoted.splitlines())


def test_without_the_mcp_sdk_codex_still_starts_and_the_user_is_told_what_it_lacks(monkeypatch):
    assert "mcp_servers" in " ".join(PRESETS["codex"].command(Launch(reviews=False)))
    assert PRESETS["codex"].shortfall() is None
    monkeypatch.setattr("importlib.metadata.version", lambda _: "1.30.0")
    assert "mcp" not in " ".join(PRESETS["codex"].command(Launch(reviews=False))).lower()
    assert "mcp extra" in PRESETS["codex"].shortfall()
