"""A test file in any other language counts as one test, and is read by its words."""

import re

from gitledger.impact.languages import language_of, suffix_of
from gitledger.reading.bodies import SKIPPED, Body, Line, Mark, names
from gitledger.reading.conventions import Suite, Test
from gitledger.reading.tree import Tree, name_of

_SUFFIXES = {".sh", ".bash", ".bats", ".t", ".pl", ".kt", ".swift", ".scala", ".exs", ".dart", ".lua", ".feature"}
_TOKEN = re.compile(r'"[^"]*|\w+|\S')
_COMMENT = re.compile(r"\s*(?://|#|/\*|\*|--)")
_ASSERTS = re.compile(r"(?i:\b(?:assert|expect|should|verify|refute))|\b(?:REQUIRE|CHECK|XCTAssert|Then\b)|^\[\[? ")
_SKIPS = re.compile(
    r"@(?:Disabled|Ignore)\b|\[Ignore|\bSkip ?=|markTest(?:Skipped|Incomplete)|GTEST_SKIP|\bDISABLED_|XCTSkip"
    r"|^(?:skip|pending|xit|xdescribe|xcontext|fit|fdescribe)\b"
)


def is_code(path: str) -> bool:
    return bool(language_of(path)) or suffix_of(path) in _SUFFIXES


def read(path: str, tree: Tree) -> Suite:
    texts = [text.strip() for text in tree.text(path).split("\n") if not _COMMENT.match(text)]
    lines = [Line(tuple(_TOKEN.findall(text)), text) for text in texts]
    key = tuple(token for line in lines for token in line.key)
    assertions = [line for line in lines if _ASSERTS.search(line.shown)]
    skips = [line.shown for line in lines if _SKIPS.search(line.shown)]
    marks = [Mark(SKIPPED, (str(number),), shown) for number, shown in enumerate(skips)]
    body = Body(key, assertions, marks=marks, calls=names(key))
    is_a_test = bool(assertions) or bool(re.search("test|spec", name_of(path), re.IGNORECASE))
    return Suite([Test(path, (), name_of(path), "", body)] if is_a_test else [])
