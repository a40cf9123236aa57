"""Reading a forge's host and repository from a remote's URL."""

import re
from typing import NamedTuple

_URL = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/@]+@)?([^/:\\]{2,}):/?)(.+?)(?:\.git)?/*", re.I)


class Address(NamedTuple):
    host: str
    repo: str
    """`OWNER/NAME`"""


def address_of(url: str | None) -> Address | None:
    found = _URL.fullmatch(url or "")
    if not found or found[3].startswith("/") or "/" not in found[3]:
        return None
    host = (found[1] or found[2]).lower()
    return Address(
        "github.com" if host in ("ssh.github.com", "www.github.com") else host, "/".join(found[3].split("/")[-2:])
    )
