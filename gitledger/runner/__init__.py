"""Running agents on tasks: from the claim to the merge, one task at a time or as a fleet."""

from gitledger.runner.backlog import Waiting
from gitledger.runner.operations import Landed, WorkResult, clean_runs, land, list_runs, run_task, work
from gitledger.runner.pool import Watcher
from gitledger.runner.records import Run
from gitledger.runner.settings import Settings, load_landing_settings, load_settings

Shift = WorkResult
"""The name under which `WorkResult` was first released."""

__all__ = [
    "Landed",
    "Run",
    "Settings",
    "Shift",
    "Waiting",
    "Watcher",
    "WorkResult",
    "clean_runs",
    "land",
    "list_runs",
    "load_landing_settings",
    "load_settings",
    "run_task",
    "work",
]
