"""Reading the fields of one record, so that none is dropped unnoticed."""

import re
from collections.abc import Iterator
from typing import Any

from gitledger.errors import InputError
from gitledger.importers.items import Losses, one_line
from gitledger.system.jsonfile import field_name
from gitledger.system.textfile import composed
from gitledger.text import shorten


class SourceRecord:
    """Names are matched in any letter case. A field counts as carried once it has been asked for."""

    def __init__(self, value: Any, place: str) -> None:
        self.place = place
        if not isinstance(value, dict):
            raise self.fault(f"expected named fields, found {shorten(repr(value), 30)}")
        self._values = {field_name(str(name)): given for name, given in value.items()}
        self._unread = {field_name(str(name)): str(name) for name in value}
        if len(self._values) < len(value):
            raise self.fault("a field is given twice, in two spellings")

    def fault(self, problem: str) -> InputError:
        return InputError("bad_record", f"{self.place}: {problem}", "mend it; nothing was imported")

    def has(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str) -> Any:
        self._unread.pop(name, None)
        return self._values.get(name)

    def text(self, name: str) -> str:
        return self._as_text(name, self.get(name))

    def line(self, name: str) -> str:
        return one_line(self.text(name))

    def id(self) -> str:
        if not (found := self.line("id")):
            raise self.fault("it has no id")
        return found

    def flag(self, name: str) -> bool:
        return self.text(name).lower() in ("true", "yes", "1")

    def count(self, name: str) -> int | None:
        text = self.text(name)
        if text and not re.fullmatch(r"[0-9]{1,9}", text):
            raise self.fault(f"{name} must be a whole number, not {shorten(text, 30)!r}")
        return int(text) if text else None

    def values(self, name: str) -> list[Any]:
        """A list. One value stands for a list of one."""
        given = self.get(name)
        return [each for each in (given if isinstance(given, list) else [given]) if each is not None and each != ""]

    def texts(self, name: str) -> list[str]:
        """Inside a list, NaN stands where something was lost, and must be reported rather than skipped."""
        listed = ["NaN" if each != each and isinstance(self.get(name), list) else each for each in self.values(name)]
        return [text for each in listed if (text := self._as_text(name, each))]

    def part(self, name: str) -> "SourceRecord":
        return SourceRecord(self.get(name) or {}, f"{self.place}, {name}")

    def parts(self, name: str) -> Iterator["SourceRecord"]:
        for number, each in enumerate(self.values(name), 1):
            yield SourceRecord(each, f"{self.place}, item {number} of {name}")

    def keep(self, *names: str) -> dict[str, str]:
        """The named fields as text, for a task's origin. One that is no text stays unread."""
        plain = [name for name in names if all(map(_is_scalar, _listed(self._values.get(name))))]
        return {name: text for name in plain if (text := ", ".join(self.texts(name)))}

    def skip(self, *names: str) -> None:
        """These say nothing that the other fields do not."""
        for name in names:
            self.get(name)

    def report_rest(self, item: str, losses: Losses) -> None:
        for name, spelling in self._unread.items():
            if self._values[name] not in (None, "", [], {}, False):
                losses.add(item, spelling)

    def _as_text(self, name: str, given: Any) -> str:
        if not _is_scalar(given):
            raise self.fault(f"{name} must be text, not {shorten(repr(given), 30)}")
        if isinstance(given, float):
            # Data frames write a missing value as NaN, and the other numbers of its column with a point.
            return "" if given != given else str(int(given) if given.is_integer() else given)
        return "" if given is None else composed(str(given).strip())


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _is_scalar(given: Any) -> bool:
    return not isinstance(given, list | dict)
