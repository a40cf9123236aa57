"""One call from a run's checkout, judged and carried out in the clone.

The runner starts this with the request on standard input, and with who is calling in the variables. `POLARIS_TASK` is
empty for a caller that may only read.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

from gitledger.api.autolock import lock_edited
from gitledger.api.names import Resolved
from gitledger.cli.boundary import jsonable
from gitledger.cli.frame import Invocation, Output, default_of, takes_several
from gitledger.cli.in_a_run import ON_ITS_OWN_TASK, PATHS, READS
from gitledger.cli.main import root
from gitledger.errors import InputError, Refused
from gitledger.format.paths import as_lock, normalise
from gitledger.hooks import contact
from gitledger.ledger.identity import Identity
from gitledger.system import terminal
from gitledger.system.mailbox import bad_request
from gitledger.text import redact, shorten
from gitledger.tickets import journal


class Request(NamedTuple):
    command: str
    values: dict[str, Any]
    who: dict[str, Any]
    json: bool
    offline: bool


def read_request(content: bytes) -> Request:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        raise bad_request("it is not JSON") from None
    match fields:
        case {"command": str(), "values": dict(), "who": dict(), "json": bool(), "offline": bool()}:
            request = Request(*(fields[name] for name in Request._fields))
        case _:
            raise bad_request(f"it needs the fields {', '.join(Request._fields)}")
    for value in (*request.values.values(), *request.who.values()):
        is_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
        if not is_texts and not isinstance(value, str | int | float):
            raise bad_request("a value is neither text, a number, a flag nor a list of texts")
    return request


def admit(request: Request, own_task: str | None) -> tuple[click.Command, dict[str, Any]]:
    """The command and all of its arguments, if the tables allow them."""
    name = request.command
    if name not in READS and name not in ON_ITS_OWN_TASK:
        raise _not_allowed(f"nothing in a run may use {shorten(name)}", own_task)
    if name not in READS:
        _require_agent(name, own_task)
    command = _command(name)
    parameters = {str(each.name): each for each in command.params if each.expose_value}
    for key in request.values:
        if key not in parameters:
            raise bad_request(f"{name} has no parameter {shorten(key)!r}")
        if key not in (READS | ON_ITS_OWN_TASK)[name].split():
            raise _not_allowed(f"nothing in a run may use {name} {parameters[key].opts[-1]}", own_task)
    values = {key: _value(parameter, request.values.get(key)) for key, parameter in parameters.items()}
    if name in PATHS:
        values[PATHS[name]] = tuple(map(Resolved, values[PATHS[name]]))
    return command, values


def _command(name: str) -> click.Command:
    command: click.Command | None = root
    for word in name.split():
        assert isinstance(command, click.Group)
        command = command.get_command(click.Context(command), word)
    assert command
    return command


def _value(parameter: click.Parameter, given: object) -> Any:
    if given is None or given == []:
        if parameter.required:
            raise bad_request(f"it lacks {parameter.name}")
        return default_of(parameter)
    # A parameter's callback has run in the checkout, and has made one text of its words.
    is_list = takes_several(parameter) and parameter.callback is None
    if is_list != isinstance(given, list):
        raise bad_request(f"{parameter.name} has the wrong type")
    try:
        converted = [parameter.type(str(each)) for each in (given if isinstance(given, list) else [given])]
    except click.BadParameter as error:
        raise bad_request(f"{parameter.name}: {shorten(error.format_message())}") from None
    return tuple(converted) if is_list else converted[0]


def _require_agent(name: str, own_task: str | None) -> None:
    if own_task is None:
        raise _not_allowed(f"only the run's agent may use {name}; reviewers, checks, setup and hooks only read", None)


def _require_own_name(who: dict[str, Any], identity: Identity, own_task: str | None) -> None:
    """A reader's name changes nothing, and each of them has its own."""
    own = {"agent": identity.agent, "node": identity.node, "fence": identity.fence}
    for key, value in who.items():
        if key not in own or (own_task and value != own[key]):
            raise _not_allowed(f"a call from a run is made in the run's name; leave out --{shorten(key)}", own_task)


def _not_allowed(message: str, own_task: str | None) -> Refused:
    hint = f"if a person must do it: git polaris ask {own_task} TEXT" if own_task else "run it in the clone"
    return Refused("agent_not_allowed", message, hint)


def _carry_out(request: Request, own_task: str | None, folder: Path) -> Output:
    call = Invocation(json=request.json, offline=request.offline)
    session = call.polaris.session
    session.run_folder = folder
    if request.command in (contact.FETCH, contact.LOCK_EDITED):
        return _for_a_hook(call, request, own_task)
    command, values = admit(request, own_task)
    _require_own_name(request.who, session.identity, own_task)
    if request.command == "memo add":
        values["task"] = values["task"] or own_task
    elif request.command in ON_ITS_OWN_TASK and "task" in values:
        named = session.find(session.snapshot(fetch=False).state, values["task"] or str(own_task)).id
        if named != own_task:
            raise _not_allowed(f"this run may act only on {own_task}, not on {named}", own_task)
        values["task"] = values["task"] and named
    assert command.callback
    try:
        with click.Context(command, obj=call):
            output: Output = command.callback(**values)
            return output._replace(text=[] if request.json else list(output.text))
    except click.UsageError as error:
        raise InputError("usage", redact(error.format_message()), f"git polaris {request.command} -h") from None


def _for_a_hook(call: Invocation, request: Request, own_task: str | None) -> Output:
    """The checkout borrows the clone's objects, so the refs are all that it needs of the ledger."""
    session, paths = call.polaris.session, request.values.get("paths")
    if request.command == contact.FETCH:
        contact.be_brief(session.location)
        session.snapshot()
    else:
        _require_agent("lock", own_task)
        if not isinstance(paths, list):
            raise bad_request("it lacks paths")
        for path in paths:
            normalise(as_lock(path))  # Raises for what is no file of a repository.
        lock_edited(session, str(own_task), paths)
    return Output({"refs": session.repository.refs(session.location.known_ref, session.location.seen_heartbeats)})


def answer(content: bytes, own_task: str | None, folder: Path) -> str:
    with journal.recording() as tickets:
        try:
            output = _carry_out(read_request(content), own_task, folder)
            verdict = journal.report(tickets, output.error, foreseen=True)
        except Exception as exception:
            output, verdict = Output({}), journal.report(tickets, exception)
    if verdict.error and verdict.exit_code == 3:
        # The caller has no journal to list these from.
        listed = [each for each in verdict.tickets if each != verdict.error.details.get("ticket")]
        verdict.error.rows[:0] = [[f"ticket {each['id']}", each["state"]] for each in listed]
    fields = {
        "document": {**verdict.as_json(), **output.payload},
        "text": [terminal.styled(line, None) for line in output.text],
        "error": verdict.error and verdict.error.pack(),
    }
    return json.dumps(fields, default=jsonable)


if __name__ == "__main__":
    terminal.use_utf8()
    print(answer(sys.stdin.buffer.read(), os.environ["POLARIS_TASK"] or None, Path(os.environ["POLARIS_RUN"])))
