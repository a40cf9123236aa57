"""The languages that can be analysed, by file suffix."""

from gitledger.impact.languages import declared
from gitledger.impact.languages.go import GO
from gitledger.impact.languages.javascript import COMPONENTS, JAVASCRIPT, SUFFIXES
from gitledger.impact.languages.python import PYTHON
from gitledger.impact.languages.rust import RUST
from gitledger.impact.syntax import Language

LANGUAGES = (PYTHON, JAVASCRIPT, GO, RUST, *declared.DECLARED)
_BY_SUFFIX = {
    **dict.fromkeys((".py", ".pyi", ".pyw"), PYTHON),
    **dict.fromkeys((*SUFFIXES, *COMPONENTS), JAVASCRIPT),
    ".go": GO,
    ".rs": RUST,
    **{suffix: language for language in declared.DECLARED for suffix in declared.SUFFIXES[language.name]},
}


def suffix_of(path: str) -> str:
    stem, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if stem else ""


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(suffix_of(path))
