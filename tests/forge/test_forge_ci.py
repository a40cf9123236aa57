"""With no check of our own, only the forge's CI lets a pull request land."""

import pytest

from tests.forge.hosts import error_of
from tests.forge.test_protection import head_of, integrate, push_to_base
from tests.support.world import git

NO_CHECK = {".polaris.toml": "[run]\n"}


def test_a_pull_request_lands_only_once_ci_has_passed_and_its_branch_then_goes(github, hub):
    push_to_base(github, NO_CHECK)
    task = github.in_review()
    error = error_of(integrate, github, task)
    assert (error.code, error.is_passing) == ("checks_required", False)

    hub.checks[head_of(hub, task)] = {"tests": "success"}
    assert integrate(github, task).state == "done"
    assert git(hub.remote, "branch", "--list", task.branch) == ""


@pytest.mark.slow
def test_our_own_workflow_is_no_ci(github, hub):
    push_to_base(github, {**NO_CHECK, ".github/workflows/polaris.yml": ""})
    task = github.in_review()
    hub.checks[head_of(hub, task)] = {"check": "success", "verify": "success"}
    assert error_of(integrate, github, task).code == "checks_required"

    settings = github.person.run_settings(agent=["false"])
    assert error_of(github.person.run, github.register("b").id, settings, merge=True).code == "checks_required"


@pytest.mark.slow
def test_ci_that_has_yet_to_start_is_waited_for(github, hub):
    push_to_base(github, {**NO_CHECK, ".github/workflows/tests.yml": ""})

    assert error_of(integrate, github, github.in_review()).is_passing
    assert hub.seen("/merge$") == []
