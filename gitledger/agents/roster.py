"""Who takes a turn: the agents of one process, which of them are unavailable, and what they have used."""

import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gitledger.agents.budget import Budget
from gitledger.agents.formats import OUT_OF_BUDGET, read_reply
from gitledger.agents.presets import Launch, agent_of, has_own_budget, launched
from gitledger.agents.replies import Reply
from gitledger.agents.turns import End, Turn, TurnFailed
from gitledger.errors import InputError, Refused
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Exit, Program
from gitledger.sandbox.log import KEPT_BYTES
from gitledger.sandbox.silence import Allowance
from gitledger.system.backoff import Backoff
from gitledger.text import duration

UNAVAILABLE = "service_unavailable"
"""The code of a run whose agent or reviewer could not work. It is no failure of the task's."""

_AFTER_THE_RESULT = 30
_AFTER_A_FAILED_CALL = 120
"""The seconds of silence that an agent is allowed then. A passing rate limit lasts a minute."""

Team = Sequence[Program]
"""An agent and its stand-ins, in the order in which they are tried."""


@dataclass
class _Outage:
    pauses: Backoff
    turn: Turn
    until: float = 0


class Roster:
    def __init__(self) -> None:
        self.budget = Budget()
        self._outages: dict[Program, _Outage] = {}
        self._lock = threading.Lock()

    def available(self, team: Team) -> list[Program]:
        return [each for each in team if self.wait_for([each]) == 0]

    def wait_for(self, team: Team) -> float:
        """The seconds until one of them is worth trying."""
        outages = [self._outages.get(each) for each in team]
        if not all(outages):
            return 0
        return max(0, min(each.until for each in outages if each) - time.time())

    def can_serve(self, team: Team, *, is_probing: bool) -> bool:
        """After an outage one run finds out whether it is over, and the other jobs wait for that."""
        if is_probing:
            return any(each not in self._outages for each in team)
        return bool(self.available(team))

    def note_outage(self, turn: Turn) -> None:
        """It rests until the time that it states. Otherwise the wait doubles with each try that fails.

        Jobs that fail together count as one try.
        """
        with self._lock:
            outage = self._outages.setdefault(turn.program, _Outage(Backoff(2, 900), turn))
            outage.turn = turn
            now = time.time()
            if now >= outage.until:
                outage.until = now + outage.pauses.next_pause()
            outage.until = max(outage.until, turn.reset_time(now) or 0)

    def refusal(self, team: Team) -> Refused:
        """Why none of them works. An agent whose trouble passes by itself needs no person, so it is named first."""
        turns = [outage.turn for each in team if (outage := self._outages.get(each))]
        if not turns:
            return Refused(UNAVAILABLE, f"no {team[0].role} was available", details={"retry_after": 0})
        turn = min(turns, key=lambda each: each.end.is_the_machines)
        return TurnFailed("cannot_start" if turn.end is End.CANNOT_START else UNAVAILABLE, turn, self.wait_for(team))

    def note_service(self, program: Program) -> None:
        self._outages.pop(program, None)


class Conversation:
    """One run's turns. It falls back to stand-ins, and resumes an agent's session.

    `record` gets each turn with its own figures, even one that was stopped, and `say` gets news for the user.
    """

    def __init__(
        self,
        roster: Roster,
        sandbox: Sandbox,
        checks: Sequence[Program],
        silence: int,
        record: Callable[[Turn], None],
        say: Callable[[str], None],
    ) -> None:
        self._roster = roster
        self._sandbox = sandbox
        self._checks = [each.words for each in checks]
        self._silence = silence or math.inf
        self._record = record
        self._say = say
        self._sessions: dict[Program, Reply] = {}

    def turn(self, team: Team, start: Callable[[Program], Exit]) -> Turn:
        """The turn of the first that can work. Raises `TurnFailed` if none can, and `Refused` with no budget left."""
        for program in self._roster.available(team):
            turn = self._take_within_budget(program, start)
            if turn.end is End.CUT_SHORT and (spent := self._roster.budget.spent()):
                raise spent
            if not (turn.end.is_the_machines or turn.end.is_the_services):
                self._roster.note_service(program)
                return turn
            self._roster.note_outage(turn)
            words = f" ({turn.last_words})" if turn.last_words else ""
            self._say(f"{turn.cause}{words}; it rests for {duration(self._roster.wait_for([program]))}")
            if turn.end is End.NOT_LOGGED_IN and self._sandbox.walls.is_on:
                self._say("note: the sandbox hides a login in a keychain or a database, so give the agent a key")
        raise self._roster.refusal(team)

    def _take_within_budget(self, program: Program, start: Callable[[Program], Exit]) -> Turn:
        """One that was stopped at its share goes on with another, in the same round."""
        if program.role != "agent" and not agent_of(program):
            return self._take(program, start, None)
        while True:
            with self._roster.budget.share(self._sandbox.must_go_on) as share:
                turn = self._take(program, start, share)
            was_limited_by_us = share and program.preset and not has_own_budget(program.arguments)
            if not (was_limited_by_us and turn.reply.cut == OUT_OF_BUDGET and turn.reply.cost_usd):
                return turn

    def _take(self, program: Program, start: Callable[[Program], Exit], share: float | None) -> Turn:
        earlier = self._sessions.pop(program, Reply())
        ended = Exit(-signal.SIGTERM, "")
        try:
            with self._sandbox.turn(partial(self._allowance, program)):
                ended = start(self._launched(program, earlier.session, share))
        except InputError as error:
            if error.code != "cannot_start":
                raise
            ended = Exit(127, error.message)
        finally:
            reply = read_reply(self._sandbox.answer(), ended.output)
            turn = Turn(program, ended, reply.since(earlier))
            self._roster.budget.count(turn)
            self._record(turn)
        if earlier.session and turn.end is End.CANNOT_START:
            return self._take(program, start, share)  # It could not resume the session.
        if program.role == "agent" and program.preset and reply.session:
            self._sessions[program] = reply
        return turn

    def _allowance(self, program: Program) -> Allowance:
        log = self._sandbox.log.end().decode("utf-8", "replace")
        reply = read_reply(self._sandbox.answer(KEPT_BYTES), log)
        seconds = self._silence
        if reply.is_final:
            seconds = min(seconds, _AFTER_THE_RESULT)
        elif reply.is_retrying:
            seconds = min(seconds, _AFTER_A_FAILED_CALL)
        return Allowance(seconds, has_helpers=bool(program.preset) or reply.text is not None)

    def _launched(self, program: Program, session: str | None, share: float | None) -> Program:
        agent, is_confined = agent_of(program), self._sandbox.walls.is_on
        is_first = program.role == "agent" and session is None
        if agent and program.preset and is_first and not is_confined and (lack := agent.shortfall()):
            self._say(f"note: {lack}")
        launch = Launch(
            reviews=program.role == "reviewer",
            arguments=program.arguments,
            session=session,
            timeout=self._sandbox.timeout,
            checks=self._checks,
            budget_usd=share,
        )
        return launched(program, launch, is_confined=is_confined)
