"""The git-state detector: did an agent's turn change the repository in a way that it should not have?"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gitledger.guard.detector import Guard, Outcome, Run
    from gitledger.guard.verdict import Change, Verdict

__all__ = ["Change", "Guard", "Outcome", "Run", "Verdict"]


def __getattr__(name: str) -> object:
    # The commit-msg hook imports `runner_commits` on every commit, and must not pay for the rest.
    if name in __all__:
        module = "verdict" if name in ("Change", "Verdict") else "detector"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
