"""The `Polaris` class: every operation, typed.

It stands above the runner, so nothing that it offers may import it. Those parts are imported when they are first used.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gitledger import lazy
from gitledger.api.client import LedgerClient
from gitledger.api.views import TaskView
from gitledger.format.models import Attachment

with lazy.imports():
    from gitledger.agents import presets
    from gitledger.api import delivery, settings_file
    from gitledger.api.report import stats
    from gitledger.api.undoing import Revert
    from gitledger.context import attach, build_context, detach, start
    from gitledger.doctor import examine
    from gitledger.hooks.check import check_branch
    from gitledger.importers import export_tasks, import_tasks
    from gitledger.landing.checks import require_checks
    from gitledger.landing.loop import land_one
    from gitledger.memory import Notebook, promote
    from gitledger.runner import clean_runs, land, list_runs, load_settings, run_task, work


if TYPE_CHECKING:
    from gitledger.api.report import Stats
    from gitledger.api.settings_file import ProposedSettings
    from gitledger.api.undoing import Reverted
    from gitledger.context import Begun, Context
    from gitledger.doctor import Diagnosis
    from gitledger.hooks.check import Checked
    from gitledger.importers import Exported, Imported
    from gitledger.memory import Memo, Promotion
    from gitledger.runner import Landed, Run, Settings, Watcher, WorkResult
    from gitledger.runner.operations import Cleaned


class Polaris(LedgerClient):
    """One clone's access to the ledger.

    A method returns its result, or raises `Refused`, `InputError`, `OutcomeUnknown` or `Failed`: the exit codes 1 to 4.
    """

    def propose_settings(self) -> "ProposedSettings | None":
        """Write a first `.polaris.toml` into the working tree. `None` if there is one, here or on the base."""
        return settings_file.propose(self.session, list(presets.PRESETS))

    def attach(
        self,
        task: str,
        attachments: Sequence[Attachment] | None = None,
        *,
        files: Sequence[str] = (),
        sections: Sequence[str] = (),
        urls: Sequence[str] = (),
    ) -> TaskView:
        """Attach `PATH[:FROM-TO|::SYMBOL]`, `FILE#HEADING` and URLs. Ready-made `attachments` are not looked up."""
        return attach(self, task, files=files, sections=sections, urls=urls, attachments=attachments)

    def detach(self, task: str, source: str) -> TaskView:
        """Remove every reference to a path or a URL."""
        return detach(self, task, source)

    def context(self, task: str, *, lines: int = 200, at: str | None = None) -> "Context":
        """What an agent needs to do the task, with files as they are at `at`, or else on the base branch."""
        return build_context(self, task, lines=lines, at=at)

    def start(
        self,
        task: str | None = None,
        *,
        files: Sequence[str] = (),
        wait: float = 0,
        has: Sequence[str] = (),
        lines: int = 200,
    ) -> "Begun":
        """`assign`, `branch`, `git switch` and `context` in one."""
        return start(self, task, files=files, wait=wait, has=has, lines=lines)

    def stats(self, *, top: int = 10, progress: Callable[[Sequence[Any]], Any] = iter) -> "Stats":
        """Lead time, time at each gate, takeovers, and the `top` most locked paths."""
        return stats(self.session, top=top, progress=progress)

    def import_tasks(
        self,
        path: str | Path,
        *,
        format: str | None = None,
        dry_run: bool = False,
        prefix: str | None = None,
        encoding: str | None = None,
        columns: Mapping[str, str] | None = None,
        tags: Sequence[str] = (),
        states: Mapping[str, str] | None = None,
    ) -> "Imported":
        """Register, in one push, the tasks of a file or a folder that the ledger does not have yet."""
        return import_tasks(
            self, path, format=format, dry_run=dry_run, prefix=prefix, encoding=encoding, columns=columns, tags=tags,
            states=states,
        )  # fmt: skip

    def export_tasks(self, *, finished: bool = True) -> "Exported":
        """Without `finished`, only those finished tasks stay that an open one depends on."""
        return export_tasks(self, finished=finished)

    def memo_add(self, text: str, *, task: str | None = None) -> "Memo":
        return Notebook(self).add(text, task=task)

    def memo_list(self, *, task: str | None = None, archived: bool = False) -> "list[Memo]":
        """Oldest first; with `archived`, those too."""
        return Notebook(self).memos(task=task, archived=archived)

    def memo_review(self, *, task: str | None = None) -> "list[Memo]":
        """The memos that are neither promoted nor archived."""
        return Notebook(self).undecided(task=task)

    def memo_promote(self, memo: str, *, to: str = "issue", task: str | None = None) -> "Promotion":
        """`to` is `issue`, `docs`, or a file under `docs/`. `task` says whose issue."""
        return promote(self, memo, to, task)

    def memo_archive(self, memos: Sequence[str]) -> "list[Memo]":
        return Notebook(self).archive(memos)

    def run_settings(self, **flags: Any) -> "Settings":
        """For `run` and `work`: the `flags`, named as in `.polaris.toml`, over git config and that file."""
        return load_settings(self, **flags)

    def run(
        self, task: str, settings: "Settings | None" = None, *, merge: bool = False, watcher: "Watcher | None" = None
    ) -> "WorkResult":
        """Have an agent take one task to review, and with `merge` to the base branch. A refused claim raises."""
        self.session.require_newest_format()
        return run_task(self, task, settings or self.run_settings(), merge=merge, watcher=watcher)

    def work(
        self,
        settings: "Settings | None" = None,
        *,
        jobs: int = 1,
        until_empty: bool = False,
        merge: bool = False,
        max_failures: int = 10,
        watcher: "Watcher | None" = None,
        has: Sequence[str] = (),
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        notify: str | Sequence[str] | None = None,
    ) -> "WorkResult":
        """Run whatever becomes dispatchable, until Ctrl-C; with `until_empty`, until only a person could add work."""
        self.session.require_newest_format()
        settings = settings or self.run_settings()
        return work(
            self,
            settings,
            jobs=jobs,
            until_empty=until_empty,
            merge=merge,
            max_failures=max_failures,
            watcher=watcher,
            has=has,
            budget_usd=budget_usd,
            budget_tokens=budget_tokens,
            notify=notify,
        )

    def merge(
        self,
        task: str,
        *,
        integrate: bool = False,
        accept: bool = False,
        reason: str | None = None,
        pr: int | str | None = None,
        commit: str | None = None,
    ) -> TaskView:
        """Check gates 7 and 8. With `integrate`, land the task first. Safe to repeat, and open to anyone.

        `accept` is a person's: it counts a merge that gate 7 refuses, the pull request `pr`, or `commit` on the base.
        """
        delivery.check_accept_options(integrate, accept, reason, pr, commit)
        if not integrate:
            return super().merge(task, accept=accept, reason=reason, pr=pr, commit=commit)
        return land_one(self.session, task, load_settings(self, for_landing=True))

    def land(
        self,
        tasks: Sequence[str] = (),
        *,
        check: Sequence[str | Sequence[str]] | None = None,
        setup: Sequence[str | Sequence[str]] | None = None,
        check_retries: int | None = None,
        timeout: int | None = None,
        worktrees: str | Path | None = None,
        watcher: "Watcher | None" = None,
        copy: Sequence[str] | None = None,
    ) -> "Landed":
        """Check the tasks together and merge those that pass; by default, all in review. Settings are as for `run`."""
        self.session.require_newest_format()
        settings = load_settings(
            self,
            for_landing=True,
            check=check,
            setup=setup,
            check_retries=check_retries,
            timeout=timeout,
            worktrees=worktrees,
            copy=copy,
        )
        return land(self, tasks, settings, watcher=watcher)

    def revert(self, task: str, reason: str, *, watcher: "Watcher | None" = None) -> "Reverted":
        """As a person, undo a done task through the ordinary landing. Repeating it goes on where it stopped."""
        revert = Revert(self.session, task, reason)
        settings = load_settings(self, for_landing=True)
        require_checks(self.session, settings)
        revert.order()
        if carrier := revert.to_review():
            landed = land(self, [carrier], settings, watcher=watcher)
            if landed.error:
                raise revert.not_landed(carrier, landed.error)
        return revert.result()

    def runs(self, which: str | None = None) -> "list[Run]":
        """This clone's runs, oldest first. `which` is a task, or the start of a run's id."""
        return list_runs(self, which)

    def clean_runs(self, which: str | None = None, *, force: bool = False) -> "Cleaned":
        """Delete the runs that have ended, and return them. One with the only copy of some work takes `force`."""
        return clean_runs(self, which, force=force)

    def check(self, *, base: str | None = None, head: str | None = None, branch: str | None = None) -> "Checked":
        """Judge a branch's name and paths as the hooks do. Raises `Refused` at gate 4 or 5."""
        return check_branch(self, base, head, branch)

    def doctor(self) -> "list[Diagnosis]":
        """Check this clone, its remote, and its commands in the sandbox. A problem is a finding, not an exception."""
        return examine(self.repository.cwd, offline=self.offline)
