"""Refusing a suggested command that was pasted with its blanks, such as `TEXT`, not filled in."""

from collections.abc import Mapping
from pathlib import Path

from gitledger.errors import InputError

BLANKS = (
    "BRANCH", "CMD", "COMMIT", "DIR", "FILE", "LABEL", "MEMO", "NAME", "NUMBER", "OWNER/NUMBER", "PATH", "RISK", "RUN",
    "TASK", "TEXT", "VALUE",
)  # fmt: skip
_FREE_TEXT = ("text", "reason", "note", "title", "description")
"""Only `TEXT` is suggested for these, and another of the words may well be what a person means."""
_ANY_WORD = ("command", "named")
"""Another program's arguments, and the names of symbols."""


def require_filled_in(values: Mapping[str, object]) -> None:
    """`values` are a command's, by the names of its parameters."""
    for name, given in values.items():
        if name in _ANY_WORD:
            continue
        blanks = ("TEXT",) if name in _FREE_TEXT else BLANKS
        for value in given if isinstance(given, tuple | list) else [given]:
            # A hint may go on after its command, and the comma is then copied with it.
            word = str(value).strip().rstrip(",;.") if isinstance(value, str | Path) else ""
            if word in blanks:
                raise _not_filled_in(word)


def _not_filled_in(word: str) -> InputError:
    hint = f"run it again with your own words in place of {word}"
    if word == "PATH":
        hint = "run it again with a path in place of PATH; write a file of that name as ./PATH"
    return InputError("placeholder", f"{word} only marks a blank in the suggested command", hint)
