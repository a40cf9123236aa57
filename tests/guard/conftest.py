import pytest

from tests.guard.scene import Scene, build_template


@pytest.fixture(scope="session")
def template(tmp_path_factory, isolated_from_the_user):
    path = tmp_path_factory.mktemp("guard")
    build_template(path)
    return path


@pytest.fixture
def scene(template, tmp_path):
    return Scene(template, tmp_path)
