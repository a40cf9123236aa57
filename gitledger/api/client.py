"""The ledger's operations as methods. Each is written once, as a function of a `Session`."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from gitledger.api.session import Session
from gitledger.git.repository import Repository
from gitledger.ledger.identity import Identity


class _Unloaded:
    """Stands for a module of operations, so that a command imports only those that it uses."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, operation: str) -> "_Deferred":
        return _Deferred(self._module, operation)


class _Deferred:
    """Stands for a method until it is first looked up."""

    def __init__(self, module: str, operation: str) -> None:
        self._module = module
        self._operation = operation

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> object:
        method = _method(getattr(import_module(f"gitledger.api.{self._module}"), self._operation))
        setattr(LedgerClient, self._name, method)
        return method.__get__(instance, owner)


if TYPE_CHECKING:
    from gitledger.api import (
        claims,
        delivery,
        diffs,
        evidence,
        integrity,
        issues,
        planning,
        preparing,
        queries,
        questions,
        recovery,
        report,
        reverts,
        rework,
        setup,
        steering,
        sync,
    )
else:
    claims = _Unloaded("claims")
    delivery = _Unloaded("delivery")
    diffs = _Unloaded("diffs")
    evidence = _Unloaded("evidence")
    integrity = _Unloaded("integrity")
    issues = _Unloaded("issues")
    planning = _Unloaded("planning")
    preparing = _Unloaded("preparing")
    queries = _Unloaded("queries")
    questions = _Unloaded("questions")
    recovery = _Unloaded("recovery")
    report = _Unloaded("report")
    reverts = _Unloaded("reverts")
    rework = _Unloaded("rework")
    setup = _Unloaded("setup")
    steering = _Unloaded("steering")
    sync = _Unloaded("sync")

P = ParamSpec("P")
R = TypeVar("R")


def _method(operation: Callable[Concatenate[Session, P], R]) -> "Callable[Concatenate[LedgerClient, P], R]":
    if isinstance(operation, _Deferred):
        return operation

    @wraps(operation)
    def method(self: "LedgerClient", /, *arguments: P.args, **keywords: P.kwargs) -> R:
        return operation(self.session, *arguments, **keywords)

    signature = inspect.signature(operation)
    session, *others = signature.parameters.values()
    receiver = session.replace(name="self", annotation=session.empty)
    vars(method)["__signature__"] = signature.replace(parameters=[receiver, *others])
    return method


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

    snapshot = _method(Session.snapshot)
    base_commit = _method(Session.base_commit)

    init = _method(setup.init)
    policy = _method(setup.policy)
    set_policy = _method(setup.set_policy)
    has_branch = _method(setup.has_branch)

    register = _method(planning.register)
    register_many = _method(planning.register_many)
    register_file = _method(planning.register_file)
    register_entries = _method(planning.register_entries)
    edit = _method(planning.edit)
    append_description = _method(planning.append_description)
    issue = _method(planning.issue)
    cancel = _method(planning.cancel)
    park = _method(planning.park)
    unpark = _method(planning.unpark)
    unpark_many = _method(planning.unpark_many)
    prepare = _method(preparing.prepare)
    split = _method(planning.split)
    impact = _method(planning.impact)
    impact_auto = _method(planning.impact_auto)
    impact_from = _method(planning.impact_from)
    impact_diff = _method(queries.impact_diff)
    approve = _method(planning.approve)
    diff = _method(diffs.diff)
    approve_many = _method(planning.approve_many)

    register_label = _method(issues.register_label)
    comment = _method(issues.comment)

    assign = _method(claims.assign)
    lock = _method(claims.lock)
    unlock = _method(claims.unlock)
    release = _method(claims.release)
    heartbeat = _method(claims.heartbeat)
    keep_alive = _method(claims.keep_alive)

    branch = _method(delivery.branch)
    pr = _method(delivery.pr)
    push_branch = _method(delivery.push_branch)
    review = _method(delivery.review)
    merge = _method(delivery.merge)
    reopen = _method(reverts.reopen)

    note = _method(rework.note)
    rework = _method(rework.rework)
    ask = _method(questions.ask)
    answer = _method(questions.answer)

    run_summaries = _method(report.run_summaries)
    report = _method(report.report)
    inbox = _method(steering.inbox)
    pause = _method(steering.pause)
    resume = _method(steering.resume)

    sync = _method(sync.sync)

    status = _method(queries.status)
    tasks = _method(queries.tasks)
    dispatchable = _method(queries.dispatchable)
    locks = _method(queries.locks)
    dag = _method(queries.dag)
    log = _method(queries.log)

    verify_forge = _method(evidence.verify_forge)

    verify = _method(integrity.verify)
    repair = _method(integrity.repair)
    upgrade = _method(integrity.upgrade)
    follow_remote = _method(integrity.follow_remote)

    tickets = _method(recovery.tickets)
    recover = _method(recovery.recover)
    abandon = _method(recovery.abandon)
