"""A real OpenSSH server, and what can stand between a person and it."""

import os
import subprocess

import pytest

from gitledger.errors import Failed
from tests.faults.scenes import operations, outcome, register
from tests.support.network import Network, script, wait_until
from tests.support.servers import sshd

pytestmark = pytest.mark.slow


def test_a_key_with_a_passphrase_needs_its_agent(world, mac, tmp_path_factory, monkeypatch):
    with sshd(world.path, passphrase="open sesame") as url:
        mac.git("remote", "set-url", "origin", f"{url}/remote.git")
        with pytest.raises(Failed) as caught:
            mac.ready_task("a")
        assert ("ssh-add" in caught.value.hint, caught.value.is_passing) == (True, False)

        socket = tmp_path_factory.mktemp("s") / "s"
        monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
        with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
            try:
                wait_until(socket.exists)
                typed = {"SSH_ASKPASS": script(world.path / "ask", "echo open sesame"), "SSH_ASKPASS_REQUIRE": "force"}
                subprocess.run(["ssh-add", world.path / "ssh/user"], env=os.environ | typed, check=True)
                assert mac.ready_task("a") == "task-001"
            finally:
                agent.terminate()


def test_an_unknown_host_is_left_to_a_person(world, mac):
    with sshd(world.path) as url:
        mac.git("remote", "set-url", "origin", f"{url}/remote.git")
        (world.path / "ssh/known_hosts").unlink()
        with pytest.raises(Failed) as caught:
            mac.ready_task("a")
    assert "check the host's key" in caught.value.hint


@pytest.mark.parametrize("fault", ["lose-reply", "lose-request"])
def test_a_push_that_is_cut_off_lands_once(world, mac, fault):
    link = Network(world, mac)
    with sshd(world.path) as url:
        mac.git("remote", "set-url", "origin", f"{url}/remote.git")
        link.next_pushes(fault)
        reply = mac.run(*register("Work"))
    assert (outcome(reply), link.faults_met()) == ((0, True, "SUCCEEDED"), {fault: 1})
    assert operations(world).count(reply["operation"]["id"]) == 1
