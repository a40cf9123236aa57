"""Operations at gates 5 to 8: branch, pull request, merge and close."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gitledger import lazy
from gitledger.api import autolock, diffs, names, shown
from gitledger.api.session import Session
from gitledger.api.views import TaskView, task_view
from gitledger.errors import InputError, Pending, Refused
from gitledger.format import comments, delivery, events, gates, limits
from gitledger.format.delivery import Accept, may_be_accepted
from gitledger.format.events import Action, Event
from gitledger.format.models import Diff, PullFact, PullRequest, Task
from gitledger.format.state import State
from gitledger.git import history
from gitledger.git.remote import Update
from gitledger.ledger.queue import RidersRefused
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import argument, shorten
from gitledger.wording import refusals

with lazy.imports():
    from gitledger.api import conversation, landing
    from gitledger.forge.branches import Branches
    from gitledger.forge.merged import branch_as_pull
    from gitledger.forge.quoting import continued
    from gitledger.leaks import scan
    from gitledger.sandbox import user_hooks
    from gitledger.tickets import effects


def branch(session: Session, task: str, name: str) -> TaskView:
    """Record the task's branch. Creating it is up to the caller."""
    limits.check_text("branch name", name, limits.TITLE)
    name = name.removeprefix("refs/heads/")
    return session.change_task(task, lambda _, found: session.as_holder(found, partial(events.Branch, name)))


def pr(session: Session, task: str, number: int | str | None = None, *, create: bool = False) -> TaskView:
    """Check the task's pull request and record it. `create` pushes the branch and opens one, if need be."""
    return shown.own_change(session, to_review(session, task, number, create=create))


def to_review(
    session: Session,
    task: str,
    number: int | str | None = None,
    *,
    create: bool = False,
    will_land: bool = True,
    known: Diff | None = None,
    summary: str | None = None,
) -> TaskView:
    """Gate 6. A runner that will not land the task says so, which puts it in the inbox.

    `known` is what its runs of the checks have shown, and `summary` what its agent said.
    """
    state = session.snapshot().state
    found = _at_gate_6(session, state, task)
    wanted = None if number is None else names.number(number, state.policy.repo, "a pull request")
    writer, forge = session.writer, session.forge(state.policy)
    if create and found.issue:
        # An outage or a bad token should end the command before the push has changed anything.
        forge.issue(found.issue)
        _push(session, state, found, force=False)
    with conversation.parking_if_closed(session, found):
        fact = forge.pull_request(found, wanted, create)
    answer = writer.submit([_opened(session, state, found, fact, will_land, None, known, summary)])
    conversation.try_to_show(session, found.id)
    return session.views(answer)[0]


def push_to_review(
    session: Session,
    task: str,
    base: str,
    pushed: str | None,
    head: str,
    *,
    will_land: bool,
    known: Diff | None = None,
    summary: str | None = None,
) -> bool:
    """Move the branch from `pushed` to `head` and pass gate 6, in one push. `base` is the base as last fetched.

    With `False` neither was done. The two steps, taken one by one, then succeed or say why not.
    """

    state, repository = session.snapshot(fetch=False).state, session.repository
    if state.policy.forge_traits.keeps_pulls or not session.writer.may_carry_branches():
        return False
    if session.tickets.open(f"push-{task}") or repository.shallow_commits():
        return False
    if pushed and (pushed == head or not history.is_ancestor(repository, pushed, head)):
        return False
    with contextlib.suppress(Refused, RidersRefused):
        found = _at_gate_6(session, state, task)
        scan.require_none(repository, base, head, pushed)
        fact = branch_as_pull(repository, state.policy, found, base, head)
        branch = Update(f"refs/heads/{found.branch}", pushed, head)
        opened = _opened(session, state, found, fact, will_land, base, known, summary)
        return session.writer.submit([opened], riders=[branch]).changed
    return False


def push_branch(session: Session, task: str, *, force: bool = False, commit: str | None = None) -> bool:
    """Push the task's local branch, or `commit` as that branch. Returns whether the remote lacked anything."""
    state = session.snapshot().state
    return _push(session, state, _at_gate_6(session, state, task), force, commit)


def review(session: Session, task: str, *, head: str | None = None) -> TaskView:
    """Record a person's approving review of the branch's current head, or of `head`."""
    state = session.snapshot().state
    found = session.find(state, task)
    delivery.in_review(state, found)
    current = session.forge(state.policy).merge_status(found).head
    if head and (len(head) < 7 or not current.startswith(head.lower())):
        message = f"{found.branch} is at {current[:12]} now, not at {head}"
        raise Refused("head_changed", message, "review what is new, then run this again", gate=7)
    action = events.Review(current, comments.sources(found.comments))
    answer = session.writer.submit([session.as_person(session.propose(action, found), state)])
    return session.views(answer)[0]


