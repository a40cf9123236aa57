"""Suggested commands are outside the format, so that they can change with no new version."""

import re
import shlex
from pathlib import Path

import pytest

import gitledger.format
from gitledger import InputError
from gitledger.cli.blanks import BLANKS, require_filled_in


def test_no_rule_spells_a_command():
    files = sorted(Path(gitledger.format.__file__).parent.glob("*.py"))
    assert files
    assert [file.name for file in files if "git polaris " in file.read_text(encoding="utf-8")] == []


def test_every_blank_in_a_suggested_command_is_one_that_is_refused():
    sources = [file.read_text(encoding="utf-8") for file in Path(gitledger.__file__).parent.rglob("*.py")]
    word = r"(?:--?[a-z-]+|\{[^}]*\}|[a-z_]+|[A-Z][A-Z/]*)"
    commands = re.findall(rf'git polaris (?!on |supports |ran |MCP )[a-z]+(?: {word})+(?=[",;`])', "".join(sources))
    used = {blank for command in commands for blank in re.findall(r" ([A-Z][A-Z/]+)", command)}
    assert "TEXT" in used
    assert used - {"CI", "MCP", "SDK"} <= set(BLANKS)


@pytest.mark.parametrize("values", [{"reason": "TEXT,"}, {"paths": ("a", "PATH")}, {"agent": "NAME"}])
def test_a_blank_is_refused_where_a_word_that_is_meant_is_not(values):
    require_filled_in({"text": "PATH", "paths": ("./PATH",), "command": ("printenv", "PATH"), "title": "TEXT mode"})
    with pytest.raises(InputError):
        require_filled_in(values)


def test_the_inboxs_commands_store_nothing_until_their_blanks_are_filled_in(mac):
    mac.api().set_policy("approve_at", "landing")
    asking = mac.ready_task("src/auth.py")
    mac.api(agent="codex").ask(asking, "How long?")
    mac.api().register(title="No description")
    before = mac.api().snapshot().commit
    codes = [mac.run(*shlex.split(item.command)[2:], exit=2).error["code"] for item in mac.api().inbox()]
    assert (codes, mac.api().snapshot().commit) == (["placeholder"] * 2, before)
    assert mac.api().answer(asking, "A minute.").next.command == f"git polaris status {asking}"


def test_a_blank_in_one_of_gits_own_commands_is_written_so_that_a_shell_refuses_it():
    sources = [file.read_text(encoding="utf-8") for file in Path(gitledger.__file__).parent.rglob("*.py")]
    assert re.findall(r"git (?:config polaris\S+|remote add \S+|worktree add \S+) [A-Z]{3,}\b", "".join(sources)) == []
