"""Whatever ends a command, its report comes from the ticket on disk."""

import errno
import json
import signal
from types import SimpleNamespace

import click
import pytest

from gitledger.api.polaris import Polaris
from gitledger.cli import boundary
from gitledger.errors import Failed, InputError, Refused
from gitledger.git.remote import Remote
from gitledger.ledger.writer import Writer
from gitledger.tickets import journal, store
from gitledger.tickets.journal import Terminated
from gitledger.tickets.store import Tickets
from tests.faults.scenes import home, nobody_leading, outcome, register, ticket_files, titles, wait_for_queue
from tests.support.world import Reply, finish

EXCEPTIONS = [
    (RuntimeError("a bug"), 4, "internal_error"),
    (KeyError("key"), 4, "internal_error"),
    (MemoryError(), 4, "internal_error"),
    (SystemExit(0), 4, "internal_error"),
    (OSError(errno.EIO, "I/O error"), 4, "system_error"),
    (KeyboardInterrupt(), 4, "interrupted"),
    (click.Abort(), 4, "interrupted"),
    (Terminated(), 4, "interrupted"),
    (InputError("bad_input", "bad input"), 2, "bad_input"),
    (Failed("remote_unreachable", "no route"), 4, "remote_unreachable"),
]
DAMAGE = {
    "ADMISSION_UNKNOWN": (lambda content: content, "ADMISSION_UNKNOWN"),
    "ADMITTED": (lambda content: content.replace(b"ADMISSION_UNKNOWN", b"ADMITTED"), "ADMITTED"),
    "cut short": (lambda content: content[:40], "UNKNOWN"),
    "empty": (lambda content: b"", "UNKNOWN"),
    "not text": (lambda content: b"\xff\xfe\x00", "UNKNOWN"),
    "an unknown state": (lambda content: content.replace(b"ADMISSION_UNKNOWN", b"NOT_SENT"), "UNKNOWN"),
    "a newer version": (lambda content: content.replace(b'"version": 1', b'"version": 2'), "UNKNOWN"),
}


@pytest.fixture
def command(mac, monkeypatch, capsys):
    """The command's boundary in this process, where an exception of any kind can be planted."""
    monkeypatch.chdir(mac.path)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def run(*arguments):
        code = boundary.run([*arguments, "--json"])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        return Reply(code, *capsys.readouterr())

    return run


def raising(exception):
    def step(*_):
        raise exception

    return step


def test_with_no_ticket_every_exception_reads_as_not_sent(command, link, monkeypatch):
    for exception, exit, code in [*EXCEPTIONS, (Refused("closed", "a gate is closed"), 1, "closed")]:
        monkeypatch.setattr(Tickets, "issue", raising(exception))
        reply = command(*register("Work"))
        assert (reply["ok"], outcome(reply), reply.error["code"]) == (False, (exit, False, None), code)
    assert link.pushes() == 0


@pytest.mark.parametrize("damage", DAMAGE)
def test_with_an_open_or_corrupt_ticket_every_exception_reads_as_unknown(command, mac, link, monkeypatch, damage):
    edit, state = DAMAGE[damage]
    real_push, left = Remote.push, {}
    refusals = [] if state == "ADMITTED" else [(Refused("closed", "a gate is closed"), 1, "closed")]

    def push(remote, updates):
        real_push(remote, updates)
        (path,) = ticket_files(mac)
        left[path] = edit(path.read_bytes())
        path.write_bytes(left[path])
        raise exception

    monkeypatch.setattr(Remote, "push", push)
    kinds = [*EXCEPTIONS, *refusals] if damage in (state, "cut short") else EXCEPTIONS[:1]
    for sends, (exception, _, _) in enumerate(kinds, 1):
        reply = command(*register(f"Work {sends}"))
        path, content = left.popitem()
        assert (reply["ok"], outcome(reply)) == (False, (3, None, state)), exception
        assert reply["operation"]["id"] == path.name.split(".")[1]
        assert reply.error["hint"] == "git polaris recover"
        assert (path.read_bytes(), link.pushes()) == (content, sends)
        path.unlink()
        mac.api().snapshot()


@pytest.mark.parametrize(("state", "is_lost"), [("SUCCEEDED", False), ("REJECTED", False), ("SUCCEEDED", True)])
def test_with_a_settled_ticket_every_exception_reads_as_unknown(command, world, link, monkeypatch, state, is_lost):
    left = []
    if state == "REJECTED":
        world.hook("pre-receive", "exit 1")

    def read_answer(_, ticket, __):
        left.append((ticket, ticket.path.read_bytes()))
        if is_lost:
            ticket.path.unlink()
        raise exception

    monkeypatch.setattr(Writer, "_read_answer", read_answer)
    for sends, (exception, _, code) in enumerate(EXCEPTIONS, 1):
        reply = command(*register(f"Work {sends}"))
        ticket, content = left.pop()
        assert (reply["ok"], outcome(reply), reply.error["cause"]) == (False, (3, None, state), code), exception
        assert (reply["operation"]["id"], link.pushes()) == (ticket.id, sends)
        assert is_lost or ticket.path.read_bytes() == content


