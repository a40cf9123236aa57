"""Running agents on tasks: from the claim to the merge, one task at a time or as a fleet."""

from gitledger.runner.backlog import Waiting
from gitledger.runner.operations import Landed, WorkResult, clean_runs, land, list_runs, load_settings, run_task, work
from gitledger.runner.pool import Watcher
from gitledger.runner.records import Run
from gitledger.settings import Settings

__all__ = [
    "Landed",
    "Run",
    "Settings",
    "Waiting",
    "Watcher",
    "WorkResult",
    "clean_runs",
    "land",
    "list_runs",
    "load_settings",
    "run_task",
    "work",
]
