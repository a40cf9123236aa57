"""Checks of the arbiter: whether it answers, and whether it would take our pushes."""

import time
from collections.abc import Iterator

from gitledger.doctor.finding import Diagnosis
from gitledger.errors import Failed
from gitledger.git.diagnosis import Cause
from gitledger.git.remote import Pushed, PushStatus, Update
from gitledger.ledger.location import LedgerLocation
from gitledger.text import argument

_CREDENTIALS = "make git push work here without a prompt: a credential helper, or a key in ssh-agent"


class Listing:
    """The arbiter's branches and ledger refs."""

    def __init__(self, location: LedgerLocation) -> None:
        self.location = location
        self.remote = location.arbiter
        began = time.monotonic()
        try:
            self.refs = self.remote.list_refs("refs/heads/*", location.ref)
        except Failed as failure:
            failure.hint = "check the address (git remote -v) and the network; git fetch must work without a prompt"
            raise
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
