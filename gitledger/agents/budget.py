"""What one worker's agents and reviewers may use, and what they have reported."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gitledger.agents.presets import agent_of
from gitledger.agents.turns import End, Turn
from gitledger.errors import InputError, Refused
from gitledger.sandbox.commands import Program

SPENT = "budget_spent"
NOT_COUNTED = "budget_not_counted"
_CENT = 0.01


class Budget:
    """`None` is no limit. `jobs` is how many turns can run at once."""

    def __init__(self, usd: float | None = None, tokens: int | None = None, jobs: int = 1) -> None:
        if usd is not None and not usd > 0:
            raise InputError("bad_budget", "a budget is a number of dollars above 0", "give --budget-usd 20, or none")
        if tokens is not None and not tokens > 0:
            hint = "give --budget-tokens 5000000, or none"
            raise InputError("bad_budget", "a budget is a number of tokens above 0", hint)
        self._usd, self._tokens = usd, tokens
        self._spent_usd = 0.0
        self._spent_tokens = 0
        self._dearest_usd = 0.0
        self._dearest_tokens = 0
        self._uncounted: Turn | None = None
        self._jobs = jobs
        self._shares: list[float | None] = []
        """One for each turn that is running."""
        self._lock = threading.Condition()

    @contextmanager
    def share(self, must_go_on: Callable[[], None]) -> Iterator[float | None]:
        """Around a turn: the dollars that it may spend, which no other turn gets. Raises `Refused` with none left."""
        while True:
            with self._lock:
                if spent := self.spent():
                    raise spent
                if not self._shares or self._has_room():
                    share = self._next_share()
                    self._shares.append(share)
                    break
                self._lock.wait(0.5)
            must_go_on()
        try:
            yield share
        finally:
            with self._lock:
                self._shares.remove(share)
                self._lock.notify_all()

    def _has_room(self) -> bool:
        """For one more turn. Most agents cannot be stopped at a share, so each is taken to cost as much as any has."""
        turns = len(self._shares) + 1
        if self._tokens is not None and self._spent_tokens + turns * self._dearest_tokens > self._tokens:
            return False
        if self._usd is None:
            return True
        return self._free_usd() >= _CENT and self._spent_usd + turns * self._dearest_usd <= self._usd

    def _next_share(self) -> float | None:
        free = self._free_usd()
        if math.isinf(free):
            return None
        even = free / max(1, self._jobs - len(self._shares))
        return min(free, max(even, self._dearest_usd, _CENT))

    def _free_usd(self) -> float:
        return (self._usd or math.inf) - self._spent_usd - sum(filter(None, self._shares))

    def require_to_limit(self, programs: Iterable[Program]) -> None:
        """Before any work. Of a program that we do not know, only its first turn can tell."""
        if self._usd is None or self._tokens is not None:
            return
        for program in programs:
            agent = agent_of(program)
            if agent and not agent.reports_cost:
                raise InputError(NOT_COUNTED, *self._blindness(program, has_tokens=True))

    def count(self, turn: Turn) -> None:
        reply = turn.reply
        with self._lock:
            self._spent_usd = round(self._spent_usd + (reply.cost_usd or 0), 6)
            self._spent_tokens += reply.tokens or 0
            self._dearest_usd = max(self._dearest_usd, reply.cost_usd or 0)
            self._dearest_tokens = max(self._dearest_tokens, reply.tokens or 0)
        pairs = [(self._usd, reply.cost_usd), (self._tokens, reply.tokens)]
        reported = [figure for limit, figure in pairs if limit is not None]
        is_uncounted = bool(reported) and all(figure is None for figure in reported)
        # A reviewer in no agent's format may be a linter, which costs nothing.
        may_cost = turn.program.role == "agent" or reply.text is not None
        if is_uncounted and may_cost and turn.end is End.FINISHED:
            self._uncounted = turn

    def spent(self) -> Refused | None:
        """Why no turn may start."""
        hint = "git polaris report, then start a worker again"
        if self._usd is not None and self._spent_usd >= self._usd:
            return Refused(SPENT, f"${self._spent_usd:,.2f} of the budget of ${self._usd:,.2f} is spent", hint)
        if self._tokens is not None and self._spent_tokens >= self._tokens:
            return Refused(SPENT, f"{self._spent_tokens:,} of the budget of {self._tokens:,} tokens are spent", hint)
        return None

    def refusal(self) -> Refused | None:
        """Why no more tasks may be taken."""
        if turn := self._uncounted:
            return Refused(NOT_COUNTED, *self._blindness(turn.program, has_tokens=turn.reply.tokens is not None))
        return self.spent()

    def _blindness(self, program: Program, *, has_tokens: bool) -> tuple[str, str]:
        who = f"the {program.role} {program.name}"
        hint = "add --budget-tokens N" if has_tokens else "use a preset, or leave out the budget"
        if self._tokens is None:
            return f"{who} reports no cost, so --budget-usd cannot limit it", hint
        return f"{who} reports no tokens, so --budget-tokens cannot limit it", hint
