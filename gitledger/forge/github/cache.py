"""Replies kept with their ETags. GitHub does not count a read that it answers with "not modified"."""

import contextlib
import hashlib
import random
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from gitledger.forge.github.client import Call, Client, Reply
from gitledger.system.files import read_note, write_note

_KEPT_HEADERS = ("etag", "link", "x-total-count")
_KEPT_SECONDS = 2 * 86400
_WRITES_PER_SWEEP = 100


class ReplyCache:
    """The forge is asked every time, so nothing stale is ever used."""

    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder

    def read(self, call: Call) -> Reply:
        name = hashlib.sha256(f"{self._client.origin}{call.path}".encode()).hexdigest()[:32]
        path = self._folder / f"{name}.json"
        kept = read_note(path)
        reply = self._client.read(call._replace(etag=kept.get("headers", {}).get("etag")))
        if reply.status == 304 and kept:
            with contextlib.suppress(OSError):
                path.touch()
            return Reply(200, kept["headers"], kept["data"])
        if reply.status == 200 and "etag" in reply.headers and not _is_full_last_page(call, reply):
            with contextlib.suppress(OSError):
                self._keep(path, reply)
        return reply

    def _keep(self, path: Path, reply: Reply) -> None:
        headers = {name: reply.headers[name] for name in _KEPT_HEADERS if name in reply.headers}
        write_note(path, {"headers": headers, "data": reply.data})
        if random.randrange(_WRITES_PER_SWEEP) == 0:
            for each in self._folder.iterdir():
                if time.time() - each.stat().st_mtime > _KEPT_SECONDS:
                    each.unlink()


def _is_full_last_page(call: Call, reply: Reply) -> bool:
    """Its ETag stays the same when another page comes after it."""
    size = parse_qs(urlsplit(call.path).query).get("per_page")
    if not size or not isinstance(reply.data, list):
        return False
    return len(reply.data) >= int(size[0]) and reply.next_query is None
