"""How a turn ended. It is decided here, once, from what the agent printed and how its process ended."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

from gitledger.agents import resets
from gitledger.agents.formats import BROKE_OFF, OUT_OF_OUTPUT
from gitledger.agents.replies import Reply
from gitledger.errors import Refused
from gitledger.sandbox.commands import Exit, Program
from gitledger.text import one_line, printable, redact

T = TypeVar("T")
TRY_LATER = 75
"""The exit status by which any agent or reviewer says that its service is unavailable."""
_NOT_RUN = (126, 127)
"""The statuses by which a shell, `env` or the dynamic loader says that it could not start a program."""
_LAST_LINES = 5
_LONGEST_LIMIT = 32 * 86400


class End(StrEnum):
    FINISHED = "finished"
    CUT_SHORT = "cut_short"
    """By a limit on turns, output or budget, or by a stream that broke off. The agent can go on."""
    HUNG = "hung"
    """We stopped it for its silence. It can go on."""
    TIMED_OUT = "timed_out"
    FAILED = "failed"
    CANNOT_START = "cannot_start"
    NOT_LOGGED_IN = "not_logged_in"
    LIMITED = "limited"
    UNAVAILABLE = "unavailable"

    @property
    def can_go_on(self) -> bool:
        return self in (End.CUT_SHORT, End.HUNG)

    @property
    def is_the_machines(self) -> bool:
        """Any task would meet it here, until a person mends this machine."""
        return self in (End.CANNOT_START, End.NOT_LOGGED_IN)

    @property
    def is_the_services(self) -> bool:
        """It passes by itself."""
        return self in (End.LIMITED, End.UNAVAILABLE)


_OUTAGES = {
    End.NOT_LOGGED_IN: "it is not logged in",
    End.LIMITED: "it has reached a usage limit",
    End.UNAVAILABLE: "its service is unavailable",
}
_BY_STATUS = {
    401: End.NOT_LOGGED_IN,
    402: End.LIMITED,
    403: End.NOT_LOGGED_IN,
    408: End.UNAVAILABLE,
    429: End.LIMITED,
}
# Where an agent gives no status, its words are all that we have.
_BY_WORDS = {
    End.NOT_LOGGED_IN: r"\b40[13]\b|unauthori[sz]ed|authenticat|api.key|/login|(log|logged|sign) ?in\b"
    r"|token.{0,20}(expired|revoked)",
    End.LIMITED: r"\b(402|429)\b|(usage|rate|session|weekly|hour|spend\w*).(limit|cap)|hit your.{0,20} limit"
    r"|too many requests|quota|credit balance|out of credits|billing",
    End.UNAVAILABLE: r"\b(50[0234]|529)\b|overloaded|high demand|at capacity|unavailable|stream disconnected"
    r"|error sending|(unable to|cannot) connect|connection (error|refused|reset|failed)|request timed out|ECONN"
    r"|ENOTFOUND",
}
_CUTS_BY_WORDS = {
    OUT_OF_OUTPUT: r"max_output_tokens|output token maximum|OutputLength",
    BROKE_OFF: r"stream closed before|incomplete response|mid-response|idle timeout",
}


class Turn(NamedTuple):
    program: Program
    exit: Exit
    reply: Reply

    @property
    def end(self) -> End:
        """A program that we do not know has only its status. An agent that we know must say that it is done."""
        reply, status, stopped = self.reply, self.exit.status, self.exit.stopped
        if self._cut:
            return End.CUT_SHORT
        if outage := _outage(reply.http_status, self._complaint):
            return outage
        if reply.is_retrying or status == TRY_LATER:
            return End.UNAVAILABLE
        if stopped and not reply.is_final:
            return End.HUNG if stopped.reason == "silence" else End.TIMED_OUT
        if reply.is_final:
            return End.FAILED if reply.failure or (status and not stopped) else End.FINISHED
        if reply.text is not None:
            return End.FAILED if reply.failure else End.CUT_SHORT
        if status in _NOT_RUN or (status > 0 and self.program.preset):
            return End.CANNOT_START
        if status:
            return End.FAILED
        return End.CUT_SHORT if self.program.preset else End.FINISHED

    @property
    def cause(self) -> str:
        """How it ended, as a sentence for the ledger. It has none of a service's words, which can name an account."""
        end, role = self.end, self.program.role
        if end in _OUTAGES:
            return f"the {role} {self.program.name} cannot work: {_OUTAGES[end]}"
        if end is End.CANNOT_START:
            return f"the {role} {self.program.name} cannot start: it {self.exit}"
        if end is End.CUT_SHORT and not self._cut and self.exit.status:
            return f"the {role} did not finish: it {self.exit}"
        if end is End.CUT_SHORT:
            return f"the {role} did not finish: {self._cut or BROKE_OFF}"
        if end is End.FINISHED:
            return f"the {role} finished"
        if self.reply.failure and end is End.FAILED:
            return f"the {role} reported an error"
        return f"the {role} {self.exit}"

    def reset_time(self, now: float) -> float | None:
        """When the usage limit that it has met ends, if it says so."""
        if self.end is not End.LIMITED:
            return None
        stated = self.reply.resets_at or resets.time_in(self._complaint, now)
        return stated if stated and now < stated < now + _LONGEST_LIMIT else None

    @property
    def denied(self) -> tuple[str, ...]:
        """The commands and tools that the agent's own permissions refused it. They are safe to show and store."""
        return tuple(dict.fromkeys(one_line(redact(each), 120) for each in self.reply.denied))

    @property
    def last_words(self) -> str:
        """Its error, else its final message, else the end of its output: one line that is safe to show."""
        said = self.reply.failure or self.reply.summary
        if not said and self.reply.text is None:
            said = "\n".join(self.exit.output.strip().splitlines()[-_LAST_LINES:])
        line = printable(" ".join(redact(said).split()))
        return line if len(line) <= 500 else "…" + line[-499:]

    @property
    def _cut(self) -> str | None:
        reply = self.reply
        if reply.cut or not reply.failure or reply.http_status:
            return reply.cut
        return _first_match(_CUTS_BY_WORDS, reply.failure)

    @property
    def _complaint(self) -> str:
        """The last line of a program that we do not know says nothing, unless it exits with `TRY_LATER`."""
        if self.reply.failure:
            return self.reply.failure
        is_known = self.program.preset or self.exit.status == TRY_LATER
        if is_known and self.exit.status > 0 and not self.exit.stopped and self.reply.text is None:
            return self.exit.output.strip().rpartition("\n")[2]
        return ""


class TurnFailed(Refused):
    """A turn's end that stops the run."""

    def __init__(self, code: str, turn: Turn, retry_after: float | None = None) -> None:
        super().__init__(code, turn.cause, details={"end": turn.end.value})
        if retry_after is not None:
            self.details["retry_after"] = retry_after
        self.turn = turn


def _outage(http_status: float | None, said: str) -> End | None:
    if not said:
        return None
    if http_status and http_status >= 500:
        return End.UNAVAILABLE
    if http_status in _BY_STATUS:
        return _BY_STATUS[int(http_status or 0)]
    return _first_match(_BY_WORDS, said)


def _first_match(patterns: Mapping[T, str], said: str) -> T | None:
    said = " ".join(said.split())[:300]
    return next((meaning for meaning, words in patterns.items() if re.search(words, said, re.IGNORECASE)), None)
