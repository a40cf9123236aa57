"""`doctor`: what stands between this clone and a working ledger, each finding with its fix."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, cast

from gitledger.agents.presets import version_of
from gitledger.api.queries import history_of
from gitledger.api.session import Session
from gitledger.checkout.store import Checkouts
from gitledger.errors import Failed, InputError, PolarisError
from gitledger.forge.interface import HostedForge
from gitledger.format import versions
from gitledger.format.policy import Policy
from gitledger.format.times import seconds_of
from gitledger.git.command import Cause, run_git
from gitledger.git.remote import Pushed, PushStatus, Update
from gitledger.git.repository import Repository
from gitledger.hooks.agents import AGENTS
from gitledger.hooks.installation import Installation
from gitledger.judge.checks import Caller, Judge
from gitledger.ledger import queue
from gitledger.ledger.identity import identify
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.sandbox import confine, walls
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Denial, Program
from gitledger.sandbox.log import Log
from gitledger.settings import Settings, load
from gitledger.system.filelock import is_held
from gitledger.text import argument, count, duration, redact, shorten
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets
from gitledger.tickets.ticket import Ticket

_MEND = "mend what the message names, then try again"
# The next step that these errors name is to run this very command.
_FIXES = {
    "git_failed": _MEND,
    "push_declined": _MEND,
    "remote_unreachable": "check the address (git remote -v) and the network; git fetch must work without a prompt",
}


@dataclass(frozen=True)
class Diagnosis:
    check: str
    status: Literal["ok", "warning", "problem", "unknown"]
    """`unknown` is a check that could not be made, which is never shown as passed."""
    message: str
    fix: str | None = None


def problem_from(check: str, error: PolarisError) -> Diagnosis:
    fix = _FIXES.get(error.code) or error.hint or _MEND
    return Diagnosis(check, "problem", error.message, fix)


# Checks that need no network: git itself, the clone's config, its tickets and its hooks.

_OLDEST_GIT = (2, 39)
_HOOK_FAULTS = {
    "missing": "is not installed, so this clone's work is first checked at gate 6",
    "outdated": "was edited, or comes from another version",
    "broken": "cannot run: a file or the program that it needs is gone, or is not executable",
}


def git_version() -> Iterator[Diagnosis]:
    said = run_git(["--version"], cwd=Path.cwd()).text.strip()
    found = re.search(r"(\d+)\.(\d+)", said)
    if found and (int(found[1]), int(found[2])) >= _OLDEST_GIT:
        yield Diagnosis("git", "ok", said)
    else:
        yield Diagnosis("git", "problem", f"{said} is too old", "install git 2.39 or newer")


def configuration(location: LedgerLocation) -> Iterator[Diagnosis]:
    repository, key = location.repository, f"remote.{location.remote_name}"
    who = identify(repository)
    yield Diagnosis("repository", "ok", f"{repository.root}, as {who.agent}@{who.node}")
    if repository.run("config", "--type=bool", f"{key}.mirror", check=False).text == "true":
        message = f"{key}.mirror makes every git push a mirror push, which deletes or rewinds the ledger"
        yield Diagnosis("repository", "problem", message, f"git config --unset {argument(key + '.mirror')}")
    for refspec in repository.config_values(f"{key}.fetch"):
        source, _, target = refspec.lstrip("+").partition(":")
        if source == target and fnmatchcase(location.ref, source):
            message = (
                f"{key}.fetch keeps a copy of {location.ref} here, with which a forced push could rewind the ledger"
            )
            fix = f"git config --fixed-value --unset {argument(key + '.fetch')} {argument(refspec)}"
            yield Diagnosis("repository", "warning", message, fix)


def open_tickets(location: LedgerLocation) -> Iterator[Diagnosis]:
    tickets = Tickets(location.home / "tickets")
    found = tickets.open()
    left = [ticket for ticket in found if not _is_in_use(tickets, ticket) and not tickets.reread(ticket).is_settled]
    left = [ticket for ticket in left if ticket.path.exists()]
    for ticket in left:
        if ticket.state == "UNKNOWN":
            fix = f"look at {ticket.path}; then git polaris recover --abandon {ticket.id} --reason TEXT"
            yield Diagnosis("tickets", "problem", f"ticket {ticket.id} cannot be read", fix)
        else:
            message = f"the outcome of {ticket.summary or 'a change'} is open (ticket {ticket.id}, {ticket.state})"
            yield Diagnosis(
                "tickets", "warning" if ticket.state == "ADMITTED" else "problem", message, "git polaris recover"
            )
    if not left:
        in_use = f"only those of running commands are open ({count(len(found), 'ticket')})"
        yield Diagnosis("tickets", "ok", in_use if found else "none is open")


def hooks(repository: Repository) -> Iterator[Diagnosis]:
    server = repository.work_tree is None
    found = Installation(repository, server=server).status().hooks
    faulty = [hook for hook in found if hook.state != "installed"]
    for hook in faulty:
        option = " --server" if server else ""
        option += f" --agent {hook.through}" if hook.through in AGENTS else ""
        fault = "is not installed" if server and hook.state == "missing" else _HOOK_FAULTS[hook.state]
        fix = f"git polaris hooks install{option}"
        yield Diagnosis("hooks", "problem" if hook.state == "broken" else "warning", f"{hook.name} {fault}", fix)
    if not faulty:
        yield Diagnosis("hooks", "ok", f"installed: {', '.join(hook.name for hook in found)}")


def _is_in_use(tickets: Tickets, ticket: Ticket) -> bool:
    return is_held(queue.presence(tickets, ticket.id)) or effects.is_being_changed(tickets, ticket)


# Checks of the arbiter: whether it answers, and whether it would take our pushes.

_CREDENTIALS = "make git push work here without a prompt: a credential helper, or a key in ssh-agent"


class Listing:
    """The arbiter's branches and ledger refs."""

    def __init__(self, location: LedgerLocation) -> None:
        self.location = location
        self.remote = location.arbiter
        began = time.monotonic()
        self.refs = self.remote.list_refs("refs/heads/*", location.ref)
        self.seconds = time.monotonic() - began

    def reach(self) -> Iterator[Diagnosis]:
        location = self.location
        others = location.repository.remotes()
        if not location.is_local:
            yield Diagnosis("remote", "ok", f"{self.remote.label} answered in {self.seconds * 1000:,.0f} ms")
        elif location.has_remote or others:
            name = location.remote_name if location.has_remote else others[0]
            choose = "" if location.has_remote else f"git config polaris.remote {argument(name)}, then "
            message = "the ledger is still only here, though the repository now has a remote: no other clone sees it"
            yield Diagnosis("remote", "problem", message, f"{choose}git polaris init, which publishes it")
        else:
            yield Diagnosis("remote", "ok", "there is none; this repository is its own arbiter")

    def base_branch(self, base: str) -> Iterator[Diagnosis]:
        if f"refs/heads/{base}" in self.refs:
            yield Diagnosis("base", "ok", f"{self.remote.label} has the base branch, {base}")
        else:
            first = f"commit on {base}" if self.location.is_local else f"push {base}"
            message = f"{self.remote.label} has no branch {base}, which policy names as the base"
            yield Diagnosis("base", "problem", message, f"{first}, or git polaris policy set base BRANCH")

    def pushes(self) -> Iterator[Diagnosis]:
        """Send a real atomic push that cannot be applied, since it would create both `x` and `x/y`.

        A dry run would stop before the server's hooks and rules. This passes them all, fails only in the ref store,
        and names a commit that the remote has, so that no object is sent.
        """
        location = self.location
        if location.is_local:
            yield Diagnosis("pushes", "ok", "none is needed")
            return
        commit = self._shared_commit()
        if commit is None:
            message = "not checked: the remote has no commit of this clone's to try with"
            yield Diagnosis("pushes", "unknown", message, "git polaris init, or git fetch")
            return
        names = [f"{location.heartbeats}doctor", f"{location.heartbeats}doctor/probe"]
        names += [f"{location.ref}/doctor"] if location.ref in self.refs else []
        pushed = self.remote.push([Update(name, None, commit) for name in names])
        if pushed.status is not PushStatus.NOT_SENT and (made := self._probes_among(names)):
            yield self._not_atomic(made)
        else:
            yield self._meaning_of(pushed)

    def _shared_commit(self) -> str | None:
        candidates = [*filter(None, [self.refs.get(self.location.ref)]), *list(self.refs.values())[:20]]
        return next(filter(None, map(self.location.repository.commit_of, candidates)), None)

    def _probes_among(self, names: list[str]) -> dict[str, str]:
        return {name: oid for name, oid in self.remote.list_refs(*names).items() if name in names}

    def _not_atomic(self, made: dict[str, str]) -> Diagnosis:
        for name, oid in made.items():
            self.remote.push([Update(name, oid, None)])
        left = self._probes_among(list(made))
        litter = f"; delete {', '.join(left)} there" if left else ""
        message = f"{self.remote.label} applied part of an atomic push, so a takeover could race a heartbeat"
        return Diagnosis("pushes", "problem", message, f"keep the ledger on another host (polaris.remote){litter}")

    def _meaning_of(self, pushed: Pushed) -> Diagnosis:
        label, detail, ref = self.remote.label, pushed.detail, self.location.ref
        if pushed.status is PushStatus.LOST_RACE or pushed.cause is Cause.NAME_CONFLICT:
            return Diagnosis("pushes", "ok", f"{label} lets atomic pushes beside {ref} through to its ref store")
        if pushed.status is PushStatus.NOT_SENT:
            return Diagnosis("pushes", "problem", f"{label} can be read, but not pushed to: {detail}", _CREDENTIALS)
        if pushed.status is not PushStatus.DECLINED:
            return Diagnosis("pushes", "unknown", f"the trial push got no clear answer: {detail}", "run this again")
        if pushed.cause is Cause.NOT_ATOMIC:
            fix = "on the server, git config receive.advertiseAtomic true; or keep the ledger on another host"
            return Diagnosis("pushes", "problem", f"{label} has no atomic pushes, which every takeover needs", fix)
        allow = f"have the server allow {ref} and {self.location.heartbeats}*"
        on_a_branch = (
            "" if ref.startswith("refs/heads/") else "; or in every clone, git config polaris.ref polaris-ledger"
        )
        return Diagnosis(
            "pushes", "problem", f"{label} declined a trial push beside {ref}: {detail}", allow + on_a_branch
        )


