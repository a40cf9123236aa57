"""Outside programs and packages that some tests need, beyond Python and git."""

import os
import shutil
from pathlib import Path

import pytest

NODE_MODULES = Path(os.environ.get("POLARIS_TEST_NODE_MODULES") or Path(__file__).parents[2] / ".tools/node_modules")


def leave_out(reason):
    """Skip a test on a machine that lacks its tool. `.ci/run` installs them all, so there it is a failure."""
    if os.environ.get("POLARIS_TEST_ALL"):
        pytest.fail(f"{reason}, and POLARIS_TEST_ALL is set")
    pytest.skip(f"left out: {reason}")


def program(name):
    return shutil.which(name) or leave_out(f"{name} is not installed")


def node_package(name):
    path = NODE_MODULES / name
    return path if path.is_dir() else leave_out(f"the npm package {name} is not installed")
