"""Cells that stay text in a spreadsheet."""

import re
import unicodedata

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+@-]")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VALUE = re.compile(
    rf"true|false|#\S+[!?]|#n/a|(?=.*[0-9])(?:[\s0-9.,:/%()$€£¥+etz年月日-]|[ap]m|{_MONTH})++", re.DOTALL
)


def guarded(text: str) -> str:
    """An apostrophe before whatever would be run as a formula, or turned into a number or a date."""
    return f"'{text}" if _needs_guard(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell


def _needs_guard(text: str) -> bool:
    """Apostrophes of the text's own are looked past, so that the guard can always be told from them."""
    plain = unicodedata.normalize("NFKC", text.lstrip("'")).lower()
    return bool(_FORMULA.match(plain) or _VALUE.fullmatch(plain.strip()))
