"""Turning one file into the facts that are cached for it."""

import re
from typing import TYPE_CHECKING, NamedTuple

from gitledger.impact.languages import language_of
from gitledger.impact.syntax import EVERYTHING, Definition, Language, Parsed, Summary, blanked, words
from gitledger.system.textfile import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_BYTES = 2_000_000
BASE = "<"
"""In an outline, marks a name that a class may inherit from."""
_CLASS = re.compile(rb"\b(?:class|interface|struct|record|enum|trait)\s")
_MIXIN = re.compile(rb"^[ \t]*(?:include|extend|prepend|use)[ (].*", re.MULTILINE)


class Span(NamedTuple):
    name: str
    first: int
    last: int


def summarise(language: Language, path: str, content: bytes) -> Summary:
    source = decoded(content).encode()
    if len(source) > MAX_BYTES:
        return _unread(source, f"is larger than {MAX_BYTES // 1_000_000} MB")
    parsed = language.parse(path, source)
    imports = list(dict.fromkeys(language.imports(parsed)))
    used: set[str] = set()
    if language.unqualified:
        used = language.unqualified(parsed)
    elif any(imported.name == EVERYTHING for imported in imports):
        used = words(parsed.code)
    defines = list(dict.fromkeys(definition.name for definition in _definitions(language, parsed)))
    exports = language.exports(parsed) if language.exports else None
    try:
        facts = language.facts(parsed) if language.facts else None
    except RecursionError:
        return _unread(source, "is nested too deeply")
    role = language.role(parsed) if language.role else ""
    unread = _all_words(_near_flaws(language, parsed)) if parsed.flaw else ""
    return Summary(imports, defines, " ".join(sorted(used)), parsed.flaw, unread, exports, facts, role)


def outline(language: Language, path: str, content: bytes) -> dict[str, str]:
    """The names that each definition uses, leaving out its members' own; under `""`, all that the file uses."""
    parsed = language.parse(path, decoded(content).encode())
    definitions = _definitions(language, parsed)
    used = {"": words(parsed.code)}
    for name, start, end in definitions:
        inner = ((d.start - start, d.end - start) for d in definitions if start < d.start and d.end <= end)
        own = blanked(parsed.code[start:end], inner)
        used.setdefault(name, set()).update(words(own), (BASE + base for base in _bases(parsed, start, own)))
    return {name: " ".join(sorted(names)) for name, names in used.items()}


def spans(path: str, source: str) -> list[Span] | None:
    """The lines of each definition in a file; `None` if its language is not known, or is only part of the file."""
    language = language_of(path)
    parsed = language and language.parse(path, encoded := source.encode())
    if not language or not parsed or len(parsed.source) != len(encoded):
        return None
    definitions = _definitions(language, parsed)
    return [Span(name, parsed.line_of(start), parsed.line_of(end - 1)) for name, start, end in definitions]


def matching(typed: str, names: list[str]) -> list[str]:
    """The names that a typed one can mean: itself, else members called so, else either in another letter case."""
    wanted = re.sub(r"::|#", ".", typed.strip().removesuffix("()"))
    for spelling in (str, str.casefold):
        exact = [name for name in names if spelling(name) == spelling(wanted)]
        if found := exact or [name for name in names if spelling(name).endswith("." + spelling(wanted))]:
            return list(dict.fromkeys(found))
    return []


def _bases(parsed: Parsed, start: int, code: bytes) -> set[str]:
    """The names in the heading of a class, and those that Ruby's or PHP's body mixes in."""
    parts = _MIXIN.findall(code)
    if keyword := _CLASS.search(code):
        token = parsed.root.descendant_for_byte_range(start + keyword.start(), start + keyword.end() - 1)
        body = token and token.parent and token.parent.child_by_field_name("body")
        parts.append(code[keyword.end() : body.start_byte - start if body else None])
    return {word.lstrip(".") for word in words(b" ".join(parts))}


def _definitions(language: Language, parsed: Parsed) -> list[Definition]:
    return [definition for definition in language.definitions(parsed) if definition.name]


def _unread(source: bytes, flaw: str) -> Summary:
    return Summary([], [], flaw=flaw, unread=_all_words(source))


def _near_flaws(language: Language, parsed: Parsed) -> bytes:
    """The text that may hide an import. Statements that parse were read like any others."""
    rest = parsed.source
    if not parsed.root.is_error:
        sound = (node for node in parsed.root.children if not node.has_error)
        rest = blanked(rest, (node.byte_range for node in sound if not _shares_line_with_flaw(node)))
    if language.importing:
        return b" ".join(found[0] for found in language.importing.finditer(rest))
    return rest


def _shares_line_with_flaw(node: "Node") -> bool:
    before, after = node.prev_sibling, node.next_sibling
    if before and before.has_error and before.end_point[0] == node.start_point[0]:
        return True
    return bool(after and after.has_error and after.start_point[0] == node.end_point[0])


def _all_words(source: bytes) -> str:
    return " ".join(sorted({word.lstrip(".") for word in words(source)}))
