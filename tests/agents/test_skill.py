"""The skill: that its commands work, and where it goes."""

import json
import re
import shlex

import yaml

from tests.support.world import Clone


def test_an_agent_that_runs_the_skills_commands_finishes_a_task(world, mac, linux):
    mac.ready_task("src/auth.py")
    blocks = re.findall(r"```sh\n(.*?)```", linux.text("skill").stdout, re.DOTALL)
    values = {"NAME": "claude-7f3a", "PATH": "src/cart.py"}
    for line in "".join(blocks).splitlines():
        program, *arguments = shlex.split(re.sub(r"\b(NAME|PATH|TASK)\b", lambda name: values[name[0]], line))
        assert program == "git"
        if arguments[0] == "add":
            linux.write({values["PATH"]: "changed\n"})
        printed = linux.git(*arguments)
        if "--json" in arguments and (task := json.loads(printed).get("task")):
            values["TASK"] = task["id"]
    assert [task.state for task in mac.api().tasks(finished=True)] == ["done", "ready"]
    assert world.git("show", "main:src/cart.py") == "changed"


def test_it_is_short_and_its_front_matter_is_what_agents_ask_for(tmp_path):
    text = Clone(tmp_path).run("skill")["skill"]
    front = yaml.safe_load(text.split("---\n")[1])
    assert set(front) == {"name", "description"}
    assert front["name"] == "git-polaris"
    assert re.fullmatch("[^<>]{1,1024}", front["description"])
    assert len(text.splitlines()) < 100


def test_it_is_installed_from_any_folder_and_an_edited_copy_is_kept(world):
    clone = world.clone("mac")
    claude, shared = (clone.path / folder / "skills/git-polaris/SKILL.md" for folder in (".claude", ".agents"))
    assert len(Clone(clone.path / "src").run("skill", "--install", "Claude", "codex", "openclaw")["paths"]) == 2
    original = claude.read_bytes()
    assert shared.read_bytes() == original

    claude.write_bytes(original.replace(b"\n", b"\r\n"))
    clone.run("skill", "--install", "claude")
    claude.write_text("Our own rules.")
    assert clone.run("skill", "--install", "claude", exit=1).error["code"] == "skill_differs"
    assert claude.read_text() == "Our own rules."
    clone.run("skill", "--install", "claude", "--force")
    assert claude.read_bytes() == original


def test_it_is_installed_for_the_user_with_no_repository(tmp_path):
    home = dict.fromkeys(["HOME", "USERPROFILE"], str(tmp_path))
    Clone(tmp_path).run("skill", "--install", "codex", "--user", env=home)
    assert (tmp_path / ".agents/skills/git-polaris/SKILL.md").is_file()


def test_a_link_in_the_repository_cannot_send_it_elsewhere(world):
    clone, elsewhere = world.clone("mac"), world.path / "elsewhere"
    elsewhere.mkdir()
    (clone.path / ".claude").symlink_to(elsewhere, target_is_directory=True)
    assert clone.run("skill", "--install", "claude", exit=2).error["code"] == "outside_repository"
    assert list(elsewhere.iterdir()) == []