def test_a_ticket_that_is_lost_before_its_answer_was_read_is_unknown(command, monkeypatch):
    def lose(_, ticket, __):
        ticket.path.unlink()
        raise RuntimeError("a bug")

    monkeypatch.setattr(Writer, "_await", lose)
    assert outcome(command(*register("Work"))) == (3, None, "UNKNOWN")


def test_a_result_that_cannot_be_printed_is_still_reported_from_its_ticket(command, monkeypatch):
    monkeypatch.setattr(boundary, "jsonable", raising(TypeError("not serialisable")))
    assert outcome(command(*register("Work"))) == (3, None, "SUCCEEDED")


def test_a_token_in_an_exception_is_not_printed(command, monkeypatch):
    monkeypatch.setattr(Polaris, "register", lambda *_, **__: raising(RuntimeError("https://me:s3cret@host/x"))())
    assert "s3cret" not in json.dumps(command(*register("Work")))


def test_the_ticket_is_on_disk_and_private_before_the_push_arrives(mac, link):
    link.next_pushes("hold")
    process = mac.start(*register("Work"))
    link.wait_for_held_push()
    (path,) = ticket_files(mac)
    ticket = json.loads(path.read_bytes())
    assert (ticket["state"], path.stat().st_mode & 0o777) == ("ADMISSION_UNKNOWN", 0o600)
    link.let_go()
    assert finish(process)["operation"] == {"id": ticket["id"], "state": "SUCCEEDED"}
    assert mac.run("tickets")["tickets"][-1]["id"] == ticket["id"]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_during_the_push_reads_as_unknown(mac, link, started, name):
    link.next_pushes("hold")
    number = getattr(signal, name)
    # A shell starts its background jobs with some signals ignored, and children inherit that.
    before = signal.signal(number, signal.default_int_handler)
    process = started(mac.start(*register("Work")))
    signal.signal(number, before)
    link.wait_for_held_push()
    content = ticket_files(mac)[0].read_bytes()
    process.send_signal(number)
    reply = finish(process)
    assert (outcome(reply), reply.error["cause"]) == ((3, None, "ADMISSION_UNKNOWN"), "interrupted")
    assert (ticket_files(mac)[0].read_bytes(), link.pushes()) == (content, 1)
    assert [ticket.state for ticket in mac.api().recover()] == ["REJECTED"]
    assert titles(mac) == []


def test_gits_echo_of_a_ctrl_c_does_not_cut_the_tidying_up_short(command, monkeypatch):
    now, seen = [0], []

    def tidy_up(*_):
        for now[0] in (0, 0.1, 5):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                seen.append(now[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(boundary, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(boundary.root, "invoke", tidy_up)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    reply = command("status")
    signal.signal(signal.SIGINT, before)

    assert (seen, reply.error["code"]) == ([0, 5], "interrupted")


def test_a_request_interrupted_in_the_queue_is_never_sent(mac, link, started):
    with nobody_leading(mac):
        process = started(mac.start(*register("Withdrawn")))
        wait_for_queue(mac, 1)
        process.terminate()
        assert outcome(finish(process)) == (3, None, "ADMISSION_UNKNOWN")
    mac.ready_task(title="Next")
    assert (titles(mac), ticket_files(mac)) == (["Next"], [])


def test_a_corrupt_ticket_blocks_its_own_target_until_a_person_abandons_it(mac, world):
    first, second = mac.ready_task("a"), mac.ready_task("b")
    name = "ab" * 16
    path = home(mac) / "tickets" / f"{first}.{name}.json"
    path.write_bytes(b"{")
    blocked = mac.run("assign", first, exit=3)
    assert (blocked["effect_dispatched"], blocked["operation"]) == (None, {"id": name, "state": "UNKNOWN"})
    mac.api().assign(second)
    assert [each["state"] for each in mac.run("recover", exit=3)["tickets"]] == ["UNKNOWN"]
    assert path.read_bytes() == b"{"

    abandon = ("recover", "--abandon", name[:6].upper(), "--reason", "disk fault")
    assert mac.run(*abandon, "--agent", "codex", exit=1).error["code"] == "agent_not_allowed"
    assert [each["state"] for each in mac.run(*abandon)["tickets"]] == ["ABANDONED"]
    assert mac.api().log()[-1].data == {"ticket": name, "reason": "disk fault"}
    assert (home(mac) / "tickets/settled" / f"{name}.unreadable").read_bytes() == b"{"
    assert mac.api().assign(first).state == "implementing"


def test_old_settled_tickets_are_pruned_and_open_ones_never(mac, clock):
    mac.ready_task()
    corrupt = home(mac) / "tickets" / "task-009.abcd.json"
    corrupt.write_bytes(b"{")
    clock.set(13 * 86400)
    mac.api().recover()
    assert len(mac.api().tickets()) == 3
    clock.set(15 * 86400)
    mac.api().recover()
    assert [ticket.path for ticket in mac.api().tickets()] == [corrupt]


def test_only_the_newest_settled_tickets_stay_and_a_long_command_still_reports_its_own(mac, clock, monkeypatch):
    monkeypatch.setattr(store, "MOST_SETTLED", 1)
    with journal.recording() as issued:
        mac.ready_task()
        mac.ready_task(title="Another")
        clock.set(3600)
        mac.api().recover()

    assert len(mac.api().tickets()) == 1
    assert [ticket["state"] for ticket in journal.report(issued).tickets] == ["SUCCEEDED"] * 2
