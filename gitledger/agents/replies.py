"""What a coding agent says of its turn, and the JSON in which it says it."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gitledger.advice.summaries import figure, total

_OPENING = re.compile(r'\[?\s?\{\s*("|$)|\[\s*$')
_DECODER = json.JSONDecoder()
_SESSION = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    """What the model said, without its tools' output. `None` if the format is not one that we know."""
    summary: str = ""
    """The last of its messages."""
    is_final: bool = False
    """It has said that the turn is over, whether it went well or not."""
    cut: str | None = None
    """Why it stopped early, by its own account, in our words."""
    failure: str | None = None
    http_status: float | None = None
    is_retrying: bool = False
    """It has met the failure, and waits to try again."""
    resets_at: float | None = None
    """When a usage limit ends, if it gives that as a number."""
    denied: tuple[str, ...] = ()
    session: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    cumulative: tuple[str, ...] = ()
    """The figures that, after a resume, count the whole session."""

    def since(self, earlier: "Reply") -> "Reply":
        """With the figures of this turn alone."""
        if self.session != earlier.session:
            return self
        own = self
        for name in self.cumulative:
            now, before = getattr(self, name), getattr(earlier, name)
            if now is not None and before is not None and now >= before:
                own = replace(own, **{name: now - before})
        return own


@dataclass(frozen=True)
class Document:
    """A JSON value that an agent printed. A path is keys with dots between. A value of the wrong type is missing."""

    value: object

    def at(self, path: str) -> object:
        value = self.value
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def has_any(self, *keys: str) -> bool:
        return isinstance(self.value, dict) and not self.value.keys().isdisjoint(keys)

    def text(self, path: str) -> str:
        value = self.at(path)
        return value if isinstance(value, str) else ""

    def number(self, path: str) -> float | None:
        return figure(self.at(path))

    def each(self, path: str) -> list["Document"]:
        value = self.at(path)
        return list(map(Document, value)) if isinstance(value, list) else []

    def session(self, path: str) -> str | None:
        """It goes on a command line, where it must not be taken for an option."""
        name = self.text(path)
        return name if _SESSION.fullmatch(name) else None


def of_type(printed: Sequence[Document], *types: str) -> list[Document]:
    return [each for each in printed if each.at("type") in types]


def token_count(numbers: Iterable[float | None]) -> int | None:
    whole = total(numbers)
    return None if whole is None else int(whole)


def pieces(lines: Iterable[str]) -> Iterator[tuple[list[str], list[Document]]]:
    """The lines in order, each with the JSON objects that begin it, alone or in a list. Indented JSON is one piece."""
    opened: list[str] = []
    for line in lines:
        is_inside = bool(opened) and line.startswith((" ", "\t", "}", "]"))
        if is_inside:
            opened.append(line)
        if opened and not line.startswith((" ", "\t")):
            yield opened, _decoded_together(opened)
            opened = []
        if is_inside:
            continue
        if not _OPENING.match(line):
            yield [line], []
        elif found := _decoded(line):
            yield [line], found
        else:
            opened = [line]
    if opened:
        yield opened, _decoded_together(opened)


def documents(output: str) -> list[Document]:
    return [each for _, found in pieces(output.split("\n")) for each in found]


def _decoded_together(lines: list[str]) -> list[Document]:
    """The first line has been tried alone."""
    return _decoded("\n".join(lines)) if len(lines) > 1 else []


def _decoded(text: str) -> list[Document]:
    if "}" not in text:
        return []
    try:
        value, _ = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        return []
    return list(map(Document, value if isinstance(value, list) else [value]))
