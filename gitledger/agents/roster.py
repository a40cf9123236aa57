"""Who takes a turn: the agents of one process, which of them are unavailable, and what they have used."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitledger.agents import replies
from gitledger.agents.presets import PRESETS, Launch, read_reply
from gitledger.agents.replies import Reply
from gitledger.errors import Refused
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Exit, Program
from gitledger.system.backoff import Backoff
from gitledger.text import duration

UNAVAILABLE = "service_unavailable"
"""The code of a run whose agent or reviewer could not work. It is no failure of the task's."""

Team = Sequence[Program]
"""An agent and its stand-ins, in the order in which they are tried."""


@dataclass
class _Outage:
    pauses: Backoff
    until: float = 0


class Roster:
    def __init__(self) -> None:
        self._outages: dict[Program, _Outage] = {}
        self._lock = threading.Lock()
        self.spent_usd = 0.0

    def available(self, team: Team) -> list[Program]:
        return [each for each in team if self.wait_for([each]) == 0]

    def wait_for(self, team: Team) -> float:
        """The seconds until one of them is worth trying."""
        outages = [self._outages.get(each) for each in team]
        if not all(outages):
            return 0
        return max(0, min(each.until for each in outages if each) - time.monotonic())

    def can_serve(self, team: Team, *, is_probing: bool) -> bool:
        """After an outage one run finds out whether it is over, and the other jobs wait for that."""
        if is_probing:
            return any(each not in self._outages for each in team)
        return bool(self.available(team))

    def note_outage(self, program: Program) -> None:
        """The wait doubles with each try that fails. Jobs that fail together count as one try."""
        with self._lock:
            outage = self._outages.setdefault(program, _Outage(Backoff(2, 900)))
            if time.monotonic() >= outage.until:
                outage.until = time.monotonic() + outage.pauses.next_pause()

    def note_service(self, program: Program) -> None:
        self._outages.pop(program, None)

    def spend(self, usd: float) -> None:
        with self._lock:
            self.spent_usd = round(self.spent_usd + usd, 6)


class Turn(NamedTuple):
    program: Program
    exit: Exit
    reply: Reply


class Conversation:
    """One run's turns. It falls back to stand-ins, and resumes an agent's session.

    `used` gets each turn's figures, even if the turn was stopped, and `say` gets news for the user.
    """

    def __init__(
        self,
        roster: Roster,
        sandbox: Sandbox,
        checks: Sequence[Program],
        used: Callable[[Reply], None],
        say: Callable[[str], None],
    ) -> None:
        self._roster = roster
        self._sandbox = sandbox
        self._checks = [each.words for each in checks]
        self._used = used
        self._say = say
        self._sessions: dict[Program, Reply] = {}

    def turn(self, team: Team, start: Callable[[Program], Exit]) -> Turn:
        """The turn of the first whose service works. Raises `Refused` if none does."""
        why = f"no {team[0].role} is available"
        for program in self._roster.available(team):
            turn = self._take(program, start)
            outage = _outage_in(turn)
            if outage is None:
                self._roster.note_service(program)
                return turn
            self._roster.note_outage(program)
            why = f"the {program.role} {program.name} cannot work: {outage.cause}"
            # The service's words stay out of the ledger: they can name an account or a key.
            words = f" ({outage.words})" if outage.words else ""
            self._say(f"{why}{words}; it rests for {duration(self._roster.wait_for([program]))}")
            if outage.is_about_the_login and self._sandbox.walls.is_on:
                self._say("note: the sandbox hides a login in a keychain or a database, so give the agent a key")
        raise Refused(UNAVAILABLE, why, details={"retry_after": self._roster.wait_for(team)})

    def _take(self, program: Program, start: Callable[[Program], Exit]) -> Turn:
        earlier = self._sessions.pop(program, Reply())
        self._sandbox.forget_answer()
        try:
            ended = start(self._launched(program, earlier.session))
        finally:
            reply = read_reply(self._sandbox.answer())
            used = reply.since(earlier)
            self._roster.spend(used.cost_usd or 0)
            self._used(used)
        if earlier.session and ended.status > 0 and reply.text is None and ended.status != replies.TRY_LATER:
            return self._take(program, start)  # It could not resume the session.
        if program.role == "agent" and program.preset and reply.session:
            self._sessions[program] = reply
        return Turn(program, ended, reply)

    def _launched(self, program: Program, session: str | None) -> Program:
        if program.preset is None:
            return program
        agent = PRESETS[program.preset]
        is_first = program.role == "agent" and session is None
        if is_first and not self._sandbox.walls.is_on and (lack := agent.shortfall()):
            self._say(f"note: {lack}")
        launch = Launch(program.role == "reviewer", program.arguments, session, self._sandbox.timeout, self._checks)
        return program._replace(words=tuple(agent.command(launch)))


def _outage_in(turn: Turn) -> replies.Outage | None:
    """The last line of a program that we do not know says nothing, unless it exits with `TRY_LATER`."""
    last_line = ""
    if turn.program.preset or turn.exit.status == replies.TRY_LATER:
        last_line = turn.exit.output.strip().rpartition("\n")[2]
    return replies.outage(turn.exit.status, turn.reply, last_line)
