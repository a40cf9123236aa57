"""The languages whose tests and manifests are understood. `other` serves all the rest."""

from gitledger.impact.languages import language_of
from gitledger.reading.conventions import Conventions
from gitledger.reading.languages import go, javascript, python, rust

CONVENTIONS = (python.CONVENTIONS, javascript.CONVENTIONS, go.CONVENTIONS, rust.CONVENTIONS)
_BY_NAME = {conventions.language.name: conventions for conventions in CONVENTIONS}


def conventions_of(path: str) -> Conventions | None:
    language = language_of(path)
    return _BY_NAME.get(language.name) if language else None
