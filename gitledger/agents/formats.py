"""The formats in which agents report a turn. Each is known by its shape, so a command of the user's own is read too."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Protocol

from gitledger.advice.summaries import total
from gitledger.agents.replies import Document, Reply, documents, of_type, pieces, token_count
from gitledger.text import shorten

OUT_OF_OUTPUT = "it reached its limit on output"
BROKE_OFF = "its output broke off before a final result"
_OUT_OF_TURNS = "it reached its limit on turns"
OUT_OF_BUDGET = "it reached its budget"
_STOPPED = "it stopped before it was done"


class Format(Protocol):
    def owns(self, event: Document) -> bool: ...

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        """`events` are those that it owns, and `log` is the end of all that was printed. `None` if it is not this."""

    def tell(self, event: Document) -> Iterator[str]:
        """What a person who watches wants to know of the event: the agent's words, and the tools that it uses."""


class Claude(Format):
    _CUTS = (
        ("subtype", "error_max_turns", _OUT_OF_TURNS),
        ("subtype", "error_max_budget_usd", OUT_OF_BUDGET),
        ("terminal_reason", "max_turns", _OUT_OF_TURNS),
        ("api_error", "max_output_tokens", OUT_OF_OUTPUT),
        ("api_error", "unexpected_response", BROKE_OFF),
        ("stop_reason", "max_tokens", OUT_OF_OUTPUT),
        ("stop_reason", "model_context_window_exceeded", OUT_OF_OUTPUT),
        ("stop_reason", "pause_turn", _STOPPED),
        ("stop_reason", "refusal", _STOPPED),
    )

    def owns(self, event: Document) -> bool:
        if event.at("type") == "result":
            return event.has_any("is_error", "session_id", "total_cost_usd")
        return event.has_any("type") and event.has_any("session_id")

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        steps = of_type(events, "assistant", "user", "result")
        if not steps and not of_type(events, "system", "rate_limit_event"):
            return None
        answers = of_type(events, "assistant")
        words = [text for each in answers for text in self._words(each)]
        by_message = {each.text("message.id"): self._tokens(Document(each.at("message"))) for each in answers}
        results = of_type(events, "result")
        denials = [denial for each in results for denial in each.each("permission_denials")]
        limits = [each for each in events if each.at("rate_limit_info.status") == "rejected"]
        so_far = Reply(
            text="\n".join(words),
            summary=words[-1] if words else "",
            resets_at=limits[-1].number("rate_limit_info.resetsAt") if limits else None,
            denied=tuple(_call(each.text("tool_name"), each.at("tool_input")) for each in denials),
            session=events[-1].session("session_id"),
            tokens=token_count(map(self._tokens, results)) or token_count(by_message.values()),
            cost_usd=results[-1].number("total_cost_usd") if results else None,
            cumulative=("cost_usd",),
        )
        # Work in the background can wake it for more after a result.
        if not results or steps[-1] is not results[-1]:
            return so_far
        return self._with_result(so_far, results[-1])

    def tell(self, event: Document) -> Iterator[str]:
        if event.at("type") == "assistant":
            yield from self._words(event)
            for call in of_type(event.each("message.content"), "tool_use"):
                yield _using(_call(call.text("name"), call.at("input")))
        elif event.at("type") == "result":
            yield event.text("result")

    def _with_result(self, reply: Reply, result: Document) -> Reply:
        said = result.text("result") or reply.summary
        reply = replace(reply, text=said, summary=said, is_final=True)
        for field, value, cut in self._CUTS:
            if result.at(field) == value:
                return replace(reply, cut=cut)
        if result.at("is_error"):
            errors = " ".join(each.value for each in result.each("errors") if isinstance(each.value, str))
            failure = result.text("result") or errors or result.text("subtype") or "an error"
            return replace(reply, failure=failure, http_status=result.number("api_error_status"))
        if result.at("subtype") not in ("success", None) or result.at("terminal_reason") not in ("completed", None):
            return replace(reply, cut=_STOPPED)
        return reply

    def _words(self, answer: Document) -> list[str]:
        return [each.text("text") for each in of_type(answer.each("message.content"), "text")]

    def _tokens(self, holder: Document) -> int | None:
        kinds = ("input", "cache_creation_input", "cache_read_input", "output")
        return token_count(holder.number(f"usage.{kind}_tokens") for kind in kinds)


