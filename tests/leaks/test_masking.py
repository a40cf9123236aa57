"""What counts as a secret in a text, and in a file of settings."""

import json
import random
import string
import textwrap

import pytest

from gitledger import masking
from gitledger.leaks import values
from gitledger.masking import mask
from gitledger.sandbox.log import Log
from gitledger.text import printable, shorten
from tests.leaks.made import letters, password, private_key, token

TOKENS = {
    "github": token,
    "fine-grained": lambda: f"github_pat_{letters(22)}_{letters(59)}",
    "gitlab": lambda: "glpat-" + letters(20),
    "anthropic": lambda: f"sk-ant-api03-{letters(93)}AA",
    "claude login": lambda: f"sk-ant-oat01-{letters(95)}",
    "openai": lambda: f"sk-proj-{letters(74)}_{letters(74)}",
    "older openai": lambda: "sk-7Q" + letters(46),
    "aws": lambda: "AKIA" + letters(16, string.ascii_uppercase),
    "google": lambda: "AIza" + letters(35),
    "slack": lambda: f"xoxb-{letters(12, string.digits)}-{letters(24)}",
    "stripe": lambda: "sk_live_" + letters(24),
    "npm": lambda: "npm_" + letters(36),
    "pypi": lambda: "pypi-AgEIcHlwaS5vcmc" + letters(70),
    "jwt": lambda: f"eyJ{letters(33)}.eyJ{letters(70)}.{letters(43)}",
}


@pytest.mark.parametrize("make", TOKENS.values(), ids=TOKENS)
@pytest.mark.parametrize("around", ["{}", "KEY={}\r\n", '"{}",', "\x1b[31m{}\x1b[0m", "a\\n{}", "t%3D{}&b", "é {}."])
def test_a_token_is_masked_and_what_surrounds_it_stays(make, around):
    assert mask(around.format(make())) == around.format("***")


@pytest.mark.parametrize(
    "shape",
    [
        str,
        json.dumps,
        printable,
        lambda key: key.replace("\n", "\r\n"),
        lambda key: textwrap.indent(key, "2026-01-01T10:00:00Z test | "),
        lambda key: key.replace("-----\n", "-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n", 1),
        lambda key: "\n".join(key.splitlines()[:4]),
        lambda key: "\n".join(key.splitlines()[4:]),
    ],
    ids=["plain", "json", "escaped", "crlf", "logged", "encrypted", "head", "tail"],
)
def test_no_line_of_a_private_key_is_left(shape):
    key = private_key()
    masked = mask(f"before\n{shape(key)}\nafter")
    assert not any(line in masked for line in key.splitlines()[1:-1])
    assert masked.startswith("before\n") and masked.endswith("\nafter")


@pytest.mark.parametrize(
    "text",
    [
        'pem.replace("-----BEGIN PRIVATE KEY-----", "").replace("-----END PRIVATE KEY-----", "")',
        "GH_TOKEN=ghp_" + "x" * 36,
        "AKIAIOSFODNN7EXAMPLE",
        "feature/task-proj-a-long-name-for-a-branch-that-goes-on-and-on-and-on",
        "postgres://user:password@localhost:5432/db and ssh://git@example.com/a.git",
        "npm_config_registry, hf_hub_download",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    assert mask(text) == text


def test_a_secret_is_never_cut_in_half():
    secret, chance = password(), random.Random(1)
    masking.remember({secret: "a value"})
    for each in (secret, token()):
        for _ in range(50):
            text = "a " * chance.randrange(30) + each + " b" * 40
            assert each[:8] not in shorten(text, chance.randrange(10, 80))


def test_the_end_of_a_log_does_not_begin_inside_a_secret(tmp_path):
    log = Log(tmp_path / "log", 1)
    log.add("check", f"{token()} failed")
    assert log.end(30) == b" failed\n"


def test_values_that_overlap_are_masked_whole():
    first, shared, last = password(), password(), password()
    masking.remember({first + shared: "a value", shared + last: "a value"})
    assert mask(f"<{first}{shared}{last}>") == "<***>"


def test_no_text_makes_the_matching_run_away():
    """A pattern that took quadratic time would need hours, and meet the suite's time limit."""
    pieces = ["sk-", "-eyJ", "://a:", "hvs.", "BEGIN RSA PRIVATE KEY-----", "A" * 39 + "\n", "a=", "a"]
    for piece in pieces:
        text = piece * (100_000 // len(piece))
        assert mask(text) == text
        assert list(values.in_file(".env", text)) == []


@pytest.mark.parametrize(
    "content",
    [
        "DB_PASSWORD={}",
        "export DB_PASSWORD='{}' # ours",
        "A=1\r\nANYTHING = {} # ours\r\n",
        '{{"port": 5432, "db": {{"dbPassword": "{}"}}}}',
        "db:\n  password: {}\n",
        "DATABASE_URL=postgres://app:{}@localhost:5432/app",
        "//registry.example.com/:_authToken={}",
        "{}\n",
        'AUTH_HEADER="Bearer {}"',
    ],
)
def test_the_secret_in_a_file_of_settings_is_found(content):
    secret = password()
    assert set(values.in_file(".env", content.format(secret))) == {secret}


def test_ordinary_values_are_no_secrets():
    content = """
        DEBUG=true
        DB_HOST=localhost
        PORT=5432
        NODE_ENV=development
        AWS_REGION=ap-southeast-2
        ANTHROPIC_MODEL=claude-sonnet-4-5
        API=https://api2.example.com/v1
        BACKEND=db1.internal.example.com
        GOOGLE_APPLICATION_CREDENTIALS=/etc/app2/key.json
        POSTGRES_PASSWORD=postgres
        SECRET_KEY=${OTHER}
        TOKEN_TTL=86400000
        USE_AUTH=false
        AUTH_HEADER=Authorization
        S3_UPLOADS_ARE_ON=
        GREETING="Hello, 2 worlds"
    """
    assert list(values.in_file(".env", content)) == []
