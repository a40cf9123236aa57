"""`doctor` against real remotes that are wrong in one way each."""

import os
import shutil
import threading
import time
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gitledger import doctor
from gitledger.doctor import CHECKS, examine
from gitledger.git.repository import Repository
from gitledger.ledger.location import LedgerLocation
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets, new_operation_id
from tests.hooks.machine import clock_off_by, files_under, script, unplug, without_the_program
from tests.hooks.scene import hold, installation
from tests.support.world import LEDGER, Clone, git


def findings(clone, **options):
    """The last finding of each check."""
    with chdir(clone.path):
        found = examine(**options)
    assert {each.check for each in found} == set(CHECKS)
    assert all(each.fix for each in found if each.status in ("warning", "problem"))
    return {each.check: each for each in found}


def is_problem(finding, message, fix):
    assert finding.status == "problem" and message in finding.message and fix in finding.fix, finding


def test_a_sound_clone_passes_and_the_remote_is_left_as_it_was(mac, world):
    installation(mac).install()
    installation(Clone(world.remote), server=True).install()
    before = files_under(world.remote)
    found = {each["check"]: each["status"] for each in mac.run("doctor")["findings"]}
    assert found == {**dict.fromkeys(CHECKS, "ok"), "clock": "unknown"}
    assert files_under(world.remote) == before


def test_an_unreachable_remote_is_one_problem_and_what_needs_it_is_not_called_fine(mac):
    unplug(mac)
    done = mac.text("doctor")
    assert done.returncode == 1 and "doctor found 1 problem" in done.stderr and "fix: check the address" in done.stdout
    assert {findings(mac)[check].status for check in ("ledger", "base", "pushes", "clock")} == {"unknown"}
    assert findings(mac, offline=True)["remote"].message == "not checked: --offline was given"


