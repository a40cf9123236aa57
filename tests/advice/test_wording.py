"""Suggested commands are outside the format, so that they can change with no new version."""

from pathlib import Path

import gitledger.format


def test_no_rule_spells_a_command():
    files = sorted(Path(gitledger.format.__file__).parent.glob("*.py"))
    assert files
    assert [file.name for file in files if "git polaris " in file.read_text(encoding="utf-8")] == []
