"""Random walks through the states that a fleet can reach, and following a suggested command in one."""

import random
import re
import shlex

from gitledger import InputError, Refused
from gitledger.advice.waits import waits_for
from gitledger.format import events, fleet, risk
from gitledger.format.fleet import CheckBase
from gitledger.format.models import ClosingFact, Diff, Impact, MergeFact, PullFact, Stall
from gitledger.format.notes import Answer, Ask, NewNote, RecordStall, Rework
from tests.format.test_state_machine import any_command
from tests.support.memory import MemoryLedger

BLANK = re.compile(r"\b(NUMBER|TEXT|RISK|NAME|PATH)\b")
UNATTENDED = {"approve_at": "landing", "auto_lock": True, "locks_in_review": "free"}


def follow(ledger, command):
    """Do as the command says: as the holder where it is the holder's, and with a forge that agrees."""
    verb, *words = shlex.split(command)[2:]
    if verb == "status":
        assert ledger.task(*words)
    elif verb == "resume":
        assert ledger.submit(fleet.Resume(fleet.next_revision(ledger.state)), agent="person")
    elif verb == "land" and not words:
        assert ledger.submit(CheckBase("mended", "checks"))
    else:
        action, agent = _meant(ledger, verb, ledger.task(words[0]), words[1:])
        assert ledger.submit(action, words[0], agent), f"{command} changed nothing"


def _meant(ledger, verb, task, rest):
    agent, fence = (task.claim.agent, task.claim.fence) if task.claim else ("z", None)
    head = f"{task.id}-{ledger.state.counters.seq}"
    match verb:
        case "assign":
            return events.Assign(), "z"
        case "unpark":
            return events.Unpark(), agent
        case "edit":
            return events.Edit(depends_on=tuple(rest[1:])), agent
        case "impact":
            return events.RecordImpact(Impact("LOW", "auto"), task.files), agent
        case "approve" if rest[1:] == [risk.diff_digest(task)]:
            return events.ApproveDiff(rest[1]), "person"
        case "approve":
            return events.Approve(rest[1] if rest else risk.digest(task)), "person"
        case "branch":
            return events.Branch(rest[0], fence), agent
        case "pr":
            diff = _diff(head, "LOW") if risk.needs_diff(task, ledger.state) else None
            return events.OpenPull(PullFact(task.branch, "main", head, 1, diff=diff), fence), agent
        case "review":
            return events.Review(task.pr.head), "person"
        case "merge" if not rest:
            return events.Done(ClosingFact(True)), agent
        case "merge" | "land":
            return events.Merge(MergeFact(task.pr.head, (), "m", diff=task.diff), fence), agent
    raise LookupError(verb)


def _diff(head, level):
    return Diff(head, head, "fork", f"{head} {level}", Impact(level, "auto"))


def _steering(chance, ledger, task):
    """A note, a return, a question or a pause, which `any_command` leaves out."""
    revision, fence = fleet.next_revision(ledger.state), task.claim and task.claim.fence
    for_the_fleet = [fleet.Pause(revision, "why"), CheckBase("c", "checks", "it failed")]
    for_the_fleet += [fleet.Resume(revision), CheckBase("c", "checks")] * 3
    actions = [Ask("Which?", fence, chance.random() < 0.5), events.Edit(extra={"priority": chance.randrange(5)})]
    if task.question:
        actions = [Answer(task.question.seq, "That.")]
    elif task.pr and task.claim:
        head, note = task.pr.head, NewNote(chance.choice(["conflict", "checks"]), "a", "Mend it.")
        actions += [
            Rework(fence, head, head, "why", (note,), parks=chance.random() < 0.3),
            RecordStall(head, Stall(chance.choice(["not_merged", "checks_failed"]), "why", "node")),
        ] * 3
        if task.diff:
            actions += [events.RecordDiff(_diff(head, level), task.diff.change) for level in ("LOW", "HIGH", "UNKNOWN")]
    elif chance.random() < 0.7:
        return chance.choice(for_the_fleet), None, "person"
    elif task.dependants:
        actions = [events.Cancel("why", fence)]
    return chance.choice(actions), task.id, task.claim.agent if task.claim else "a"


def walk(seed, steps):
    """Yields one ledger again after each accepted command. The seed also chooses its policy."""
    chance = random.Random(seed)
    patterns = ("fix/{slug}", "fix/issue-{issue}-x") if seed % 2 else ("fix/issue-{issue}-{slug}",)
    policy = {"risk_floors": {"db/": "HIGH"}, "require_review": seed % 4 == 0, "branch_patterns": patterns}
    ledger = MemoryLedger(**policy, **(UNATTENDED if seed % 3 == 2 else {}))
    for _ in range(steps):
        ledger.now += chance.choice([1] * 100 + [450] * 4 + [10**6])
        tasks, kind = ledger.state.open_tasks(), chance.random()
        try:
            if tasks and kind < 0.25:
                ledger.submit(*_steering(chance, ledger, chance.choice(tasks)))
            elif tasks and kind > 0.7:
                step = waits_for(chance.choice(tasks), ledger.state, ledger.leases)
                if BLANK.search(step.command) or chance.random() < (0.7 if step.gate == 7 else 0):
                    continue
                follow(ledger, step.command)
            else:
                ledger.submit(*any_command(chance, ledger))
        except (Refused, InputError):
            continue
        yield ledger
