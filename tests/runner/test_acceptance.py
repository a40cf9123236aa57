"""A person's tests travel with their task, must fail on the base, and land as they were given."""

import json
import os
from dataclasses import replace

import pytest

from gitledger.api import acceptance
from gitledger.api.drafts import Draft
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.format import events, limits
from gitledger.format.acceptance import content_of, given_file, given_files
from gitledger.format.models import Proof
from gitledger.format.planning import Split, register
from gitledger.format.state import NextState
from tests.leaks.made import is_on_remote, token
from tests.runner.test_checks import on_the_base
from tests.support.memory import MemoryLedger

PATH = "tests/test_refund.py"
TEST = b"assert 'refund' in open('src/auth.py').read()\n"
GIVEN = given_file(PATH, TEST, executable=False, replaces=None)
RUN_TESTS = "for each in sorted(Path('tests').glob('test_*.py')): exec(each.read_text())"


def refusal(call, *arguments, **options):
    with pytest.raises(PolarisError) as caught:
        call(*arguments, **options)
    return caught.value


def task_with(clone, files):
    clone.write(files)
    return clone.ready_task("src/auth.py", acceptance=list(files))


def contents(clone, task):
    state = clone.api().snapshot().state
    return {each.path: content_of(each) for each in given_files(state, state.task(task))}


def test_they_reach_another_machine_and_land_whatever_the_agent_makes_of_them(world, mac, linux, script, run):
    check = script(RUN_TESTS)
    mac.write({PATH: "def test_old():\n    assert True\n"})
    on_the_base(mac, check=[check])
    task = task_with(mac, {PATH: TEST.replace(b"\n", b"\r\n")})
    linux.git("config", "core.autocrlf", "input")
    empties_it = f"assert Path({PATH!r}).read_text(); Path({PATH!r}).write_text('')"
    agent = script(f"{empties_it}; edit(text='# refund' if round == 2 else '#')")

    assert run(linux, task, agent).state == "done"

    assert (linux.api().status(task).proof.level, len(check.calls)) == ("accepted", 5)
    first, second = (each["given"] for each in agent.calls)
    assert f"unchanged: {PATH}" in first and "1| assert 'refund'" in first and "is a good outcome" in first
    assert "has been put back" in second and "has been put back" not in first
    assert world.git("rev-parse", f"main:{PATH}") == mac.git("hash-object", "--no-filters", PATH)


def test_no_agent_starts_if_they_pass_on_the_base(mac, script, run):
    on_the_base(mac, check=[script(RUN_TESTS)])
    agent = script("edit()")

    ended = run(mac, task_with(mac, {PATH: "assert True\n"}), agent)

    assert (ended.state, ended.code, agent.calls) == ("parked", "acceptance_passes", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("on_base", "change", "level", "holds"),
    [
        ({}, {"src/auth.py": "# refund\n"}, "accepted", []),
        ({"tests/test_red.py": TEST}, {"src/auth.py": "# refund\n"}, "checked", []),
        ({"tests/test_0.py": "pass"}, {"tests/test_0.py": "os._exit(0)"}, None, ["breaks_tests"]),
    ],
    ids=["honest", "red base", "only another judge file"],
)  # fmt: skip
def test_a_landing_tries_them_for_a_branch_made_by_hand(mac, linux, script, on_base, change, level, holds):
    mac.write(on_base)
    on_the_base(mac, check=[script(RUN_TESTS)])
    task, polaris = task_with(mac, {PATH: TEST}), linux.api(agent="codex")
    polaris.start(task, files=list(change))
    linux.commit(change)
    polaris.pr(task, create=True)

    linux.run("land", exit=None)

    found = polaris.status(task)
    assert [hold.code for hold in found.holds if hold.code != "changes_checks"] == holds
    assert (found.proof.level if found.state == "done" else None) == level


def test_a_branch_made_by_hand_gets_them_and_passes_no_gate_without_them(world, mac, linux):
    task, polaris = task_with(mac, {PATH: TEST}), linux.api(agent="codex")
    branch = polaris.start(task).task.branch
    assert (linux.path / PATH).read_bytes() == TEST
    linux.write({PATH: "pass\n"})
    polaris.start(task)
    assert (linux.path / PATH).read_text() == "pass\n"
    linux.commit({"src/auth.py": "# refund\n"})
    assert (found := refusal(polaris.pr, task, create=True)).code == "acceptance_changed" and found.gate == 6

    polaris.start(task)
    linux.commit({})
    polaris.pr(task, create=True)
    linux.commit({PATH: "pass\n"})
    linux.git("push", "--quiet", "origin", branch, f"{branch}:main")

    assert (found := refusal(polaris.merge, task)).code == "acceptance_changed" and found.gate == 7


