"""Tasks in from other tools, and out again."""

from gitledger.importers.detection import FORMATS
from gitledger.importers.items import Loss
from gitledger.importers.operations import Exported, Imported, export_tasks, import_tasks

__all__ = ["FORMATS", "Exported", "Imported", "Loss", "export_tasks", "import_tasks"]
