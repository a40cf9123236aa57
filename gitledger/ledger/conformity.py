"""That a proposal has the types that replay will demand.

One ill-typed value from a caller of the API would make an invalid tip, and stop the whole team. Replay asks pydantic,
which takes longer to import than a write takes.
"""

from dataclasses import fields, is_dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin

from gitledger.errors import InputError
from gitledger.text import printable, shorten


def require_conformity(record: Any) -> None:
    for field in fields(record):
        value = getattr(record, field.name)
        if not _conforms(field.type, value):
            message = f"{field.name} cannot be {printable(shorten(repr(value)))}"
            raise InputError("bad_value", message, "check the argument's type, and that its text is valid Unicode")


def _conforms(kind: Any, value: Any) -> bool:
    if kind is str:
        return type(value) is str and (value.isascii() or value.encode("utf-8", "ignore").decode() == value)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in parts
    if origin is tuple:
        return isinstance(value, tuple | list) and all(_conforms(parts[0], each) for each in value)
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(str, k) and _conforms(parts[1], v) for k, v in value.items())
    if parts:
        return any(_conforms(part, value) for part in parts)
    if is_dataclass(value) and (isinstance(kind, TypeVar) or type(value) is kind):
        require_conformity(value)
        return True
    return type(value) is kind
