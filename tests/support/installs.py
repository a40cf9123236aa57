"""Installed copies of the program: this checkout's, or a release's from this repository's history."""

import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import click

from tests.support.world import git

ROOT = Path(__file__).parents[2]
RELEASES = {1: "21b90d73924131b7af476c9cda5b26b1a44238c2", 2: "cd3037b7468adb6f4482537c84c63d69a6bcf63e"}
"""The commit of each release, by the ledger format that it wrote."""


class NoHistory(Exception):
    pass


def install(folder, requirement):
    """Into a new environment. Its dependencies are this one's, which spares the network; the package is not."""
    venv.create(folder)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    python = shutil.which("python", path=paths["scripts"])
    Path(paths["purelib"], "dependencies.pth").write_text(str(Path(click.__file__).parents[1]))
    pip = [python, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--ignore-installed", requirement], check=True, cwd=folder)
    origin = subprocess.check_output(
        [python, "-c", "import gitledger; print(gitledger.__file__)"], cwd=folder, text=True
    )
    assert Path(origin.strip()).is_relative_to(folder)
    return paths["scripts"]


def install_release(folder, commit):
    """Returns the words that start it, for `Clone.run(program=...)`. The first of them is its Python."""
    archive = folder / "source.zip"
    if git(ROOT, "archive", "--output", archive, commit, check=False).returncode:
        raise NoHistory(
            f"the release is installed from commit {commit[:7]}, which this copy lacks; "
            "in a shallow clone run git fetch --unshallow, and in place of an sdist use a clone"
        )
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder / "source")
    scripts = install(folder / "env", folder / "source")
    # -P: when started in this checkout, it must not import the package that lies there.
    return [shutil.which("python", path=scripts), "-P", "-m", "gitledger"]


def install_last_release(folder):
    return install_release(folder, RELEASES[max(RELEASES)])
