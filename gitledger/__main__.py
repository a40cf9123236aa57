"""The `git-polaris` executable."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"]:
        # A hook runs on every commit, and has no time to import click.
        from gitledger.hooks.entry import run_hook

        sys.exit(run_hook(arguments[1:]))
    from gitledger.cli.boundary import run

    sys.exit(run(arguments))


if __name__ == "__main__":
    main()
