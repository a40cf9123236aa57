"""Why git failed. This is the one place that reads the words of its complaints."""

import re
from enum import Enum, auto

from gitledger.system.process import Finished


class Cause(Enum):
    LOCK_FILE = auto()
    """Another git holds a lock file here, or a killed one left it."""
    CREDENTIALS = auto()
    NOT_ATOMIC = auto()
    NAME_CONFLICT = auto()
    """One ref's name is a folder of another's."""


# Git quotes paths and addresses. What it leaves bare, hosts and refs, holds no space, and each phrase has one.
_QUOTED = re.compile(r"'.*'")
_PHRASES = {
    Cause.NOT_ATOMIC: r"^fatal: the receiving end does not support --atomic push",
    Cause.NAME_CONFLICT: r"\(refname conflict\)$",
    Cause.LOCK_FILE: r"^(error|fatal): .*(cannot lock ref|'': File exists)",
    Cause.CREDENTIALS: (
        r"^fatal: (Authentication failed|could not read (Username|Password))|returned error: 40[13]$"
        r"|Permission denied \(|^Host key verification failed"
    ),
}


def cause_of(done: Finished) -> Cause | None:
    said = (done.stderr + b"\n" + done.stdout).decode("utf-8", "replace")
    lines = [_QUOTED.sub("''", line) for line in said.splitlines() if '{"event":' not in line]
    for cause, phrase in _PHRASES.items():
        if any(re.search(phrase, line) for line in lines):
            return cause
    return None
