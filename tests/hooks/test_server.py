"""The pre-receive hook on a self-hosted remote."""

import pytest

from tests.hooks.machine import files_under, script, without_the_program
from tests.hooks.scene import installation, passes, push, refused, states
from tests.support.world import LEDGER, Clone

KNOWN = "refs/polaris-seen/default/known"


@pytest.fixture
def server(world):
    return Clone(world.remote)


def test_it_lets_real_work_through_and_refuses_a_rewind_a_deletion_and_a_forgery(mac, linux, server, world):
    assert "--server" in server.run("hooks", "install", exit=2).error["hint"]
    assert server.run("hooks", "install", "--server")["installed"]
    mac.ready_task("src/auth.py")
    mac.commit({"README.md": "1"})
    passes(push(mac))
    tip = world.tip()

    refused(push(mac, "--force", "origin", f"{KNOWN}~1:{LEDGER}"), "may not be rewound")
    refused(push(linux, "--mirror", "origin"), "may not be deleted")
    forged = mac.git("commit-tree", "-p", tip, "-m", "By hand", f"{tip}~1^{{tree}}")
    refused(push(mac, "origin", f"{forged}:{LEDGER}"), f"commit {forged} is invalid")
    assert world.tip() == tip


def test_the_servers_own_hook_keeps_its_input_and_its_veto(mac, server, world, tmp_path):
    world.hook("pre-receive", f'cat >"{tmp_path.as_posix()}/log"\nexit 1')
    before = files_under(world.remote / "hooks")
    installation(server, server=True).install()
    old, new = world.git("rev-parse", "main"), mac.commit({"README.md": "1"})
    assert "declined" in push(mac).stderr
    assert (tmp_path / "log").read_text() == f"{old} {new} refs/heads/main\n"
    installation(server, server=True).uninstall()
    assert files_under(world.remote / "hooks") == before


def test_without_the_program_the_server_refuses(mac, server, world):
    installation(server, server=True).install()
    (world.remote / "polaris/launcher").unlink()
    refused(push(mac, "origin", f":{LEDGER}", env=without_the_program()), "cannot be run on the server")


def test_in_giteas_layout_it_goes_beside_giteas_own_hook(mac, server, world):
    own = world.hook("pre-receive", 'data=$(cat)\nfor each in "$0".d/*; do echo "$data" | "$each" || exit; done')
    script(world.remote / "hooks/pre-receive.d/gitea", "#!/bin/sh\n")
    content = own.read_bytes()
    installation(server, server=True).install()
    assert own.read_bytes() == content and states(server, server=True) == {"pre-receive": "installed"}
    refused(push(mac, "origin", f":{LEDGER}"), "may not be deleted")