def merge(
    session: Session,
    task: str,
    *,
    accept: bool = False,
    reason: str | None = None,
    pr: int | str | None = None,
    commit: str | None = None,
) -> TaskView:
    """Check gates 7 and 8 of a merge that has been made. Safe to repeat, and open to anyone.

    `accept` is a person's: it counts a merge that gate 7 refuses, or the pull request `pr`, or `commit` on the base.
    """
    check_accept_options(False, accept, reason, pr, commit)
    writer, snapshot = session.writer, session.snapshot()
    found = session.find(snapshot.state, task)
    if found.state == "done":
        return task_view(found, snapshot.state, snapshot.leases(time.time()))
    session.require_newest_format()
    forge = session.forge(snapshot.state.policy)
    steps: list[Event[Action]] = []
    head = found.pr.head if found.pr else ""
    if found.state != "merged" and accept:
        steps = [_accepted(session, snapshot.state, found, reason or "", pr, commit)]
    elif found.state != "merged":
        merged = _merged(session, snapshot, found)
        steps, head = [session.propose(merged, found)], merged.fact.head
    if steps and snapshot.state.policy.forge_traits.keeps_issues:
        # The locks are freed first, whatever becomes of the issue.
        found, steps = writer.submit(steps).revision.state.task(found.id), []
    if pr is not None or commit is not None:
        # Left open, the task's own pull request would bring the work a second time.
        forge.close_pull(found)
    conversation.try_to_show(session, found.id)
    steps.append(session.propose(events.Done(forge.close_issue(found)), found))
    if accept:
        # What was accepted may be other work than the task's own, so that stays.
        return session.views(writer.submit(steps))[0]
    return session.views(landing.submit_and_tidy(session, snapshot.state, {found.id: head}, steps))[0]


def finish_together(session: Session, tasks: Sequence[str]) -> None:
    """Gate 8 in one push, for tasks that have just passed gate 7."""
    state = session.snapshot(fetch=False).state
    forge = session.forge(state.policy)
    steps: list[Event[Action]] = []
    heads = {}
    for task in map(state.task, tasks):
        assert task.pr
        conversation.try_to_show(session, task.id)
        steps.append(session.propose(events.Done(forge.close_issue(task)), task))
        heads[task.id] = task.pr.head
    landing.submit_and_tidy(session, state, heads, steps)


def _opened(
    session: Session,
    state: State,
    task: Task,
    fact: PullFact,
    will_land: bool,
    base: str | None,
    known: Diff | None,
    summary: str | None,
) -> Event[Action]:
    _require_published_submodules(session, state, fact.head, gate=6)
    if fact.branch == task.branch and fact.base == state.policy.base and not fact.from_fork:
        autolock.lock_edited(session, task.id, fact.paths)
    fact = replace(fact, diff=diffs.weigh(session, state.policy, task, fact.head, base, known=known))
    action = partial(events.OpenPull, fact, left_to_a_person=not will_land, summary=summary_of(task, summary))
    return session.as_holder(task, action)


def summary_of(task: Task, said: str | None) -> str | None:
    """What its agents have said of the work: before it was returned from review, and now."""
    return continued(task.latest_pull.summary if task.latest_pull else None, said)


def _merged(session: Session, snapshot: Snapshot, task: Task) -> events.Merge:
    state, leases = snapshot.state, snapshot.leases(time.time())
    delivery.in_review(state, task)
    forge = session.forge(state.policy)
    fact = diffs.weighed(session, state, task, forge.merge_status(task))
    if fact.commit is None and forge.is_queued(task):
        message = f"{task.branch} is not merged into {state.policy.base}: the forge has only queued it"
        raise Pending("not_merged", message, f"git polaris merge {task.id} --integrate", gate=7)
    gates.is_merged(state, task, fact, leases)
    checked = landing.checks_on_record(session, state, task, fact)
    return events.Merge(fact, task.claim.fence if task.claim else None, checked=checked)


def _require_published_submodules(session: Session, state: State, head: str, *, gate: int) -> None:
    Branches(session.location.arbiter, state.policy.base).require_published_submodules(head, gate=gate)


def _at_gate_6(session: Session, state: State, task: str) -> Task:
    session.require_newest_format()
    found = session.find(state, task)
    try:
        session.require_holder(state, found)
    except Refused as refusal:
        if refusal.code == "not_holder" and found.pr:
            refusal.message += "; it is in review, and lands with whatever is pushed to its branch"
            refusal.hint = f"git polaris land {found.id}"
        raise
    gates.has_reached(found, 6, state.policy)
    return found


def _ask_pre_push(session: Session, update: Update) -> None:
    agent = {"POLARIS_AGENT": session.identity.agent} if session.identity.is_explicit else {}
    if refusal := user_hooks.before_push(session.repository, session.location.arbiter, update, agent):
        raise user_hooks.push_refused(refusal, update.ref.removeprefix("refs/heads/"))


