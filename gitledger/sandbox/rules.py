"""What a confined process may reach, in terms that every system's sandbox takes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Rules(NamedTuple):
    """Each path stands for all that is under it. What may be written may be read."""

    read: Sequence[str]
    write: Sequence[str]
    listed: Sequence[str] = ()
    """Folders whose names may be read, though not all their files."""
    has_own_mounts: bool = False
    use: Literal["command", "hooks", "plumbing"] = "command"
    """A command has a keeper. The others are our own git, of which plumbing needs no terminal and no `chmod`."""
