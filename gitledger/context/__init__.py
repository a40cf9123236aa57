"""A task's context: the few lines that its agent needs, the same on every machine."""

from gitledger.context.budget import Omission
from gitledger.context.composition import Context, Resolved
from gitledger.context.operations import DEFAULT_LINES, attach, build_context, detach

__all__ = ["DEFAULT_LINES", "Context", "Omission", "Resolved", "attach", "build_context", "detach"]