def _push(session: Session, state: State, task: Task, force: bool, commit: str | None = None) -> bool:
    ref, remote = f"refs/heads/{task.branch}", session.writer.replica.location.arbiter
    local = session.repository.commit_of(commit or ref)
    if local is None and commit:
        raise InputError("bad_commit", f"this clone has no commit {commit}", "fetch it first")
    if local is None:
        return False
    with effects.turn(session.tickets, f"push-{task.id}", partial(effects.look_at_push, session.repository)) as turn:
        base, theirs = Branches(remote, state.policy.base).fetch(task.branch)
        if theirs == local or (theirs and not force and history.is_ancestor(session.repository, local, theirs)):
            return False
        scan.require_none(session.repository, base, local, theirs)
        # This push skips our own pre-push hook, so it makes that hook's check itself.
        changed = history.paths_of_branch(session.repository, base, local)
        autolock.lock_edited(session, task.id, changed)
        snapshot = session.snapshot(fetch=False)
        if found := gates.trespasses(snapshot.state, task.id, changed):
            leases = snapshot.leases(time.time())
            raise gates.trespass_refusal(f"the branch {task.branch}", task.id, found, leases, gate=6)
        may_push = force or theirs is None or history.is_ancestor(session.repository, theirs, local)
        update = Update(ref, theirs, local)
        if may_push and commit is None:
            _ask_pre_push(session, update)
        if may_push and not turn.unsettled and session.writer.carry(session.actor, update):
            return True
        if not may_push or not effects.push(turn, remote, [update], f"push {task.branch}"):
            message = f"{task.branch} on {remote.label} has commits that the local branch lacks"
            where = f"{remote.label} {argument(task.branch or '')}"
            hint = f"git pull {where}; or, if you rewrote the branch, git push --force-with-lease {where}"
            raise Refused("branch_diverged", message, hint, gate=6)
    return True


# Finding the merge that a person accepts for a task.


def check_accept_options(
    integrate: bool, accept: bool, reason: str | None, pr: int | str | None, commit: str | None
) -> None:
    faults = {
        "--reason, --pr and --commit go with --accept": not accept and (reason, pr, commit) != (None, None, None),
        "--accept counts a merge that was made, and --integrate makes one": accept and integrate,
        "--accept needs a --reason": accept and reason is None,
        "give --pr or --commit, not both": pr is not None and commit is not None,
    }
    for message, is_so in faults.items():
        if is_so:
            raise InputError("usage", message, "git polaris merge TASK --accept --reason TEXT [--pr N | --commit C]")


def _accepted(
    session: Session, state: State, task: Task, reason: str, pr: int | str | None, commit: str | None
) -> Event[Action]:
    may_be_accepted(state, task, reason)
    if commit is not None:
        found = _on_the_base(session, state, task, commit)
        action = Accept(found, found, reason)
    else:
        pull = _pull(session, state, task, pr)
        fact = session.forge(state.policy).merge_status(replace(task, pr=pull))
        if fact.commit is None:
            name = f"#{pull.number}" if pull.number else str(task.branch)
            raise _nothing_to_accept(state, task, f"{name} is not merged into {state.policy.base}", fact.note)
        action = Accept(fact.commit, fact.head, reason, pull.number, pull.url)
    return session.as_person(session.propose(action, task), state)


def _on_the_base(session: Session, state: State, task: Task, typed: str) -> str:
    repository = session.repository
    branches = Branches(session.location.arbiter, state.policy.base)
    base, _ = branches.fetch(deepen=bool(repository.shallow_commits()))
    commit = repository.commit_of(typed.strip())
    if commit is None:
        hint = f"git fetch, then git log {branches.remote.label}/{branches.base}"
        raise InputError("bad_commit", f"there is no commit {shorten(typed)}", hint)
    if not history.is_ancestor(repository, commit, base):
        raise _nothing_to_accept(state, task, f"{commit[:12]} is not on {branches.base} at {branches.remote.label}")
    return commit


def _pull(session: Session, state: State, task: Task, typed: int | str | None) -> PullRequest:
    """The one that was named; else the task's own, whether or not it passed gate 6."""
    policy, number = state.policy, None
    if typed is not None and not policy.forge_traits.keeps_pulls:
        hint = refusals.accepting(task, "--commit COMMIT")
        raise InputError("bad_pull", f"on the {policy.forge} forge a pull request has no number", hint)
    if typed is not None:
        number = names.number(typed, policy.repo, "a pull request")
    elif task.latest_pull:
        return task.latest_pull
    elif task.branch is None:
        raise _nothing_to_accept(state, task, f"{task.id} has no branch")
    try:
        fact = session.forge(policy).pull_request(task, number, False)
    except Refused as refusal:
        raise _nothing_to_accept(state, task, refusal.message) from None
    if not fact.commits and fact.number is None:
        raise _nothing_to_accept(state, task, f"{fact.branch} has no commits that are known to be its own")
    return PullRequest(
        fact.head, task.updated_at, fact.number, fact.url, fact.base_commit, fact.commits, fact.fingerprint, fact.paths
    )


def _nothing_to_accept(state: State, task: Task, message: str, why: str | None = None) -> Refused:
    command = refusals.accepting(task, "--commit COMMIT")
    hint = f"once a commit on {state.policy.base} does the work, {command}"
    return Refused("not_merged", f"{message}: {why}" if why else message, hint, gate=7)
