"""Running the checks in order. One that depends on a failed one is reported as not made."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from gitledger.doctor import checks
from gitledger.doctor.checks import Diagnosis, problem_from
from gitledger.errors import PolarisError
from gitledger.format import versions
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.ledger.replica import Replica
from gitledger.ledger.snapshot import Snapshot
from gitledger.text import count

T = TypeVar("T")
CHECKS = ("git", "repository", "remote", "ledger", "base", "pushes", "clock", "tickets", "hooks")


def examine(path: Path | None = None, *, offline: bool = False) -> list[Diagnosis]:
    """Examine the repository around `path`, or the current folder. Nothing on the remote is changed."""
    examination = _Examination()
    examination.run(path, offline)
    made = {finding.check for finding in examination.findings}
    why = f"not checked: {examination.why_skipped}"
    findings = [*examination.findings, *(Diagnosis(check, "unknown", why) for check in CHECKS if check not in made)]
    return sorted(findings, key=lambda finding: CHECKS.index(finding.check))


class _Examination:
    def __init__(self) -> None:
        self.findings: list[Diagnosis] = []
        self.why_skipped = "it needs what failed above"

    def run(self, path: Path | None, offline: bool) -> None:
        self._note("git", checks.git_version)
        location = self._attempt("repository", lambda: LedgerLocation(Repository(path)))
        if location is None:
            return
        self._note("repository", lambda: checks.configuration(location))
        self._note("tickets", lambda: checks.open_tickets(location))
        self._note("hooks", lambda: checks.hooks(location.repository))
        if location.repository.work_tree is None and not (location.has_remote or location.is_local):
            self.why_skipped = "this is the repository that is pushed to; run doctor in a clone"
        elif offline:
            self.why_skipped = "--offline was given"
        else:
            self._examine_the_arbiter(location)

    def _examine_the_arbiter(self, location: LedgerLocation) -> None:
        listing = self._attempt("remote", lambda: checks.Listing(location))
        if listing is None:
            return
        self._note("remote", listing.reach)
        snapshot = self._attempt("ledger", Replica(location).refresh)
        if snapshot:
            self._note("ledger", lambda: _ledger(snapshot))
            self._note("base", lambda: listing.base_branch(snapshot.state.policy.base))
        self._note("pushes", listing.pushes)
        self._note("clock", lambda: checks.skew(location, snapshot, time.time()))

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


def _ledger(snapshot: Snapshot) -> Iterator[Diagnosis]:
    versions.require_newest(snapshot.state.version)
    events = count(snapshot.state.counters.seq, "event")
    yield Diagnosis("ledger", "ok", f"{snapshot.location.ref} has {events}, and holds all that this clone has seen")
