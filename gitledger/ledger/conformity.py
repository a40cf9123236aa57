"""That a proposal has the types that replay will demand.

One ill-typed value from a caller of the API would make an invalid tip, and stop the whole team. Replay asks pydantic,
which takes longer to import than a write takes.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache, partial
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from gitledger.errors import InputError
from gitledger.text import printable, shorten

Check = Callable[[Any], bool]


def require_conformity(record: Any) -> None:
    kind: Any = type(record)
    for name, conforms in _field_checks(kind):
        if not conforms(value := getattr(record, name)):
            message = f"{name} cannot be {printable(shorten(repr(value)))}"
            raise InputError("bad_value", message, "check the argument's type, and that its text is valid Unicode")


@cache
def _field_checks(kind: Any) -> list[tuple[str, Check]]:
    return [(field.name, _check_for(field.type)) for field in fields(kind)]


def _check_for(kind: Any) -> Check:
    if kind is Any:
        return _is_json
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return lambda value: value in parts
    inner = [_check_for(part) for part in parts if part is not ...]
    if origin is tuple:
        return lambda value: isinstance(value, tuple | list) and all(map(inner[0], value))
    if origin is dict:
        return lambda value: isinstance(value, dict) and all(inner[0](k) and inner[1](v) for k, v in value.items())
    if inner:
        return lambda value: NoneType in parts if value is None else any(check(value) for check in inner)
    if kind is str:
        return _is_text
    if is_dataclass(kind) or isinstance(kind, TypeVar):
        return partial(_is_record, kind)
    return lambda value: type(value) is kind


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_text, value)) and all(map(_is_json, value.values()))
    if isinstance(value, tuple | list):
        return all(map(_is_json, value))
    return type(value) in (NoneType, bool, int, float) or _is_text(value)


def _is_text(value: Any) -> bool:
    return type(value) is str and (value.isascii() or value.encode("utf-8", "ignore").decode() == value)


def _is_record(kind: Any, value: Any) -> bool:
    if type(value) is not kind and not (isinstance(kind, TypeVar) and is_dataclass(value)):
        return False
    require_conformity(value)
    return True
