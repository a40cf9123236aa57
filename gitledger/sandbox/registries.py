"""Certificates, proxies and registry mirrors: the user's settings reach a confined command, less their credentials.

An address keeps its host. Without it a package manager would ask the public registry for a private package's name.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from gitledger.git.repository import Repository

_VARIABLES = (
    "http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir", "*_ca_bundle",
    "nix_ssl_cert_file", "node_extra_ca_certs", "git_ssl_cainfo", "git_ssl_capath", "cargo_http_cainfo",
    "cargo_http_proxy", "cargo_registries_*_index", "cargo_net_*", "rustup_dist_server", "rustup_auto_install",
    "goproxy", "gonoproxy", "gosumdb", "gonosumdb", "goprivate", "goflags", "gotoolchain", "corepack_npm_registry",
    "corepack_enable_*", "corepack_integrity_keys", "yarn_registry", "yarn_npm_registry_server", "uv_index",
    "uv_default_index", "uv_python_install_mirror",
)  # fmt: skip
_KEYS = (
    "index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert", "proxy", "timeout", "retries",
    "default-timeout", "constraint", "disable-pip-version-check", "require-hashes", "only-binary",
    "registry", "@*:registry", "https-proxy", "noproxy", "cafile", "strict-ssl", "nodedir", "ignore-scripts", "audit",
    "fund", "update-notifier", "legacy-peer-deps", "omit-lockfile-registry-resolved", "min-release-age",
    "name", "url", "default", "explicit", "native-tls", "system-certs", "exclude-newer", "index-strategy", "offline",
    "index", "replace-with", "cainfo", "goproxy", "gonoproxy", "gosumdb", "gonosumdb", "goprivate", "goflags",
)  # fmt: skip
"""What pip, npm, uv, Cargo and Go call these settings in their files."""
_KEY_PREFIXES = ("pip-", "npm-config-", "uv-")
"""Before a key, in the name of a variable that sets it."""
_FILES = {
    ".npmrc": "NPM_CONFIG_USERCONFIG",
    ".config/pip/pip.conf": "PIP_CONFIG_FILE",
    ".config/uv/uv.toml": "UV_CONFIG_FILE",
    ".config/go/env": "GOENV",
    ".cargo/config.toml": "",
    ".pip/pip.conf": "",
    "Library/Application Support/pip/pip.conf": "",
    "Library/Application Support/go/env": "",
}
"""In the home folder, with the variable that moves each."""
_GIT, _KEYS_OF_GIT = ".config/git/config", ("proxy", "sslcainfo", "sslcapath")
_MOVED_FOLDERS = {".config": "XDG_CONFIG_HOME", ".cargo": "CARGO_HOME"}

_LOGIN = re.compile(r"""(?<=://)[^\s"']*@|^[^\s/:]+:(?!//)[^\s"']*@""")
_QUERY = re.compile(r"""(://[\w.-]+(?::\d+)?/[^\s"'?@]*\?)[^\s"']*""")
_ADDRESS = re.compile(r"""(https?://[^/\s"',|?]+)([^\s"',|]*)""")
_TOKEN_IN_A_PATH = re.compile(r"\?|(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}|[0-9a-f]{8}-[0-9a-f]{4}-")
_NAMED_SECRET = re.compile(r"""(?i)(token|secret|passw\w*|[_-]auth|[_-]key|apikey)["']?\s*[=:>]|PRIVATE KEY""")
_SETTING = re.compile(r"""\s*["']?([^\s="']+)["']?\s*=|\s*([\w-]+):\s""")
_LOCAL_PATH = re.compile(r"""(?:^|[\s="',]|file://)(~?/[^\s"',]+)""")


def variables() -> dict[str, str]:
    return {name: without_credentials(value) for name, value in os.environ.items() if _is_passed(name)}


def files(clone: Repository) -> dict[str, str]:
    """The text of each, by its place in a new home."""
    texts = {name: "".join(_allowed_lines(text)) for name, text in _originals()}
    for key in _KEYS_OF_GIT:
        if value := clone.config(f"http.{key}"):
            quoted = json.dumps(os.path.expanduser(without_credentials(value)), ensure_ascii=False)
            texts[_GIT] = texts.get(_GIT, "[http]\n") + f"{key} = {quoted}\n"
    return texts


def withheld() -> Iterator[str | Path]:
    """The variables and the files from which credentials were taken."""
    yield from (name for name, value in variables().items() if value != os.environ[name])
    yield from (_place(name) for name, text in _originals() if holds_credentials(text))


def paths_in(settings: Iterable[str]) -> Iterator[Path]:
    """Such as a bundle of certificates, or a folder of wheels."""
    for text in settings:
        for name in (text, *_LOCAL_PATH.findall(text)):
            if os.path.isabs(name := os.path.expanduser(name)) and os.path.exists(name):
                yield Path(name)


def holds_credentials(text: str) -> bool:
    return bool(_NAMED_SECRET.search(text)) or without_credentials(text) != text


def without_credentials(text: str) -> str:
    def cut(address: re.Match[str]) -> str:
        return f"{address[1]}/" if _TOKEN_IN_A_PATH.search(address[2]) else address[0]

    # A list of addresses may have a login in each.
    parts = re.split(r"([,|](?=\w+://))", _QUERY.sub(r"\1", text))
    return _ADDRESS.sub(cut, "".join(_LOGIN.sub("", part) for part in parts))


def text_of(path: Path) -> str:
    """Of a file of settings. Empty if there is none."""
    try:
        if not path.is_file():
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(1 << 20)
    except OSError:
        return ""


def _is_passed(variable: str) -> bool:
    if any(fnmatchcase(variable.lower(), pattern) for pattern in _VARIABLES):
        return True
    key = _spelled(variable)
    return any(key.startswith(prefix) and _is_allowed(key.removeprefix(prefix)) for prefix in _KEY_PREFIXES)


def _is_allowed(key: str) -> bool:
    return any(fnmatchcase(_spelled(key), pattern) for pattern in _KEYS)


def _spelled(key: str) -> str:
    return key.lower().replace("_", "-")


def _originals() -> Iterator[tuple[str, str]]:
    for name in _FILES:
        if text := text_of(_place(name)):
            yield name, text


def _place(name: str) -> Path:
    if given := os.environ.get(_FILES[name]):
        return Path(given)
    first, _, rest = name.partition("/")
    if folder := os.environ.get(_MOVED_FOLDERS.get(first, "")):
        return Path(folder, rest)
    return Path.home() / name


def _allowed_lines(text: str) -> Iterator[str]:
    """Of INI or TOML. A line that is neither a heading nor a setting goes on with the setting before it."""
    is_kept = False
    for line in text.splitlines():
        line = re.sub(r"(^|\s)[#;].*", "", line)
        if re.fullmatch(r"\s*\[.*\]\s*", line):
            is_kept = True
        elif (setting := _SETTING.match(line)) and not re.match(r"""\s*(\{|["']?\w+://)""", line):
            is_kept = _is_allowed(setting[1] or setting[2])
        line = without_credentials(line)
        if is_kept and line.strip() and not _NAMED_SECRET.search(line):
            yield f"{line}\n"
