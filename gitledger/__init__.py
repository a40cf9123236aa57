"""Tasks, file locks and gates for fleets of coding agents, kept in a git remote."""

from typing import TYPE_CHECKING

from gitledger.errors import Failed, InputError, OutcomeUnknown, PolarisError, Refused

if TYPE_CHECKING:
    from gitledger.api.drafts import Draft
    from gitledger.api.polaris import Polaris

__version__ = "0.1.0"
__all__ = ["Draft", "Failed", "InputError", "OutcomeUnknown", "Polaris", "PolarisError", "Refused", "__version__"]


def __getattr__(name: str) -> object:
    # Hooks import this package on every commit, and must not pay for the API.
    if name in ("Draft", "Polaris"):
        from importlib import import_module

        return getattr(import_module("gitledger.api.drafts" if name == "Draft" else "gitledger.api.polaris"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
