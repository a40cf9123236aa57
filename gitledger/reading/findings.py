"""One reason for a person to look at a change."""

from dataclasses import dataclass
from typing import Literal

Code = Literal["breaks_tests", "loses_tests", "changes_checks", "new_dependency"]


@dataclass(frozen=True)
class Finding:
    """Each text is one short, printable line, and empty where there is none."""

    code: Code
    detail: str
    """A sentence that stands alone: it names the file, and the test if there is one."""
    path: str = ""
    test: str = ""
    """The test's own name, without its class or suite."""
    before: str = ""
    """The line as it was."""
    after: str = ""
    """The line as it is."""
