"""Installing, removing and listing a repository's hooks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from gitledger.errors import Failed, InputError
from gitledger.git.repository import Repository
from gitledger.hooks import managers, shipped
from gitledger.hooks.agents import AGENTS, AgentSettings
from gitledger.hooks.chain import Chained
from gitledger.hooks.shipped import Hook
from gitledger.system.filelock import locked

GIT_HOOKS = ("commit-msg", "pre-push")


class _Slot(Protocol):
    """Where one hook goes. `install` and `uninstall` return whether they changed anything."""

    def status(self) -> Hook: ...

    def require_room(self) -> None: ...

    def install(self) -> bool: ...

    def uninstall(self) -> bool: ...


@dataclass(frozen=True)
class HookReport:
    hooks: list[Hook]
    changed: bool
    program: str | None
    """What the shims start: a Python that has git polaris, or the executable on PATH."""
    notes: list[str]
    lines_to_add: str | None = None


class Installation:
    def __init__(self, repository: Repository, *, server: bool = False) -> None:
        self.repository = repository
        self.server = server
        # Asking for an absolute path would resolve a linked hooks folder, and the shims see it unresolved.
        self.folder = Path(os.path.normpath(repository.root / repository.run("rev-parse", "--git-path", "hooks").text))
        self.in_work_tree = self._is_under(repository.work_tree) and not self._is_under(repository.common_dir)
        self.is_shared = not self.in_work_tree and not self._is_under(repository.common_dir)

    def status(self) -> HookReport:
        return self._report(changed=False)

    def install(self, *, agent: str | None = None) -> HookReport:
        self._require_a_place()
        with self._changing():
            slots = [slot for slot in self._git_slots() if not self._is_lefthooks(slot.status())]
            slots += [AgentSettings(self.repository, agent)] if agent else []
            for slot in slots:
                slot.require_room()
            changes = [shipped.put_launcher(self.repository), *(slot.install() for slot in slots)]
        report = self._report(changed=any(changes))
        return replace(report, notes=[*self._things_to_commit(agent), *report.notes])

    def uninstall(self, *, only_agent: str | None = None) -> HookReport:
        with self._changing():
            slots = [*self._agent_slots(only_agent), *([] if only_agent else self._git_slots())]
            changes = [slot.uninstall() for slot in slots]
            if not only_agent and not self._other_side_is_installed():
                shipped.launcher_path(self.repository).unlink(missing_ok=True)
        report = self._report(changed=any(changes))
        left = [hook for hook in report.hooks if hook.state == "installed" and not only_agent]
        notes = [f"{hook.name} is in {hook.path}: take it out there" for hook in left]
        if self.is_shared and report.changed and not only_agent:
            notes.append(f"every repository that uses {self.folder} is now without these hooks")
        return replace(report, notes=notes, lines_to_add=None)

    def _git_slots(self) -> list[_Slot]:
        if not self.server and managers.is_huskys(self.folder):
            return [managers.HuskyScript(self.folder, name) for name in GIT_HOOKS]
        names = ("pre-receive",) if self.server else GIT_HOOKS
        return [Chained(self.folder, name, is_shared=self.is_shared) for name in names]

    def _agent_slots(self, only: str | None = None) -> list[_Slot]:
        if self.server or self.repository.work_tree is None:
            return []
        return [AgentSettings(self.repository, agent) for agent in AGENTS if only in (None, agent)]

    def _other_side_is_installed(self) -> bool:
        """A repository can be both pushed to and worked in, with one launcher."""
        other = Installation(self.repository, server=not self.server)
        return any(slot.status().state != "missing" for slot in other._git_slots())

    def _is_lefthooks(self, hook: Hook) -> bool:
        managed = managers.hook_by_manager(self.repository.root, self.folder / hook.name)
        return managed is not None and managed.through == "lefthook"

    def _report(self, changed: bool) -> HookReport:
        program = shipped.program_of(self.repository)
        hooks = [self._as_it_runs(slot.status(), program) for slot in self._git_slots()]
        agents = [slot.status() for slot in self._agent_slots()]
        hooks += [self._as_it_runs(hook, program) for hook in agents if hook.state != "missing"]
        configs = [] if self.server else managers.lefthook_configs(self.repository.root)
        if configs and not any(b"polaris hook" in shipped.content_of(each) for each in configs):
            note = f"lefthook install replaces the shims; to keep the checks, add these lines to {configs[0].name}:"
            return HookReport(hooks, changed, program, [note], managers.LEFTHOOK_LINES)
        return HookReport(hooks, changed, program, [])

    def _as_it_runs(self, hook: Hook, program: str | None) -> Hook:
        if hook.state == "missing":
            hook = managers.hook_by_manager(self.repository.root, self.folder / hook.name) or hook
        elif self.is_shared and hook.through not in AGENTS and not shipped.launcher_path(self.repository).exists():
            return replace(hook, state="missing")
        return replace(hook, state="broken") if program is None and hook.state != "missing" else hook

    def _things_to_commit(self, agent: str | None) -> Sequence[str]:
        folder = self.folder.parent if managers.is_huskys(self.folder) else self.folder
        names = [folder.relative_to(self.repository.root).as_posix()] if self.in_work_tree else []
        names += [AGENTS[agent].folder] if agent else []
        notes = [f"commit the changes in {name}, so that other worktrees and clones get them" for name in names]
        if self.is_shared:
            notes.append(f"{self.folder} is outside this repository: the shims act only where hooks install was run")
        return notes

    def _require_a_place(self) -> None:
        if self.repository.work_tree is None and not self.server:
            hint = "run it in a work tree; on a server, git polaris hooks install --server"
            raise InputError("no_work_tree", f"{self.repository.root} has no work tree to commit in", hint)
        if self.folder.exists() and not self.folder.is_dir():
            message = f"git looks for hooks in {self.folder}, which is not a folder, so it runs none"
            raise InputError("hooks_disabled", message, "git config --show-origin core.hooksPath shows what set it")
        if self.folder.name == "_" and self.folder.parent.name == ".husky" and not managers.is_huskys(self.folder):
            message = "core.hooksPath is husky's, and husky has not been set up in this work tree"
            raise InputError("hooks_disabled", message, "npx husky, then git polaris hooks install")

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            with locked(self.repository.home / "hooks.lock", 60):
                yield
        except OSError as error:
            message = f"cannot change the hooks: {error.filename or self.folder}: {error.strerror}"
            raise Failed("disk_error", message, "check its permissions and the disk, then run this again") from error

    def _is_under(self, folder: Path | None) -> bool:
        return folder is not None and self.folder.is_relative_to(folder)
