"""Imports that happen at first use, so that a command or a hook pays only for what it runs.

    with lazy.imports():
        import psutil
        from gitledger.impact.diff import analyse_diff

Such a name is a stand-in: call it, or read its attributes. It cannot serve in `isinstance`, `except` or an unquoted
annotation; import its module for that. Since these are ordinary statements, mypy and import-linter see them.
"""

import builtins
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

_replacing_import = threading.Lock()


def load(module: str, name: str | None = None) -> Any:
    """_StandIn `module`, or its member `name`, now."""
    __import__(module, fromlist=[name] if name else [])
    return getattr(sys.modules[module], name) if name else sys.modules[module]


class _StandIn:
    def __init__(self, module: str, name: str | None = None) -> None:
        self._load = partial(load, module, name)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._load(), attribute)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._load()(*arguments, **keywords)


@contextmanager
def imports() -> Iterator[None]:
    """The block holds only `import NAME` and `from MODULE import NAME`. Other threads import as usual meanwhile."""
    thread = threading.get_ident()

    def put_off(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> Any:
        # A finalizer or a signal's handler that runs in between is a function, which has no locals here.
        if threading.get_ident() != thread or globals is None or locals is not globals:
            return original(name, globals, locals, fromlist or (), level)
        if not fromlist:
            return _StandIn(name)
        return SimpleNamespace(**{member: _StandIn(name, member) for member in fromlist})

    with _replacing_import:
        original = builtins.__import__
        builtins.__import__ = put_off
        try:
            yield
        finally:
            builtins.__import__ = original


def exports(package: dict[str, Any]) -> Callable[[str], object]:
    """A `__getattr__` through which a package gives its users the real objects, in place of its stand-ins."""
    names = [name for name, value in package.items() if type(value) is _StandIn]
    stand_ins = {name: package.pop(name) for name in names}
    package["__all__"] = [*package.get("__all__", ()), *names]

    def export(name: str) -> object:
        if name not in stand_ins:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        return stand_ins[name]._load()

    return export
