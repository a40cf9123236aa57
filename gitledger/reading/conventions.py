"""What a language must say about its tests and its manifests."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from gitledger.impact.syntax import Language, Parsed, folder_of, joined
from gitledger.reading.bodies import Body, Line
from gitledger.reading.scripts import Started
from gitledger.reading.tree import Tree

LOCAL = "a folder of this repository"
PUBLISHED = "this repository"
"""The source of the package that a manifest itself describes. Depending on it brings in nothing."""


@dataclass(eq=False)
class Test:
    """A test, or a function or variable that tests use."""

    path: str
    scope: tuple[str, ...]
    """The classes, suites or modules around it."""
    name: str
    heading: str
    body: Body


@dataclass
class Suite:
    """What one file holds."""

    tests: list[Test] = field(default_factory=list)
    helpers: list[Test] = field(default_factory=list)
    controls: list[Line] = field(default_factory=list)
    """The code that steers the test runner itself, such as a hook that can rewrite results."""
    focused: list[Test] = field(default_factory=list)
    """The tests and suites that ask to be the only ones run."""


class Change(Enum):
    """Which change to a setting a person must see."""

    ANY = "any"
    REMOVAL = "removal"
    NONE = "none"


class Setting(NamedTuple):
    line: str
    held_on: Change = Change.ANY


class Dependency(NamedTuple):
    name: str
    """As its registry compares names. Empty for a further registry."""
    source: str
    """Where it comes from, without a version. Empty for the usual registry."""
    line: str


class Span(NamedTuple):
    """A part of a source file that is a test."""

    start: int
    end: int
    parent: Hashable = None
    """The key of the empty span where it is put in a file that lacks it. With none, it is left out of that file."""
    stand_in: bytes = b""
    """What takes its place if the other side has nothing there."""


class Context(Protocol):
    """What a language may ask about the side of the change that a file is on."""

    tree: Tree
    started: Started

    @property
    def options(self) -> str: ...

    @property
    def raw_options(self) -> str: ...

    def is_judge(self, path: str) -> bool: ...

    def has_inner_tests(self, path: str) -> bool: ...

    def parsed(self, path: str) -> Parsed: ...


class Conventions(NamedTuple):
    language: Language
    test_files: re.Pattern[str]
    """The paths that its runners take for tests."""
    read: Callable[[str, Parsed, Context], Suite]
    left_out: Callable[[str, Context], str]
    """Why the runner would not find the tests in a file; empty if it would."""
    is_judge: Callable[[str, Context], bool]
    """Whether a file serves only the tests, though its path does not say so."""
    settings: Callable[[str, Context], Iterable[Setting]]
    """What any file, of whatever language, tells this language's runners and the tools that the checks start."""
    manifests: re.Pattern[str]
    dependencies: Callable[[str, Tree], Iterable[Dependency]]
    runners: frozenset[str]
    tampering: re.Pattern[bytes]
    """Matches code outside the tests that asks whether it is being tested, or ends the run as a success."""
    failures: tuple[str, ...]
    """Each matches a line of a runner's output, and captures the name of a failed test."""
    inner_sign: re.Pattern[bytes] | None = None
    """Matches every source file that has tests inside it."""
    inner_tests: Callable[[Parsed], dict[Hashable, Span]] | None = None


def local_source(manifest: str, place: str) -> str:
    """A path that leaves the repository, or names an archive, is a source like any other."""
    place = re.sub(r"^(?:file|link|portal):", "", place)
    is_outside = place.startswith(("/", "~")) or joined(folder_of(manifest), place).startswith("..")
    return place if is_outside or place.endswith((".whl", ".zip", ".gz", ".tgz")) else LOCAL


def without_revision(url: str) -> str:
    """A tag, a branch or a commit of one repository is a version of it."""
    return re.sub(r"(?<=/)([^/@]+)@[^/:]*$", r"\1", url.partition("#")[0]).removesuffix(".git")
