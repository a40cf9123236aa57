"""Taking a run through its phases, from the claim to review."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import NoReturn

from gitledger.advice import returns
from gitledger.advice.summaries import end_of, start_of, total
from gitledger.agents import prompts
from gitledger.agents.presets import variables_of
from gitledger.agents.prompts import Objection
from gitledger.agents.roster import Conversation
from gitledger.agents.turns import End, Turn, TurnFailed
from gitledger.api import autolock, delivery
from gitledger.checkout import only_copies, own_git, side_work, transfer
from gitledger.checkout.broker import Broker
from gitledger.checkout.commands import Commands
from gitledger.checkout.store import Checkouts
from gitledger.context import build_context
from gitledger.errors import Refused
from gitledger.forge.quoting import continued
from gitledger.format import gates
from gitledger.format.paths import as_lock, index_of
from gitledger.git import history
from gitledger.git.merges import merge_commits
from gitledger.impact.analysis import listed
from gitledger.judge import markers
from gitledger.judge.checks import failure_of
from gitledger.leaks.scan import Finding, Scanner
from gitledger.ledger.kept_refs import Work
from gitledger.runner import endings, kept, leaks
from gitledger.runner.acceptance import AcceptanceTests
from gitledger.runner.committer import Committer
from gitledger.runner.job import Job
from gitledger.runner.judging import Judging
from gitledger.runner.records import Phase
from gitledger.sandbox import confine, walls
from gitledger.sandbox.box import Sandbox
from gitledger.sandbox.commands import Exit, Program
from gitledger.sandbox.log import Log
from gitledger.text import count, shorten
from gitledger.tickets.journal import report
from gitledger.wording.steps import branch_name


def carry_out(job: Job) -> None:
    """Whatever goes wrong is in the job's `error` and in the run's record."""
    pool, run = job.pool, job.run
    try:
        with pool.receipts.kept(), pool.records.job_number() as job.number:
            try:
                job.require_claim()
                with job.renewer, ExitStack() as stack:
                    Driver(job, stack).drive()
                endings.conclude(pool, run, "reviewing")
            except Exception as exception:
                job.error = report({}, exception).error
                assert job.error
                run.end_with(endings.ending_of(job.error))
                if job.error.code == "git_state_changed":
                    run.findings = job.error.details["changes"]
                endings.hand_back(pool, run)
    except OSError as error:
        job.say(f"cannot write the run's record: {error}")
    finally:
        job.close()


class Driver:
    def __init__(self, job: Job, stack: ExitStack) -> None:
        """Makes the worktree. What `stack` gets is to be closed when the driver is done."""
        self.job = job
        self.run = job.run
        self.holder = job.holder
        self.clone = job.holder.repository
        self.policy = job.holder.known_policy()
        self.conflicts: list[str] = []
        self.history: list[str] = []
        """What the agent is told of earlier runs."""
        self.unpushed: str | None = None
        """A commit in the clone that may be pushed. Hosts ration pushes, so it waits for gate 6 where it can."""
        self.run.program = job.pool.agents_for(job.known_task)[0].name

        job.enter(Phase.CHECKOUT)
        self.holder.session.learn_secrets()  # Before any output is cut.
        self.base, self.pushed = self._find_branch()
        self.start, self.earlier = self._find_start()
        self.judging = Judging(job, self._for_checks)
        self.settings = self.judging.settings_on(self.base)

        checkouts = Checkouts(self.holder.location, "work")
        path = checkouts.folder(self.settings.worktrees) / f"{job.task}-{self.run.id}"
        self.run.worktree = str(path)
        self.run.sandbox = confine.MEANS if walls.is_on(self.clone) else "off"
        job.save()
        self.worktree = checkouts.create(
            path, str(self.run.branch), self.start, self.base, self.run.agent, self.settings
        )
        self.broker = stack.enter_context(closing(Broker(self.holder.session, path, self.run.folder)))
        self.git = self.worktree.repository
        own_git.show_base(self.holder.location, self.git, self.policy.base, self.base)

        log = Log(Path(self.run.log), self.settings.log_megabytes)
        show = partial(job.pool.watcher.output, job.task)
        self.sandbox = Sandbox(
            self.worktree.walls,
            self.settings.access_for,
            log,
            self.settings.timeout,
            show,
            job.must_go_on,
            job.renewer.expiry,
        )
        self.commands = Commands(self.sandbox, self.clone, job.note, allow_commits=self.settings.allow_commits)
        self.conversation = Conversation(
            job.pool.roster, self.sandbox, self.settings.checks, self.settings.silence, self._record, job.say
        )
        self.committer = Committer(job, self.worktree, self.commands, self.pushed)
        self.acceptance = AcceptanceTests(job, self.worktree, self.history)

    def drive(self) -> None:
        """Returns when the work has passed everything and is in review; else raises."""
        self.judging.require_acceptance_tests_to_fail(self.base)
        objection = self._prepare()
        while objection := self._play_round(objection):
            if self._is_last_round:
                self.run.turn_finished = False
                message = f"{objection.message}, after {count(self._rounds, 'round')}"
                raise Refused(objection.code, message, gate=objection.gate, details=objection.details)
        self._to_review()
        if self.job.pool.merge:
            # Git made this at the push. Another machine may land the task, and could not remove it with the branch.
            tracking = f"refs/remotes/{self.holder.location.remote_name}/{self.run.branch}"
            self.clone.run("update-ref", "-d", tracking, check=False)
        if self.job.known_task.last_claim:
            kept.drop(self.holder, self.job.task)

    def _play_round(self, objection: Objection | None) -> Objection | None:
        """Returns the objection that the work has met, if any."""
        try:
            if objection or not self.run.turn_finished:
                self._take_turn(objection)
            self._commit_work()
            self._ready_for_push()
            self._prove()
            self._review()
            self._keep_up()
        except Objection as found:
            if found.code != prompts.CUT_SHORT:
                self.run.output = end_of(found.said)
            self.worktree.unstage()
            self.job.enter(Phase.OBJECTION, f"not accepted: {found.message}")
            self.job.retrying(self._push)
            return found
        return None

    # Checkout and setup

    def _find_branch(self) -> tuple[str, str | None]:
        """The tips of the base and of the task's branch."""
        task = self.job.known_task
        name = task.branch or branch_name(self.policy.branch_patterns, task.issue, task.title)
        base, pushed = self.job.retrying(lambda: self.holder.tips(name))
        if task.branch is None:
            if pushed or self.clone.commit_of(f"refs/heads/{name}"):
                # The work of a cancelled task for the same issue is not ours to go on from.
                name = branch_name(self.policy.branch_patterns, task.issue, f"{self.run.id} {task.title}")
                pushed = None
            self.job.retrying(lambda: self.holder.branch(task.id, name))
        self.run.branch = name
        return base, pushed

    def _find_start(self) -> tuple[str, Work | None]:
        """Start from the pushed branch, or from local commits or unfinished work on top of it."""
        tip = self.pushed
        local = self.clone.commit_of(f"refs/heads/{self.run.branch}")
        if local and (tip is None or history.is_ancestor(self.clone, tip, local)):
            tip = local
        earlier = self.job.retrying(lambda: kept.latest(self.job.pool, self.holder, self.job.known_task, tip))
        if earlier:
            return earlier.parent, earlier
        return tip or self.base, None

    def _prepare(self) -> Objection | None:
        """Bring in the base and the unfinished work, and run `setup`. Returns what the agent must mend first."""
        if not history.is_ancestor(self.clone, self.start, self.base):
            self.history.append(f"Earlier work on this task is in the branch: git diff {self.policy.base}...HEAD")
        tree, follows_base = self._plan_restore()
        if follows_base and self.start != self.base and not self.worktree.fast_forward(self.base):
            self._begin_merge()
        # The hooks of the merge's commit may need what it installs.
        self._set_up()
        self.job.enter(Phase.CHECKOUT)
        objection = None
        try:
            self._end_merge()
        except Objection as found:
            objection = found
        is_whole = True
        if tree and self.earlier:
            is_whole = self._restore(tree, self.earlier)
            if self.conflicts and not self.earlier.turn_finished:
                objection = self._conflict(self.conflicts)
        self.run.head = self.worktree.head
        if self.earlier and is_whole and not objection and not returns.has_new_notes(self.job.known_task):
            self.run.turn_finished = self.earlier.turn_finished
        if tree and not self.run.turn_finished:
            self.history.append("The uncommitted edits here are from an attempt that did not finish: git status")
            self.worktree.unstage()
        return objection

    def _plan_restore(self) -> tuple[str | None, bool]:
        """The tree of the uncommitted edits, if there are any, and whether the base can be brought in under them."""
        work, shared = self.earlier, self.policy.shared_paths
        if work is None:
            return None, True
        if work.merging:
            return work.tree, False
        if not history.paths_between(self.clone, work.parent, work.tree):
            return None, True
        if history.is_ancestor(self.clone, self.base, work.parent):
            return work.tree, False
        merged = merge_commits(self.clone, self.base, work.commit, shared)
        if merged.conflicts or merge_commits(self.clone, self.base, work.parent, shared).conflicts:
            return work.tree, False
        return merged.tree, True

    def _restore(self, tree: str, work: Work) -> bool:
        """Returns whether the task may have all of it."""
        self.job.say("going on from the work that was kept")
        transfer.fetch_files(self.holder.location, work.commit)
        self.worktree.restore(tree, work.merging)
        if work.merging:
            self.conflicts = list(merge_commits(self.clone, work.merging, work.parent).conflicts)
        elif not self.policy.auto_lock and (found := self._trespasses(self.worktree.staged_since("HEAD"))):
            self.worktree.undo(each.path for each in found)
            return False
        return True

    def _set_up(self) -> None:
        for command in self.settings.setup:
            self.job.enter(Phase.SETUP, f"setup: {command}")
            # Git may not be asked in a checkout whose `.git` the command has damaged.
            name, variables = f"the setup command {command.name}", self._variables(command)
            if failure := failure_of(self.commands, command, name, variables):
                self.run.output = end_of(failure.output)
                if self.judging.base_fails_too(failure, variables["POLARIS_BASE"], is_last=True):
                    raise self.judging.red_base(failure)
                raise failure.refusal or Refused("setup_failed", failure.message)
        if self.settings.setup:
            self.worktree.unstage()
        self.worktree.overlooked.take_stock(index_of(self.job.known_task.files).covers)

    # The agent's turn

    def _take_turn(self, objection: Objection | None) -> None:
        job, run = self.job, self.run
        told = [*self.history, *self.committer.message_rules()]
        prompt = prompts.for_agent(self._context, job.task, self.settings.allow_commits, told, objection)
        self.acceptance.put_in()
        nested = only_copies.nested_work(self.git)
        only_copies.mark_first_turn(self.git)
        began_at = run.head = self.worktree.head
        job.must_go_on()
        run.round += 1
        run.turn_finished = False
        job.enter(Phase.AGENT, f"the agent is working (round {run.round} of {self._rounds})")
        turn = self.conversation.turn(job.pool.agents_for(job.known_task), partial(self._start_agent, prompt))
        self.committer.collect_message()
        self._stop_if_asked()
        job.require_claim()  # An agent that has given its task back has not finished it.
        if turn.reply.failure:
            job.say(f"the agent says: {shorten(turn.reply.failure, 300)}")
        if turn.end is End.TIMED_OUT:
            raise TurnFailed("timed_out", turn)
        if turn.end is End.FAILED:
            raise TurnFailed("agent_failed", turn)
        if self.settings.allow_commits:
            try:
                side_work.gather(self.worktree, str(run.branch), self.policy.base, began_at)
            except Objection:
                self._take_snapshot()
                raise
        only_copies.require_none_since(nested, self.git)
        self._take_snapshot()
        if turn.end is not End.FINISHED:
            raise prompts.to_go_on(turn, objection)
        run.turn_finished = True

    def _start_agent(self, prompt: str, agent: Program) -> Exit:
        self.run.program = agent.name
        try:
            with self.broker.acting_on(self.job.task):
                return self._start(agent, prompt)
        finally:
            if self.settings.allow_commits and self.commands.is_intact:
                side_work.tidy(self.worktree, str(self.run.branch))
                self.run.head = self.worktree.head

    def _start(self, agent: Program, prompt: str, answer: Log | None = None, **more: str) -> Exit:
        given = self.run.folder / f"{agent.role}-{self.run.round}.md"
        given.write_bytes(prompt.encode("utf-8", "backslashreplace"))
        variables = {**self._variables(agent), **variables_of(agent), **more, "POLARIS_CONTEXT": str(given)}
        return self.commands.run(agent, variables, stdin=given, answer=answer)

    def _record(self, turn: Turn) -> None:
        run = self.run
        run.tokens = total([run.tokens, turn.reply.tokens])
        run.cost_usd = total([run.cost_usd, turn.reply.cost_usd])
        run.output = self._failing_output(turn)
        if turn.program.role == "agent":
            run.last_words = start_of(turn.reply.failure or turn.reply.summary or turn.last_words)
            if turn.end is End.FINISHED:
                run.agents_summary = continued(run.agents_summary, run.last_words)
            run.denied = list(dict.fromkeys([*run.denied, *turn.denied]))
            if turn.denied:
                self.job.note(f"the agent was denied permission for {listed(turn.denied)}")
        self.job.save()

    def _failing_output(self, turn: Turn) -> str | None:
        """Of a format that we know, the raw output is JSON, and its error says more."""
        if turn.end is End.FINISHED:
            return None
        if turn.reply.text is None:
            return end_of(turn.exit.output or self.sandbox.answer())
        return end_of(turn.reply.failure or "")

    def _stop_if_asked(self) -> None:
        """Even if the answer has come already: the agent has not read it."""
        task = self.job.retrying(self.holder.snapshot).state.task(self.job.task)
        asked = [note for note in task.notes if (note.kind, note.by) == ("question", self.run.agent)]
        if asked:
            raise Refused("question", f"the agent asks: {asked[-1].text}", f"git polaris answer {task.id} TEXT")

    def _take_snapshot(self) -> str:
        self.worktree.stage()
        self.acceptance.put_back()
        return self._note_work()

    def _note_work(self) -> str:
        """From here on, a run that is stopped or killed leaves what is staged now."""
        self.run.head = self.worktree.head
        self.run.work = self.worktree.snapshot(self.run.head)
        self.job.save()
        return self.run.work

    # Vetting

    def _commit_work(self) -> None:
        if self.run.step is not Phase.AGENT:
            self._take_snapshot()
        self._vet()
        self._check()
        try:
            self._commit()
        except Objection:
            if not self.worktree.has_unstaged_edits:
                raise
            # A formatter's hook mends the files and then fails, which needs no agent.
            self._take_snapshot()
            self._vet()
            self._check()
            self._commit()

    def _vet(self) -> None:
        """The files decide, whatever the agent said."""
        self.job.enter(Phase.VETTING)
        self._fetch_base()
        fork = self.worktree.fork(self.base)
        self._require_no_leaks(fork)
        self._require_no_markers(fork)
        changed = self.worktree.staged_since(fork)
        if not changed.difference(self.acceptance.paths):
            self.run.turn_finished = False
            if wanted := autolock.last_refused(self.run.folder):
                self._wait_for(wanted, f"the agent could not lock {listed(wanted)}")
            raise Refused("no_changes", "the agent said that it was done, but the branch changes nothing")
        if self.run.round:
            self.job.pool.health.note_working("agent", self.job.pool.agents_for(self.job.known_task))
        self._lock_or_wait(changed)
        if found := self._trespasses(changed):
            raise self._trespass(found)
        if self._is_as_returned(fork):
            advice = "Mend what is quoted above, under 'Why it was returned from review'."
            raise Objection("head_returned", "the work is the same that was returned from review", advice, gate=6)
        if fork != self.base and self.judging.settings_on(self.base).checks and self.worktree.fast_forward(self.base):
            # What was staged still is.
            self.worktree.overlooked.sort_out()
            self._note_work()

    def _require_no_leaks(self, fork: str) -> None:
        """What only an earlier commit holds needs no agent: the work is committed anew."""
        self.worktree.send(str(self.run.work))
        scanner = Scanner(self.clone, self.base)
        self._undo_leaking_commits(scanner)
        if found := scanner.in_change(fork, str(self.run.work)):
            raise leaks.objection(found)

    def _undo_leaking_commits(self, scanner: Scanner) -> list[Finding]:
        found = scanner.in_commits(str(self.run.head), self.pushed)
        if found:
            self.job.note("commits that held a secret or a large file were undone, and their changes kept")
            leaks.undo_commits(self.worktree, self.clone, found, self.base, self.pushed)
            self.worktree.send(self._note_work())
        return found

    def _require_no_markers(self, fork: str) -> None:
        self.worktree.send(str(self.run.work))
        found = markers.find(self.clone, fork, str(self.run.work))
        if unresolved := [path for path in self.conflicts if any(each.path == path for each in found)]:
            raise self._conflict(unresolved)
        if found:
            message = f"the work has unresolved conflict markers: {listed(map(str, found))}"
            raise Objection("conflict_markers", message, "Resolve each conflict.", "\n".join(map(str, found)), gate=7)

    def _lock_or_wait(self, changed: set[str]) -> None:
        if not self.holder.known_policy().auto_lock or not (found := self._trespasses(changed)):
            return
        try:
            self.job.retrying(lambda: autolock.lock_edited(self.holder.session, self.job.task, changed))
        except Refused as refusal:
            if refusal.code not in ("lock_conflict", "approval_needed"):
                raise
            self.job.retrying(lambda: kept.keep(self.job.pool, self.run))
            self._wait_for(tuple(as_lock(each.path) for each in found), f"its work is kept: {refusal.message}")

    def _wait_for(self, locks: tuple[str, ...], why: str) -> NoReturn:
        """A task that waits holds nothing, so two can never wait for each other."""
        session, reason = self.holder.session, shorten(why, 500)
        self.job.retrying(lambda: autolock.wait_for(session, self.job.task, locks, reason, self.run.kept))
        raise Refused(endings.WAITS, why, gate=4)

    def _trespasses(self, changed: Iterable[str]) -> list[gates.Trespass]:
        """The agent may have locked more paths since this clone last looked."""
        if not gates.trespasses(self.holder.snapshot(fetch=False).state, self.job.task, changed):
            return []
        return gates.trespasses(self.job.retrying(self.holder.snapshot).state, self.job.task, changed)

    def _trespass(self, found: list[gates.Trespass]) -> Objection:
        self.job.require_claim()
        paths = [f"{path} (held by {holder.task})" if holder else path for path, holder in found]
        objection = Objection(
            "lock_conflict" if any(holder for _, holder in found) else "path_not_locked",
            f"the agent changed {count(len(paths), 'path')} that the task does not hold: {listed(paths)}",
            f"Undo those changes, or take a free path with: git polaris lock {self.job.task} PATH",
            "\n".join(paths),
            gate=6,
        )
        objection.details["paths"] = [path for path, _ in found]
        return objection

    def _is_as_returned(self, fork: str) -> bool:
        """A newer base can mend a conflict or a check. It does not answer a person."""
        task = self.job.known_task
        if task.returned is None or task.returned.is_correction:
            return False
        if not self.clone.commit_of(head := task.returned.pull.head):
            return False
        if not returns.was_asked_for(task):
            return self.worktree.head == head and not self.worktree.is_merging and not self.worktree.has_staged_edits
        merged = merge_commits(self.clone, fork, head, self.policy.shared_paths)
        return not merged.conflicts and merged.tree == self.worktree.staged_tree

    # Checks and proof

    def _check(self) -> None:
        work = str(self.run.work)
        self.worktree.send(work)
        self.judging.check(self.worktree.fork(self.base), work, is_last_round=self._is_last_round)

    def _prove(self) -> None:
        may_tell = self.run.round < self.settings.rounds
        self.judging.prove(self.worktree.fork(self.base), str(self.run.head), may_tell=may_tell)

    @property
    def _rounds(self) -> int:
        """Hearing of a hold must not use up the round that a real objection needs."""
        return self.settings.rounds + self.judging.has_told

    @property
    def _is_last_round(self) -> bool:
        return self.run.round >= self._rounds

    # Commit, review and push

    def _commit(self, subject: str | None = None) -> None:
        if not self.worktree.is_merging and not self.worktree.has_staged_edits:
            return
        self.job.enter(Phase.COMMIT)
        self.run.head = self.committer.commit(subject)
        self.conflicts = []

    def _ready_for_push(self) -> None:
        self.job.enter(Phase.PUSH)
        head = self.run.head = self.committer.sign([self.base, *filter(None, [self.pushed])])
        self.worktree.send(head)
        if found := self._undo_leaking_commits(Scanner(self.clone, self.base)):
            raise leaks.objection(found)  # A hook has put it there.
        self.committer.require_may_push(head)
        checked = str(self.run.work)
        self._note_work()
        if self.judging.passed and history.paths_between(self.clone, checked, head):
            self._check()  # A hook has changed the files.
        self.unpushed = head

    def _push(self) -> None:
        if self.unpushed:
            self.holder.push_branch(self.job.task, commit=self.unpushed)
            self.pushed, self.unpushed = self.unpushed, None

    def _review(self) -> None:
        if not self.settings.reviewers:
            return
        self.job.retrying(self._push)
        url = self.job.retrying(self._open_pull_request)
        self.job.enter(Phase.REVIEWER, "the reviewer is reading")
        fork = self.worktree.fork(self.base)
        prompt = prompts.for_reviewer(self._context, fork, self.worktree.diff(fork))
        answer = Log(self.run.folder / f"review-{self.run.round}.txt", self.settings.log_megabytes)

        def start(reviewer: Program) -> Exit:
            ended = self._start(reviewer, prompt, answer, POLARIS_PULL_REQUEST=url or "")
            self.git.run("reset", "--quiet")
            self.worktree.drop_unstaged()
            return ended

        for _ in range(self.settings.rounds):
            turn = self.conversation.turn(self.settings.reviewers, start)
            if not turn.end.can_go_on or prompts.verdict_of(turn.reply.text or "") == "OBJECT":
                break
            self.job.say(turn.cause)
        prompts.require_approval(turn, self.sandbox.answer())

    def _open_pull_request(self) -> str | None:
        judging = self.judging
        return self.holder.open_pull_request(self.job.task, judging.passed, judging.diff, self.run.agents_summary)

    def _to_review(self) -> None:
        """Push, and pass gate 6."""
        job, session, will_land = self.job, self.holder.session, self.job.pool.merge
        known, summary = self.judging.diff, self.run.agents_summary
        job.enter(Phase.PUSH)
        job.pool.await_company(self.run)
        if head := self.unpushed:
            at_once = partial(delivery.push_to_review, session, job.task, self.base, self.pushed, head)
            if job.retrying(lambda: at_once(will_land=will_land, known=known, summary=summary)):
                return
        job.retrying(self._push)
        job.enter(Phase.PULL_REQUEST)
        job.retrying(self._open_pull_request)
        job.retrying(lambda: delivery.to_review(session, job.task, will_land=will_land, known=known, summary=summary))

    # Keeping up with the base

    def _keep_up(self) -> None:
        """Two changes can each pass the checks and fail them together, so a base that has moved is checked too."""
        if self.settings.checks or self.settings.reviewer:
            self._fetch_base()
        head = str(self.run.head)
        if history.is_ancestor(self.clone, self.base, head):
            return
        merged = merge_commits(self.clone, self.base, head, self.policy.shared_paths)
        if not merged.conflicts and not history.paths_between(self.clone, self.base, merged.tree):
            self.run.turn_finished = False
            raise Refused("no_changes", f"the branch changes nothing: {self.policy.base} has its change already")
        needs_checks = self.judging.settings_on(self.base).checks and not self._is_checked_at_landing(head)
        # A hosted forge would call joined entries a conflict.
        if merged.conflicts or merged.joined or needs_checks:
            self.job.enter(Phase.UPDATE, f"{self.policy.base} has moved; merging it in")
            self._begin_merge()
            self.acceptance.put_in()
            self._end_merge()
            self._note_work()
            self._check()
            self._ready_for_push()
            self.judging.prove(self.base, str(self.run.head), may_tell=False)

    def _is_checked_at_landing(self, head: str) -> bool:
        """While other tasks are under way the base will move again, so the landing would repeat a check made here."""
        if not self.job.pool.merge or self.policy.forge_traits.keeps_pulls:
            return False
        if self.judging.would_ask_twice(self.base, head):
            return False
        return any(each.task != self.job.task for each in self.holder.snapshot(fetch=False).state.holdings())

    def _begin_merge(self) -> None:
        self.conflicts = []
        if self.worktree.fork(self.base) != self.base:
            self.conflicts = self.worktree.begin_merge(self.base, self.policy.shared_paths)

    def _end_merge(self) -> None:
        if self.conflicts:
            raise self._conflict(self.conflicts)
        self._commit(f"Merge {self.policy.base} into {self.run.branch}")

    def _conflict(self, paths: list[str]) -> Objection:
        message = f"the branch conflicts with {self.policy.base} in {listed(paths)}"
        advice = "A merge is under way. Edit each file so that it has both changes and no conflict markers."
        return Objection("merge_conflict", message, advice, "\n".join(paths), gate=7)

    def _fetch_base(self) -> None:
        base = self.job.retrying(self.holder.base_commit)
        if base != self.base:
            self.base = base
            own_git.show_base(self.holder.location, self.git, self.policy.base, base)

    # What commands are told

    def _for_checks(self) -> dict[str, str]:
        return {
            "POLARIS_TASK": self.job.task,
            "POLARIS_BRANCH": str(self.run.branch),
            "POLARIS_ROUND": str(self.run.round),
        }

    def _variables(self, command: Program) -> dict[str, str]:
        variables = {
            **self._for_checks(),
            "POLARIS_AGENT": f"{self.run.agent}/{command.role}",
            "POLARIS_NODE": self.run.node,
            "POLARIS_JOB": str(self.job.number),
            "POLARIS_BASE": self.worktree.fork(self.base),
        }
        if command.role == "agent":
            variables |= self.job.for_hooks
        return variables

    @cached_property
    def _context(self) -> str:
        lines = max(1, self.settings.context_lines - prompts.OWN_LINES)
        build = partial(build_context, self.holder, self.job.task, lines=lines, at=self.base, fetch=False)
        return self.job.retrying(build).text
