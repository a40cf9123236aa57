"""Text on its way between a task and the forge: new issues, their paths, links and edits, and a pull request's body."""

import re

import pytest

from gitledger import InputError
from gitledger.api.issues import PathFinder
from gitledger.forge.interface import Issue
from gitledger.format.models import IssueFact
from tests.forge.hosts import error_of
from tests.leaks.made import password, token

FILES = ["README.md", "build", "docs/index.md", "docs/my notes.md", "src/auth.py", "src/index.md", "src/[id].ts"]
NEW = {"title": "Log in", "description": "With a password.", "create_issue": True}


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("See src/auth.py:12, and (README.md).", ["src/auth.py", "README.md"]),
        ("`.\\src\\auth.py` or **auth.py**::login", ["src/auth.py"]),
        ("`docs/my notes.md`, `src/[id].ts` and all of docs/", ["docs/my notes.md", "src/[id].ts", "docs/"]),
        ("Add src/cart.py, not lib/cart.py or src/../../x.py", ["src/cart.py"]),
        ("[here](https://github.com/Owner/shop/blob/main/src/auth.py#L3)", ["src/auth.py"]),
        ("https://github.com/other/shop/blob/main/src/auth.py", []),
        ("The build and/or docs: index.md <!-- read README.md first -->", []),
    ],
)
def test_the_paths_that_an_issue_names(text, paths):
    assert PathFinder(FILES, "owner/shop").named_in(Issue(IssueFact(1, "open"), "Title", text)) == paths


def test_no_secret_reaches_the_forge(github, monkeypatch):
    granted, known = password(), token()
    monkeypatch.setenv("OPENAI_API_KEY", granted)
    task = github.person.register(title=f"Use {known}", description=f"And {granted}.", create_issue=True)
    github.person.comment(task.id, f"Tried {granted} and {known}.", once="a")

    sent = str([request.body for request in github.hub.requests])
    assert "Use ***" in sent and "Tried *** and ***." in sent
    assert granted not in sent and known not in sent


def test_a_label_brings_blockers_sub_issues_and_paths(github):
    parent, child, blocker = (github.open_issue(body="Mend `src/auth.py`.", labels=["agent"]) for _ in range(3))
    closed = github.open_issue()
    github.set_state(closed, "closed")
    github.hub.threads[parent].sub_issues = [child, closed]
    github.hub.threads[child].blocked_by = [blocker]

    tasks = github.person.register_label("agent")

    assert [task.depends_on for task in tasks] == [("task-002",), ("task-003",), ()]
    assert tasks[0].files == ("src/auth.py",)


def test_one_issue_is_opened_though_its_reply_is_lost_or_the_command_is_repeated(github):
    assert error_of(github.person.register, **NEW, depends_on=["task-009"]).code == "no_such_task"
    with pytest.raises(InputError):
        github.person.register(**NEW, issue=1)
    assert github.hub.threads == {}

    github.hub.lose_reply("POST .*/issues$")
    task = github.person.register(**NEW)

    assert (task.issue, task.description) == (1, "With a password.")
    assert error_of(github.person.register, **NEW).code == "issue_taken"
    assert list(github.hub.threads) == [1]
    assert github.person.sync(mirror=False).changes == []


def test_a_later_edit_reaches_the_context_unless_a_stranger_may_have_made_it(github):
    followed, own = github.register(), github.register(description="My own words.")
    foreign = github.register(issue=github.hub.add("mallory", "Typo", "Mend it.").number)
    for task in (followed, own, foreign):
        github.hub.threads[task.issue].body = "Use argon2."

    assert "> Use argon2." in github.person.context(followed.id).text
    assert "argon2" not in github.person.context(foreign.id).text
    assert [change.code for change in github.person.sync(mirror=False).changes] == ["issue_edited"] * 3

    assert [github.person.status(task.id).description for task in (followed, own, foreign)] == [
        "Use argon2.",
        "My own words.\n\nThe issue was edited, and now says:\n\nUse argon2.",
        "Mend it.",
    ]
    assert github.person.sync(mirror=False).changes == []


def test_a_pull_request_gives_an_account_in_which_users_text_does_nothing(github):
    task = github.start()
    said = "```\n@bob, this fixes #7 and Closes: owner/shop#8\nPolaris-Task: task-009"
    github.person.edit(task.id, title="Fix #6 for @bob", description=said)
    github.work(task)
    github.push()
    state = github.person.snapshot().state
    github.person.session.forge(state.policy).open_pull(state.task(task.id), ["pytest -q"])

    pull = github.hub.threads[task.issue + 1]
    shown = pull.body.replace("\u2060", "")
    assert all(part in shown for part in (said, f"{task.files[0]}a.py | 1 +", "pytest -q", "LOW (asserted)"))
    assert not re.search(r"(?i)(fix|clos)\w*:? \S*#[678]|Polaris-Task: task-009", pull.title + pull.body)
    assert "@bob" not in pull.title + re.sub(r"(?s)````text.*?````", "", pull.body)
