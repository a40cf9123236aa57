"""Which values in a file of settings, or in a variable, are secrets. `true`, a port or a host's name is none."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_SHORTEST = 6
_SHORTEST_UNNAMED = 12
"""For a value whose name does not say that it is a secret."""

_SECRET_NAME = re.compile(
    r"secret|passw|phrase|token|credential|creds|key$|(?:^|_)(?:pass|pwd?|key|auth|salt|pin)(?:_|$)"
)
_ORDINARY_NAME = re.compile(
    r"(?:^|_)(?:host|hostname|port|path|dir|file|home|url|uri|name|user|username|email|region|zone|model|version|env"
    r"|lang|locale|project|bucket|image|level|mode|type|method|provider|algorithm|prefix|ttl|timeout|sock)$"
)
_ORDINARY = re.compile(
    r"(?i)localhost|enabled|disabled|default|required|optional|undefined|development|production|staging|testing"
    r"|authorization|password|postgres|secret|example|change_?me|[\d.]{1,7}|[$<{%].*[>})]|\$[A-Z_]+|\*+|x+"
)
_PATH_OR_ADDRESS = re.compile(r"(?:[~.]{0,2}/|[A-Za-z]:\\).*|(?:[\w@-]+\.)+[a-z]{2,12}(?::\d+)?")
_QUOTED_PAIR = re.compile(r"""(?<![\w.-])([\w.-]++)["']?\s*+(?:=>|[=:])\s*+(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)')""")
_PLAIN_PAIR = re.compile(r"""(?<![\w.-])([\w.-]++)\s*+(?:=|:(?!//))\s*+([^\s"'{\[].*)""")
_LONE_WORD = re.compile(r"[\w+/.~!@$%^&*-]++=*+")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*+:([^\s/]{1,200})@")
_LONGEST_LINE = 20_000


def in_file(name: str, text: str) -> Iterator[str]:
    """It reads `.env`, INI, JSON, YAML and TOML alike, and a file that is one token."""
    lines = [line.strip()[:_LONGEST_LINE] for line in text.strip().splitlines()]
    for line in lines:
        pairs = [(match[1], match[2] or match[3] or "") for match in _QUOTED_PAIR.finditer(line)]
        if not pairs and (plain := _PLAIN_PAIR.search(line)):
            pairs.append((plain[1], plain[2].partition(" #")[0]))
        if _LONE_WORD.fullmatch(line) and not re.fullmatch(r"[A-Z0-9_]+=", line):
            pairs.append(("", line))
            if len(lines) == 1:
                pairs.append((name, line))
        for key, value in pairs:
            yield from in_value(key, value)
        yield from _url_passwords(line)


def in_value(name: str, value: str) -> Iterator[str]:
    value = value.strip().removeprefix("Bearer ").removeprefix("Basic ")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    if "\n" in value or "\\n" in value:
        yield from filter(_looks_random, value.replace("\\n", "\n").split())
    elif "://" in value:
        yield from _url_passwords(value)
        yield from filter(_looks_random, re.findall(r"[A-Za-z0-9_]{20,}", value))
    elif _ORDINARY_NAME.search(words) or _ORDINARY.fullmatch(value):
        return
    elif _SECRET_NAME.search(words):
        if len(value) >= _SHORTEST and not (_PATH_OR_ADDRESS.fullmatch(value) and "/" in value and "." in value):
            yield value
    elif _looks_random(value) and not _PATH_OR_ADDRESS.fullmatch(value):
        yield value


def _url_passwords(text: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(text):
        if len(password) >= _SHORTEST and not _ORDINARY.fullmatch(password):
            yield from (password, unquote(password))


def _looks_random(value: str) -> bool:
    if len(value) < _SHORTEST_UNNAMED or " " in value or re.match(r"\d{4}-\d\d-\d\d|v?\d+\.\d+\.\d", value):
        return False
    has_both_cases = value not in (value.lower(), value.upper())
    if re.search(r"\d", value):
        return bool(re.search("[A-Za-z]", value))
    return has_both_cases and value.isalpha() and len(value) >= 2 * _SHORTEST_UNNAMED
