import json
from pathlib import Path

import pytest

from gitledger.importers import import_tasks
from tests.forge.conftest import github, hub  # noqa: F401
from tests.support.world import World


class Preview:
    """What an import would make of a source, by the source's own ids."""

    def __init__(self, imported):
        self.format = imported.format
        self.tasks = {task.origin.id: task for task in imported.tasks}
        names = {task.id: name for name, task in self.tasks.items()}
        self.states = {name: task.state for name, task in self.tasks.items()}
        self.edges = {
            name: [names[each] for each in task.depends_on] for name, task in self.tasks.items() if task.depends_on
        }
        self.lost = {}
        for loss in imported.not_carried:
            self.lost.setdefault(loss.what, []).extend(loss.ids)
        self.essence = [
            (name, task.issue, task.state, task.title, task.description, task.files, task.depends_on, task.impact)
            for name, task in self.tasks.items()
        ]


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture(scope="session")
def preview(tmp_path_factory):
    """A dry run on an empty ledger, of a path, of bytes, of text or of a JSON value."""
    folder = tmp_path_factory.mktemp("preview")
    clone = World(folder).clone("mac")
    clone.api().init()
    polaris = clone.api(offline=True)

    def run(source, **options):
        if not isinstance(source, Path):
            text = source if isinstance(source, str | bytes) else json.dumps(source)
            source = folder / "tasks"
            source.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Preview(import_tasks(polaris, source, dry_run=True, **options))

    return run
