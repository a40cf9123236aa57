"""Finding secrets in text: the known forms of tokens and keys, and the values that this process has been told of.

Text is masked in three places: `Session` for every event, the forge's client for every request, and `shorten` before
any cut. The values are known to the whole process, so that no caller has to pass them on.

A pattern is compiled only when a text holds one of its hints, so importing this costs nothing. Each takes time in
proportion to the text: a repeat is either bounded, or possessive with nothing after it that can fail.
"""

import re
import threading
from collections.abc import Iterator, Mapping
from typing import NamedTuple

MASK = "***"
PRIVATE_KEY = "a private key"


class Form(NamedTuple):
    kind: str
    hints: tuple[str, ...]
    """Every match holds one of them."""
    pattern: str
    """Its one group is the secret."""


class Secret(NamedTuple):
    start: int
    end: int
    kind: str
    """What it is, in words that are safe to show."""
    is_value: bool = False
    """It is one of the remembered values, and so certainly real."""


# A word begins after a colour code or an escape too.
_WORD_START = r"(?:(?<![A-Za-z0-9+])|(?<=[\d\[]m)|(?<=\\[nrt])|(?<=%[23][0-9A-F]))"
_BASE64 = "[A-Za-z0-9+/=]"
_KEY_LINE = _BASE64 + "{40,}+"
_KEY_LABEL = "[ A-Z0-9]{1,30}PRIVATE KEY"
_IN_KEY = r"(?:(?!---- ?END)[\s\S])"
_KEY_BODY = rf"{_IN_KEY}{{0,200}}?{_KEY_LINE}(?:{_IN_KEY}{{1,120}}?{_KEY_LINE})*+(?:{_IN_KEY}{{0,160}}(?=---- ?END))?"
_PLACEHOLDER = r"(?i)example|x{8}"


def _token(kind: str, prefixes: str, rest: str) -> Form:
    hints = tuple(prefixes.split())
    return Form(kind, hints, f"{_WORD_START}((?:{'|'.join(map(re.escape, hints))}){rest})")


def _mixed(length: int) -> str:
    """That a digit and a capital follow soon, which tells a token from a name made of words."""
    return rf"(?=[\w-]{{0,{length}}}\d)(?=[\w-]{{0,{length}}}[A-Z])"


_FORMS = (
    Form(PRIVATE_KEY, ("PRIVATE KEY",), rf"BEGIN{_KEY_LABEL}(?: BLOCK)? ?-{{4,5}}\s{{0,80}}+({_KEY_BODY})"),
    # The end of a key, as `tail` leaves it.
    Form(
        PRIVATE_KEY,
        ("PRIVATE KEY",),
        rf"(?<!{_BASE64})((?:{_KEY_LINE}\s{{1,80}}+){{1,60}}+{_BASE64}{{0,40}}+)\s{{0,80}}+-----END{_KEY_LABEL}",
    ),
    Form(PRIVATE_KEY, ("Private-Lines: ",), rf"Private-Lines: \d{{1,3}}\s{{1,2}}({_KEY_LINE}(?:\s++{_BASE64}++)*+)"),
    _token(PRIVATE_KEY, "AGE-SECRET-KEY-1", "[A-Z0-9]{58}"),
    _token("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", "[A-Za-z0-9]{30,}+"),
    _token("a GitHub token", "github_pat_", r"[A-Za-z0-9]{22}_\w{30,}+"),
    _token("a GitLab token", "glpat- gldt- glrt- glptt-", r"[\w-]{20,}+(?:\.\w++)*+"),
    _token("an Anthropic key", "sk-ant-", r"[a-z]{3,5}\d\d-[\w-]{20,}+"),
    _token("an OpenAI key", "sk-proj- sk-svcacct- sk-admin-", r"[\w-]{40,}+"),
    _token("an API key", "sk-", _mixed(48) + "[A-Za-z0-9]{32,}+"),
    _token("an OpenRouter key", "sk-or-v1-", "[0-9a-f]{64}"),
    _token("an AWS access key", "AKIA ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9+])"),
    Form(
        "an AWS secret key",
        ("secret_access_key", "SECRET_ACCESS_KEY", "ecretAccessKey"),
        r"(?i)secret_?access_?key\W{1,8}?([A-Za-z0-9+/]{40})(?![A-Za-z0-9+/])",
    ),
    Form("an Azure storage key", ("AccountKey=",), r"AccountKey=([A-Za-z0-9+/]{86}==)"),
    _token("a Google API key", "AIza", r"[\w-]{35}(?![\w+/-])"),
    _token("a Google OAuth secret", "GOCSPX- ya29.", r"[\w-]{28,}+"),
    _token("a Slack token", "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-", r"\d[A-Za-z0-9-]{20,}+"),
    Form("a Slack webhook", ("hooks.slack.com/",), r"hooks\.slack\.com/services/(T\w{6,14}/B\w{6,14}/\w{20,}+)"),
    _token("a Stripe key", "sk_live_ rk_live_", "[A-Za-z0-9]{20,}+"),
    _token("an npm token", "npm_", "[A-Za-z0-9]{36,}+"),
    _token("a PyPI token", "pypi-AgE", r"[\w-]{50,}+"),
    _token("a Hugging Face token", "hf_", "[A-Za-z0-9]{34,}+"),
    _token("a Docker token", "dckr_pat_", r"[\w-]{27,}+"),
    _token("a SendGrid key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    _token("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", "[0-9a-f]{64}"),
    _token("a Shopify token", "shpat_ shpca_ shppa_ shpss_", "[0-9a-fA-F]{32}"),
    _token("a Vault token", "hvs.", _mixed(60) + r"[\w-]{24,}+"),
    _token("a JSON web token", "eyJ", r"[\w-]{10,200}+\.eyJ[\w-]{10,}+\.[\w-]{20,}+"),
    Form(
        "a password in a URL",
        ("://",),
        r"://[\w.%+-]{0,100}+:(?=[^\s@]{0,40}\d)(?=[^\s@]{0,40}[A-Za-z])([\w.~!*+=-]{12,200}+)@",
    ),
)

_values: dict[str, str] = {}
_adding = threading.Lock()


def remember(values: Mapping[str, str]) -> None:
    """From now on these are secrets to the whole process. Each comes with the words that say what it is."""
    global _values
    with _adding:
        # A new object, since other threads may be reading the old one.
        _values = {**_values, **values}


def secrets_in(text: str) -> list[Secret]:
    """In their order. They can overlap."""
    return sorted([*_values_in(text), *_forms_in(text)])


def mask(text: str) -> str:
    pieces, done = [], 0
    for secret in secrets_in(text):
        if secret.start >= done:
            pieces += [text[done : secret.start], MASK]
        done = max(done, secret.end)
    return "".join([*pieces, text[done:]]) if pieces else text


def parts_of(text: str, secret: Secret) -> list[str]:
    """The pieces of it that stay the same however a file indents, quotes or ends its lines."""
    whole = text[secret.start : secret.end]
    return (secret.kind == PRIVATE_KEY and re.findall(_KEY_LINE, whole.replace("\\n", "\n"))) or [whole]


def _values_in(text: str) -> Iterator[Secret]:
    for value, kind in _values.items():
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            yield Secret(start, end, kind, is_value=True)


def _forms_in(text: str) -> Iterator[Secret]:
    for form in _FORMS:
        if any(map(text.__contains__, form.hints)):
            for match in re.finditer(form.pattern, text, re.ASCII):
                if form.kind == PRIVATE_KEY or not re.search(_PLACEHOLDER, match[1]):
                    yield Secret(*match.span(1), form.kind)
