"""Starting a process that can reach only the paths it is given: by Landlock on Linux, and by Seatbelt on macOS."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from gitledger import lazy
from gitledger.sandbox.rules import Rules

if sys.platform == "linux":
    with lazy.imports():
        from gitledger.sandbox import landlock

MEANS = "landlock" if sys.platform == "linux" else "seatbelt"
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_SEATBELT_BASICS = """\
(version 1)
(deny default)
(allow process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty system-socket)
(allow signal process-info* (target same-sandbox))
(allow file-read-data (literal "/"))
(allow file-read* file-write* file-ioctl (regex #"^/dev/fd/[0-9]+$"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger" "com.apple.system.notification_center" "com.apple.bsd.dirhelper")
  (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent" "com.apple.networkd" "com.apple.FSEvents"))
"""


def why_missing() -> str | None:
    """Why this machine cannot confine a process."""
    if sys.platform == "linux":
        return landlock.why_missing()
    if sys.platform == "darwin" and os.path.exists(_SANDBOX_EXEC):
        return None
    return "this system has no sandbox that git polaris can use"


def can_have_own_mounts() -> bool:
    return sys.platform == "linux" and landlock.can_have_own_mounts()


def start(rules: Rules | None, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """As `subprocess.Popen`. Without rules the process is not confined."""
    if rules is None:
        return subprocess.Popen(words, **options)
    if sys.platform == "linux":
        return landlock.start(rules, words, **options)
    return subprocess.Popen([_SANDBOX_EXEC, "-p", seatbelt_profile(rules), "--", *words], **options)


def clear_up(child: "subprocess.Popen[bytes]") -> None:
    """End what our own git has left running. It could otherwise change the checkout in a later run."""
    if sys.platform == "linux":
        landlock.end_group(child)
    elif sys.platform == "darwin":
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)


def seatbelt_profile(rules: Rules) -> str:
    lines = [f"(allow file-read* file-map-executable process-exec {_under(path)})" for path in rules.read]
    lines += [f"(allow file-read-data (require-all (vnode-type DIRECTORY) {_under(path)}))" for path in rules.listed]
    for path in rules.write:
        lines.append(f"(allow file* process-exec network-bind network-outbound {_under(path)})")
    return _SEATBELT_BASICS + "\n".join(lines)


def _under(path: str) -> str:
    return f"(subpath {json.dumps(os.path.realpath(path), ensure_ascii=False)})"