# Clock skew, from what can prove it.
#
# A time in the past proves nothing, since a record may simply be old. Three things do: a web server's `Date`, a record
# dated in this clock's future, and an event dated before one that it follows.

_RECENT_EVENTS = 100
_RECENT_SECONDS = 86400
_NOISE_SECONDS = 2
_DATE = re.compile(r"<= Recv header: date: ([^\r\n]+)", re.IGNORECASE)


class _Gap(NamedTuple):
    seconds: float
    """Two clocks differ by at least this much."""
    ahead: str
    behind: str
    evidence: str


def skew(location: LedgerLocation, snapshot: Snapshot | None, now: float) -> Iterator[Diagnosis]:
    policy = snapshot.state.policy if snapshot else Policy()
    margin = policy.heartbeat_seconds * policy.missed_heartbeats
    measured = _against_the_server(location)
    gaps = [*filter(None, [measured]), *(_in_the_ledger(snapshot, now) if snapshot else ())]
    worst = max(gaps, default=None)
    # Two clocks that are each off by half of the margin, in opposite ways, use up all of it.
    if worst and worst.seconds > max(margin / 2, _NOISE_SECONDS):
        message = (
            f"the clock of {worst.ahead} is at least {duration(worst.seconds)} ahead of that of {worst.behind} "
            f"({worst.evidence}); leases allow {duration(margin)}"
        )
        fix = "turn on time synchronisation (NTP) on whichever of them is wrong"
        yield Diagnosis("clock", "problem" if worst.seconds > margin else "warning", message, fix)
    elif measured:
        apart = f"about {duration(measured.seconds)} from the server's; leases allow {duration(margin)}"
        yield Diagnosis("clock", "ok", f"this clock is {apart}")
    elif location.is_local:
        yield Diagnosis("clock", "ok", "no other clone shares this ledger")
    else:
        yield Diagnosis("clock", "unknown", "the ledger shows no skew, but this remote tells no time to compare with")


