"""Confining a process on Linux. Landlock needs no root and no namespace, so it works in an ordinary container.

A process is forked, takes mounts of its own where it can, and confines itself. That costs more than most git commands
do. So for git's plumbing a thread confines itself, starts the process and ends. A filter then stands in for the mounts.
"""

import contextlib
import ctypes
import errno
import os
import signal
import stat
import struct
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from gitledger.sandbox import mounts
from gitledger.sandbox.rules import Rules

assert sys.platform == "linux"

_libc = ctypes.CDLL(None, use_errno=True)
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH = 1
_GET_DUMPABLE, _SET_DUMPABLE, _SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 3, 4, 22, 36, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_MOVE, TRUNCATE, _DEVICE_CONTROL, CONNECT = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_ON_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | TRUNCATE | _DEVICE_CONTROL | CONNECT
_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11

_HARMLESS_CAPABILITIES = sum(1 << number for number in (0, 1, 3, 4, 6, 7, 10))
"""Root may still own, read and write files within the grants, change its user, and listen on a low port."""
_CAPABILITIES_V3 = 0x20080522

_PROCESSORS = {"x86_64": (0xC000003E, 41, 76, 109, 112), "aarch64": (0xC00000B7, 198, 45, 154, 157)}
"""For seccomp: the architecture's mark, and its numbers for `socket`, `truncate`, `setpgid` and `setsid`."""
_ON_ATTRIBUTES = {
    "x86_64": (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280, 452, 463, 466),
    "aarch64": (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88, 452, 463, 466),
}
"""The calls that change a file's mode, owner, times or extended attributes."""
_IO_URING_SETUP, _FIRST_X32_CALL, _AF_UNIX = 425, 0x40000000, 1
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _SKIP, _DENY = 0x7FFF0000, 0x00050000, 0x00050000 | errno.EACCES

_starting = threading.Lock()
_leaders: dict["subprocess.Popen[bytes]", "subprocess.Popen[bytes]"] = {}


@cache
def rights() -> int:
    """Those of the rights that we know which this kernel can withhold."""
    return sum(1 << number for number in range(17) if _accepts(1 << number, 0))


@cache
def scopes() -> int:
    return _ABSTRACT_SOCKETS_AND_SIGNALS if _accepts(0, _ABSTRACT_SOCKETS_AND_SIGNALS) else 0


def why_missing() -> str | None:
    if not rights() & _MOVE:
        return "this kernel has no Landlock of Linux 5.19 or later, or a container forbids it"
    if not rights() & CONNECT and os.uname().machine not in _PROCESSORS:
        return f"this kernel cannot keep a command on {os.uname().machine} from your sockets"
    return None


@cache
def can_have_own_mounts() -> bool:
    def enter_and_end() -> None:
        mounts.enter([], [])
        os._exit(0)

    with _starting, contextlib.suppress(subprocess.SubprocessError):
        return subprocess.Popen([os.devnull], cwd="/", preexec_fn=enter_and_end).wait() == 0
    return False


