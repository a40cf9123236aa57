import pytest

from gitledger.agents.presets import PRESETS
from tests.conftest import GIT_CONFIG
from tests.runner.conftest import run, work_off  # noqa: F401
from tests.runner.scripts import Script


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's home folder, with git's defaults. Commands may write to `tmp_path/open`, and nowhere else outside."""
    folder = tmp_path / "home"
    folder.mkdir()
    (tmp_path / "open").mkdir()
    (folder / ".gitconfig").write_text(f'{GIT_CONFIG}[polaris "sandbox"]\n    write = {tmp_path / "open"}\n')
    monkeypatch.setenv("HOME", str(folder))
    for agent in PRESETS.values():
        for each in agent.needs.folders:
            monkeypatch.delenv(each.variable)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / ".gitconfig"))
    return folder


@pytest.fixture
def script(tmp_path, home):
    made = []

    def script(body):
        made.append(Script(tmp_path / "open", f"script{len(made)}", body))
        return made[-1]

    return script
