"""The `git-polaris` executable."""

import gc
import sys

from gitledger import lazy

with lazy.imports():
    from gitledger.cli.boundary import run
    from gitledger.hooks.entry import run_hook

_OBJECTS_OF_A_SHORT_COMMAND = 200_000


def main() -> None:
    # Most commands are imports and little else. Collecting during them, and again at exit, costs a tenth of the time.
    # So only the first collection is put off. A process that gets that far may run for weeks, and needs them all.
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_OF_A_SHORT_COMMAND)
    gc.callbacks.append(lambda *_: gc.set_threshold(*usual))
    status = _run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def _run(arguments: list[str]) -> int:
    if arguments[:1] == ["hook"]:
        # A hook runs on every commit, and has no time to import click.

        return run_hook(arguments[1:])

    return run(arguments)


if __name__ == "__main__":
    main()
