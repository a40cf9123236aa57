"""The ledger's operations as methods. Each is written once, as a function of a `Session`."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, Generic, ParamSpec, TypeVar, cast

from gitledger import lazy
from gitledger.api.session import Session
from gitledger.git.repository import Repository
from gitledger.ledger.identity import Identity

with lazy.imports():
    from gitledger.api import (
        cancelling,
        claims,
        delivery,
        diffs,
        integrity,
        issues,
        planning,
        preparing,
        queries,
        recovery,
        report,
        reverts,
        rework,
        setup,
        steering,
        sync,
    )

P = ParamSpec("P")
R = TypeVar("R")


class _Method(Generic[P, R]):
    """Makes an operation a method when it is first looked up, so that a command imports only those that it uses."""

    def __init__(self, find: Callable[[], Callable[Concatenate[Session, P], R]]) -> None:
        self._find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Callable[P, R]:
        operation = self._find()

        @wraps(operation)
        def method(self: "LedgerClient", /, *arguments: P.args, **keywords: P.kwargs) -> R:
            return operation(self.session, *arguments, **keywords)

        signature = inspect.signature(operation)
        session, *others = signature.parameters.values()
        receiver = session.replace(name="self", annotation=session.empty)
        vars(method)["__signature__"] = signature.replace(parameters=[receiver, *others])
        setattr(LedgerClient, self._name, method)
        return cast(Callable[P, R], getattr(instance or owner, self._name))


class LedgerClient:
    """The part of `Polaris` that the runner, the hooks, the importers, context and memos are built on."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        node: str | None = None,
        fence: int | None = None,
        key: str | None = None,
        offline: bool = False,
    ) -> None:
        """`path` is any folder of any worktree. `key` is the SSH key with which a listed approver signs.

        With `offline`, reads use the last known state and changes are refused. One object serves one thread.
        """
        self.session = Session(Repository(path), agent=agent, node=node, fence=fence, key=key)
        self.offline = offline

    @property
    def repository(self) -> Repository:
        return self.session.repository

    @property
    def identity(self) -> Identity:
        return self.session.identity

    @identity.setter
    def identity(self, identity: Identity) -> None:
        self.session.identity = identity

    @property
    def offline(self) -> bool:
        return self.session.offline

    @offline.setter
    def offline(self, offline: bool) -> None:
        self.repository.offline = offline

    snapshot = _Method(lambda: Session.snapshot)
    base_commit = _Method(lambda: Session.base_commit)

    init = _Method(lambda: setup.init)
    policy = _Method(lambda: setup.policy)
    set_policy = _Method(lambda: setup.set_policy)
    has_branch = _Method(lambda: setup.has_branch)

    register = _Method(lambda: planning.register)
    register_many = _Method(lambda: planning.register_many)
    register_file = _Method(lambda: planning.register_file)
    register_entries = _Method(lambda: planning.register_entries)
    edit = _Method(lambda: planning.edit)
    append_description = _Method(lambda: planning.append_description)
    issue = _Method(lambda: planning.issue)
    cancel = _Method(lambda: cancelling.cancel)
    reject = _Method(lambda: cancelling.reject)
    park = _Method(lambda: cancelling.park)
    unpark = _Method(lambda: planning.unpark)
    unpark_many = _Method(lambda: planning.unpark_many)
    prepare = _Method(lambda: preparing.prepare)
    split = _Method(lambda: planning.split)
    impact = _Method(lambda: planning.impact)
    impact_auto = _Method(lambda: planning.impact_auto)
    impact_from = _Method(lambda: planning.impact_from)
    impact_diff = _Method(lambda: queries.impact_diff)
    approve = _Method(lambda: planning.approve)
    diff = _Method(lambda: diffs.diff)
    approve_many = _Method(lambda: planning.approve_many)

    register_label = _Method(lambda: issues.register_label)
    comment = _Method(lambda: issues.comment)

    assign = _Method(lambda: claims.assign)
    lock = _Method(lambda: claims.lock)
    unlock = _Method(lambda: claims.unlock)
    release = _Method(lambda: claims.release)
    heartbeat = _Method(lambda: claims.heartbeat)
    keep_alive = _Method(lambda: claims.keep_alive)

    branch = _Method(lambda: delivery.branch)
    pr = _Method(lambda: delivery.pr)
    push_branch = _Method(lambda: delivery.push_branch)
    review = _Method(lambda: delivery.review)
    merge = _Method(lambda: delivery.merge)
    reopen = _Method(lambda: reverts.reopen)

    note = _Method(lambda: rework.note)
    rework = _Method(lambda: rework.rework)
    ask = _Method(lambda: steering.ask)
    answer = _Method(lambda: steering.answer)

    run_summaries = _Method(lambda: report.run_summaries)
    last_run = _Method(lambda: report.last_run)
    report = _Method(lambda: report.report)
    inbox = _Method(lambda: steering.inbox)
    pause = _Method(lambda: steering.pause)
    resume = _Method(lambda: steering.resume)

    sync = _Method(lambda: sync.sync)

    status = _Method(lambda: queries.status)
    tasks = _Method(lambda: queries.tasks)
    dispatchable = _Method(lambda: queries.dispatchable)
    locks = _Method(lambda: queries.locks)
    dag = _Method(lambda: queries.dag)
    log = _Method(lambda: queries.log)

    verify_forge = _Method(lambda: integrity.verify_forge)

    verify = _Method(lambda: integrity.verify)
    repair = _Method(lambda: integrity.repair)
    upgrade = _Method(lambda: integrity.upgrade)
    follow_remote = _Method(lambda: integrity.follow_remote)

    tickets = _Method(lambda: recovery.tickets)
    recover = _Method(lambda: recovery.recover)
    abandon = _Method(lambda: recovery.abandon)
