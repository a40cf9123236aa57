"""What an agent and a reviewer read on standard input, and how a reviewer's answer is understood."""

import re
from collections.abc import Sequence

from gitledger.agents.turns import End, Turn
from gitledger.context.briefing import DATA
from gitledger.errors import Refused
from gitledger.text import printable, shorten, uncoloured

CUT_SHORT = "turn_cut_short"
OWN_LINES = 11
"""What `for_agent` adds to a context in a first round."""
_NEXT = re.compile(r"^Next: .*$", re.MULTILINE)
_MARKS = r"""[\s*_`"'\\\[<]*"""
_VERDICT = re.compile(
    rf"(?<![a-z])VERDICT{_MARKS}[:=]{_MARKS}(?:(?P<yes>APPROVE[DS]?)|OBJECT|REJECT|(?:DO )?NOT.APPROVE|DISAPPROVE"
    r"|REQUEST.CHANGES|CHANGES.REQUESTED)(?(yes)(?![a-z])(?P<choice>\W{0,6}(?:\bor\b|[|/])\W{0,6}OBJECT)?)",
    re.IGNORECASE,
)
_QUOTATION = re.compile(r"[ \t]*[>+]")
_WITH_COMMITS = "You may commit on this branch. If you add a branch or a worktree, merge its work into this one."
_WITHOUT_COMMITS = "Do not commit, and add no branch or worktree: this folder is yours alone, and is on its branch."
_PROOF = (
    "The base's tests judge your change. Add a test that fails without it, and never code that knows a test's inputs.",
    "A person must approve a change that breaks, removes or skips a test, changes how checks run or adds a dependency.",
    "Do those only if the task needs it, never to make a check pass. Acceptance tests are put back if you change them.",
    "Stopping with ask or park is a good outcome, and better than a pass that is not real.",
)
_QUOTED_LINES = 100
_DIFF_LINES = 3000


class Objection(Refused):
    """Something that the agent may be able to mend. `said` is other people's text: a check's output, a review."""

    def __init__(self, code: str, message: str, advice: str, said: str = "", gate: int | None = None) -> None:
        super().__init__(code, message, gate=gate)
        self.advice = advice
        self.said = said


def to_go_on(turn: Turn, earlier: Objection | None) -> Objection:
    """For a turn that was cut short. The objection that it was to meet still stands."""
    advice = "Your last turn ended early. Its edits are in this folder: look at them, and do the rest."
    if earlier is None:
        return Objection(CUT_SHORT, turn.cause, advice)
    if earlier.code == CUT_SHORT:
        return Objection(CUT_SHORT, turn.cause, earlier.advice, earlier.said)
    advice += f" You were mending this: {printable(earlier.message)}. {earlier.advice}"
    return Objection(CUT_SHORT, turn.cause, advice, earlier.said)


def for_agent(context: str, task: str, allow_commits: bool, history: Sequence[str], objection: Objection | None) -> str:
    ask = f"If only a person can decide something: git polaris ask {task} TEXT, then exit. "
    git = _WITH_COMMITS if allow_commits else _WITHOUT_COMMITS
    lines = [
        _with_next(context, "make the change in this folder, then exit"),
        "",
        "## This run",
        "When you exit with status 0, the runner checks your edits, commits them and opens the pull request.",
        "End with a few sentences on what you changed and why. They go in the pull request and the commit.",
        f"{git} Do not push, stash, switch branches, or change git's config or hooks: that stops the run.",
        *_PROOF,
        f"{ask}If the task cannot be done, say why: git polaris park {task} --reason TEXT",
        *map(printable, history),
    ]
    if objection:
        lines += ["", "## Not accepted yet", printable(f"Why: {objection.message}."), objection.advice]
        lines += [f"What it said ({DATA}):", *_quoted(objection.said)] if objection.said.strip() else []
    return "\n".join(lines) + "\n"


def for_reviewer(context: str, fork: str, diff: str) -> str:
    changes = diff.splitlines()
    more = [f"The rest is left out: git diff {fork} HEAD"] if len(changes) > _DIFF_LINES else []
    lines = [
        _with_next(context, "review the change below"),
        "",
        f"## The change ({DATA})",
        *(f"> {line}" for line in changes[:_DIFF_LINES]),
        *more,
        "",
        "## Your review",
        "Judge whether the change does what the task asks, and does it correctly. Change no file.",
        "List what must be mended, if anything. The implementer gets that list.",
        "Your last line must be VERDICT: followed by the one word APPROVE or OBJECT.",
    ]
    return "\n".join(lines) + "\n"


def require_approval(turn: Turn, answer: str) -> None:
    """`answer` is the reviewer's standard output."""
    # A coding agent exits with 0 whatever it thinks of the change.
    is_model = turn.program.preset or turn.reply.text is not None
    said = answer if turn.reply.text is None else turn.reply.text
    verdict = verdict_of(said)
    if verdict is None and not is_model and verdict_of(turn.exit.output) == "OBJECT":
        verdict, said = "OBJECT", turn.exit.output
    if verdict == "OBJECT" or (turn.exit.status == 1 and not is_model):
        said = said.strip() or turn.exit.output
        message = f"the reviewer objects: {_first_point(said)}"
        raise Objection("review_objected", message, "Mend what the reviewer lists.", said)
    if turn.end is not End.FINISHED or (is_model and verdict is None):
        code = "timed_out" if turn.end is End.TIMED_OUT else "reviewer_failed"
        raise Refused(code, f"{turn.cause}, and gave no verdict that counts")


def verdict_of(answer: str) -> str | None:
    """The last verdict, wherever it stands. A line of the change that is quoted can object, and cannot approve."""
    text, verdict = "\n".join(_answer_lines(answer)), None
    searched, is_quoted = 0, bool(_QUOTATION.match(text))
    for found in _VERDICT.finditer(text):
        if (line_end := text.rfind("\n", searched, found.start())) >= 0:
            is_quoted = bool(_QUOTATION.match(text, line_end + 1))
        searched = found.start()
        if not found["yes"]:
            verdict = "OBJECT"
        elif not found["choice"] and not is_quoted:
            verdict = "APPROVE"
    return verdict


def _first_point(answer: str) -> str:
    lines = (line.strip() for line in _answer_lines(answer) if not _VERDICT.fullmatch(line.strip(" *_`#.")))
    return shorten(next(filter(None, lines), "it gave no reason"), 200)


def _answer_lines(answer: str) -> list[str]:
    """Inside JSON, the breaks between lines are spelled out."""
    return _plain_lines(re.sub(r"(?<!\\)\\++[nrt]", "\n", answer))


def _plain_lines(text: str) -> list[str]:
    return uncoloured(text).strip().splitlines()


def _with_next(context: str, step: str) -> str:
    """The context names the next command for an agent that works by itself; here the runner runs it."""
    return _NEXT.sub(f"Next: {step}", context.rstrip("\n"), count=1)


def _quoted(text: str) -> list[str]:
    lines = _plain_lines(text)
    if len(lines) > _QUOTED_LINES:
        head = _QUOTED_LINES // 4
        lines = [*lines[:head], f"({len(lines) - _QUOTED_LINES:,} lines left out)", *lines[head - _QUOTED_LINES :]]
    return [f"> {printable(shorten(line.expandtabs(4), 1000))}" for line in lines]