class Codex(Format):
    def owns(self, event: Document) -> bool:
        if event.at("type") == "error":
            return event.has_any("message")
        return event.text("type").startswith(("thread.", "turn.", "item."))

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        turns = of_type(events, "thread.started", "turn.started", "turn.completed", "turn.failed")
        if not turns:
            return None
        threads, last = of_type(events, "thread.started"), turns[-1]
        items = [Document(each.at("item")) for each in of_type(events, "item.completed")]
        words = [each.text("text") for each in of_type(items, "agent_message")]
        is_final = last.at("type") in ("turn.completed", "turn.failed")
        failure = None
        if last.at("type") == "turn.failed":
            failure = last.text("error.message") or "an error"
        elif not is_final and events[-1].at("type") == "error":
            # Any earlier one it has got over.
            failure = events[-1].text("message") or "an error"
        return Reply(
            text="\n".join(words),
            summary=words[-1] if words else "",
            is_final=is_final,
            failure=failure,
            denied=tuple(_call(each.text("type"), each.value) for each in items if self._was_denied(each, log)),
            session=threads[-1].session("thread_id") if threads else None,
            tokens=token_count(last.number(f"usage.{kind}_tokens") for kind in ("input", "output")),
            cumulative=("tokens",),
        )

    def tell(self, event: Document) -> Iterator[str]:
        yield event.text("message")
        if event.at("type") == "item.started":
            yield _using(event.text("item.command") or event.text("item.tool"))
        elif event.at("type") == "item.completed" and event.at("item.type") != "reasoning":
            yield event.text("item.text") or event.text("item.message")
            yield from (_using(f"edit {each.text('path')}") for each in event.each("item.changes"))

    def _was_denied(self, item: Document, log: str) -> bool:
        """A command for which nobody could be asked fails with no exit code, and only the log says why."""
        if item.at("type") == "command_execution" and item.at("status") == "failed":
            return item.at("exit_code") is None and "approval request failed" in log
        return item.at("status") == "declined"


class OpenClaw(Format):
    def owns(self, event: Document) -> bool:
        return event.has_any("ok") and event.has_any("sessionId", "final", "payloads")

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        if not events:
            return None
        last = events[-1]
        parts = (last.number(f"usage.{kind}") for kind in ("input", "output", "cacheRead", "cacheWrite"))
        cut = failure = None
        if last.at("status") == "timeout":
            cut = "it reached its own time limit"
        elif last.at("ok") is not True:
            failure = last.text("error.message") or "an error"
        cost = last.number("usage.cost.total")
        return Reply(
            text=self._words(last),
            summary=self._words(last),
            is_final=True,
            cut=cut,
            failure=failure,
            tokens=token_count([last.number("usage.total")]) or token_count(parts),
            cost_usd=last.number("costUsd") if cost is None else cost,
        )

    def tell(self, event: Document) -> Iterator[str]:
        yield self._words(event)
        yield event.text("error.message")

    def _words(self, envelope: Document) -> str:
        return envelope.text("final") or "\n".join(each.text("text") for each in envelope.each("payloads"))


class Opencode(Format):
    _FAILED_CALL = re.compile(
        r'^timestamp=(?P<time>\S{1,40}) level=ERROR [^"\n]{0,200}"stream error" [^"\n]{0,500}\bsmall=false '
        r'[^"\n]{0,200}"(?P<error>.{0,1000})',
        re.MULTILINE,
    )

    def owns(self, event: Document) -> bool:
        return event.has_any("sessionID") and event.has_any("type")

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        last = events[-1] if events else Document(None)
        is_error = last.at("type") == "error"
        retried = None if is_error else self._error_since(last, log)
        if not events and not retried:
            return None
        steps = of_type(events, "step_finish")
        words = [each.text("part.text") for each in of_type(events, "text")]
        kinds = ("input", "output", "reasoning", "cache.read", "cache.write")
        reply = Reply(
            text="\n".join(words),
            summary=words[-1] if words else "",
            denied=tuple(self._call(each) for each in events if self._was_denied(each)),
            session=last.session("sessionID"),
            tokens=token_count(step.number(f"part.tokens.{kind}") for step in steps for kind in kinds),
            cost_usd=total(step.number("part.cost") for step in steps),
        )
        if is_error:
            status = last.number("error.data.statusCode")
            return replace(reply, is_final=True, failure=self._error(last), http_status=status)
        reason = last.at("part.reason") if last.at("type") == "step_finish" else None
        if reason == "stop":
            return replace(reply, is_final=True)
        if reason == "length":
            return replace(reply, is_final=True, cut=OUT_OF_OUTPUT)
        return replace(reply, failure=retried, is_retrying=bool(retried))

    def tell(self, event: Document) -> Iterator[str]:
        if event.at("type") == "text":
            yield event.text("part.text")
        elif event.at("type") == "tool_use":
            yield _using(self._call(event))
        elif event.at("type") == "error":
            yield self._error(event)

    def _error_since(self, event: Document, log: str) -> str | None:
        """At a usage limit it sleeps for as long as it is told, even days. Only its log shows that."""
        milliseconds = event.at("timestamp")
        if not isinstance(milliseconds, int | float):
            milliseconds = 0
        for found in reversed(list(self._FAILED_CALL.finditer(log))):
            with contextlib.suppress(ValueError, OverflowError, OSError):
                if datetime.fromisoformat(found["time"]).timestamp() * 1000 >= milliseconds:
                    return found["error"].rstrip('"\r') or "an error"
        return None

    def _was_denied(self, event: Document) -> bool:
        error = event.text("part.state.error")
        return "rejected permission" in error or "rule which prevents you" in error

    def _call(self, event: Document) -> str:
        return _call(event.text("part.tool"), event.at("part.state.input"))

    def _error(self, event: Document) -> str:
        return event.text("error.data.message") or event.text("error.name") or "an error"


