"""`git-polaris hook NAME ARGUMENTS…`, which the shims run. Whatever goes wrong, the hook refuses."""

import os
import sys
from collections.abc import Sequence

from gitledger import lazy
from gitledger.display import error_lines
from gitledger.errors import InputError, PolarisError, Refused
from gitledger.system import terminal
from gitledger.text import redact

with lazy.imports():
    import traceback

    from gitledger.git.repository import Repository
    from gitledger.hooks.commit import check_commit
    from gitledger.hooks.edit import check_edit
    from gitledger.hooks.push import Push, check_push
    from gitledger.ledger.audit import check_received


_WAYS_AROUND = {
    "commit-msg": "git commit --no-verify skips this check",
    "pre-push": "git push --no-verify skips this check",
    "pre-edit": "git polaris hooks uninstall --agent claude (or codex) removes this check",
}
_BLOCKS_AN_EDIT = 2


def run_hook(arguments: Sequence[str]) -> int:
    terminal.use_utf8()
    name = arguments[0] if arguments else ""
    try:
        errors = _run(name, arguments[1:])
    except PolarisError as error:
        errors = [error]
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("POLARIS_DEBUG"):
            sys.stderr.write(redact(traceback.format_exc()))
        message = redact(f"the {name} hook could not finish: {type(error).__name__}: {error}")
        errors = [Refused("hook_failed", message, "git polaris doctor")]
    for each in errors:
        terminal.show(_lines(name, each), sys.stderr)
    if not errors:
        return 0
    return _BLOCKS_AN_EDIT if name == "pre-edit" else errors[0].exit_code


def _run(name: str, arguments: Sequence[str]) -> Sequence[PolarisError]:
    if name == "commit-msg" and len(arguments) == 1:
        check_commit(Repository(), arguments[0])
    elif name == "pre-push" and (len(arguments) == 2 or "PRE_COMMIT_REMOTE_BRANCH" in os.environ):
        repository = Repository()
        push = Push.from_git(*arguments[:2], lines=_input()) if arguments else Push.from_pre_commit(repository)
        return check_push(repository, push)
    elif name == "pre-receive":
        check_received(Repository(), _input())
    elif name == "pre-edit":
        check_edit(_input())
    else:
        usage = "commit-msg FILE, pre-push REMOTE URL, pre-receive or pre-edit"
        raise InputError("usage", f"git polaris hook is run by the shims, as {usage}", "git polaris hooks -h")
    return []


def _input() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")


def _lines(name: str, error: PolarisError) -> list[str]:
    """A hook has no `--json` to point at, so it lists every row."""
    first, *rest = error_lines(PolarisError.unpack({**error.pack(), "rows": []}))
    could_not_judge = error.gate is None and (not isinstance(error, Refused) or error.code == "hook_failed")
    way_around = [f"  or: {_WAYS_AROUND[name]}"] if could_not_judge and name in _WAYS_AROUND else []
    return [first, *terminal.indented(terminal.table(error.rows)), *rest, *way_around]
