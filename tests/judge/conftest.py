from tests.forge.conftest import github, hub  # noqa: F401
from tests.runner.conftest import run, script, work_off  # noqa: F401
