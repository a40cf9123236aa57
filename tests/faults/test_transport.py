"""Real git over a link that loses replies, holds pushes up, refuses, or says nothing."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gitledger.git.remote import Remote
from gitledger.ledger.replica import Replica
from tests.faults.scenes import event_at, operations, outcome, raises, register, ticket_files, titles
from tests.support.network import Network, script, wait_until
from tests.support.world import LEDGER


def leave_in_flight(clone, link, *arguments):
    """Kill a command whose push the remote has received and not yet applied."""
    link.next_pushes("hold")
    process = clone.start(*arguments)
    link.wait_for_held_push()
    process.kill()
    process.communicate()


def land(world, link):
    before = world.tip()
    link.let_go()
    wait_until(lambda: world.tip() != before)


def test_a_lost_reply_is_settled_by_the_command_itself(world, mac, link):
    link.next_pushes("lose-reply")
    reply = mac.run(*register("Work"))
    assert (outcome(reply), reply["task"]["id"]) == ((0, True, "SUCCEEDED"), "task-001")
    assert (operations(world).count(reply["operation"]["id"]), link.pushes()) == (1, 1)
    assert link.faults_met() == {"lose-reply": 1}


def test_a_lost_request_goes_out_again_under_the_same_id(world, mac, link):
    link.next_pushes("lose-request")
    reply = mac.run(*register("Work"))
    assert (operations(world)[:-1], link.pushes()) == ([reply["operation"]["id"]], 2)


def test_a_link_that_loses_every_request_ends_in_unknown_and_recover_proves_it_unsent(mac, link):
    link.next_pushes("lose-request", "lose-request")
    assert outcome(mac.run(*register("Work"), exit=3)) == (3, None, "ADMISSION_UNKNOWN")
    assert [each["state"] for each in mac.run("recover")["tickets"]] == ["REJECTED"]
    assert titles(mac) == []


@pytest.mark.parametrize(
    ("fault", "state"), [("lose-reply-and-link", "SUCCEEDED"), ("lose-request-and-link", "REJECTED")]
)
def test_while_the_remote_cannot_be_read_the_outcome_stays_unknown(world, mac, link, fault, state):
    link.next_pushes(fault)
    reply = mac.run(*register("Work"), exit=3)
    assert outcome(reply) == (3, None, "ADMISSION_UNKNOWN")
    assert mac.run("recover", exit=3)["operation"] == reply["operation"]
    link.mend()
    (ticket,) = mac.api().recover()
    assert (ticket.id, ticket.state) == (reply["operation"]["id"], state)
    assert operations(world).count(ticket.id) == (state == "SUCCEEDED")


def test_repeating_a_command_of_unknown_outcome_does_not_double_it(mac, link):
    for title, fault in (("Landed", "lose-reply-and-link"), ("Lost", "lose-request-and-link")):
        link.next_pushes(fault)
        with raises("outcome_unknown"):
            mac.ready_task(title=title)
        with raises("open_ticket"):
            mac.ready_task(title=title)
        link.mend()
        mac.ready_task(title=title)
    assert (titles(mac), ticket_files(mac)) == (["Landed", "Lost"], [])


def test_a_held_up_push_that_lands_after_recover_first_looked_is_found(world, mac, link, monkeypatch):
    leave_in_flight(mac, link, *register("Work"))
    real_push = Remote.push

    def push_after_it_lands(remote, updates):
        monkeypatch.undo()
        land(world, link)
        return real_push(remote, updates)

    monkeypatch.setattr(Remote, "push", push_after_it_lands)
    (ticket,) = mac.api().recover()
    assert (ticket.state, operations(world).count(ticket.id), titles(mac)) == ("SUCCEEDED", 1, ["Work"])


def test_recover_calls_a_held_up_push_rejected_only_once_it_cannot_land(world, mac, link):
    leave_in_flight(mac, link, *register("Work"))
    assert [each["state"] for each in mac.run("recover")["tickets"]] == ["REJECTED"]
    assert event_at(world)["type"] == "barrier"
    link.let_go()
    wait_until(lambda: not list((world.remote / "objects").glob("tmp_objdir-*")))
    assert titles(mac) == []


def test_absence_is_no_proof_while_the_tip_cannot_be_moved(world, mac, link):
    leave_in_flight(mac, link, *register("Work"))
    world.hook("pre-receive", "exit 1")
    assert [each["state"] for each in mac.run("recover", exit=3)["tickets"]] == ["ADMISSION_UNKNOWN"]
    land(world, link)
    assert [ticket.state for ticket in mac.api().recover()] == ["SUCCEEDED"]


def test_recover_lists_its_own_push_when_that_is_lost_too(mac, link):
    link.next_pushes(*["lose-request"] * 4)
    with raises("outcome_unknown"):
        mac.ready_task()
    assert [ticket.is_settled for ticket in mac.api().recover()] == [False, False]
    assert [ticket.state for ticket in mac.api().recover()] == ["REJECTED", "REJECTED"]


def test_an_orphan_that_comes_into_view_during_a_fetch_is_looked_up_too(mac, link, linux, monkeypatch):
    task = mac.ready_task("a")
    link.next_pushes("lose-reply-and-link")
    with raises("outcome_unknown"):
        mac.api().edit(task, title="Landed")
    link.mend()
    (orphan,) = mac.api().tickets()[-1:]
    real_refresh, late = Replica.refresh, []

    def refresh_while_a_request_for_its_task_arrives(replica):
        monkeypatch.undo()
        late.append(pool.submit(lambda: mac.api().edit(task, description="Later")))
        wait_until(lambda: len(ticket_files(mac)) == 3)
        return real_refresh(replica)

    with ThreadPoolExecutor() as pool:
        monkeypatch.setattr(Replica, "refresh", refresh_while_a_request_for_its_task_arrives)
        mac.ready_task("b")
    assert late[0].result().title == "Landed"
    assert {ticket.id: ticket.state for ticket in mac.api().tickets()}[orphan.id] == "SUCCEEDED"


def test_a_remote_that_is_down_provably_got_nothing(mac, link):
    link.cut()
    reply = mac.run(*register("Work"), exit=4)
    assert (outcome(reply), reply.error["code"]) == ((4, False, "REJECTED"), "remote_unreachable")
    assert mac.api().recover() == []
    assert mac.run("status", "--offline")["tasks"] == []


def test_a_declined_push_is_not_tried_again_and_names_the_servers_reason(world, mac, link):
    world.hook("pre-receive", "echo 'frozen for the release' >&2; exit 1")
    reply = mac.run(*register("Work"), exit=4)
    assert (outcome(reply), reply.error["code"], link.pushes()) == ((4, False, "REJECTED"), "push_declined", 1)
    assert "frozen for the release" in reply.error["message"]


def test_a_lock_file_on_the_remote_is_named_and_not_waited_on_for_ever(world, mac):
    refs = world.remote / ("reftable/tables.list" if (world.remote / "reftable").exists() else LEDGER)
    refs.with_name(refs.name + ".lock").touch()
    reply = mac.run(*register("Work"), exit=4)
    assert outcome(reply) == (4, False, "REJECTED")
    assert ".lock" in reply.error["hint"]


def test_a_writer_that_always_loses_gives_up_at_its_deadline(mac, linux, monkeypatch):
    rival, real_push = linux.api(), Remote.push

    def push_second(remote, updates):
        if remote.repository is not rival.repository:
            rival.register(title="Rival")
        return real_push(remote, updates)

    monkeypatch.setattr(Remote, "push", push_second)
    mac.git("config", "polaris.deadline", "0.5")
    with raises("contention"):
        mac.ready_task()
    assert (set(titles(mac)), ticket_files(mac)) == ({"Rival"}, [])


def test_a_silent_remote_is_given_up_on_at_the_time_limit(mac, link):
    link.fall_silent()
    limit = {"POLARIS_TIMEOUT": "2"}
    assert "time limit" in mac.run("status", env=limit, exit=4).error["message"]
    # Git had not got past asking for the remote's refs, unless the machine is too busy for it to have started.
    assert outcome(mac.run(*register("Work"), env=limit, exit=None)) in [
        (4, False, "REJECTED"),
        (3, None, "ADMISSION_UNKNOWN"),
    ]


def test_queued_readers_share_one_wait_for_a_silent_remote(mac, link):
    mac.git("config", "polaris.timeout", "2")
    link.fall_silent()
    readers, together = [mac.api() for _ in range(6)], threading.Barrier(6)

    def read(polaris):
        together.wait()
        with raises("remote_unreachable"):
            polaris.tasks()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(read, readers))
    assert link.unanswered_fetches() <= 3


@pytest.mark.parametrize("name", ["timeout", "deadline"])
def test_a_time_limit_that_is_no_number_is_an_input_error(mac, name):
    mac.git("config", f"polaris.{name}", "soon")
    reply = mac.run(*register("Work"), exit=2)
    assert (outcome(reply), reply.error["code"]) == ((2, False, None), "bad_config")


class WantsAPassword(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_a_remote_that_wants_a_password_opens_no_dialog(mac, tmp_path):
    dialog = script(tmp_path / "dialog", f'touch "{tmp_path}/asked"')
    with HTTPServer(("127.0.0.1", 0), WantsAPassword) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mac.git("remote", "set-url", "origin", f"http://127.0.0.1:{server.server_port}/shop.git")
        reply = mac.run(*register("Work"), env={"SSH_ASKPASS": str(dialog)}, exit=4)
        server.shutdown()
    assert outcome(reply) == (4, False, "REJECTED")
    assert "prompts disabled" in reply.error["message"]
    assert not (tmp_path / "asked").exists()


def test_ssh_gets_no_terminal_to_ask_on(mac, tmp_path):
    ssh = script(tmp_path / "ssh", f'(: < /dev/tty) 2>/dev/null && touch "{tmp_path}/asked"\necho denied >&2; exit 255')
    mac.git("config", "core.sshCommand", ssh)
    mac.git("remote", "set-url", "origin", "ssh://127.0.0.1/shop.git")
    with_terminal = "import pty, sys; sys.exit(pty.spawn([sys.executable, '-m', 'gitledger', *sys.argv[1:]]) >> 8)"
    process = mac.start("status", program=[sys.executable, "-c", with_terminal])
    assert "denied" in process.communicate()[0]
    assert (process.returncode, (tmp_path / "asked").exists()) == (4, False)


@pytest.mark.parametrize("fault", ["lose-reply", "lose-request"])
def test_init_survives_a_lost_push(world, fault):
    clone = world.clone("first")
    Network(world, clone).next_pushes(fault)
    assert clone.api().init().created
    assert (len(operations(world)), ticket_files(clone)) == (1, [])


@pytest.mark.parametrize(("fault", "pushes"), [("lose-reply-and-link", 1), ("lose-request-and-link", 2)])
def test_recover_settles_a_heartbeat(mac, link, fault, pushes):
    codex = mac.api(agent="codex")
    task = codex.assign(mac.ready_task("a"))
    before = link.pushes()
    link.next_pushes(fault)
    with raises("outcome_unknown"):
        codex.heartbeat(publish=True)
    link.mend()
    assert [ticket.state for ticket in codex.recover()] == ["SUCCEEDED"]
    assert link.pushes() - before == pushes
    assert codex.status(task.id).claim.expires_at > task.claim.expires_at


def test_an_earlier_branch_push_that_lands_late_is_not_taken_for_the_newer_one(world, mac, link, monkeypatch):
    task = mac.start_task("src/auth.py")
    older = mac.commit({"src/auth.py": "one\n"})
    leave_in_flight(mac, link, "pr", task.id, "--create")
    mac.commit({"src/auth.py": "two\n"})
    real_push = Remote.push

    def push_after_it_lands(remote, updates):
        link.let_go()
        wait_until(lambda: world.git("for-each-ref", f"refs/heads/{task.branch}"))
        return real_push(remote, updates)

    monkeypatch.setattr(Remote, "push", push_after_it_lands)
    with raises("branch_diverged"):
        mac.api().push_branch(task.id)
    assert (world.git("rev-parse", task.branch), ticket_files(mac)) == (older, [])
    assert mac.api().push_branch(task.id)
