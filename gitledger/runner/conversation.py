"""One run's turns with its agents and reviewers: falling back, resuming sessions, and counting what they use."""

from collections.abc import Callable, Sequence

from gitledger.advice.summaries import total
from gitledger.errors import Refused
from gitledger.runner import replies
from gitledger.runner.commands import Program
from gitledger.runner.presets import PRESETS, Launch, shortfall
from gitledger.runner.replies import Reply
from gitledger.runner.roster import UNAVAILABLE
from gitledger.runner.steps import Steps
from gitledger.runner.turns import Exit
from gitledger.text import duration

Take = Callable[[Program], Exit]


class Conversation:
    def __init__(self, steps: Steps, last_reply: Callable[[], Reply]) -> None:
        self._last_reply = last_reply
        self._steps, self._run, self._pool = steps, steps.run, steps.pool
        self._sessions: dict[Program, Reply] = {}

    def turn(self, programs: Sequence[Program], take: Take) -> tuple[Program, Exit]:
        """The turn of the first whose service works. Raises `Refused` if none does."""
        roster, why = self._pool.roster, f"no {programs[0].role} is available"
        for program in roster.available(programs):
            ended = self._take(program, take)
            last_line = ended.output.strip().rpartition("\n")[2]
            is_telling = program.preset or ended.status == replies.TRY_LATER
            cause = replies.outage(ended.status, ended.reply, last_line if is_telling else "")
            if cause is None:
                roster.note_service(program)
                return program, ended
            roster.note_outage(program)
            why = f"the {program.role} {program.name} cannot work: {cause}"
            self._pool.watcher.event(self._steps.task, f"{why}; it rests for {duration(roster.wait_for([program]))}")
        # The cause stays out of the ledger: a service's words can name an account or a key.
        raise Refused(UNAVAILABLE, why.partition(" (")[0], details={"retry_after": roster.wait_for(programs)})

    def _take(self, program: Program, take: Take) -> Exit:
        earlier = self._sessions.pop(program, Reply())
        if program.role == "agent":
            self._run.program = program.name
        try:
            ended = take(self._launched(program, earlier.session))
        finally:
            # A turn that is stopped or refused has been paid for too.
            self._count(self._last_reply().since(earlier))
        reply = ended.reply
        if earlier.session and ended.status > 0 and reply.text is None and ended.status != replies.TRY_LATER:
            return self._take(program, take)  # It could not resume the session.
        if program.role == "agent" and program.preset and reply.session:
            self._sessions[program] = reply
        return ended

    def _count(self, used: Reply) -> None:
        self._run.tokens = total([self._run.tokens, used.tokens])
        self._run.cost_usd = total([self._run.cost_usd, used.cost_usd])
        self._pool.roster.spend(used.cost_usd or 0)
        self._pool.records.save(self._run)

    def _launched(self, program: Program, session: str | None) -> Program:
        if program.preset is None:
            return program
        if program.role == "agent" and session is None and (lack := shortfall(program.preset)):
            self._pool.watcher.event(self._steps.task, f"note: {lack}")
        settings = self._pool.settings
        checks = [each.words for each in settings.checks]
        launch = Launch(program.role == "reviewer", program.arguments, session, settings.timeout, checks)
        return program._replace(words=tuple(PRESETS[program.preset](launch)))
