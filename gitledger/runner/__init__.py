"""Running agents on tasks: from the claim to the merge, one task at a time or as a fleet."""

from gitledger.runner.backlog import Waiting
from gitledger.runner.crew import Watcher
from gitledger.runner.operations import Shift, clean_runs, list_runs, run_task, work
from gitledger.runner.records import Run
from gitledger.runner.settings import Settings, load_settings

__all__ = [
    "Run",
    "Settings",
    "Shift",
    "Waiting",
    "Watcher",
    "clean_runs",
    "list_runs",
    "load_settings",
    "run_task",
    "work",
]
