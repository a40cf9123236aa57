"""Frozen dataclasses that cost almost nothing to define.

`@dataclass(frozen=True)` compiles six methods for each class. Over all of our records that was a quarter of a command's
time, so they share one set of methods instead.
"""

from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, NoReturn, TypeVar, dataclass_transform

from gitledger.format.versions import choices_since, since

R = TypeVar("R", bound="Record")


class Record:
    # pydantic checks a record strictly, without this module importing it.
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "strict": True}
    _defaults: ClassVar[dict[str, Any]]
    _undefaulted: ClassVar[dict[str, Any]]
    """The fields with no fixed default, each with its factory if it has one."""

    def __init__(self, *values: Any, **named: Any) -> None:
        state = self.__dict__
        state.update(self._defaults)
        if values:
            state.update(zip(self._defaults, values, strict=False))
        if named:
            state.update(named)
        if len(state) != len(self._defaults) or len(values) > len(state):
            raise TypeError(f"{type(self).__name__} has only the fields {', '.join(self._defaults)}")
        if len(named) == len(state):
            return
        for name in self._undefaulted:
            if state[name] is MISSING:
                factory = self._undefaulted[name]
                if factory is MISSING:
                    raise TypeError(f"{type(self).__name__} lacks its {name}")
                state[name] = factory()

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(frozenset(self.__dict__.items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.__dict__.items())})"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")


@dataclass_transform(frozen_default=True, field_specifiers=(field, since, choices_since))
def record(kind: type[R]) -> type[R]:
    # Without a docstring, `dataclass` would inspect a signature to make one up.
    kind.__doc__ = kind.__doc__ or kind.__name__
    made: Any = dataclass(init=False, repr=False, eq=False)(kind)
    kind._defaults = {each.name: each.default for each in fields(made)}
    kind._undefaulted = {each.name: each.default_factory for each in fields(made) if each.default is MISSING}
    return kind