def _against_the_server(location: LedgerLocation) -> _Gap | None:
    """Git makes the request, so that the user's proxy, certificates and credentials apply. Its trace is never shown."""
    remote = location.arbiter
    url = location.repository.run("ls-remote", "--get-url", "--", remote.name).text
    if not url.lower().startswith(("http://", "https://")):
        return None
    trace = {"GIT_TRACE_CURL": "2", "GIT_TRACE_CURL_NO_DATA": "1", "GIT_TRACE_REDACT": "1"}
    before = time.time()
    done = location.repository.run(
        "ls-remote", "--", remote.name, "HEAD", env=trace, timeout=remote.timeout, check=False
    )
    after = time.time()
    try:
        theirs = parsedate_to_datetime(_DATE.findall(done.stderr.decode("latin-1"))[-1]).timestamp()
    except (IndexError, ValueError):
        return None
    # The server read its clock at some moment of the request, and dropped the fraction of a second.
    return max(
        _Gap(max(0, theirs - after), "the server", "this machine", "by its Date header"),
        _Gap(max(0, before - theirs - 1), "this machine", "the server", "by its Date header"),
    )


def _in_the_ledger(snapshot: Snapshot, now: float) -> Iterator[_Gap]:
    later = None
    for event in islice(history_of(snapshot), _RECENT_EVENTS):
        dated = seconds_of(event.time)
        yield _Gap(dated - now, event.node, "this machine", f"event {event.seq} is dated in the future")
        # A clock that was wrong days ago may have been set since.
        if later and now - dated < _RECENT_SECONDS:
            evidence = f"event {later.seq} is dated before event {event.seq}"
            yield _Gap(dated - seconds_of(later.time), event.node, later.node, evidence)
        later = event
    for holding in snapshot.state.holdings():
        if at := snapshot.heartbeats(holding.claim.clone).renewals.get(str(holding.claim.fence)):
            evidence = f"a heartbeat for {holding.task} is dated in the future"
            yield _Gap(seconds_of(at) - now, holding.claim.node, "this machine", evidence)


