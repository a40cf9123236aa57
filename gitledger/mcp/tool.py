"""A function as a tool: its signature is the schema, and its answer is what `--json` prints."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from gitledger.api.polaris import Polaris
from gitledger.errors import InputError, PolarisError
from gitledger.tickets import journal
from gitledger.tickets.report import report

Payload = dict[str, Any]
Effect = Literal["reads", "changes", "is final"]


class PartialResult(Exception):
    """Ends a tool that ran to its end and has both a payload and an error, as `recover` can."""

    def __init__(self, payload: Payload, error: PolarisError) -> None:
        self.payload = payload
        self.error = error


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Payload]
    """Takes a `Polaris`, then the tool's arguments."""
    effect: Effect

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default) for each in parameters
        }
        # An unknown argument, such as `force`, must be refused and not ignored.
        return create_model(self.name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)

    def answer(self, connect: Callable[[], Polaris], given: dict[str, Any]) -> Payload:
        """Never raises: whatever happens, the report comes from the tickets."""
        with journal.recording() as tickets:
            try:
                payload = self.function(connect(), **self._checked(given))
                verdict = report(tickets, foreseen=True)
            except PartialResult as ending:
                payload, verdict = ending.payload, report(tickets, ending.error, foreseen=True)
            except Exception as exception:
                payload, verdict = {}, report(tickets, exception)
        plain: Payload = json.loads(json.dumps({**verdict.as_json(), **payload}, default=_fields))
        return plain

    def _checked(self, given: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(self.arguments.model_validate(given))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            hint = f"{self.name} takes {', '.join(self.arguments.model_fields) or 'no arguments'}"
            raise InputError("usage", faults, hint) from None


def _fields(value: object) -> object:
    return str(value) if isinstance(value, PurePath) else vars(value)
