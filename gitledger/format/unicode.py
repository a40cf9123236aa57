"""Letter case, normal forms and word characters, by tables of our own: each Python has another version of Unicode.

Only text beyond ASCII makes us load them.
"""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, TypeVar

from gitledger import lazy
from gitledger.errors import InputError, Refused

with lazy.imports():
    from gitledger.format import unicode_data


T = TypeVar("T")
VERSIONS = ("16.0.0", "15.1.0", "15.0.0", "14.0.0")
"""Those of Python 3.14 down to 3.11. The rules go by the first; format 1 was written by them all."""
SPACES = (
    "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_ASCII_LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ\u212a", "abcdefghijklmnopqrstuvwxyzk")


@dataclass
class _Judging:
    version: str
    met_recent_character: bool = False


_judging: ContextVar[_Judging | None] = ContextVar("unicode", default=None)


def by_each_version(judge: Callable[[], T]) -> Iterator[T | Refused | InputError]:
    """The answer or the refusal by each version, newest first. It stops when the older ones are sure to agree."""
    for version in VERSIONS:
        judging = _Judging(version)
        token = _judging.set(judging)
        outcome: T | Refused | InputError
        try:
            outcome = judge()
        except (Refused, InputError) as refusal:
            outcome = refusal
        finally:
            _judging.reset(token)
        yield outcome
        if not judging.met_recent_character:
            return


def is_blank(text: str) -> bool:
    return not text.strip(SPACES)


def ascii_lower(text: str) -> str:
    """Lowers each character whose lower case is ASCII: A to Z, and the kelvin sign."""
    return text.translate(_ASCII_LOWER)


def composed(text: str) -> str:
    """Normal form C."""
    if text.isascii():
        return text
    return _tables_for(text).composed(text)


def fold(text: str) -> str:
    """The form in which two spellings of one name on macOS or Windows are equal."""
    if text.isascii():
        return text.lower()
    return _tables_for(text).folded(text)


def word_characters(text: str) -> str:
    """The inside of a regular expression's `[]` for the letters, digits and `_` that the text may hold."""
    found = ""
    if not text.isascii():
        found = "".join(sorted(filter(_tables_for(text).is_word, set(text))))
    return "A-Za-z0-9_" + found


class _Tables:
    def __init__(self, version: str) -> None:
        parts = [_additions()[each] for each in VERSIONS[VERSIONS.index(version) :]]

        def merged(name: str) -> dict[str, Any]:
            return {key: value for part in parts for key, value in part[name].items()}

        self._words = [part["words"] for part in parts]
        self._classes: dict[str, int] = merged("classes")
        self._folds = str.maketrans(merged("folds"))
        self._decompositions = str.maketrans(merged("decompositions"))
        self._compositions: dict[str, str] = merged("compositions")
        self.folded = lru_cache(maxsize=16384)(self._fold)

    def is_word(self, char: str) -> bool:
        return any(_lies_in(bounds, char) for bounds in self._words)

    def composed(self, text: str) -> str:
        done: list[str] = []
        starter, last_class = None, 0
        for char in self._decomposed(text):
            its_class = self._classes.get(char, 0)
            is_blocked = 0 < last_class >= its_class
            if starter is not None and not is_blocked and (joined := self._joined(done[starter], char)):
                done[starter] = joined
                continue
            if not its_class:
                starter = len(done)
            done.append(char)
            last_class = its_class
        return "".join(done)

    def _fold(self, text: str) -> str:
        return self.composed(self._decomposed(text).translate(self._folds))

    def _decomposed(self, text: str) -> str:
        """Normal form D, except that Hangul syllables stay whole: composing would only join them again."""
        ordered: list[str] = []
        for are_marks, run in groupby(text.translate(self._decompositions), self._classes.__contains__):
            if are_marks:
                ordered += sorted(run, key=self._classes.__getitem__)
            else:
                ordered += run
        return "".join(ordered)

    def _joined(self, first: str, second: str) -> str | None:
        # Hangul is composed by arithmetic: 19 initials, 21 vowels, and 27 finals or none.
        if "\u1100" <= first <= "\u1112" and "\u1161" <= second <= "\u1175":
            return chr(0xAC00 + ((ord(first) - 0x1100) * 21 + ord(second) - 0x1161) * 28)
        if "\u11a8" <= second <= "\u11c2" and ord(first) in range(0xAC00, 0xD7A4, 28):
            return chr(ord(first) + ord(second) - 0x11A7)
        return self._compositions.get(first + second)


def _tables_for(text: str) -> _Tables:
    judging = _judging.get()
    if judging is None:
        return _tables(VERSIONS[0])
    if _has_recent_character(text):
        judging.met_recent_character = True
    return _tables(judging.version)


@lru_cache(maxsize=16384)
def _has_recent_character(text: str) -> bool:
    recent = [_additions()[version]["assigned"] for version in VERSIONS[:-1]]
    return any(_lies_in(bounds, char) for char in set(text) for bounds in recent)


def _lies_in(bounds: list[int], char: str) -> bool:
    """The bounds are the starts and ends of ranges, in turn."""
    return bisect_right(bounds, ord(char)) % 2 == 1


@cache
def _tables(version: str) -> _Tables:
    return _Tables(version)


@cache
def _additions() -> Any:
    return json.loads(unicode_data.ADDITIONS)
