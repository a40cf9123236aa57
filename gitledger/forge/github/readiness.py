"""A closer look at the pull requests whose CI or rules a glance cannot judge.

GitHub's one word for all the checks of a commit is green while workflows are still queued, and red for a check that
is optional or was cancelled. The reads made here carry ETags, so GitHub counts one only when its answer has changed.
"""

import time
from collections.abc import Sequence
from functools import cached_property

from gitledger.forge.github import ci
from gitledger.forge.github.ci import Ci, Reports
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.rules import BaseRules
from gitledger.forge.github.standings import Glance
from gitledger.forge.interface import Standing
from gitledger.format.models import Task

_SECONDS_TO_LIST_A_RUN = 90
_SECONDS_TO_REPORT = 900
"""For CI that shows no queue."""


def standings(pulls: Pulls, tasks: Sequence[Task]) -> dict[str, Standing]:
    glance = pulls.site.glance(tasks, pulls.policy.base, pulls.policy.approver_logins)
    look, found = _Look(pulls, glance), dict(glance.standings)
    for task in tasks:
        if task.pr and task.id in found and found[task.id].state == "open":
            found[task.id] = look.at_rules(look.at_ci(task, found[task.id]))
    return found


class _Look:
    def __init__(self, pulls: Pulls, glance: Glance) -> None:
        self._pulls = pulls
        self._site = pulls.site
        self._glance = glance

    def at_ci(self, task: Task, standing: Standing) -> Standing:
        reports = Reports(self._site, standing.head)
        if self._glance.has_rollups and self._rollup_is_enough(standing, reports):
            return standing
        has_nothing = self._glance.has_rollups and standing.checks == "none" and not reports.all_runs
        checks = [] if has_nothing else reports.checks
        found = ci.verdict(checks, self._required(standing, checks))
        if found.state == "pending" and _is_overdue(standing) and all(each.outcome != "pending" for each in checks):
            found = found._replace(state="stopped")
        if found.state in ("none", "passed") and self._hides_a_check(standing, reports):
            why = "a check that the token may not read has not passed"
            found = Ci("pending" if standing.checks == "pending" else "stopped", why)
        if found.state == "none" and self._is_ci_to_come(task, standing):
            found = Ci("pending", "no check has reported yet")
        is_red = found.state == "failed" and self._fails_on_the_base_too(checks)
        return standing._replace(checks=found.state, why_checks=found.why, base_is_red=is_red)

    def at_rules(self, standing: Standing) -> Standing:
        if standing.hold != "blocked" or standing.checks not in ("none", "passed") or not self._rules.restricts_updates:
            return standing
        if self._restriction:
            return standing._replace(restriction=self._restriction)
        # The bypass would also pass a branch that is behind. With checks, the landing updates it first.
        return standing._replace(hold=None)

    def _rollup_is_enough(self, standing: Standing, reports: Reports) -> bool:
        if standing.checks == "failed":
            return False
        if standing.hold in ("draft", "review", "conflict"):
            return True
        if standing.checks == "pending":
            is_held_by_them = standing.hold == "blocked" and not self._rules.restricts_updates
            return is_held_by_them or not ci.names_the_tests(self._rules.required_checks)
        if standing.checks == "none" or standing.hold == "blocked" or reports.all_runs is None:
            return False
        return all(run.outcome in ("passed", "skipped") for run in reports.runs)

    def _required(self, standing: Standing, checks: Sequence[ci.Check]) -> list[str]:
        """Where GitHub blocks nothing, a required check that the token cannot see has passed."""
        required = self._rules.required_checks
        unseen = ci.missing(checks, required) if self._site.tells_of_blocks and standing.hold is None else []
        return [name for name in required if name not in unseen]

    def _hides_a_check(self, standing: Standing, reports: Reports) -> bool:
        if standing.checks not in ("pending", "failed") or ci.names_the_tests(self._rules.required_checks):
            return False
        # A run that a later one has replaced stays in the rollup.
        return not reports.shows_every_check and reports.all_runs == reports.runs

    def _is_ci_to_come(self, task: Task, standing: Standing) -> bool:
        """Silence means that there is no CI only if nothing says otherwise."""
        assert task.pr
        if _is_overdue(standing):
            return False
        earlier = {task.pr.head, task.returned.pull.head if task.returned else standing.head} - {standing.head}
        if any(Reports(self._site, head).checks for head in earlier):
            return True
        if self._usual and not any(check.is_of_actions for check in self._usual):
            return True
        # Actions lists a run at once, unless a filter leaves this change out.
        is_new = time.time() - standing.changed_at < _SECONDS_TO_LIST_A_RUN
        return is_new and bool(self._usual or (self._glance.base_may_have_checks and self._on_the_base))

    def _fails_on_the_base_too(self, checks: Sequence[ci.Check]) -> bool:
        failed = {each.name for each in ci.that_count(checks, self._rules.required_checks) if each.outcome == "failed"}
        return any(each.outcome == "failed" and each.name in failed for each in self._on_the_base)

    @cached_property
    def _rules(self) -> BaseRules:
        return BaseRules(self._site, self._pulls.policy.base)

    @cached_property
    def _restriction(self) -> str | None:
        return self._rules.restriction(self._pulls.branches.repository.config_values("polaris.bypassruleset"))

    @cached_property
    def _usual(self) -> list[ci.Check]:
        return Reports(self._site, self._glance.precedent).checks if self._glance.precedent else []

    @cached_property
    def _on_the_base(self) -> list[ci.Check]:
        return Reports(self._site, self._rules.branch.commit).checks


def _is_overdue(standing: Standing) -> bool:
    return time.time() - standing.changed_at > _SECONDS_TO_REPORT
