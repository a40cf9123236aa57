"""What a coding agent says of its turn, and whether a failure was its service's."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gitledger.advice.summaries import figure, total
from gitledger.text import shorten

TRY_LATER = 75
"""The exit status by which any agent or reviewer says that its service is unavailable."""
_START = re.compile(r'^\[?\s?\{(?=\s*")', re.MULTILINE)
_SESSION = re.compile(r"\w[\w.:-]{0,199}", re.ASCII)
_LOGIN, _LIMIT, _OUTAGE = "it is not logged in", "it has reached a usage limit", "its service is unavailable"
_BY_STATUS = {401: _LOGIN, 402: _LIMIT, 403: _LOGIN, 408: _OUTAGE, 429: _LIMIT}
# Where an agent gives no status, its words are all that we have. They are read here and nowhere else.
_BY_WORDS = {
    _LOGIN: r"\b40[13]\b|unauthori[sz]ed|authenticat|api.key|/login|(log|logged|sign) ?in\b"
    r"|token.{0,20}(expired|revoked)",
    _LIMIT: r"\b(402|429)\b|(usage|rate|session|weekly|hour|spend\w*).limit|hit your.{0,20} limit|too many requests"
    r"|quota|credit balance|out of credits|billing",
    _OUTAGE: r"\b(50[0234]|529)\b|overloaded|high demand|at capacity|unavailable|stream disconnected|error sending"
    r"|(unable to|cannot) connect|connection (error|refused|reset|failed)|request timed out|ECONN|ENOTFOUND",
}


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    """What the model said, without its tools' output. `None` if the format is not one that we know."""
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


class Outage(NamedTuple):
    cause: str
    words: str
    """The service's own."""

    @property
    def is_about_the_login(self) -> bool:
        return self.cause == _LOGIN


def outage(status: int, reply: Reply, last_words: str = "") -> Outage | None:
    """Why the turn failed, if the fault is the service's. `last_words` stand in for a failure that was not reported."""
    said = reply.failure or (last_words if status > 0 and reply.text is None else "")
    said = shorten(" ".join(said.split()), 300)
    cause = _cause(reply.http_status, said) if said else None
    if cause is None and status == TRY_LATER:
        cause = _OUTAGE
    return Outage(cause, said) if cause else None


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


def _cause(http_status: float | None, said: str) -> str | None:
    if http_status and http_status >= 500:
        return _OUTAGE
    if http_status in _BY_STATUS:
        return _BY_STATUS[int(http_status or 0)]
    return next((cause for cause, words in _BY_WORDS.items() if re.search(words, said, re.IGNORECASE)), None)