# The sandbox, and whether the project's commands work in it.

_VERSION_SECONDS = 60


def sandbox(clone: Repository) -> Iterator[Diagnosis]:
    walls.require_sandbox(clone)
    if walls.is_on(clone):
        message = f"{confine.MEANS} confines agents, checks, setup and hooks"
        if confine.MEANS == "landlock" and not confine.can_have_own_mounts():
            message += "; this system withholds namespaces, so they have no terminal and no /dev/shm, and can use chmod"
        yield Diagnosis("sandbox", "ok", message)
    else:
        message = "it is switched off, so agents and checks run as you, with all your files"
        yield Diagnosis("sandbox", "warning", message, "git config polaris.sandbox.enabled true")


def setup_and_checks(session: Session, base: str, starting: Callable[[Program], None]) -> Iterator[Diagnosis]:
    """On the base, exactly as a landing runs them."""
    settings = load(session.repository, base, {}, for_landing=True)
    if not settings.setup and not settings.checks:
        yield Diagnosis("checks", "ok", "there is no setup and no check to run")
        return
    caller = Caller(log=session.repository.home / "doctor/output.log", starting=starting)
    judge = Judge(session, settings, lambda *_: None, caller)
    judge.log.parent.mkdir(exist_ok=True)
    if failure := judge.check(base, base, None, lambda: None).failure:
        yield _failed("checks", f"on the base, {failure.message}", failure.denial, judge.log)
    else:
        ran = f"{count(len(settings.setup), 'setup command')} and {count(len(settings.checks), 'check')}"
        yield Diagnosis("checks", "ok", f"{ran} passed on the base")


def agents(session: Session, base: str, starting: Callable[[Program], None]) -> Iterator[Diagnosis]:
    try:
        settings = load(session.repository, base, {})
    except InputError as error:
        # A person's clone, or one that only lands, needs none.
        if error.code == "no_command":
            yield Diagnosis("agent", "ok", "none is configured")
        else:
            yield replace(problem_from("agent", error), status="warning")
        return
    for agent in {each.words[0]: each for each in settings.all_agents}.values():
        if command := version_of(agent):
            starting(command)
            yield _version(session, settings, base, command)
        else:
            yield Diagnosis("agent", "unknown", f"{agent.name} is there, but is no preset, so it was not started")


def _version(session: Session, settings: Settings, base: str, command: Program) -> Diagnosis:
    checkouts = Checkouts(session.location, "work")
    path = checkouts.folder(settings.worktrees) / f"doctor-{os.urandom(4).hex()}"
    log = Log(session.repository.home / "doctor/output.log", settings.log_megabytes)
    log.path.parent.mkdir(exist_ok=True)
    try:
        worktree = checkouts.create(path, "polaris-doctor", base, base, session.identity.agent, settings)
        box = Sandbox(worktree.walls, settings.access_for, log, _VERSION_SECONDS, lambda _: None, lambda: None)
        ended = box.run(command, {})
    finally:
        checkouts.give_back(path)
    if ended.status:
        return _failed("agent", f"{command.name} {ended}", ended.denial, log.path)
    version = shorten(redact(ended.output.strip().rpartition("\n")[2]))
    return Diagnosis("agent", "ok", f"{command.name} starts: {version}")


def _failed(check: str, message: str, denial: Denial | None, log: Path) -> Diagnosis:
    if denial:
        return Diagnosis(check, "problem", message.replace(str(denial), denial.what), denial.fix)
    return Diagnosis(check, "problem", message, f"read what it printed, in {log}")


# Running the checks in order. One that depends on a failed one is reported as not made.