class Acp(Format):
    """What `acp_client` prints."""

    _CUTS = (("max_tokens", OUT_OF_OUTPUT), ("max_turn_requests", _OUT_OF_TURNS))
    _NOT_LOGGED_IN = -32000

    def owns(self, event: Document) -> bool:
        return event.text("type").startswith("acp.")

    def read(self, events: Sequence[Document], log: str) -> Reply | None:
        if not events:
            return None
        words = [each.text("text") for each in of_type(events, "acp.message")]
        sessions = of_type(events, "acp.session")
        usage = next(reversed(of_type(events, "acp.usage")), Document(None))
        reply = Reply(
            text="\n".join(words),
            summary=words[-1] if words else "",
            denied=tuple(each.text("title") for each in of_type(events, "acp.denied")),
            session=sessions[-1].session("session") if sessions else None,
            tokens=token_count([usage.number("tokens") or usage.number("turn_tokens")]),
            cost_usd=usage.number("cost_usd"),
            cumulative=("tokens", "cost_usd") if usage.number("tokens") else ("cost_usd",),
        )
        ends = of_type(events, "acp.stop", "acp.error")
        # Only we cancel a turn, and how its process ended says why.
        if not ends or ends[-1].at("reason") == "cancelled":
            return reply
        last, reply = ends[-1], replace(reply, is_final=True)
        if last.at("type") == "acp.error":
            status = 401 if last.at("code") == self._NOT_LOGGED_IN else None
            return replace(reply, failure=last.text("message") or "an error", http_status=status)
        if last.at("reason") == "end_turn":
            return reply
        if last.at("reason") == "refusal":
            return replace(reply, failure="it refused to go on")
        return replace(reply, cut=dict(self._CUTS).get(last.text("reason"), _STOPPED))

    def tell(self, event: Document) -> Iterator[str]:
        yield event.text("text") or event.text("message")
        if event.at("type") == "acp.denied":
            yield _using(f"denied: {event.text('title')}")
        if event.at("type") == "acp.tool":
            yield _using(event.text("title"))


_FORMATS: tuple[Format, ...] = (Acp(), Claude(), Codex(), OpenClaw(), Opencode())


def read_reply(output: str, log: str = "") -> Reply:
    """`log` is the end of its standard error, with or without its standard output."""
    printed = documents(output)
    for each in _FORMATS:
        if reply := each.read(list(filter(each.owns, printed)), log):
            return reply
    return Reply()


class Narrator:
    """Turns one task's output into lines for a person. What is in no agent's format stays as it is."""

    def __init__(self) -> None:
        self._last = ""

    def tell(self, output: Sequence[str]) -> Iterator[str]:
        for lines, found in pieces(output):
            owned = [(owner, event) for event in found if (owner := _owner(event))]
            if not owned:
                yield from lines
            for owner, event in owned:
                for text in filter(None, owner.tell(event)):
                    # A result repeats the last message.
                    if text != self._last or event.at("type") != "result":
                        yield from text.splitlines()
                    self._last = text


def _owner(event: Document) -> Format | None:
    return next((each for each in _FORMATS if each.owns(event)), None)


def _call(tool: str, arguments: object) -> str:
    """A command's line, or else the tool with what it acts on."""
    given = Document(arguments)
    subjects = (given.text(name) for name in ("file_path", "filePath", "path", "url", "pattern"))
    return given.text("command") or f"{tool} {next(filter(None, subjects), '')}".strip() or "a tool"


def _using(what: str) -> str:
    return f"> {shorten(' '.join(what.split()), 200)}" if what else ""
