import pytest

from tests.agents.real import Claude, Codex


@pytest.fixture
def claude(tmp_path):
    return Claude(tmp_path)


@pytest.fixture
def codex(tmp_path):
    return Codex(tmp_path)


@pytest.fixture(params=["claude", "codex"])
def real(request):
    return request.getfixturevalue(request.param)
