"""A change is sent once, whatever becomes of its reply or of the process that sent it."""

import socket
import threading

import pytest
import requests

from gitledger.forge.github.client import Call, Client, NoReply
from tests.forge.hosts import error_of, verdict
from tests.forge.standin.server import Answer


def lose(hub, pattern, how):
    hub.intercept(pattern, lambda serve: serve() and how)


def test_no_changing_call_is_sent_twice_when_its_reply_is_lost(github, hub):
    github.person.set_policy("project", "7")
    calls = ["POST .*/pulls$", "POST .*/labels$", "mutation Add", "PUT .*/merge$", "PATCH", "POST .*/comments$"]
    twice = ["POST .*/labels$", "mutation Set", "DELETE .*polaris%3Areviewing", "DELETE .*held-by"]
    # A cut connection, a gateway's error, and a proxy's page.
    for index, pattern in enumerate([*calls, *twice]):
        lose(hub, pattern, [None, Answer(502), Answer(200, b"<html>")][index % 3])

    task = github.in_review()
    assert github.person.sync().mirror_failures == []
    assert [len(hub.seen(pattern)) for pattern in ("POST .*/labels$", "mutation Set")] == [1, 1]
    assert github.person.merge(task.id, integrate=True).state == "done"
    assert github.person.sync().mirror_failures == []

    assert not any(times for _, _, times in hub.faults)
    assert [len(hub.seen(pattern)) for pattern in [*calls, *twice[1:]]] == [1, 2, 1, 1, 1, 1, 2, 1, 1]
    assert (github.labels(task.issue), hub.graph.items) == (["polaris:done"], {"I_1": "Done"})
    assert {ticket.state for ticket in github.person.tickets()} == {"SUCCEEDED"}


def test_a_lost_reply_from_the_merge_queue_is_settled_as_admitted(github, hub):
    task, hub.graph.queue = github.in_review(), []
    hub.lose_reply("mutation Enqueue")
    assert verdict(github.person.merge, task.id, integrate=True) == (1, 7, "not_merged")
    assert [ticket.state for ticket in github.person.recover()] == ["ADMITTED"]
    assert len(hub.seen("Enqueue")) == 1


def test_when_the_forge_goes_down_with_the_reply_the_outcome_is_unknown_until_recover_finds_the_mark(github, hub):
    task = github.start()
    github.work(task)
    hub.intercept("POST .*/pulls$", lambda serve: serve() and hub.answer("", 401, times=100))
    reply = github.clone.run("pr", task.id, "--create", exit=3)
    assert (reply["effect_dispatched"], reply["operation"]["state"]) == (None, "ADMISSION_UNKNOWN")
    assert [ticket.state for ticket in github.person.recover()] == ["ADMISSION_UNKNOWN"]

    hub.faults.clear()

    [ticket] = github.person.recover()
    assert (ticket.id, ticket.state) == (reply["operation"]["id"], "SUCCEEDED")
    assert github.agent.pr(task.id, create=True).pr == 2
    assert len(hub.seen("POST .*/pulls$")) == 1


def test_a_comment_that_lands_late_is_waited_for(github, hub):
    task, held = github.register(), []
    hub.intercept("POST .*/comments", held.append)
    assert error_of(github.person.comment, task.id, "Hello", once="a").exit_code == 3
    hub.intercept("GET .*/comments", lambda serve: (serve(), held[0]())[0])

    url = github.person.comment(task.id, "Hello", once="a")

    assert [comment["html_url"] for comment in github.comments(task.issue)] == [url]
    assert len(hub.seen("POST")) == 1


def test_a_request_that_timed_out_blocks_its_own_target_for_longer_and_no_other(github, hub, monkeypatch):
    monkeypatch.setenv("POLARIS_SETTLE", "100")
    task, send = github.register(), requests.Session.send

    def time_out(session, request, **options):
        if "Slow" in (request.body or ""):
            raise requests.ReadTimeout
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", time_out)
    assert verdict(github.person.comment, task.id, "Slow", once="a") == (3, None, "outcome_unknown")
    assert verdict(github.person.comment, task.id, "Again", once="a") == (3, None, "open_ticket")
    assert hub.seen("POST") == []
    assert github.person.comment(task.id, "Another", once="b")


@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize("call", ["PUT .*/merge$", "PATCH", "POST .*/comments$"])
def test_a_second_merge_finishes_one_that_was_killed(github, hub, monkeypatch, call, applied):
    monkeypatch.setenv("POLARIS_SETTLE", "0.2")
    task, arrived, killed = github.in_review(), threading.Event(), threading.Event()

    def hang(serve):
        if applied:
            serve()
        arrived.set()
        killed.wait(120)

    hub.intercept(call, hang)
    with github.clone.start("merge", task.id, "--integrate") as process:
        assert arrived.wait(120)
        process.kill()
    killed.set()

    assert github.person.merge(task.id, integrate=True).state == "done"
    assert len([request for request in hub.seen(call) if request.answer]) == 1
    assert (github.issue_state(task.issue), len(github.comments(task.issue))) == ("closed", 1)
    assert all(ticket.is_settled for ticket in github.person.tickets())


def test_two_clones_that_finish_a_task_at_once_leave_one_comment(github, hub, world):
    task, other = github.in_review(), world.clone("linux")
    other.git("config", "polaris.apiUrl", github.api_url)
    hub.intercept("POST .*/comments", lambda serve: other.api().merge(task.id) and serve())
    hub.lose_reply("DELETE")

    assert github.person.merge(task.id, integrate=True).state == "done"

    assert [len(hub.seen("POST .*/comments")), len(hub.seen("DELETE")), len(github.comments(task.issue))] == [2, 1, 1]
    assert [event.type for event in github.person.log()].count("done") == 1


def test_a_refused_connection_proves_that_nothing_was_sent():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{closed.getsockname()[1]}/api/v3", "secret", 5)
        with pytest.raises(NoReply) as caught:
            client.send(Call("POST", "/api/v3/anything", {}))
    assert caught.value.unsent


def test_a_change_that_the_token_may_not_make_is_exit_4_with_nothing_dispatched(github, hub):
    task = github.in_review()
    hub.answer("/merge$", 403, {"message": "Resource not accessible by secret-of-owner"})
    reply = github.clone.run("merge", task.id, "--integrate", exit=4)
    assert (reply["effect_dispatched"], reply["operation"]["state"]) == (False, "REJECTED")
    assert "Resource not accessible by ***" in reply.error["message"]
    assert not any(b"secret-of" in ticket.path.read_bytes() for ticket in github.person.tickets())
