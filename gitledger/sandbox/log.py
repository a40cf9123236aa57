"""A log that commands append to: kept within its size, and followed as it grows."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from gitledger.format.times import stamp
from gitledger.system.sharing import appending

KEPT_BYTES = 256 * 1024
_LONGEST_LINE = 32 * KEPT_BYTES
_GAP = b"\n== output was left out here, to keep the log within log_megabytes\n"


class Log:
    def __init__(self, path: Path, megabytes: int) -> None:
        self.path, self._most = path, megabytes * 1_000_000
        self._start = self._shown = 0

    def begin(self, heading: str | None) -> BinaryIO:
        """The file, open for one command. Earlier commands keep at most half of the room."""
        file = appending(self.path)
        self._start = 0
        self._cut(self._most // 2)
        file.seek(0, os.SEEK_END)
        if heading:
            file.write(f"== {stamp(time.time())} {heading}\n".encode("utf-8", "backslashreplace"))
        self._start = self._shown = file.tell()
        return file

    def add(self, heading: str, text: str) -> None:
        with self.begin(heading) as file:
            file.write(f"{text}\n".encode("utf-8", "backslashreplace"))
            self.limit(file)

    def limit(self, file: BinaryIO) -> None:
        if self._cut(self._most):
            # On Windows the command writes wherever this handle points.
            file.seek(0, os.SEEK_END)

    def end(self, most: int = KEPT_BYTES) -> bytes:
        """Of what the last command printed."""
        with open(self.path, "rb") as file:
            start = file.seek(max(self._start, file.seek(0, os.SEEK_END) - most))
            text = file.read()
        if start > self._start:
            # The word that was cut may be half of a secret, which could not be masked.
            return re.sub(rb"\A\S{1,4096}", b"", text)
        return text

    def new_lines(self, final: bool) -> Iterator[list[str]]:
        with open(self.path, "rb") as file:
            file.seek(self._shown)
            while chunk := file.read(KEPT_BYTES):
                whole = len(chunk) == KEPT_BYTES
                if whole and b"\n" not in chunk:
                    # An agent's event is one line, however long.
                    chunk += file.readline(_LONGEST_LINE)
                lines = chunk[: chunk.rfind(b"\n") + 1] or (chunk if final or whole else b"")
                if lines:
                    yield [line.decode("utf-8", "replace") for line in lines.splitlines()]
                self._shown = file.seek(self._shown + len(lines))
                # A command that prints without end must not keep us from its time limit.
                if not final:
                    break

    def _cut(self, most: int) -> bool:
        """Take out the middle of the last command's output. An agent names its session first, and its result last."""
        if self.path.stat().st_size <= most:
            return False
        with open(self.path, "r+b", buffering=0) as file:
            source = file.seek(-(most // 4), os.SEEK_END)
            gap = file.seek(self._start + most // 8)
            target = gap + file.write(_GAP)
            # The later passes take what was appended meanwhile.
            for size in (most // 4, most // 32, most // 32):
                file.seek(source)
                piece = file.read(size)
                file.seek(target)
                source, target = source + len(piece), target + file.write(piece)
            file.truncate(target)
        self._shown = max(min(self._shown, gap), self._shown - (source - target))
        return True
