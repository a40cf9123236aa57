"""The `git-polaris` executable."""

import gc
import sys

from gitledger import lazy

with lazy.imports():
    from gitledger.cli.boundary import run
    from gitledger.hooks.entry import run_hook


def main() -> None:
    # Most commands are imports and little else. Collecting during them, and again at exit, costs a tenth of the time.
    gc.set_threshold(200_000)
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
