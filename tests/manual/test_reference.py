"""The command reference and the man page."""

import os
import subprocess

import click
import pytest

from gitledger.cli.main import root
from gitledger.cli.manual import man_page, markdown
from tests.manual.regenerate import COMMAND, pages
from tests.support.tools import program
from tests.support.world import Clone, git


def commands(group=root, prefix="git polaris"):
    context = click.Context(root)
    for name in group.list_commands(context):
        if command := group.get_command(context, name):
            yield f"{prefix} {name}", command
            if isinstance(command, click.Group):
                yield from commands(command, f"{prefix} {name}")


def rendered(tmp_path):
    (tmp_path / "page.1").write_bytes(man_page().encode())
    done = subprocess.run(
        [program("man"), tmp_path / "page.1"],
        env=os.environ | {"MANWIDTH": "120", "MANROFFOPT": "-ww", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr) == (0, "")
    return " ".join(done.stdout.split())


def test_the_reference_and_the_man_page_are_up_to_date():
    outdated = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not outdated, f"run {COMMAND}"


def test_both_name_every_command_and_every_option(tmp_path):
    for text in (markdown(""), rendered(tmp_path)):
        for name, command in commands():
            options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
            assert name in text
            assert [word for each in options for word in each.opts if word not in text] == []


def test_help_text_stays_text_in_both(tmp_path, monkeypatch):
    awkward = ".SH 'quoted' \"twice\" \\fB src\\a.py a|b migrations/** <N> café"
    lock = root.get_command(click.Context(root), "assign")
    monkeypatch.setattr(next(each for each in lock.params if each.name == "wait"), "help", awkward)
    assert awkward in rendered(tmp_path)
    assert r"\\fB src\\a.py a|b migrations/\*\* \<N> café" in markdown("")


@pytest.mark.parametrize("options", [["--install"], ["--dir", "share/man/man1"]])
def test_once_installed_git_finds_the_page_for_help(tmp_path, options):
    program("man")
    Clone(tmp_path).run("man", *options, env={"XDG_DATA_HOME": str(tmp_path / "share")})
    text = git(tmp_path, "polaris", "--help", env={"MANPATH": str(tmp_path / "share/man"), "MANPAGER": "cat"})
    assert "git polaris assign [OPTIONS] [TASK]" in text


def test_man_prints_the_source_outside_any_repository(tmp_path):
    assert Clone(tmp_path).text("man").stdout == man_page()
