"""SSH signatures, made and checked by `ssh-keygen` as git's own are."""

import base64
import os
import sys
import tempfile
from pathlib import Path

from gitledger.errors import Failed, InputError
from gitledger.format.models import Proof
from gitledger.system import process
from gitledger.system.process import Finished

NAMESPACE = "git-polaris"
_PASSPHRASE_SECONDS = 300


def sign(statement: bytes, key: str) -> Proof:
    """`key` is a private key's path, or the path or text of a public key whose private half is in the SSH agent."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(os.path.expanduser(key))
        if key.startswith(("key::", "ssh-", "ecdsa-", "sk-")) and " " in key:
            path = Path(folder, "key.pub")
            path.write_text(key.removeprefix("key::") + "\n", encoding="utf-8")
        if not os.path.isfile(path):
            raise InputError("bad_key", f"there is no SSH key at {path}", "give its path with --key")
        message = Path(folder, "statement")
        message.write_bytes(statement)
        done = _keygen(
            ["-Y", "sign", "-n", NAMESPACE, "-f", str(path.absolute()), str(message)], terminal=_at_terminal()
        )
        if not done.ok:
            hint = "add the key to ssh-agent, or run this in a terminal to type its passphrase"
            raise InputError("bad_key", f"ssh-keygen cannot sign with {path}: {_last_words(done)}", hint)
        signature = message.with_suffix(".sig").read_text(encoding="ascii")
    return Proof("ssh", _public_key_in(signature), signature)


def is_genuine(statement: bytes, proof: Proof) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        signers, signature = Path(folder, "signers"), Path(folder, "signature")
        signers.write_bytes(f"approver {proof.by}\n".encode())
        signature.write_bytes(proof.value.encode("ascii", "replace"))
        options = ["-f", str(signers), "-I", "approver", "-n", NAMESPACE, "-s", str(signature)]
        done = _keygen(["-Y", "verify", *options], stdin=statement)
    # A verifier that was killed, is too old or cannot start has said nothing, and must not condemn a commit.
    if not done.ok and b"Could not verify signature" not in done.stdout + done.stderr:
        message = f"ssh-keygen could not check a signature: {_last_words(done)}"
        raise Failed("ssh_keygen_failed", message, "check that ssh-keygen runs, and is OpenSSH 8.2 or newer")
    return done.ok


def _public_key_in(signature: str) -> str:
    """An SSHSIG blob is a 6-byte magic, a 4-byte version, and then the signer's key, prefixed by its length."""
    blob = base64.b64decode("".join(signature.strip().splitlines()[1:-1]))
    key = blob[14 : 14 + int.from_bytes(blob[10:14])]
    kind = key[4 : 4 + int.from_bytes(key[:4])]
    return f"{kind.decode()} {base64.b64encode(key).decode()}"


def _last_words(done: Finished) -> str:
    return (done.stderr.decode("utf-8", "replace").strip().splitlines() or ["no answer"])[-1]


def _at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _keygen(arguments: list[str], stdin: bytes = b"", terminal: bool = False) -> Finished:
    # Its standard input is a pipe, so it would otherwise prefer a desktop dialog to the terminal.
    dialog = os.environ.get("SSH_ASKPASS_REQUIRE", "never") if terminal else "never"
    env = {**os.environ, "SSH_ASKPASS_REQUIRE": dialog}
    try:
        return process.run(
            ["ssh-keygen", *arguments], env=env, stdin=stdin, terminal=terminal, timeout=_PASSPHRASE_SECONDS
        )
    except FileNotFoundError:
        message = "this ledger uses SSH signatures, and ssh-keygen is not on PATH"
        raise Failed("ssh_keygen_missing", message, "install OpenSSH's client") from None
