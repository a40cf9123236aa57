"""Writes docs/commands.md and docs/git-polaris.1: `python -m tests.manual.regenerate`."""

from pathlib import Path

from gitledger.cli.manual import man_page, markdown

DOCS = Path(__file__).parents[2] / "docs"
COMMAND = "python -m tests.manual.regenerate"


def pages():
    notice = f"This page and the man page are made from the commands' own help by `{COMMAND}`."
    return {DOCS / "commands.md": markdown(notice), DOCS / "git-polaris.1": man_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_bytes(text.encode())
