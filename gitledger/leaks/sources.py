"""Where this machine's own secrets are: in the files that checkouts get, and in granted variables."""

import contextlib
import os
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from gitledger import masking
from gitledger.git.repository import Repository
from gitledger.leaks import values
from gitledger.system.files import read_note, write_note
from gitledger.system.textfile import decoded

SETTINGS_FILE = ".polaris.toml"
_CREDENTIALS = ("*_API_KEY", "*_TOKEN", "*_TOKEN_*", "*_SECRET", "*_SECRET_*", "*PASSWORD")
"""These count without a grant. The presets' keys and the forge's token are among them."""
_MOST_FILES = 200
_MOST_BYTES = 256 * 1024
_MOST_VALUES = 2000


def learn(clone: Repository, base: str | None) -> None:
    """Have those values masked and found from now on. `base` is a commit of the base, if the clone knows one."""
    patterns = [*globs_on(clone, base, "copy"), *clone.config_values("polaris.run.copy"), *_copied_before(clone)]
    masking.remember({**_in_variables(clone), **_in_files(clone, patterns)})


def learn_copied(clone: Repository, patterns: Sequence[str]) -> None:
    """Before a checkout gets these files. A flag may have named them, so they are noted for the other processes."""
    before = _copied_before(clone)
    if not set(patterns) <= set(before):
        write_note(_note(clone), {"globs": sorted({*before, *patterns})})
    masking.remember({**_in_variables(clone), **_in_files(clone, patterns)})


def globs_on(clone: Repository, base: str | None, key: str) -> list[str]:
    """A setting of the base. `settings` reports a bad one: here it must not keep a note from being written."""
    if base is None:
        return []
    content = clone.run("cat-file", "blob", f"{base}:{SETTINGS_FILE}", check=False).stdout
    try:
        given = tomllib.loads(content.decode("utf-8-sig"))["run"][key]
    except (ValueError, KeyError, TypeError):
        return []
    listed = given if isinstance(given, list) else [given]
    return [each for each in listed if isinstance(each, str) and "\0" not in each]


def pathspecs(globs: Sequence[str]) -> list[str]:
    paths = [each.replace("\\", "/") for each in globs if each]
    return [f":(glob){path}" for path in paths if not path.startswith("/") and ".." not in path.split("/")]


def _note(clone: Repository) -> Path:
    return clone.home / "copied.json"


def _copied_before(clone: Repository) -> list[str]:
    return list(read_note(_note(clone)).get("globs", []))


def _in_variables(clone: Repository) -> dict[str, str]:
    globs = [*_CREDENTIALS, *clone.config_values("polaris.sandbox.env")]
    names = [name for name in os.environ if any(fnmatchcase(name.upper(), glob.upper()) for glob in globs)]
    return {secret: f"the value of {name}" for name in names for secret in values.in_value(name, os.environ[name])}


def _in_files(clone: Repository, patterns: Sequence[str]) -> dict[str, str]:
    specs = pathspecs(patterns)
    if not specs or clone.work_tree is None:
        return {}
    listing = clone.run("ls-files", "--others", "-z", "--", *specs).stdout
    # A folder of dependencies must not crowd out the `.env` beside it.
    names = sorted(map(os.fsdecode, filter(None, listing.split(b"\0"))), key=lambda name: name.count("/"))
    found = (each for name in names[:_MOST_FILES] for each in _in_file(clone.root / name, name))
    return dict(islice(found, _MOST_VALUES))


def _in_file(path: Path, name: str) -> Iterator[tuple[str, str]]:
    text = ""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MOST_BYTES:
            text = decoded(path.read_bytes())
    if "\0" not in text:
        for secret in values.in_file(path.name, text):
            yield secret, f"a value from {name}"
