"""The page: markup, style, script and data in one file, with a policy that lets it load nothing else."""

import base64
import hashlib
import json
import time
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from gitledger.board.feed import FeedState
from gitledger.board.history import History
from gitledger.board.picture import picture

_SCRIPTS = (
    "dom.js",
    "words.js",
    "search.js",
    "layout.js",
    "graph.js",
    "lanes.js",
    "panels.js",
    "details.js",
    "main.js",
)


class PageData(NamedTuple):
    """One reading of the ledger, ready for the page."""

    board: dict[str, Any]
    version: str
    as_of: float | None
    trouble: str | None
    offline: bool

    @staticmethod
    def of(reading: FeedState, history: History | None = None) -> "PageData":
        board = picture(reading, history)
        version = hashlib.sha256(json.dumps(board).encode()).hexdigest()
        return PageData(board, version, reading.as_of, reading.trouble, reading.offline)

    def message(self, interval: float | None = None, have: str | None = None) -> str:
        """As JSON. `interval` is that of a live board; a page that has this version is told only how fresh it is."""
        board = None if have == self.version else self.board
        return json.dumps({**self._asdict(), "board": board, "now": time.time(), "interval": interval})


def page(edition: PageData, interval: float | None = None) -> str:
    style, script = _asset("board.css"), '"use strict";\n' + "\n".join(map(_asset, _SCRIPTS))
    policy = f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; img-src data:"
    policy += "; base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if interval else "")
    # With no `<` in it, a title can neither end the data's element nor open a comment in it.
    data = edition.message(interval).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


@cache
def _asset(name: str) -> str:
    return (files("gitledger.board") / "assets" / name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