def test_outside_a_repository_it_still_checks_git(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    found = findings(Clone(tmp_path))
    assert found["git"].status == "ok"
    is_problem(found["repository"], "not in a git repository", "git init")


def test_on_the_server_it_checks_the_hook_and_does_not_advise_a_second_ledger(mac, world):
    found = findings(Clone(world.remote))
    assert found["hooks"].fix == "git polaris hooks install --server"
    assert found["ledger"].status == "unknown" and "run doctor in a clone" in found["ledger"].message


def test_an_old_git_is_a_problem(mac, tmp_path, monkeypatch):
    old = f'#!/bin/sh\n[ "$1" = --version ] && echo git version 2.9.5 && exit\nexec "{shutil.which("git")}" "$@"\n'
    monkeypatch.setenv("PATH", str(script(tmp_path / "bin/git", old).parent), prepend=os.pathsep)
    is_problem(findings(mac, offline=True)["git"], "2.9.5", "2.39")


def test_before_init_it_can_already_tell_whether_the_remote_would_do(world):
    before = files_under(world.remote)
    found = findings(world.clone("early"))
    is_problem(found["ledger"], "has no ledger", "git polaris init")
    assert found["pushes"].status == "ok" and files_under(world.remote) == before


@pytest.mark.parametrize(
    ("hook", "setting", "message", "fix"),
    [
        ("pre-receive", None, "hook declined", "git config polaris.ref"),
        ("update", None, "hook declined", "git config polaris.ref"),
        (None, ("receive.hideRefs", "refs/polaris"), "hidden ref", "have the server allow"),
        (None, ("receive.advertiseAtomic", "false"), "no atomic pushes", "receive.advertiseAtomic"),
    ],
)
def test_a_remote_that_would_not_take_our_pushes(mac, world, hook, setting, message, fix):
    if hook:
        world.hook(hook, "exit 1")
    else:
        world.git("config", *setting)
    is_problem(findings(mac)["pushes"], message, fix)


def test_a_remote_that_can_be_read_but_not_written(mac, world):
    mac.git("remote", "set-url", "--push", "origin", world.path / "nowhere.git")
    is_problem(findings(mac)["pushes"], "can be read, but not pushed to", "credential")


def test_a_remote_that_applies_half_of_an_atomic_push_is_caught_and_cleaned(mac, world):
    half = (
        'read old new ref\n[ "$old" = '
        + "0" * 40
        + ' ] || exit 0\nunset GIT_QUARANTINE_PATH\ngit update-ref "$ref" "$new"'
    )
    world.hook("pre-receive", half)
    before = world.git("for-each-ref")
    is_problem(findings(mac)["pushes"], "applied part of an atomic push", "another host")
    assert world.git("for-each-ref") == before


def test_a_ledger_on_a_branch_is_probed_without_needing_a_deletion(world):
    world.git("config", "receive.denyDeletes", "true")
    clone = world.clone("clone", "-c", "polaris.ref=polaris-ledger")
    clone.api().init()
    before = files_under(world.remote)
    assert findings(clone)["pushes"].status == "ok" and files_under(world.remote) == before


def test_a_rewound_ledger_and_a_missing_base(mac, world):
    mac.ready_task("a")
    tip = world.tip()
    world.git("update-ref", LEDGER, f"{tip}~1")
    is_problem(findings(mac)["ledger"], "was rewound", "git polaris repair")
    world.git("update-ref", LEDGER, tip)
    world.git("update-ref", "-d", "refs/heads/main")
    is_problem(findings(mac)["base"], "has no branch main", "push main")


def test_a_local_ledger_whose_repository_has_gained_a_remote(world):
    git(world.path, "init", "--quiet", "alone")
    alone = Clone(world.path / "alone")
    alone.commit({"a": "1"})
    alone.api().init()
    assert {each.status for each in findings(alone).values() if each.check != "hooks"} == {"ok"}
    alone.git("remote", "add", "upstream", world.remote)
    is_problem(findings(alone)["remote"], "no other clone sees it", "polaris.remote upstream, then git polaris init")
    alone.git("config", "polaris.remote", "upstream")
    alone.api().init()
    assert findings(alone)["remote"].status == "ok"


def test_config_that_endangers_the_ledger_comes_with_a_fix_that_works(mac):
    for key, value, status in (("mirror", "yes", "problem"), ("fetch", "+refs/*:refs/*", "warning")):
        mac.git("config", "--add", f"remote.origin.{key}", value)
        finding = findings(mac, offline=True)["repository"]
        assert finding.status == status
        mac.git("-c", f"alias.fix=!{finding.fix}", "fix")
        assert findings(mac, offline=True)["repository"].status == "ok"


def test_a_ticket_is_a_problem_once_no_command_answers_for_it(mac):
    tickets = Tickets(LedgerLocation(Repository(mac.path)).home / "tickets")
    with effects.target_lock(tickets, "push-task-001"):
        ticket = tickets.issue(new_operation_id(), "push", "push-task-001", "a push", {})
        assert findings(mac, offline=True)["tickets"].status == "ok"
    is_problem(findings(mac, offline=True)["tickets"], ticket.id, "git polaris recover")
    ticket.path.write_text("{")
    is_problem(findings(mac, offline=True)["tickets"], "cannot be read", f"--abandon {ticket.id}")


def test_missing_hooks_are_a_warning_and_hooks_that_cannot_run_a_problem(mac, monkeypatch):
    assert findings(mac, offline=True)["hooks"].status == "warning"
    installation(mac).install()
    (mac.path / ".git/polaris/launcher").unlink()
    monkeypatch.setenv("PATH", without_the_program()["PATH"])
    is_problem(findings(mac, offline=True)["hooks"], "cannot run", "git polaris hooks install")


def test_a_record_from_the_future_proves_skew_and_an_old_one_does_not(mac, linux):
    with clock_off_by(-5000):
        assert findings(linux)["clock"].status == "problem"
    with clock_off_by(5000):
        assert findings(linux)["clock"].status == "unknown"
    task = hold(linux, "a")
    with clock_off_by(3600):
        linux.api(agent="claude").heartbeat(task.id, publish=True)
    is_problem(findings(mac)["clock"], "the clock of linux is at least", "NTP")


def test_events_out_of_order_prove_skew_between_two_other_machines(mac, linux):
    with clock_off_by(-3600):
        linux.ready_task("a")
    is_problem(findings(mac)["clock"], "ahead of that of linux (event 2 is dated before event 1)", "NTP")


@pytest.mark.parametrize(("offset", "status"), [(0, "ok"), (110, "warning"), (-600, "problem"), (600, "problem")])
def test_over_http_the_servers_date_shows_skew_in_both_directions(world, offset, status):
    class Handler(SimpleHTTPRequestHandler):
        def date_time_string(self, timestamp=None):
            return super().date_time_string(time.time() + offset)

        def log_message(self, *_):
            pass

    world.git("update-server-info")
    clone = world.clone("clone")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=world.remote)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        clone.git("remote", "set-url", "origin", f"http://me:secret@127.0.0.1:{server.server_port}/")
        [finding] = doctor.skew(LedgerLocation(Repository(clone.path)), None, time.time())
        server.shutdown()
    assert finding.status == status and "secret" not in finding.message
    assert finding.message.startswith("the clock of this machine") == (offset < 0)
