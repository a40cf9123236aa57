"""Reading what a coding agent printed. Its format is known by its shape, so a command of the user's own is read too."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gitledger.advice.summaries import figure, total
from gitledger.text import shorten

TRY_LATER = 75
"""The exit status by which any agent or reviewer says that its service is unavailable."""
_Document = dict[str, Any]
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


def read(output: str) -> Reply:
    found = list(documents(output))
    for reader in (_claude, _codex, _opencode, _openclaw):
        if reply := reader(found):
            return reply
    return Reply()


def outage(status: int, reply: Reply, last_words: str = "") -> str | None:
    """Why the turn failed, if the fault is the service's. `last_words` stand in for a failure that was not reported."""
    said = reply.failure or (last_words if status > 0 and reply.text is None else "")
    said = shorten(" ".join(said.split()), 300)
    cause = _cause(reply.http_status, said) if said else None
    if cause is None and status == TRY_LATER:
        cause = _OUTAGE
    return f"{cause} ({said})" if cause and said else cause


def documents(output: str) -> Iterator[_Document]:
    """The JSON objects that begin a line, alone or in a list, whatever stands between them."""
    decoder, at = json.JSONDecoder(), 0
    while found := _START.search(output, at):
        try:
            value, at = decoder.raw_decode(output, found.start())
        except (ValueError, RecursionError):
            at = found.end()
            continue
        yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def _cause(http_status: float | None, said: str) -> str | None:
    if http_status and http_status >= 500:
        return _OUTAGE
    if http_status in _BY_STATUS:
        return _BY_STATUS[int(http_status or 0)]
    return next((cause for cause, words in _BY_WORDS.items() if re.search(words, said, re.IGNORECASE)), None)


def _claude(found: list[_Document]) -> Reply | None:
    results = _of_type(found, "result")
    if not results or not results[-1].keys() & {"is_error", "session_id", "total_cost_usd"}:
        return None
    last, text = results[-1], _text(results[-1], "result")
    kinds = ("input", "cache_creation_input", "cache_read_input", "output")
    return Reply(
        text=text,
        session=_session(last, "session_id"),
        tokens=_count(_number(last, f"usage.{kind}_tokens") for kind in kinds),
        cost_usd=_number(last, "total_cost_usd"),
        failure=(text or _text(last, "subtype") or "an error") if last.get("is_error") else None,
        http_status=_number(last, "api_error_status"),
        cumulative="cost_usd",
    )


def _codex(found: list[_Document]) -> Reply | None:
    threads, ends = _of_type(found, "thread.started"), _of_type(found, "turn.completed", "turn.failed")
    if not threads and not ends:
        return None
    items = [each for each in _of_type(found, "item.completed") if _at(each, "item.type") == "agent_message"]
    # An `error` before the turn's end is one that it tried again.
    last = (ends or _of_type(found, "error") or threads)[-1]
    has_failed = last["type"] in ("turn.failed", "error")
    return Reply(
        text="\n".join(_text(each, "item.text") for each in items),
        session=_session(threads[-1], "thread_id") if threads else None,
        tokens=_count(_number(last, f"usage.{kind}_tokens") for kind in ("input", "output")),
        failure=(_text(last, "error.message") or _text(last, "message") or "an error") if has_failed else None,
        cumulative="tokens",
    )


def _opencode(found: list[_Document]) -> Reply | None:
    events = [each for each in found if "sessionID" in each and "type" in each]
    if not events:
        return None
    steps, last = _of_type(events, "step_finish"), events[-1]
    kinds = ("input", "output", "reasoning", "cache.read", "cache.write")
    failure = _text(last, "error.data.message") or _text(last, "error.name") or "an error"
    return Reply(
        text="\n".join(_text(each, "part.text") for each in _of_type(events, "text")),
        session=_session(last, "sessionID"),
        tokens=_count(_number(step, f"part.tokens.{kind}") for step in steps for kind in kinds),
        cost_usd=total(_number(step, "part.cost") for step in steps),
        failure=failure if last["type"] == "error" else None,
        http_status=_number(last, "error.data.statusCode"),
    )


def _openclaw(found: list[_Document]) -> Reply | None:
    envelopes = [each for each in found if "ok" in each and each.keys() & {"sessionId", "final", "payloads"}]
    if not envelopes:
        return None
    last = envelopes[-1]
    payloads = last["payloads"] if isinstance(last.get("payloads"), list) else []
    parts = (_number(last, f"usage.{kind}") for kind in ("input", "output", "cacheRead", "cacheWrite"))
    return Reply(
        text=_text(last, "final") or "\n".join(_text(each, "text") for each in payloads),
        tokens=_count([_number(last, "usage.total")]) or _count(parts),
        cost_usd=_number(last, "usage.cost.total") or _number(last, "costUsd"),
        failure=None if last["ok"] else _text(last, "error.message") or "an error",
    )


def _of_type(found: list[_Document], *types: str) -> list[_Document]:
    return [each for each in found if each.get("type") in types]


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(document: object, path: str) -> str:
    value = _at(document, path)
    return value if isinstance(value, str) else ""


def _number(document: object, path: str) -> float | None:
    return figure(_at(document, path))


def _count(numbers: Iterable[float | None]) -> int | None:
    whole = total(numbers)
    return None if whole is None else int(whole)


def _session(document: object, path: str) -> str | None:
    """It goes on a command line, where it must not be taken for an option."""
    name = _text(document, path)
    return name if _SESSION.fullmatch(name) else None
