"""The files on one side of a change, read within limits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from gitledger.git.commit_files import CommitFiles
from gitledger.impact.graph import MAX_BYTES
from gitledger.impact.syntax import folder_of, folders_above, joined

MAX_TOTAL_BYTES = 20_000_000
_MOST_LINKS = 8
_OTHER_LINE_END = re.compile(r"\r\n?")


class Unreadable(Exception):
    """What cannot be read cannot be shown to be harmless, so the change is held."""

    def __init__(self, path: str, why: str) -> None:
        super().__init__(f"{path} {why}")
        self.path = path


@contextmanager
def understanding(path: str) -> Iterator[None]:
    """Around code that takes a file apart, and meets whatever shape its author gave it."""
    try:
        yield
    except (RecursionError, MemoryError) as error:  # Python's own parser raises either.
        raise Unreadable(path, "is nested too deeply") from error
    except (ValueError, SyntaxError) as error:
        raise Unreadable(path, f"does not parse ({error})") from error
    except (TypeError, AttributeError, LookupError) as error:
        raise Unreadable(path, "has a value of an unexpected type") from error


class Tree:
    def __init__(self, commit: CommitFiles, blobs: dict[str, bytes]) -> None:
        """The two sides share `blobs`, which holds by id what has been read."""
        self._commit = commit
        self._blobs = blobs
        self._refused: dict[str, str] = {}
        self._bytes_read = 0
        self.files = commit.files
        self.links = commit.links

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self.links

    @cached_property
    def folders(self) -> set[str]:
        return {above for folder in self._by_folder for above in (folder, *folders_above(folder))}

    def inside(self, folder: str) -> list[str]:
        """The files right in the folder."""
        return self._by_folder.get(folder, [])

    @cached_property
    def _by_folder(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.files:
            found[folder_of(path)].append(path)
        return dict(found)

    def followed(self, path: str) -> str:
        """Where a symbolic link leads. Any other path is itself."""
        for _ in range(_MOST_LINKS):
            if path not in self.links or path in self._commit.submodules:
                break
            path = joined(folder_of(path), self._commit.link_target(path))
        return path

    def load(self, paths: Iterable[str]) -> None:
        """Read many files in one go, ahead of `read`."""
        present = (path for path in paths if path in self.files and path not in self._refused)
        wanted = sorted({path for path in present if self.files[path] not in self._blobs})
        if not wanted:
            return
        for path, size in zip(wanted, self._commit.sizes(wanted), strict=True):
            if size > MAX_BYTES:
                self._refused[path] = f"is larger than {MAX_BYTES // 10**6} MB"
            elif self._bytes_read + size > MAX_TOTAL_BYTES:
                self._refused[path] = f"lies past the {MAX_TOTAL_BYTES // 10**6} MB that are read of one change"
            else:
                self._bytes_read += size
        for path, content in self._commit.read_many(path for path in wanted if path not in self._refused):
            self._blobs[self.files[path]] = content

    def read(self, path: str) -> bytes:
        """Empty where there is no such file."""
        path = self.followed(path)
        if path not in self.files:
            return b""
        self.load([path])
        if path in self._refused:
            raise Unreadable(path, self._refused[path])
        return self._blobs[self.files[path]]

    def text(self, path: str) -> str:
        content = self.read(path)
        # PowerShell's `>` writes UTF-16, and pip reads it.
        encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        return _OTHER_LINE_END.sub("\n", content.decode(encoding, "replace"))


def name_of(path: str) -> str:
    return path.rpartition("/")[2]
