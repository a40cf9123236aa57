"""`Polaris`, the commands and the MCP tools offer the same operations."""

import dataclasses
import inspect
import subprocess
import sys

import click
import pytest

import gitledger
from gitledger import Attachment, Draft, InputError, Polaris
from gitledger.api.drafts import TASK_FIELDS
from gitledger.cli.frame import Withheld
from gitledger.mcp.tools import TOOLS, commands

NO_METHOD = ("board", "completion", "connect", "demo", "guard", "help", "hooks", "man", "mcp", "skill")
COMMANDS = {
    name: command
    for name, command in commands()
    if name in TOOLS or not isinstance(command, click.Group)
    if name.partition("_")[0] not in NO_METHOD
}
PERSONS = "answer approve init pause resume policy_add policy_remove policy_set repair revert review reject upgrade"
NOT_FOR_A_SESSION = "check doctor export import prepare memo_review run runs stats sync verify work"
METHODS = {"import": "import_tasks", "export": "export_tasks"} | {
    f"policy_{how}": "set_policy" for how in ("add", "remove", "set")
}
RUN_SETTINGS = "fallback reviewer_fallback agent_for "
RUN_SETTINGS += "preset setup check check_retries reviewer rounds timeout allow_commits context_lines worktrees command"
RUN_SETTINGS += " copy commit_message silence"
# Where a command and its method differ: the parameters that only the command has, and those that only the method has.
DIFFERENCES = {
    "approve": ("more", ""),
    "assign": ("best", ""),
    "attach": ("", "attachments"),
    "dag": ("form", ""),
    "edit": (" ".join(f"no_{name}" for name, field in TASK_FIELDS.items() if field.items), ""),
    "export": ("path format output only_open", "finished"),
    "heartbeat": ("watch", ""),
    "impact": ("auto diff named source", ""),
    "init": ("ci", ""),
    "land": ("verbose", ""),
    "lock": ("paths", "files"),
    "memo_archive": ("names", "memos"),
    "memo_promote": ("name", "memo"),
    "policy_add": ("name", "key how"),
    "policy_remove": ("name", "key how"),
    "policy_set": ("name", "key how"),
    "recover": ("abandon reason", ""),
    "register": ("source label", ""),
    "repair": ("yes follow", "apply agreed"),
    "run": (RUN_SETTINGS, "settings"),
    "runs": ("every whole_log clean force", ""),
    "split": ("parts", ""),
    "status": ("finished watch interval", ""),
    "sync": ("no_mirror", "mirror"),
    "tickets": ("only_open", ""),
    "unlock": ("paths", "files"),
    "unpark": ("more every", ""),
    "upgrade": ("yes", "apply"),
    "verify": ("forge remember", ""),
    "work": (f"{RUN_SETTINGS} verbose", "settings"),
}


def parameters_of(command):
    return {each.name for each in command.params if each.expose_value}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_method_with_its_parameters(name):
    method = getattr(Polaris, METHODS.get(name, name))
    of_method = set(inspect.signature(method).parameters) - {"self", "progress", "watcher"}
    of_command = parameters_of(COMMANDS[name])
    only_command, only_method = (set(words.split()) for words in DIFFERENCES.get(name, ("", "")))
    assert (of_command - of_method, of_method - of_command) == (only_command, only_method)


def test_a_command_is_a_tool_unless_it_is_listed_here():
    assert COMMANDS.keys() - TOOLS.keys() == {*PERSONS.split(), *NOT_FOR_A_SESSION.split()}


def test_no_tool_takes_a_file_or_a_persons_flag_or_names_a_parameter_that_is_gone():
    for tool in TOOLS.values():
        assert tool.offer.differences.keys() <= parameters_of(tool.command), tool.name
        for parameter in tool.command.params:
            is_a_persons = "as a person" in (getattr(parameter, "help", None) or "").lower()
            if is_a_persons or parameter.metavar == "FILE" or isinstance(parameter.type, click.Path):
                assert isinstance(tool.offer.differences.get(parameter.name), Withheld), (tool.name, parameter.name)


def test_a_tasks_fields_are_the_same_everywhere():
    assert {each.name for each in dataclasses.fields(Draft)} - {"place", "line"} == TASK_FIELDS.keys()
    of_agents = TASK_FIELDS.keys() - {"acceptance"}
    assert TOOLS["register"].arguments.model_fields.keys() == {"create_issue", *of_agents}
    assert TOOLS["edit"].arguments.model_fields.keys() == {"task", *of_agents}


def test_the_edit_tool_states_a_risk_keeps_what_is_left_out_and_clears_with_an_empty_list(mac):
    task = mac.ready_task("src/auth.py")
    edited = TOOLS["edit"].answer(mac.api, {"task": task, "risk": "medium"})["task"]
    assert (edited["impact"]["risk"], edited["files"]) == ("MEDIUM", ["src/auth.py"])
    assert TOOLS["edit"].answer(mac.api, {"task": task, "files": []})["task"]["files"] == []


def test_a_memo_of_one_dash_does_not_read_the_servers_input(mac):
    assert TOOLS["memo_add"].answer(mac.api, {"text": "-"})["memo"]["text"] == "-"


def test_attach_and_detach_take_what_the_commands_take_and_ready_made_attachments(mac):
    polaris, task = mac.api(), mac.ready_task("src/auth.py")
    with pytest.raises(InputError):
        polaris.attach(task, files=["src/missing.py"])
    polaris.attach(task, files=["./src/cart.py::total"])
    attached = polaris.attach(task, [Attachment("file", "not/yet.py")]).attachments
    assert [each.source for each in attached] == ["src/cart.py", "not/yet.py"]
    polaris.detach(task, "./src/cart.py")
    assert polaris.detach(task, "not/yet.py").attachments == ()


def test_doctor_examines_the_objects_own_clone(mac):
    assert {each.check: each.status for each in mac.api().doctor()}["ledger"] == "ok"


def test_every_exported_name_is_there():
    assert all(getattr(gitledger, name) for name in gitledger.__all__)


def test_the_front_imports_its_heavy_parts_only_when_they_are_used():
    code = "import sys; from gitledger import Polaris, TaskView; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    heavy = {f"gitledger.{part}" for part in ("context", "doctor", "hooks", "importers", "memory", "runner")}
    assert not set(loaded) & {*heavy, "click", "pydantic", "pygit2"}
