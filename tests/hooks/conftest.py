import pytest

from tests.hooks.scene import installation


@pytest.fixture
def held(mac):
    """The first clone, while claude on linux holds `src/auth.py` as task-001."""
    mac.api(agent="claude", node="linux").assign(mac.ready_task("src/auth.py"))
    return mac


@pytest.fixture
def hooked(held):
    """The same with the hooks installed."""
    installation(held).install()
    return held


@pytest.fixture
def task(hooked):
    """codex's task-002, which holds `src/cart.py` and `lib/`, with its branch checked out."""
    return hooked.start_task("src/cart.py", "lib/")