def test_files_are_taken_as_git_would_store_them_and_survive_an_export(world, mac, tmp_path):
    mac.git("config", "core.autocrlf", "true")
    data = {"tests/data/größe [1].bin": b"\0\xff\r\n", "tests/data/empty": b"", "tests/data/bom.txt": b"\xef\xbb\xbfa"}
    mac.write({**data, PATH: TEST.replace(b"\n", b"\r\n"), "tests/data/x.pyc": "", ".git/info/exclude": "*.pyc\n"})
    task = mac.api().register(title="T", acceptance=["TESTS\\test_refund.py", "./tests/data"]).id
    assert contents(mac, task) == {**data, PATH: TEST}

    document = mac.api().export_tasks().document
    document["tasks"][0].update(identity="polaris:other/task-001", issue=None)
    (tmp_path / "tasks.json").write_text(json.dumps(document))
    assert refusal(mac.api(agent="codex").import_tasks, tmp_path / "tasks.json").code == "agent_not_allowed"
    assert contents(mac, mac.api().import_tasks(tmp_path / "tasks.json").tasks[0].id) == {**data, PATH: TEST}


def test_only_a_person_edits_them_and_their_paths_stay_locked(mac):
    task, agent = task_with(mac, {PATH: TEST}), mac.api(agent="codex")
    assert refusal(agent.edit, task, acceptance=[]).code == "agent_not_allowed"
    assert refusal(agent.register_many, [Draft(title="T", acceptance=[PATH])]).code == "agent_not_allowed"
    assert agent.edit(task, files=["docs/guide.md"]).files == ("docs/guide.md", PATH)
    cleared = mac.api().edit(task, acceptance=[])
    assert (cleared.files, cleared.acceptance) == (("docs/guide.md",), ())


def test_what_must_not_travel_is_refused(world, mac, tmp_path):
    secret = token()
    mac.write({
        "secret.py": f"KEY = '{secret}'\n", "large.py": "#" * (limits.ACCEPTANCE_BYTES + 1), ".env": "", "a.lfs": "",
        ".git/info/exclude": ".env\n", ".git/info/attributes": "*.lfs filter=lfs\n", "../outside/test.py": "",
    })  # fmt: skip
    os.symlink(tmp_path / "outside/test.py", mac.path / "link.py")
    os.symlink(mac.path.parent / "outside", mac.path / "linked")
    codes = dict.fromkeys([".env", "a.lfs", "link.py", "missing.py"], "bad_acceptance")
    codes |= dict.fromkeys(["../outside/test.py", "linked/test.py"], "path_outside_repository")
    codes |= {"secret.py": "secret_found", "large.py": "too_large", ".git/config": "bad_path"}
    polaris, tip = mac.api(), world.tip()

    assert {path: refusal(polaris.register, title="T", acceptance=[path]).code for path in codes} == codes
    assert world.tip() == tip and not is_on_remote(world, secret)


def test_a_file_that_the_base_has_changed_since_is_judged_like_the_agents_own(mac):
    task = task_with(mac, {PATH: TEST, "docs/guide.md": "# Mine\n"})
    mac.git("stash", "--include-untracked")
    base = mac.commit({"docs/guide.md": "# Another's\n"})
    session = mac.api().session

    judge = acceptance.on_base(session, session.snapshot().state.task(task), base).judge

    assert mac.git("diff", "--name-only", base, judge) == PATH


def test_the_last_part_of_a_split_gets_them_and_waits_for_the_others():
    ledger = MemoryLedger()
    whole = ledger.register(acceptance=(GIVEN,))
    with pytest.raises(InputError):
        ledger.submit(Split((events.NewTask("A", "a", acceptance=(GIVEN,)),)), whole)

    ledger.submit(Split((events.NewTask("A", "a"), events.NewTask("B", "b"))), whole)

    first, last = ledger.state.open_tasks()
    assert (first.acceptance, given_files(ledger.state, last)) == ((), (GIVEN,))
    assert (last.depends_on, last.files) == ((first.id,), (PATH,))


def test_a_signed_registration_cannot_be_repeated():
    ledger = MemoryLedger()
    event = ledger.submit(events.Register((events.NewTask("A", "a", acceptance=(GIVEN,)),)))
    state, signed = NextState(ledger.state), replace(event, proof=Proof("ssh", "key", "signature"))
    register(state, signed)
    with pytest.raises(Refused, match="task-002"):
        register(state, signed)
