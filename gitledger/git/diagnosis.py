"""Why git failed. This is the one place that reads the words of its complaints."""

import re
from enum import Enum, auto

from gitledger.system.process import Finished


class Cause(Enum):
    LOCK_FILE = auto()
    """Another git holds a lock file here, or a killed one left it."""
    CREDENTIALS = auto()
    SSH_KEY = auto()
    SSH_HOST = auto()
    DUBIOUS_OWNERSHIP = auto()
    NOT_ATOMIC = auto()
    NO_PUSH_OPTIONS = auto()
    NAME_CONFLICT = auto()
    """One ref's name is a folder of another's."""
    SERVER_FAULT = auto()
    """The host failed, or asks for a pause. Its rules have nothing against the change."""


# Git quotes paths and addresses. What it leaves bare, hosts and refs, holds no space, and each phrase has one.
_QUOTED = re.compile(r"'.*'")
_PHRASES = {
    Cause.NOT_ATOMIC: r"^fatal: the receiving end does not support --atomic push",
    Cause.NO_PUSH_OPTIONS: r"^fatal: the receiving end does not support push options",
    Cause.DUBIOUS_OWNERSHIP: r"^fatal: detected dubious ownership",
    Cause.NAME_CONFLICT: r"\(refname conflict\)$",
    Cause.LOCK_FILE: r"^(error|fatal): .*(cannot lock ref|'': File exists)",
    Cause.CREDENTIALS: r"^fatal: (Authentication failed|could not read (Username|Password))|returned error: 40[13]$",
    Cause.SSH_KEY: r"Permission denied \(",
    Cause.SSH_HOST: r"^Host key verification failed",
    Cause.SERVER_FAULT: (
        r"(?i)fatal error in commit_refs|internal server error|service unavailable|too many requests"
        r"|rate limit exceeded|try again later|unpacker error|unable to migrate objects"
    ),
}


def cause_of(done: Finished) -> Cause | None:
    said = (done.stderr + b"\n" + done.stdout).decode("utf-8", "replace")
    lines = [_QUOTED.sub("''", line) for line in said.splitlines() if '{"event":' not in line]
    for cause, phrase in _PHRASES.items():
        if any(re.search(phrase, line) for line in lines):
            return cause
    return None
