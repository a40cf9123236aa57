"""A task's context: the few lines that its agent needs, the same on every machine."""

from gitledger.context.budget import Omission
from gitledger.context.operations import DEFAULT_LINES, Begun, Context, Resolved, attach, build_context, detach, start

__all__ = ["DEFAULT_LINES", "Begun", "Context", "Omission", "Resolved", "attach", "build_context", "detach", "start"]
