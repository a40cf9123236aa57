"""Secrets that are made when a test runs, so that the repository holds none."""

import base64
import random
import string
import subprocess
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits


def letters(length, alphabet=ALPHANUMERIC):
    return "".join(random.SystemRandom().choices(alphabet, k=length))


def token():
    return "ghp_" + letters(36)


def password():
    return f"plum-{letters(8, string.ascii_lowercase)}-{letters(4, string.digits)}"


def private_key(kind="RSA"):
    body = "\n".join(textwrap.wrap(base64.b64encode(random.randbytes(400)).decode(), 64))
    return f"-----BEGIN {kind} PRIVATE KEY-----\n{body}\n-----END {kind} PRIVATE KEY-----\n"


def is_on_remote(world, secret):
    """In any object, reachable or not."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return secret.encode() in subprocess.run(command, cwd=world.remote, capture_output=True, check=True).stdout
