"""Once policy lists approvers, a person's decisions need their SSH signature, and `verify` checks it again."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from gitledger.format import authority, events
from gitledger.ledger import commits, signatures
from tests.faults.scenes import MALLORY, forge_event, raises, remote_revision, titles
from tests.support.network import script
from tests.support.world import LEDGER


@pytest.fixture
def alice(mac, make_key):
    """The path of the one listed key."""
    key = make_key("alice")
    mac.api().set_policy("approvers", f"{key}.pub")
    return key


@pytest.fixture
def risky(mac):
    return mac.ready_task("src/auth.py", risk="HIGH")


def decisions(mac, risky):
    held = mac.ready_task("b")
    mac.api(agent="codex").assign(held)
    return [
        lambda polaris: polaris.approve(risky),
        lambda polaris: polaris.set_policy("lease_seconds", 60),
        lambda polaris: polaris.release(held, force=True, reason="it hangs"),
    ]


def test_each_decision_needs_a_listed_key(world, mac, linux, alice, risky, make_key):
    mallory = make_key("mallory")
    for decide in decisions(mac, risky):
        tip = world.tip()
        for polaris in (mac.api(), mac.api(key=mallory)):
            with raises("proof_needed"):
                decide(polaris)
        assert world.tip() == tip
        decide(mac.api(key=alice))
        assert [(each.basis, each.source) for each in mac.api().log()[-1].evidence] == [("verified", "ssh")]
    assert linux.run("verify", "--full")["problems"] == []
    assert linux.api().status(risky).approval.by == "alice"


def test_before_there_are_approvers_an_approval_is_asserted_and_closed_to_agents(mac, risky):
    with raises("agent_not_allowed"):
        mac.api(agent="codex").approve(risky)
    assert mac.api().approve(risky).approval.basis == "asserted"


def test_gits_signing_key_serves_a_person_but_not_an_agent(mac, alice, risky):
    mac.git("config", "gpg.format", "ssh")
    mac.git("config", "user.signingKey", alice)
    assert mac.run("approve", risky, "--agent", "codex", exit=1).error["code"] == "proof_needed"
    assert mac.run("approve", risky)["task"]["state"] == "ready"


def test_a_key_that_cannot_sign_is_an_input_error_and_opens_no_dialog(mac, alice, risky, make_key, tmp_path):
    dialog = script(tmp_path / "dialog", f'touch "{tmp_path}/asked"')
    locked = make_key("bob", passphrase="open sesame")
    reply = mac.run("approve", risky, "--key", locked, env={"SSH_ASKPASS": str(dialog), "DISPLAY": ":9"}, exit=2)
    assert (reply.error["code"], (tmp_path / "asked").exists()) == ("bad_key", False)
    for key in ("~nobody-here/key", "x" * 5000, str(mac.path / "README.md")):
        with raises("bad_key"):
            mac.api(key=key).approve(risky)


def signed(world, action, task, key, ledger=None):
    ledger = ledger or remote_revision(world).state.format.ledger
    return signatures.sign(authority.statement(ledger, events.propose(action, MALLORY, task)), key)


def test_a_forged_approval_is_named_by_verify(world, mac, alice, risky, make_key):
    sound, state = world.tip(), remote_revision(world).state
    approval = events.Approve(mac.api().status(risky).impact.digest)
    genuine, foreign = (signed(world, approval, risky, key) for key in (alice, make_key("mallory")))
    forgeries = [
        (None, "proof_needed"),
        (foreign, "proof_needed"),
        (replace(genuine, kind="forge"), "proof_needed"),
        (replace(foreign, by=genuine.by), "bad_signature"),
        (replace(genuine, value="signed, Alice"), "bad_signature"),
        (replace(genuine, value=""), "bad_signature"),
        (replace(genuine, value=genuine.value[:80] + genuine.value[150:]), "bad_signature"),
        (signed(world, approval, "task-002", alice), "bad_signature"),
        (signed(world, approval, risky, alice, ledger="0" * 32), "bad_signature"),
    ]
    for proof, code in forgeries:
        commit = forge_event(world, approval, risky, proof, judged_as=state if code == "bad_signature" else None)
        assert [(each.commit, each.code) for each in mac.api().verify().problems] == [(commit, code)], proof
        with raises("ledger_damaged"):
            mac.api().assign(risky)
        world.git("update-ref", LEDGER, sound)
    forge_event(world, approval, risky, genuine, judged_as=state)
    assert mac.api().assign(risky).state == "implementing"


def test_a_signature_cannot_be_used_again(world, mac, alice, risky):
    used = []
    for decide in decisions(mac, risky):
        decide(mac.api(key=alice))
        used.append(commits.event_of(remote_revision(world)))
    mac.api().edit(risky, files=["src/"])
    mac.api(key=alice).set_policy("lease_seconds", 600)
    mac.api(agent="codex").assign(used[2].task)
    sound = mac.api().verify().tip
    for event, code in zip(used, ["approval_outdated", "policy_changed", "claim_changed"], strict=True):
        commit = forge_event(world, event.data, event.task, event.proof)
        assert [(each.commit, each.code) for each in mac.api().verify().problems] == [(commit, code)]
        world.git("update-ref", LEDGER, sound)


def test_a_removed_key_signs_no_more_and_what_it_signed_stays_valid(mac, linux, alice, risky, make_key):
    bob = make_key("bob")
    mac.api(key=alice).approve(risky)
    with raises("proof_needed"):
        mac.api(key=bob).set_policy("approvers", f"{bob}.pub")
    mac.api(key=alice).set_policy("approvers", f"{bob}.pub")
    with raises("proof_needed"):
        mac.api(key=alice).set_policy("lease_seconds", 60)
    assert linux.api().verify().problems == []


def test_repairing_a_fork_needs_a_signature_since_it_ends_claims(world, mac, linux, alice):
    linux.api().snapshot()
    mac.ready_task(title="Ours")
    world.git("update-ref", LEDGER, f"{LEDGER}^")
    linux.ready_task(title="Theirs")
    with raises("proof_needed"):
        mac.api().repair(apply=True)
    mac.api(key=alice).repair(apply=True)
    assert titles(linux) == ["Theirs", "Ours"]


def test_a_verifier_that_cannot_run_condemns_no_commit(world, mac, linux, alice, risky, tmp_path, monkeypatch):
    mac.api(key=alice).approve(risky)
    broken = script(tmp_path / "bin/ssh-keygen", "echo 'No user exists for uid 1234' >&2; exit 255")
    monkeypatch.setenv("PATH", str(broken.parent), prepend=os.pathsep)
    with raises("ssh_keygen_failed") as caught:
        linux.api().repair(apply=True)
    assert "No user exists" in caught.value.message


def test_a_private_key_given_as_an_approver_is_not_echoed(mac, make_key):
    key = make_key("alice")
    shown = mac.text("policy", "set", "approvers", key)
    assert shown.returncode == 2
    assert Path(key).read_text().splitlines()[1] not in shown.stdout + shown.stderr
