"""The real command, in a process that meets a fault at a chosen step: `saboteur.py FAULT STEP ARGUMENTS...`.

A step is anything that the process does to the disk, or a program that it starts. Python's audit events show them.
"""

import errno
import os
import signal
import sys

NOT_REACHED = "the command ended before that step"


def program(fault, step=0):
    return [sys.executable, __file__, fault, str(step)]


def is_step(event, arguments):
    if event == "subprocess.Popen":
        return not {"rev-parse", "config", "for-each-ref", "merge-base"} & set(arguments[1])
    return event in ("os.rename", "os.link", "os.remove") and os.path.lexists(arguments[0])


def is_push_or_check(event, arguments):
    return event == "subprocess.Popen" and ("push" in arguments[1] or "check-ports" in str(arguments[1][0]))


def is_write(event, arguments):
    return event == "open" and str(arguments[0]).endswith(".tmp") and arguments[1] is not None


def main():
    fault, step = sys.argv.pop(1), int(sys.argv.pop(1))
    steps, follows = 0, False

    def watch(event, arguments):
        nonlocal steps, follows
        if fault == "kill-landing" and is_step(event, arguments):
            # Just before and just after each thing that others can see.
            is_near, follows = follows, is_push_or_check(event, arguments)
            if (is_near or follows) and (steps := steps + 1) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        if fault == "kill" and is_step(event, arguments) and (steps := steps + 1) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "disk-fills" and is_write(event, arguments) and (steps := steps + 1) >= step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if fault == "no-room":
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (step, step))
    sys.dont_write_bytecode = True
    sys.addaudithook(watch)
    from gitledger.__main__ import main as command

    try:
        command()
    finally:
        if steps < step:
            print(NOT_REACHED, file=sys.stderr)


if __name__ == "__main__":
    main()
