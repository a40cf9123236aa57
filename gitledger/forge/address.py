"""Reading a forge's host and repository from a remote's URL."""

import re
from typing import NamedTuple

_URL = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://(?:[^/?#\\]*@)?(?P<host>[\w.-]+|\[[0-9a-f:]+\])(?::(?P<port>\d+))?/"
    r"|(?:[^/@]+@)?(?P<scp>[\w.-]{2,}):/?)(?P<path>.+?)(?:\.git)?/*",
    re.IGNORECASE | re.ASCII,
)
_USUAL_PORTS = {"http": "80", "https": "443"}
_CLOUD_API = re.compile(r"https://api\.(github\.com|[\w-]+\.ghe\.com)(:443)?/?", re.IGNORECASE | re.ASCII)


class Address(NamedTuple):
    host: str
    repo: str
    """`OWNER/NAME`"""
    site: str
    """The forge's home page, as far as the URL shows it."""

    @property
    def is_github_cloud(self) -> bool:
        return self.host == "github.com" or self.host.endswith(".ghe.com")

    @property
    def api_urls(self) -> tuple[str, ...]:
        """Where this host's API can be: GitHub's place first, then Gitea's."""
        if self.is_github_cloud:
            return (f"https://api.{self.host}",)
        return (f"{self.site}/api/v3", f"{self.site}/api/v1")


def is_cloud_api(api_url: str) -> bool:
    """Whether GitHub itself runs this API."""
    return _CLOUD_API.fullmatch(api_url) is not None


def address_of(url: str | None) -> Address | None:
    found = _URL.fullmatch(url or "")
    if not found or found["path"].startswith("/") or "/" not in found["path"]:
        return None
    host, scheme = (found["host"] or found["scp"]).lower(), (found["scheme"] or "ssh").lower()
    host = "github.com" if host in ("ssh.github.com", "www.github.com") else host
    *folders, owner, name = found["path"].split("/")
    if scheme not in _USUAL_PORTS:
        return Address(host, f"{owner}/{name}", f"https://{host}")
    port = "" if found["port"] in (None, _USUAL_PORTS[scheme]) else f":{found['port']}"
    return Address(host, f"{owner}/{name}", "/".join([f"{scheme}://{host}{port}", *folders]))
