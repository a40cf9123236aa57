"""The tools: every command that is marked with `@tool`, under its name. `memo add` is `memo_add`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import click
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from gitledger.api.polaris import Polaris
from gitledger.cli.boundary import jsonable, new_invocation
from gitledger.cli.frame import OFFERS, Effect, InTool, Offer, Output, default_of, takes_several
from gitledger.cli.main import root
from gitledger.errors import InputError, PolarisError
from gitledger.tickets import journal
from gitledger.tickets.journal import report

# Lists of tasks as a model gets them by default. Each field that is kept has its usual name and place.

_SHORT_CHARACTERS = 8000
_WHOLE: dict[str, Any] = {}
_KEPT = {
    **dict.fromkeys(["id", "issue", "title", "state", "priority"], _WHOLE),
    "claim": {"agent": _WHOLE},
    "next": {"code": _WHOLE},
}


def briefly(payload: dict[str, Any]) -> dict[str, Any]:
    """A short answer stays whole."""
    if "tasks" not in payload or len(json.dumps(payload)) <= _SHORT_CHARACTERS:
        return payload
    return {**payload, "tasks": [_kept(task, _KEPT) for task in payload["tasks"]], "brief": True}


def _kept(value: Any, fields: dict[str, Any]) -> Any:
    if value is None or fields is _WHOLE:
        return value
    return {name: _kept(value[name], inner) for name, inner in fields.items()}


# A command as a tool: its parameters are the schema, and its answer is what `--json` prints.

Payload = dict[str, Any]

_TASK_HELP = "A task's id, such as task-001, or its issue, such as #45."
_LIMIT = (int, Field(50, ge=1, le=10**6, description="The most to list."))
_FULL = (bool, Field(False, description="List every field of each item, however long the answer."))


@dataclass(frozen=True)
class Tool:
    name: str
    command: click.Command
    offer: Offer

    @property
    def effect(self) -> Effect:
        return self.offer.effect

    @property
    def description(self) -> str:
        return " ".join((self.offer.help or self.command.help or "").split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            difference = self.offer.differences.get(name, InTool())
            if isinstance(difference, InTool):
                fields[difference.name or name] = _field(parameter, difference)
        if self.offer.lists_tasks:
            fields["limit"] = _LIMIT
            fields["full"] = _FULL
        # An unknown argument, such as `force`, must be refused and not ignored.
        return create_model(self.name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)

    def answer(self, connect: Callable[[], Polaris], given: dict[str, Any]) -> Payload:
        """Never raises: whatever happens, the report comes from the tickets."""
        is_brief = False
        with journal.recording() as tickets:
            try:
                given = self._checked(given)
                is_brief = self.offer.lists_tasks and not given["full"]
                payload, error = self._call(connect(), given)
                verdict = report(tickets, error, foreseen=True)
            except Exception as exception:
                payload, verdict = {}, report(tickets, exception)
        plain: Payload = json.loads(json.dumps({**verdict.as_json(), **payload}, default=jsonable))
        return briefly(plain) if is_brief else plain

    @property
    def _parameters(self) -> dict[str, click.Parameter]:
        return {str(each.name): each for each in self.command.params if each.expose_value}

    def _checked(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.arguments.model_validate(given))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise self._misused(faults) from None

    def _call(self, polaris: Polaris, given: dict[str, Any]) -> tuple[Payload, PolarisError | None]:
        invocation = new_invocation()
        invocation.json = True
        invocation.polaris = polaris
        values = {name: self._value(name, given) for name in self._parameters}
        try:
            with click.Context(self.command, obj=invocation):
                output: Output = invocation.carry_out(self.name.replace("_", " "), self.command, values)
        except click.UsageError as error:
            raise self._misused(error.format_message()) from None
        if self.offer.lists_tasks:
            return _shortened(output.payload, given["limit"]), output.error
        return output.payload, output.error

    def _value(self, name: str, given: dict[str, Any]) -> object:
        difference = self.offer.differences.get(name, InTool())
        value = None
        if isinstance(difference, InTool):
            value = given[difference.name or name]
        elif difference.value:
            value = difference.value(given)
        if isinstance(value, list):
            return tuple(value)
        if value is not None:
            return value
        return default_of(self._parameters[name])

    def _misused(self, fault: str) -> InputError:
        hint = f"{self.name} takes {', '.join(self.arguments.model_fields) or 'no arguments'}"
        return InputError("usage", fault, hint)


def _field(parameter: click.Parameter, difference: InTool) -> tuple[Any, Any]:
    kind = difference.kind or _kind(parameter, difference.most)
    description = difference.help or getattr(parameter, "help", None)
    if description is None and parameter.name == "task":
        description = _TASK_HELP
    if parameter.required:
        return kind, Field(description=description)
    default = parameter.to_info_dict()["default"] if difference.default is None else difference.default
    if default is None:
        kind = kind | None
    return kind, Field(default, description=description)


def _kind(parameter: click.Parameter, most: float | None) -> Any:
    typed = parameter.type
    kind: Any = str
    if isinstance(typed, click.types.BoolParamType):
        kind = bool
    elif isinstance(typed, click.Choice):
        kind = Literal[tuple(typed.choices)]
    elif isinstance(typed, click.types.IntParamType):
        kind = int
    elif isinstance(typed, click.types.FloatParamType):
        kind = float
    if isinstance(typed, click.IntRange | click.FloatRange):
        kind = Annotated[kind, Field(ge=typed.min, le=most or typed.max)]
    return list[kind] if takes_several(parameter) else kind


def _shortened(payload: Payload, limit: int) -> Payload:
    """A thousand tasks would fill the agent's context."""
    tasks = payload.get("tasks", ())
    if len(tasks) <= limit:
        return payload
    return {**payload, "tasks": tasks[:limit], "omitted": len(tasks) - limit}


def commands(group: click.Group = root, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
    context = click.Context(group)
    for word in group.list_commands(context):
        command = group.get_command(context, word)
        assert command
        yield prefix + word, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{word}_")


TOOLS = {name: Tool(name, command, OFFERS[command]) for name, command in commands() if command in OFFERS}
