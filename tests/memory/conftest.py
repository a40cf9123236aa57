import pytest

from tests.forge.conftest import github, hub  # noqa: F401


@pytest.fixture
def clone(world):
    """Memos need no ledger."""
    return world.clone("plain")
