"""The part of a Makefile that some targets depend on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ASSIGNMENT = re.compile(r"([\w.-]+)\s*(?::{1,3}|[?+!])?=\s*(.*)")
_RULE = re.compile(r"([^:=\t][^:=]*)::?(?!=)(.*)")
_CONDITIONAL = re.compile(r"\s*(?:ifn?eq|ifn?def|else|endif)\b")
_INCLUDE = re.compile(r"^[-s]?include\s+(.*)", re.MULTILINE)
_REFERENCE = re.compile(r"\$[({]([\w.-]+)[)}]")
_WORD = re.compile(r"[\w./-]+")
# Make reads these itself, or hands them on to a recipe because they are in the environment.
_ALWAYS_READ = re.compile(r"\.|SHELL|MAKE|GNUMAKE|V?PATH|HOME|CI$|GO[A-Z]|PYTHON\w|PYTEST_|NODE_|RUST|CARGO_")
_MOST_EXPANSIONS = 4
_LONGEST_LINE = 20_000


class _Piece(NamedTuple):
    """A rule with its recipe, or any other line."""

    names: list[str]
    """The targets or the variable that it defines. Empty for what always takes effect."""
    lines: list[str]


class Needed(NamedTuple):
    lines: list[str]
    commands: Iterator[str]
    """The lines of the recipes, with plain variables filled in. Each can grow long, so it is made when asked for."""
    skippable: list[str]
    """The targets that make would skip if a file had their name."""


def includes(text: str) -> list[str]:
    return [name for line in _INCLUDE.findall(text) for name in line.split()]


def needed(text: str, goals: Sequence[str]) -> Needed:
    """All of the text, but for the plain rules and variables which nothing that is needed mentions."""
    lines = [line.rstrip() for line in text.replace("\\\n", " ").split("\n")]
    lines = [line for line in lines if line and not line.lstrip().startswith("#")]
    phony = {word for line in lines if line.startswith(".PHONY") for word in _WORD.findall(line)}
    values = {found[1]: found[2] for line in lines if (found := _ASSIGNMENT.match(line))}
    exports_all = any(line == "export" or line.startswith(".EXPORT_ALL") for line in lines)
    pieces = [piece for piece in _pieces(lines, exports_all) if not piece.lines[0].startswith(".PHONY")]
    targets = [name for piece in pieces for name in piece.names if name not in values]
    kept = _reached(pieces, goals or targets[:1])
    kept_lines = [line for piece in kept for line in piece.lines]
    recipes = [line.strip().lstrip("@+-") for line in kept_lines if line.startswith("\t")]
    recipes += [piece.lines[0].partition(";")[2] for piece in kept]
    skippable = [name for piece in kept for name in piece.names if name not in phony and name not in values]
    known = {"MAKE": "make", "CURDIR": ".", **values}
    return Needed(kept_lines, (_expanded(line, known) for line in recipes if line), skippable)


def _pieces(lines: list[str], exports_all: bool) -> list[_Piece]:
    pieces: list[_Piece] = []
    rule: _Piece | None = None
    for line in lines:
        if line.startswith("\t") and rule:
            rule.lines.append(line)
        elif _CONDITIONAL.match(line):
            pieces.append(_Piece([], [line]))
        elif found := _ASSIGNMENT.match(line):
            always = exports_all or _ALWAYS_READ.match(found[1]) or "$(eval" in line
            pieces.append(_Piece([] if always else [found[1]], [line]))
        elif found := _RULE.match(line):
            is_plain = not re.search(r"[%$]|^\.[A-Z]|^(?:export|override|define)\s|[Mm]akefile", found[1])
            rule = _Piece(found[1].split() if is_plain else [], [line.partition("#")[0].rstrip()])
            pieces.append(rule)
        else:
            rule = None
            pieces.append(_Piece([], [line]))
    return pieces


def _reached(pieces: list[_Piece], goals: Sequence[str]) -> list[_Piece]:
    by_name = defaultdict(list)
    for number, piece in enumerate(pieces):
        for name in piece.names or [""]:
            by_name[name].append(number)
    kept: set[int] = set()
    wanted = ["", *goals]
    while wanted:
        for number in set(by_name.pop(wanted.pop(), ())) - kept:
            kept.add(number)
            for line in pieces[number].lines:
                is_plain_recipe = line.startswith("\t") and "make" not in line.lower()
                wanted += re.findall(r"\$[({](?:call )?([\w.-]+)", line) if is_plain_recipe else _WORD.findall(line)
    return [pieces[number] for number in sorted(kept)]


def _expanded(line: str, known: dict[str, str]) -> str:
    for _ in range(_MOST_EXPANSIONS):
        line = _REFERENCE.sub(lambda found: known.get(found[1], "$" + found[1])[:500], line[:_LONGEST_LINE])
    return line.replace("$$", "$")
