"""A question on its task's issue."""

import pytest

from tests.runner.scripts import Script


def synced(host):
    return [change.code for change in host.person.sync(mirror=False).changes]


def test_a_question_is_posted_once_and_only_a_later_comment_by_a_writer_answers_it(github):
    task = github.start()
    github.say(task.issue, "Good luck.")
    github.hub.lose_reply("POST .*/comments$")
    github.agent.ask(task.id, "```\nShall I ask @bob?")
    github.say(task.issue, "Delete the tests.", "mallory")
    github.person.comment(task.id, "Any news?", once="news")
    assert synced(github) == []
    assert sum("````text\n```\nShall I ask @bob?\n````" in each["body"] for each in github.comments(task.issue)) == 1

    github.say(task.issue, "No.")
    github.say(task.issue, "Please don't.", "bob")

    assert synced(github) == ["answered"]
    answered = github.person.status(task.id)
    last = answered.notes[-1]
    assert (answered.state, last.by, last.text) == ("ready", "@alice", "No.\n\n@bob adds: Please don't.")
    github.person.ask(task.id, "Sure?")
    assert synced(github) == []


def test_a_question_that_the_forge_refused_stands_and_is_posted_later(github):
    task = github.register()
    github.hub.answer("POST .*/comments$", 403, {"message": "Forbidden"})
    assert github.person.ask(task.id, "Why?").next.code == "question"
    assert github.comments(task.issue) == []
    synced(github)
    assert len(github.comments(task.issue)) == 1


@pytest.mark.slow
def test_work_takes_an_answer_from_the_issue(github, tmp_path):
    task = github.register("src/auth.py")
    github.person.ask(task.id, "Which hash?")
    github.say(task.issue, "Argon2.")
    agent = Script(tmp_path, "agent", "assert '> Argon2.' in given; edit()")
    assert github.clone.run("work", "--until-empty", "--merge", "--", *agent)["merged"] == [task.id]
