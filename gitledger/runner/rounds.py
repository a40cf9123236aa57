"""The agent's turns, and all that its work must pass before it goes to review."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import NoReturn

from gitledger.advice import returns
from gitledger.advice.waits import ready_to_land
from gitledger.api import autolock
from gitledger.context import build_context
from gitledger.errors import InputError, Refused
from gitledger.format import permits
from gitledger.format.models import Task
from gitledger.format.paths import as_lock, index_of
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.git.repository import require_able_to_sign
from gitledger.impact.analysis import listed
from gitledger.runner import copies, ignored, isolation, job_numbers, kept, prompts, sidework, summary, unsaved
from gitledger.runner.checks import Checks, Failure, run_checks
from gitledger.runner.commands import Program
from gitledger.runner.committer import Committer
from gitledger.runner.conversation import Conversation
from gitledger.runner.handover import Start, starting_point
from gitledger.runner.prompts import Objection
from gitledger.runner.shipment import Shipment
from gitledger.runner.steps import Steps
from gitledger.runner.turns import Exit, Turns
from gitledger.runner.worktree import Worktree
from gitledger.text import count, shorten
from gitledger.wording.steps import branch_name


class Rounds:
    def __init__(self, steps: Steps) -> None:
        """Makes the worktree."""
        self.steps, self.run, self.task, self.holder = steps, steps.run, steps.task, steps.holder
        self.settings, self.clone = steps.pool.settings, steps.holder.repository
        self.base_name = self.holder.known_policy().base
        self.shared_paths = self.holder.known_policy().shared_paths
        self.conflicts: list[str] = []
        self.history: list[str] = []
        self.checks = Checks(steps.pool, self.holder)
        self.run.program = steps.pool.roster.agents(self.holder.known_task(self.task))[0].name
        self.conversation = Conversation(steps, lambda: self.turns.reply)
        self.has_ignored_work = False
        """The agent touched files that no commit will hold, so a check that passes here proves nothing of the tree."""
        left = self.holder.known_task(self.task).kept
        self.kept_before = left.commit if left else None
        steps.enter("checkout")
        self.base, self.start = self._find_start()
        path = isolation.parent_folder(self.clone, self.settings.worktrees) / f"{self.task}-{self.run.id}"
        self.run.worktree = str(path)
        steps.enter("checkout")
        location, branch = self.holder.location, str(self.run.branch)
        self.worktree = Worktree(isolation.create(location, path, branch, self.start.commit, self.run.agent))
        isolation.show_base(location, self.worktree.repository, self.base_name, self.base)
        self.turns = Turns(steps.pool, self.run, self.clone, path, steps.must_go_on, steps.renewer.expiry)
        self.committer = Committer(steps, self.worktree, self.turns, self.first_pushed)
        self.shipment = Shipment(steps, self.first_pushed)

    def play(self) -> None:
        """Returns when the work has passed everything and is in review; else raises."""
        with job_numbers.lowest_free(self.clone.home) as self.turns.job:
            self._play(self._prepare())
        self.shipment.to_review(self.base)
        self._drop_kept()

    def _play(self, objection: Objection | None) -> None:
        while self.run.round < self.settings.rounds:
            try:
                if objection or not self.start.is_finished:
                    self.run.round += 1
                    self._implement(objection)
                self._commit_work()
                self._ready_for_push()
                self._review()
                self._keep_up()
                return
            except Objection as found:
                objection = found
                self.worktree.unstage()
                self.steps.enter("objection", f"not accepted: {found.message}")
                self.steps.retrying(self.shipment.push)
        assert objection
        message = f"{objection.message}, after {count(self.settings.rounds, 'round')}"
        raise Refused(objection.code, message, gate=objection.gate, details=objection.details)

    def push_unfinished(self) -> None:
        """So that any machine can go on from it. What may not be pushed stays in the worktree."""
        if not self.turns.is_intact or self.worktree.is_merging:
            return
        # At any other step the work is staged already, and what is not is a check's.
        if self.run.step in ("agent", "objection"):
            self.worktree.stage()
        changed = self.worktree.staged_since(self.worktree.fork(self.base))
        if self.holder.known_task(self.task).claim:
            autolock.lock_edited(self.holder.session, self.task, changed)
        if not changed or self._trespasses(changed):
            return
        if self.worktree.has_staged_edits:
            self.committer.commit(f"Unfinished work on {self.task}")
        self.run.head = self.worktree.head
        self.committer.require_may_push(self.run.head)
        self.worktree.send(self.run.head, self.clone)
        self.holder.push_branch(self.task, commit=self.run.head)

    def _find_start(self) -> tuple[str, Start]:
        task, patterns = self.holder.known_task(self.task), self.holder.known_policy().branch_patterns
        name = task.branch or branch_name(patterns, task.issue, task.title)
        base, pushed = self.steps.retrying(lambda: self.holder.tips(name))
        if task.branch is None:
            if pushed or self.clone.commit_of(f"refs/heads/{name}"):
                # The work of a cancelled task for the same issue is not ours to go on from.
                name, pushed = branch_name(patterns, task.issue, f"{self.run.id} {task.title}"), None
            self.steps.retrying(lambda: self.holder.branch(self.task, name))
        self.run.branch, self.first_pushed = name, pushed
        if snapshot := self.kept_before:
            self.steps.retrying(lambda: kept.fetch(self.holder, self.task, snapshot))
        start = starting_point(self.clone, self.steps.pool.records, self.run, base, pushed, task)
        if start.commit == pushed and not start.patch and self._awaits_review(task, pushed):
            start = start._replace(is_finished=True)
        if returns.has_new_notes(task):
            start = start._replace(is_finished=False)
        return base, start

    def _awaits_review(self, task: Task, head: str) -> bool:
        """Whether the last run, on any machine, left this commit finished and had no review of it."""
        if task.last_claim is None:
            return False
        earlier = summary.since_claim(self.holder.snapshot(fetch=False), task.id, task.last_claim.claim.fence)
        return any(each.finished == head for each in earlier)

    def _prepare(self) -> Objection | None:
        objection = None
        require_able_to_sign(self.worktree.repository)
        copies.bring(self.clone, self.worktree, self.settings.copy)
        if not history.is_ancestor(self.clone, self.start.commit, self.base):
            self.history.append(f"Earlier work on this task is in the branch: git diff {self.base_name}...HEAD")
        # Kept work is committed first. It then meets the base in a merge, which a patch could not stand in for.
        is_behind = self.start.commit != self.base and self.start.snapshot is None
        if is_behind and not self.worktree.fast_forward(self.base):
            self._begin_merge()
        # The hooks of the merge's commit may need what it installs.
        self._set_up()
        try:
            self._end_merge()
        except Objection as found:
            objection = found
        if self.start.snapshot:
            with self.worktree.making_room_for(self.start.snapshot):
                kept.restore(self.worktree, self.start.snapshot)
            self.steps.enter("checkout", "going on from the work that was kept")
        locks_later = self.holder.known_policy().auto_lock
        left_out = [] if locks_later else [each.path for each in self._trespasses(self.start.paths)]
        has_edits = len(left_out) < len(self.start.paths)
        is_applied = has_edits and not objection and self.worktree.apply(self.start.patch, self.start.paths, left_out)
        if is_applied:
            self.history.append("The uncommitted edits here are from an attempt that did not finish: git status")
        if left_out or has_edits != is_applied:
            self.start = self.start._replace(is_finished=False)
        self.run.head = self.worktree.head
        return objection

    def _set_up(self) -> None:
        for command in self.settings.setup:
            self.steps.enter("setup", f"setup: {command}")
            if (ended := self._take(command)).status:
                raise Refused("setup_failed", f"the setup command {command.name} {ended}")
        if self.settings.setup:
            self.worktree.unstage()
        self.worktree.furnishings.take_stock(index_of(self.holder.known_task(self.task).files).covers)

    def _implement(self, objection: Objection | None) -> None:
        may_ask = self.holder.snapshot(fetch=False).state.version >= 2
        told = [*self.history, *self.committer.message_rules()]
        prompt = prompts.for_agent(self._context, self.task, self.settings.allow_commits, told, objection, may_ask)
        self.steps.enter("agent", f"the agent is working (round {self.run.round} of {self.settings.rounds})")
        nested = unsaved.nested_work(self.worktree.repository)
        agents = self.steps.pool.roster.agents(self.holder.known_task(self.task))
        began_at = self.worktree.head if self.settings.allow_commits else None
        _, ended = self.conversation.turn(agents, lambda agent: self._take_agent(agent, prompt))
        self.committer.collect_message()
        if may_ask:
            self._stop_if_asked()
        if ended.reply.failure:
            self.steps.pool.watcher.event(self.task, f"the agent says: {shorten(ended.reply.failure, 300)}")
        if ended.status or ended.reply.failure:
            raise Refused("agent_failed", f"the agent {ended if ended.status else 'reported an error'}")
        if began_at:
            sidework.gather(self.worktree, str(self.run.branch), self.base_name, began_at)
        unsaved.require_none_since(nested, self.worktree.repository)

    def _take_agent(self, agent: Program, prompt: str) -> Exit:
        before = ignored.IgnoredFiles(self.worktree.repository)
        try:
            return self._take(agent, prompt)
        finally:
            if self.settings.allow_commits and self.turns.is_intact:
                sidework.tidy(self.worktree, str(self.run.branch))
            if self.turns.is_intact and (touched := before.touched()):
                self.has_ignored_work = True
                for note in ignored.keep_copies(self.run, self.worktree.path, touched, self.settings.log_megabytes):
                    self._note(note)

    def _note(self, note: str) -> None:
        if note not in self.run.notes:
            self.run.notes.append(note)
            self.steps.pool.watcher.event(self.task, f"note: {note}")

    def _stop_if_asked(self) -> None:
        """Even if the answer has come already: the agent has not read it."""
        task = self.steps.retrying(self.holder.snapshot).state.task(self.task)
        asked = [note for note in task.notes if (note.kind, note.by) == ("question", self.run.agent)]
        if asked:
            raise Refused("question", f"the agent asks: {asked[-1].text}", f"git polaris answer {task.id} TEXT")

    def _vet(self) -> None:
        """The files decide, whatever the agent said."""
        self.steps.enter("vetting")
        if left := self.worktree.unresolved(self.conflicts):
            raise self._conflict(left)
        self.worktree.stage()
        self._fetch_base()
        fork = self.worktree.fork(self.base)
        changed = self.worktree.staged_since(fork)
        if not changed and (wanted := autolock.last_refused(self.worktree.repository)):
            self._wait(wanted, f"the agent could not lock {listed(wanted)}", None)
        if not changed:
            raise Refused("no_changes", "the agent said that it was done, but the branch changes nothing")
        self._lock_or_wait(changed)
        if found := self._trespasses(changed):
            raise self._trespass(found)
        if self._is_as_returned(fork):
            advice = "Mend what is quoted above, under 'Why it was returned from review'."
            raise Objection("head_returned", "the work is the same that was returned from review", advice, gate=6)
        if self.settings.checks and fork != self.base:
            self.worktree.fast_forward(self.base)
        self.run.head = self.worktree.head

    def _lock_or_wait(self, changed: set[str]) -> None:
        if not self.holder.known_policy().auto_lock or not (found := self._trespasses(changed)):
            return
        try:
            self.steps.retrying(lambda: autolock.lock_edited(self.holder.session, self.task, changed))
        except Refused as refusal:
            if refusal.code not in ("lock_conflict", "approval_needed"):
                raise
            work = self.steps.retrying(lambda: kept.store(self.holder, self.worktree, self.task))
            self._wait(tuple(as_lock(each.path) for each in found), f"its work is kept: {refusal.message}", work)

    def _wait(self, locks: tuple[str, ...], why: str, work: str | None) -> NoReturn:
        """A task that waits holds nothing, so two can never wait for each other."""
        self.steps.retrying(lambda: autolock.wait_for(self.holder.session, self.task, locks, shorten(why, 500), work))
        if work:
            # The worktree then holds no only copy, and goes.
            self.worktree.repository.run("update-ref", "HEAD", work)
        if work and work != self.kept_before:
            self._drop_kept()
        raise Refused(kept.WAITS, why, gate=4)

    def _drop_kept(self) -> None:
        if self.kept_before:
            kept.drop(self.holder, self.task, self.kept_before)

    def _is_as_returned(self, fork: str) -> bool:
        """A newer base can mend a conflict or a check. It does not answer a person."""
        task = self.holder.known_task(self.task)
        if task.returned is None or not self.clone.commit_of(head := task.returned.pull.head):
            return False
        if not returns.was_asked_for(task):
            return self.worktree.head == head and not self.worktree.is_merging and not self.worktree.has_staged_edits
        merged = merge_commits(self.clone, fork, head, self.holder.known_policy().shared_paths)
        return not merged.conflicts and merged.tree == self.worktree.staged_tree

    def _check(self) -> None:
        if not self.settings.checks:
            return
        tree = self.worktree.staged_tree
        failure, flaky = run_checks(self.settings, self.worktree, self._take_check)
        for name in flaky:
            self._note(f"{name} is flaky: it failed, and then passed")
        if failure and not self._is_the_bases_fault(failure):
            raise Objection("check_failed", failure.message, f"Make this pass: {failure.command}", failure.output)
        # What `setup` made here is from the tree before the work, so only a fresh checkout can tell.
        if not failure and not self.has_ignored_work and not self.settings.setup:
            self.checks.remember(tree, flaky)

    def _take_check(self, command: Program) -> Exit:
        self.steps.enter("checks", f"check: {command}")
        return self._take(command)

    def _is_the_bases_fault(self, failure: Failure) -> bool:
        """The work then goes to review, where the landing holds it until it passes."""
        if not self.steps.pool.merge:
            return False
        fork, is_last = self.worktree.fork(self.base), self.run.round == self.settings.rounds
        broken = self.steps.retrying(lambda: self.checks.breakage(fork, self.steps.must_go_on, try_parent=is_last))
        if broken is None or broken.command != failure.command:
            return False
        self.steps.enter("checks", f"{self.base_name} fails by itself: {broken.message}")
        return True

    def _commit_work(self) -> None:
        """A formatter's hook mends the files and then fails, which needs no agent."""
        for is_last in (False, True):
            self._vet()
            self._check()
            try:
                self._commit()
                return
            except Objection:
                if is_last or not self.worktree.has_unstaged_edits:
                    raise

    def _commit(self, subject: str | None = None) -> None:
        if not self.worktree.is_merging and not self.worktree.has_staged_edits:
            return
        self.steps.enter("commit")
        self.run.head = self.committer.commit(subject)
        self.conflicts = []
        self.steps.pool.records.save(self.run)

    def _ready_for_push(self) -> None:
        self.steps.enter("push")
        head = str(self.run.head)
        self.committer.require_may_push(head)
        self.worktree.send(head, self.clone)
        self.shipment.ready = head

    def _review(self) -> None:
        if self.settings.reviewer is None:
            return
        self.steps.retrying(self.shipment.push)
        url = self.steps.retrying(lambda: self.holder.open_pull_request(self.task, self.settings.checks))
        self.steps.enter("reviewer", "the reviewer is reading")
        fork = self.worktree.fork(self.base)
        prompt = prompts.for_reviewer(self._context, fork, self.worktree.diff(fork))

        def take(reviewer: Program) -> Exit:
            ended = self._take(reviewer, prompt, POLARIS_PULL_REQUEST=url or "")
            self.worktree.repository.run("reset", "--quiet")
            self.worktree.drop_unstaged()
            return ended

        reviewer, ended = self.conversation.turn(self.steps.pool.roster.reviewers, take)
        # A coding agent exits with 0 whatever it thinks of the change.
        is_model = reviewer.preset or ended.reply.text is not None
        said = ended.answer if ended.reply.text is None else ended.reply.text
        verdict = prompts.verdict_of(said)
        if verdict is None and not is_model and prompts.verdict_of(ended.output) == "OBJECT":
            verdict, said = "OBJECT", ended.output
        if verdict == "OBJECT" or (ended.status == 1 and not is_model):
            said = said.strip() or ended.output
            message = f"the reviewer objects: {prompts.first_point(said)}"
            raise Objection("review_objected", message, "Mend what the reviewer lists.", said)
        if ended.status or ended.reply.failure or (is_model and verdict is None):
            raise Refused("reviewer_failed", f"the reviewer {ended}, and gave no verdict that counts")

    def _keep_up(self) -> None:
        """Two changes can each pass the checks and fail them together, so a base that has moved is checked too."""
        if self.settings.checks or self.settings.reviewer:
            self._fetch_base()
        head = str(self.run.head)
        if history.is_ancestor(self.clone, self.base, head):
            return
        merged = merge_commits(self.clone, self.base, head, self.shared_paths)
        if not merged.conflicts and not history.paths_between(self.clone, self.base, merged.tree):
            raise Refused("no_changes", f"the branch changes nothing: {self.base_name} has its change already")
        # A hosted forge would call joined entries a conflict.
        if merged.conflicts or merged.joined or (self.settings.checks and not self._is_checked_at_landing()):
            self.steps.enter("update", f"{self.base_name} has moved; merging it in")
            self._begin_merge()
            self._end_merge()
            self._check()
            self._ready_for_push()

    def _is_checked_at_landing(self) -> bool:
        """While others are about to move the base, a check here would be run once more at the landing anyway."""
        state = self.holder.snapshot(fetch=False).state
        if not self.steps.pool.merge or state.version < 2 or state.policy.forge_traits.keeps_pulls:
            return False
        return bool(ready_to_land(state))

    def _begin_merge(self) -> None:
        self.conflicts = []
        if self.worktree.fork(self.base) != self.base:
            self.conflicts = self.worktree.begin_merge(self.base, self.shared_paths)

    def _end_merge(self) -> None:
        if self.conflicts:
            raise self._conflict(self.conflicts)
        self._commit(f"Merge {self.base_name} into {self.run.branch}")

    def _fetch_base(self) -> None:
        if (base := self.steps.retrying(self.holder.base_commit)) != self.base:
            self.base = base
            isolation.show_base(self.holder.location, self.worktree.repository, self.base_name, base)

    def _take(self, command: Program, prompt: str = "", **env: str) -> Exit:
        try:
            return self.turns.take(command, prompt, {**env, "POLARIS_BASE": self.worktree.fork(self.base)})
        except InputError as error:
            # A project's own script can be missing from one branch. The agent's program is this machine's trouble.
            if error.code != "cannot_start" or command.role in ("agent", "reviewer"):
                raise
            return Exit(127, error.message, "")

    def _trespasses(self, changed: Iterable[str]) -> list[permits.Trespass]:
        """The agent may have locked more paths since this clone last looked."""
        found = permits.trespasses(self.holder.snapshot(fetch=False).state, self.task, changed)
        return found and permits.trespasses(self.steps.retrying(self.holder.snapshot).state, self.task, changed)

    def _trespass(self, found: list[permits.Trespass]) -> Objection:
        claim = self.holder.known_task(self.task).claim
        if claim is None or claim.fence != self.run.fence:
            raise Refused("claim_lost", f"the claim on {self.task} has ended", gate=4)
        paths = [f"{path} (held by {holder.task})" if holder else path for path, holder in found]
        objection = Objection(
            "lock_conflict" if any(holder for _, holder in found) else "path_not_locked",
            f"the agent changed {count(len(paths), 'path')} that the task does not hold: {listed(paths)}",
            f"Undo those changes, or take a free path with: git polaris lock {self.task} PATH",
            "\n".join(paths),
            gate=6,
        )
        objection.details["paths"] = [path for path, _ in found]
        return objection

    def _conflict(self, paths: list[str]) -> Objection:
        message = f"the branch conflicts with {self.base_name} in {listed(paths)}"
        advice = "A merge is under way. Edit each file so that it has both changes and no conflict markers."
        return Objection("merge_conflict", message, advice, "\n".join(paths), gate=7)

    @cached_property
    def _context(self) -> str:
        lines = max(1, self.settings.context_lines - prompts.OWN_LINES)
        build = partial(build_context, self.holder, self.task, lines=lines, at=self.base, fetch=False)
        return self.steps.retrying(build).text
