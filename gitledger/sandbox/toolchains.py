"""What compilers, interpreters and package managers need in the sandbox, with no grant."""

import os
import shutil
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from gitledger.sandbox.walls import Access

_VARIABLES = (
    "PATH", "LANG", "LANGUAGE", "LC_*", "TZ", "TERM", "USER", "LOGNAME", "SHELL", "CI", "NO_COLOR", "LD_LIBRARY_PATH",
    "GIT_CONFIG_NOSYSTEM", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_EXEC_PATH", "NO_PROXY", "no_proxy",
)  # fmt: skip
_PARTS_OF_A_PREFIX = ("lib", "lib64", "libexec", "include", "versions", "pyvenv.cfg")


def access(caches: Path) -> Access:
    """`caches` is a folder that lasts from run to run, and is not the user's own."""
    caches.mkdir(parents=True, exist_ok=True)
    read = _readable(os.environ.get("PATH", ""))
    return Access(read, (caches,), _VARIABLES, {"XDG_CACHE_HOME": str(caches)})


def for_program(program: str) -> Access:
    """The program, wherever it is installed."""
    found = shutil.which(program) if os.path.isabs(program) or not os.path.dirname(program) else None
    if found is None:
        return Access()
    folders = {Path(found).parent, Path(found).resolve().parent}
    return Access((Path(found), *(part for folder in folders for part in _prefix_of(folder))))


@lru_cache(maxsize=1)
def _readable(path: str) -> tuple[Path, ...]:
    folders = [Path(each) for each in path.split(os.pathsep) if os.path.isabs(each)]
    # Python must list the folder around our package to import it, which matters for an editable install.
    ourselves = [*Path(__file__).parents[1:3], Path(sys.prefix), Path(sys.base_prefix)]
    ourselves += [Path(each) for each in sys.path if each.endswith("-packages")]
    return (*folders, *(part for folder in folders for part in _prefix_of(folder)), *ourselves)


def _prefix_of(folder: Path) -> Iterator[Path]:
    if folder.name in ("bin", "shims"):
        yield from filter(Path.exists, (folder.with_name(name) for name in _PARTS_OF_A_PREFIX))
