"""Records to and from canonical JSON."""

import dataclasses
import json
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from gitledger import lazy

with lazy.imports():
    import pydantic


T = TypeVar("T")
# mypy does not know that a class can be a cache's key.
_per_class: Callable[[Callable[[Any], Any]], Callable[[Any], Any]] = cache


def canonical(value: object) -> bytes:
    """The one spelling of a record: sorted keys, two-space indent, UTF-8, and no field that is unset."""
    text = json.dumps(value, default=_set_fields, sort_keys=True, indent=2, ensure_ascii=False)
    return text.encode("utf-8", "backslashreplace") + b"\n"


def plain(value: object) -> Any:
    """A record as the dicts and lists that `canonical` would write."""
    return json.loads(json.dumps(value, default=_set_fields))


def revive(kind: type[T], data: Any) -> T:
    """Build a record from JSON that replay has already vouched for. This spares most commands pydantic's import."""
    record: T = _reviver(kind)(data)
    return record


def validate(kind: type[T], content: bytes | str) -> T:
    """Build a record from JSON that anyone may have written. Raises `ValueError`, naming the field."""
    try:
        record: T = _adapter(kind).validate_json(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'])) or 'the value'}: {first['msg']}") from None
    return record


def _set_fields(record: Any) -> dict[str, Any]:
    optional = _optional_fields(type(record))
    return {name: value for name, value in vars(record).items() if name not in optional or value != optional[name]}


@_per_class
def _optional_fields(kind: Any) -> dict[str, object]:
    fields = dataclasses.fields(kind)
    return {field.name: field.default for field in fields if _is_optional(field)}


def _is_optional(field: dataclasses.Field[Any]) -> bool:
    return "since" in field.metadata or field.default is False or field.default in (None, ())


@_per_class
def _adapter(kind: Any) -> Any:
    return pydantic.TypeAdapter(kind)


@_per_class
def _reviver(kind: Any) -> Any:
    """A function from JSON to `kind`, or `None` where the JSON value already is one."""
    if isinstance(kind, UnionType):
        inner = _reviver(next(member for member in get_args(kind) if member is not NoneType))
        return inner and (lambda data: None if data is None else inner(data))
    if get_origin(kind) is tuple:
        item = _reviver(get_args(kind)[0])
        return (lambda data: tuple(map(item, data))) if item else tuple
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _record_reviver(kind)
    return None


def _record_reviver(kind: Any) -> Callable[[Any], Any]:
    parts = {field.name: part for field in dataclasses.fields(kind) if (part := _reviver(field.type))}
    return lambda data: kind(**{name: parts[name](v) if name in parts else v for name, v in data.items()})
