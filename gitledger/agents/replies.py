"""What a coding agent says of its turn."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gitledger.advice.summaries import figure, total

_START = re.compile(r'^\[?\s?\{(?=\s*")', re.MULTILINE)
_SESSION = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    """What the model said, without its tools' output. `None` if the format is not one that we know."""
    summary: str = ""
    """The last of its messages."""
    denied: tuple[str, ...] = ()
    session: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    failure: str | None = None
    http_status: float | None = None
    cumulative: str | None = None
    """The figure that, after a resume, counts the whole session."""

    def since(self, earlier: "Reply") -> "Reply":
        """With the figures of this turn alone."""
        if self.cumulative is None:
            return self
        now, before = getattr(self, self.cumulative), getattr(earlier, self.cumulative)
        if now is None or before is None or now < before:
            return self
        return replace(self, **{self.cumulative: now - before})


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


def documents(output: str) -> Iterator[Document]:
    """The JSON objects that begin a line, alone or in a list, whatever stands between them."""
    decoder, at = json.JSONDecoder(), 0
    while found := _START.search(output, at):
        try:
            value, at = decoder.raw_decode(output, found.start())
        except (ValueError, RecursionError):
            at = found.end()
            continue
        yield from map(Document, value if isinstance(value, list) else [value])