def start(rules: Rules, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """As `subprocess.Popen`. A path that does not exist grants nothing."""
    if rules.use != "plumbing" or os.uname().machine not in _PROCESSORS:
        return _start_forked(rules, words, **options)
    # The filter cannot let git make a process group and forbid that to its children. So git joins one.
    leader = subprocess.Popen(["/bin/sh", "-c", ""], env={}, process_group=0)
    try:
        child = _start_from_a_thread(
            rules, words, **options | {"start_new_session": False, "process_group": leader.pid}
        )
    except BaseException:
        leader.wait()
        raise
    _leaders[child] = leader
    return child


def end_group(child: "subprocess.Popen[bytes]") -> None:
    """End all that plumbing has started. Until its leader is collected, the group's id is nobody else's."""
    if leader := _leaders.pop(child, None):
        with contextlib.suppress(OSError):
            os.killpg(leader.pid, signal.SIGKILL)
        leader.wait()


def _start_forked(rules: Rules, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    def confine_this_process() -> None:
        try:
            if rules.use != "command":
                _fork_under_a_reaper()
            own = mounts.enter(rules.read, rules.write) if rules.has_own_mounts else []
            _Ruleset(rules._replace(write=(*rules.write, *own))).confine_this_thread()
        except OSError as error:
            # `Popen` would not say why.
            os.write(2, os.fsencode(f"cannot start {words[0]}: {error}\n"))
            os._exit(126)

    with _starting:
        return subprocess.Popen(words, preexec_fn=confine_this_process, **options)


def _fork_under_a_reaper() -> None:
    """Only the child returns. The parent ends as the child does, once it has killed all that the child left."""
    mounts.checked(_libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    if (child := os.fork()) == 0:
        return
    status = 126
    try:
        os.closerange(0, os.sysconf("SC_OPEN_MAX"))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        while True:
            with contextlib.suppress(FileNotFoundError), open("/proc/thread-self/children", "rb") as orphans:
                for orphan in orphans.read().split():
                    os.kill(int(orphan), signal.SIGKILL)
            os.wait()  # It raises when none is left.
    finally:
        os._exit(status if status >= 0 else 128 - status)


def _start_from_a_thread(rules: Rules, words: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    outcome: list[subprocess.Popen[bytes] | Exception] = []

    def confine_and_start() -> None:
        try:
            _reused_ruleset(rules).confine_this_thread(options["process_group"])
            outcome.append(subprocess.Popen(words, **options))
        except Exception as error:
            outcome.append(error)

    with _starting:
        # While the thread lives, the process counts as its equal, and could read our memory through it.
        was_dumpable = _libc.prctl(_GET_DUMPABLE, 0, 0, 0, 0)
        _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)
        thread = threading.Thread(target=confine_and_start)
        thread.start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.0002)
        _libc.prctl(_SET_DUMPABLE, was_dumpable, 0, 0, 0)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


class _Ruleset:
    def __init__(self, rules: Rules) -> None:
        self._descriptor = mounts.checked(_create_ruleset(rights(), scopes()))
        weakref.finalize(self, os.close, self._descriptor)
        self._waiting = [(path, _READ_FOLDER) for path in rules.listed]
        self._waiting += [(path, _READ) for path in rules.read]
        self._waiting += [(path, rights() & ~_MAKE_DEVICES) for path in rules.write]

    def confine_this_thread(self, group: int | None = None) -> None:
        self._waiting = [each for each in self._waiting if not self._allow(*each)]
        mounts.checked(_libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        _drop_capabilities()
        if group or not rights() & CONNECT:
            _filter_system_calls(group)
        mounts.checked(_libc.syscall(_RESTRICT_SELF, self._descriptor, 0))

    def _allow(self, path: str, allowed: int) -> bool:
        """Returns whether the path exists yet."""
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            return False
        try:
            if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                allowed &= _ON_A_FILE
            rule = struct.pack("=Qi", allowed, descriptor)
            mounts.checked(_libc.syscall(_ADD_RULE, self._descriptor, _PATH_BENEATH, rule, 0))
        finally:
            os.close(descriptor)
        return True


_reused_ruleset = lru_cache(maxsize=16)(_Ruleset)
"""A task starts git some eighty times."""


def _drop_capabilities() -> None:
    """With them, root could read any process's environment, whatever Landlock says."""
    header, sets = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0)), (ctypes.c_uint32 * 6)()
    mounts.checked(_libc.capget(header, sets))
    kept = [each & _HARMLESS_CAPABILITIES for each in sets[:3]]
    mounts.checked(_libc.capset(header, (ctypes.c_uint32 * 6)(*kept)))


def _filter_system_calls(group: int | None) -> None:
    """An older Landlock lets a process connect to any Unix socket, so there it may make none.

    With a process `group`, the calls that would leave it or change a file's attributes succeed, and do nothing.
    """
    architecture, socket, truncate, setpgid, setsid = _PROCESSORS[os.uname().machine]
    denied = [_IO_URING_SETUP] if rights() & TRUNCATE else [_IO_URING_SETUP, truncate]
    # Each step is an operation, the steps to skip if it holds and if it does not, and its operand.
    deny, skip, allow = ((_RETURN, 0, 0, outcome) for outcome in (_DENY, _SKIP, _ALLOW))
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), deny]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), deny]
    for number in denied:
        steps += [(_IF_EQUAL, 0, 1, number), deny]
    if group:
        for number in (setsid, *_ON_ATTRIBUTES[os.uname().machine]):
            steps += [(_IF_EQUAL, 0, 1, number), skip]
        steps += [(_IF_EQUAL, 0, 4, setpgid), (_LOAD, 0, 0, 24), (_IF_EQUAL, 1, 0, group), skip, allow]
    if not rights() & CONNECT:
        steps += [(_IF_EQUAL, 1, 0, socket), allow]
        steps += [(_LOAD, 0, 0, 16), (_IF_EQUAL, 0, 1, _AF_UNIX), deny]
    steps.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    mounts.checked(_libc.prctl(_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0))


def _create_ruleset(file_rights: int, scoped: int) -> int:
    attributes = struct.pack("QQQ", file_rights, 0, scoped)
    return int(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))


def _accepts(file_rights: int, scoped: int) -> bool:
    ruleset = _create_ruleset(file_rights, scoped)
    if ruleset >= 0:
        os.close(ruleset)
    return ruleset >= 0
