"""The one place where a command's end, whatever it is, becomes a report and an exit code."""

import contextlib
import json
import math
import os
import signal
import sys
import time
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import PurePath

import click

from gitledger import lazy
from gitledger.cli.frame import EarlyExit, Invocation, Output
from gitledger.cli.main import root
from gitledger.display import error_lines
from gitledger.errors import InputError
from gitledger.system import mailbox, terminal
from gitledger.text import redact
from gitledger.tickets import journal
from gitledger.tickets.journal import Report, Terminated, report

with lazy.imports():
    import traceback

    from gitledger.cli import in_a_run


_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
_ECHO_SECONDS = 1


def run(arguments: Sequence[str]) -> int:
    terminal.use_utf8()
    invocation = new_invocation()
    with journal.recording() as tickets:
        try:
            try:
                _handle_interrupts(_Interrupter())
                output = _invoke(arguments, invocation)
                output = output if invocation.json else output._replace(text=list(output.text))
            finally:
                # A second Ctrl-C must not cut the report short.
                _handle_interrupts(signal.SIG_IGN)
            verdict = report(tickets, output.error, foreseen=True)
            document = _document(output, verdict) if invocation.json else None
        except BaseException as exception:
            _handle_interrupts(signal.SIG_IGN)
            if os.environ.get("POLARIS_DEBUG"):
                sys.stderr.write(redact(traceback.format_exc()))
            output, verdict = Output({}), report(tickets, exception)
            document = _document(output, verdict) if invocation.json else None
    _print(output, verdict, document)
    return verdict.exit_code


def new_invocation() -> Invocation:
    folder = mailbox.find()
    return Invocation(through_runner=partial(in_a_run.carry_out, folder) if folder else None)


def _invoke(arguments: Sequence[str], invocation: Invocation) -> Output:
    try:
        with root.make_context("git polaris", list(arguments), obj=invocation) as context:
            output: Output = root.invoke(context)
            return output
    except EarlyExit as shown:
        invocation.json |= _asks_for_json(arguments)
        return shown.output
    except (KeyboardInterrupt, Terminated):
        invocation.json |= _asks_for_json(arguments)
        raise
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        # Parsing may have stopped before it reached the flag.
        invocation.json |= _asks_for_json(arguments)
        at = getattr(error, "ctx", None)
        hint = f"{at.command_path if at else 'git polaris'} -h"
        raise InputError("usage", redact(error.format_message()), hint) from None


def _asks_for_json(arguments: Sequence[str]) -> bool:
    return "--json" in takewhile(lambda word: word != "--", arguments)


class _Interrupter:
    """One Ctrl-C arrives twice: from the terminal, and from the `git` that started us, which passes it on."""

    def __init__(self) -> None:
        self._last = -math.inf

    def __call__(self, number: int, _frame: object) -> None:
        if time.monotonic() - self._last < _ECHO_SECONDS:
            return
        self._last = time.monotonic()
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated


def _handle_interrupts(handler: "signal._HANDLER") -> None:
    for number in _INTERRUPTS:
        # Under nohup, a hang-up is meant to be ignored.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def _document(output: Output, verdict: Report) -> str:
    return json.dumps({**verdict.as_json(), **output.payload}, default=jsonable, check_circular=False)


def _print(output: Output, verdict: Report, document: str | None) -> None:
    try:
        if document:
            print(document, flush=True)
            return
        terminal.show(output.text)
        if verdict.error:
            unsettled = [
                f"  ticket {each['id']}  {each['state']}" for each in verdict.tickets if verdict.exit_code == 3
            ]
            first, *rest = error_lines(verdict.error)
            terminal.show([first, *unsettled, *rest], sys.stderr)
    except OSError:
        # The reader has gone, or the disk is full. The exit code must still be the true one.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def jsonable(value: object) -> object:
    return str(value) if isinstance(value, PurePath) else vars(value)
