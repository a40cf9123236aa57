"""`demo`: the real commands, in real processes, on a remote and clones made for it."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from gitledger.demo.night import night
from gitledger.demo.stage import ShownCommand, Stage
from gitledger.demo.tour import tour
from gitledger.errors import InputError


def play(folder: Path | None, say: Callable[[Iterable[str]], None], *, long: bool = False) -> list[ShownCommand]:
    """Without a folder, it plays in a temporary one and removes that."""
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="polaris-demo-", ignore_cleanup_errors=True) as temporary:
            return play(Path(temporary), say, long=long)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("not_empty", f"{folder} exists and is not an empty folder", "name a new folder, or none")
    folder.mkdir(parents=True, exist_ok=True)
    stage = Stage(folder.resolve(), say)
    story = tour if long else night
    try:
        story(stage)
    finally:
        stage.close()
    return stage.steps