T = TypeVar("T")
CHECKS = (
    "git", "repository", "remote", "ledger", "base", "pushes", "clock", "tickets", "hooks",
    "sandbox", "checks", "agent",
)  # fmt: skip
_NEEDED_TO_RUN = ("git", "repository", "base", "sandbox")


def examine(
    path: Path | None = None, *, offline: bool = False, starting: Callable[[Program], None] = lambda _: None
) -> list[Diagnosis]:
    """Examine the repository around `path`, or the current folder. Nothing on the remote is changed.

    `starting` hears of each of the project's commands, which can take long.
    """
    examination = _Examination(starting)
    examination.run(path, offline)
    made = {finding.check for finding in examination.findings}
    why = f"not checked: {examination.why_skipped}"
    findings = [*examination.findings, *(Diagnosis(check, "unknown", why) for check in CHECKS if check not in made)]
    return sorted(findings, key=lambda finding: CHECKS.index(finding.check))


class _Examination:
    def __init__(self, starting: Callable[[Program], None]) -> None:
        self._starting = starting
        self.findings: list[Diagnosis] = []
        self.why_skipped = "it needs what failed above"

    def run(self, path: Path | None, offline: bool) -> None:
        self._note("git", git_version)
        location = self._attempt("repository", lambda: LedgerLocation(Repository(path)))
        if location is None:
            return
        self._note("repository", lambda: configuration(location))
        self._note("tickets", lambda: open_tickets(location))
        self._note("hooks", lambda: hooks(location.repository))
        if location.repository.work_tree or location.has_remote:
            self._note("sandbox", lambda: sandbox(location.repository))
        if location.repository.work_tree is None and not (location.has_remote or location.is_local):
            self.why_skipped = "this is the repository that is pushed to; run doctor in a clone"
        elif offline:
            self.why_skipped = "--offline was given"
        else:
            self._examine_the_arbiter(location)

    def _examine_the_arbiter(self, location: LedgerLocation) -> None:
        listing = self._attempt("remote", lambda: Listing(location))
        if listing is None:
            return
        self._note("remote", listing.reach)
        snapshot = self._attempt("ledger", Replica(location).refresh)
        if snapshot:
            self._note("ledger", lambda: _ledger(snapshot))
            self._note("base", lambda: listing.base_branch(snapshot.state.policy.base))
        self._note("pushes", listing.pushes)
        self._note("clock", lambda: skew(location, snapshot, time.time()))
        is_hindered = any(each.status == "problem" and each.check in _NEEDED_TO_RUN for each in self.findings)
        if snapshot and not is_hindered:
            self._try_the_commands(location.repository)

    def _try_the_commands(self, clone: Repository) -> None:
        session = Session(clone, agent=None, node=None, fence=None, key=None)
        if base := self._attempt("base", session.base_commit):
            self._note("base", lambda: batches(session))
            self._note("checks", lambda: setup_and_checks(session, base, self._starting))
            self._note("agent", lambda: agents(session, base, self._starting))

    def _note(self, check: str, findings: Callable[[], Iterable[Diagnosis]]) -> None:
        self.findings += self._attempt(check, lambda: list(findings())) or []

    def _attempt(self, check: str, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except PolarisError as error:
            self.findings.append(problem_from(check, error))
        except OSError as error:
            self.findings.append(Diagnosis(check, "problem", str(error), "check the disk and that file's permissions"))
        return None


def batches(session: Session) -> Iterator[Diagnosis]:
    """On a hosted forge, whether one run of CI can land many tasks."""
    policy = session.snapshot(fetch=False).state.policy
    if not policy.forge_traits.keeps_pulls:
        return
    try:
        pulls = cast(HostedForge, session.forge(policy)).batch_pulls()
        has_queue, obstacle = pulls.has_queue(), pulls.obstacle()
    except Failed as failure:
        yield Diagnosis("base", "unknown", f"the forge's rules could not be read: {failure.message}", failure.hint)
        return
    if has_queue:
        yield Diagnosis("base", "ok", f"tasks land through the merge queue of {policy.base}")
    elif obstacle:
        message = f"tasks land one at a time, each after its own run of CI, because {obstacle.why}"
        yield Diagnosis("base", "warning", message, obstacle.remedy)
    else:
        yield Diagnosis("base", "ok", "the forge's rules let tasks land in batches, with one run of CI for each batch")


def _ledger(snapshot: Snapshot) -> Iterator[Diagnosis]:
    versions.require_newest(snapshot.state.version)
    events = count(snapshot.state.counters.seq, "event")
    yield Diagnosis("ledger", "ok", f"{snapshot.location.ref} has {events}, and holds all that this clone has seen")
