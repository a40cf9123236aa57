"""Giving a process on Linux mounts of its own, for what Landlock cannot tell apart.

It gets its own terminals and shared memory, and all that it may not write is read-only, which stops `chmod` and `touch`
too. Any user but root needs a user namespace for that, which Docker and Ubuntu 24.04 withhold by default.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence

assert sys.platform == "linux"

TERMINALS, SHARED_MEMORY = "/dev/pts", "/dev/shm"

_libc = ctypes.CDLL(None, use_errno=True)
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_HERE, _RECURSIVE, _CLONE, _FROM_A_DESCRIPTOR = -100, 0x8000, 1, 4
_READ_ONLY, _NO_SETUID, _FOLLOWING = 1, 2, 1 << 19


def enter(read: Sequence[str], write: Sequence[str]) -> list[str]:
    """For a process with one thread. Returns the folders that are new, and its own."""
    folder = os.getcwd()
    _unshare()
    # Nothing that is mounted here may show outside.
    _change_all(0, _FOLLOWING)
    writable = _outermost(write)
    if writable != ["/"]:
        copies = {path: _copy_of(path) for path in writable}
        _change_all(_READ_ONLY, 0)
        for path, copy in copies.items():
            _call(_MOVE_MOUNT, copy, b"", _HERE, os.fsencode(path), _FROM_A_DESCRIPTOR)
    os.chdir(folder)
    own = []
    for path, kind, options in ((TERMINALS, b"devpts", b"newinstance,ptmxmode=666"), (SHARED_MEMORY, b"tmpfs", b"")):
        # A new one would cover what is granted there.
        if os.path.isdir(path) and not any(_is_under(each, path) for each in (*read, *write, *writable)):
            checked(_libc.mount(kind, path.encode(), kind, ctypes.c_ulong(_NO_SETUID), options))
            own.append(path)
    return own


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    if user == 0:
        # In a user namespace, root could not change its user, or read another's files.
        checked(_libc.unshare(_NEW_MOUNTS))
        return
    checked(_libc.unshare(_NEW_USERS | _NEW_MOUNTS))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())


def _outermost(paths: Sequence[str]) -> list[str]:
    """A file cannot be renamed from one mount to another, so there are few. Devices and sockets need none."""
    found: list[str] = []
    for path in sorted(os.path.realpath(each) for each in paths if os.path.isdir(each) or os.path.isfile(each)):
        if not any(_is_under(path, each) for each in found):
            found.append(path)
    return found


def _is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _copy_of(path: str) -> int:
    return _call(_OPEN_TREE, _HERE, os.fsencode(path), _CLONE | _RECURSIVE | os.O_CLOEXEC)


def _change_all(flags: int, propagation: int) -> None:
    attributes = struct.pack("QQQQ", flags, 0, propagation, 0)
    _call(_MOUNT_SETATTR, _HERE, b"/", _RECURSIVE, attributes, ctypes.c_size_t(len(attributes)))


def _call(number: int, *arguments: object) -> int:
    return checked(_libc.syscall(number, *arguments))


def checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"it cannot be confined: {os.strerror(number)}")
    return result
