"""The names of the failed tests in what a test runner printed."""

import re

from gitledger.text import printable, shorten

_MOST_NAMES = 50
_LONGEST_LINE = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIME = r"(?: \(?[\d.]+ ?m?s\)?)?"
_FAILURES = [
    re.compile(pattern)
    for pattern in (
        r"(?:FAILED|ERROR) \S+\.py::(?:\w+::)*(\w+)",  # pytest's summary
        r"\S+\.py::(?:\w+::)*(\w+)(?:\[.*\])? (?:FAILED|ERROR)",  # pytest -v
        r"_{3,} (?:ERROR at \w+ of )?(?:\w+\.)*(test\w*)(?:\[.*\])? _{3,}$",  # pytest's headings
        r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+) \(",  # unittest
        r"--- FAIL: ([^\s/]+)",  # go test
        r'\{.*"Action":"fail".*"Test":"([^"/]+)',  # go test -json
        r"test (?:\w+::)*(\w+)(?: - should panic)? \.\.\. FAILED",  # cargo test
        r"---- (?:\w+::)*(\w+) stdout ----",  # cargo test -q
        r"test (\S+ - .*\(line \d+\)).* \.\.\. FAILED",  # an example in Rust's documentation
        r"FAIL \[ *[\d.]+s\] .* (?:\w+::)*(\w+)$",  # nextest
        r"not ok \d+ (?:- )?(?!.* # (?:TODO|SKIP))(.+)",  # TAP, which node prints to a pipe
        rf"[✖✕×] (?!failing tests:|\d+ problems? )(?:.* > )?(.+?){_TIME}$",  # node, jest, vitest
        r"● (?!Console$|Test suite failed to run)(?:.* › )?(.+)",  # jest
        r"FAIL +\S+ > (?:.* > )?(.+)",  # vitest
    )
]
_MOCHA_SUMMARY = re.compile(r"\d+ failing$")
_MOCHA_HEADING = re.compile(r"\d+\) (.+)")


def failed_tests(output: str) -> list[str]:
    """Each name once and in order, as `Finding.test` spells it: without its file, class, suite or parameters."""
    lines = [_COLOUR.sub("", line[:_LONGEST_LINE]).strip() for line in output.splitlines()]
    names = [found[1] for line in lines for pattern in _FAILURES if (found := pattern.match(line))]
    distinct = list(dict.fromkeys([*names, *_failed_in_mocha(lines)]))
    return [printable(shorten(name, 200)) for name in distinct[:_MOST_NAMES]]


def _failed_in_mocha(lines: list[str]) -> list[str]:
    """After its totals, mocha numbers each failure, and gives its suites and then its name a line each."""
    names = []
    has_totals = is_in_heading = False
    for line in lines:
        has_totals = has_totals or bool(_MOCHA_SUMMARY.match(line))
        if has_totals and (heading := _MOCHA_HEADING.match(line)):
            line, is_in_heading = heading[1], True
        if is_in_heading and line.endswith(":"):
            names.append(line.removesuffix(":"))
            is_in_heading = False
    return names
