"""Reading a git command line, and quoting it without its secrets."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gitledger.text import redact, shorten

_MERGING = "-m -F -s -X --message --file --strategy --strategy-option"
_FETCHING = "-j -o --jobs --depth --deepen --upload-pack --refmap --server-option --filter --shallow-since"
_FILTERING = "--sort --format --points-at"
# The options that take the next word as their value.
_VALUED = {
    "": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
    "branch": f"-u --set-upstream-to {_FILTERING}",
    "checkout": "-b -B --orphan",
    "cherry-pick": "-m -X --mainline --strategy",
    "clean": "-e --exclude",
    "commit": "-m -F -C -c -t --message --file --author --date --trailer --fixup --squash",
    "config": "-f -t --file --blob --type --default --comment --value",
    "fetch": _FETCHING,
    "merge": _MERGING,
    "notes": "-m -F -C -c --message --file --ref",
    "pull": f"{_FETCHING} -s -X",
    "push": "-o --push-option --repo --receive-pack --exec --recurse-submodules",
    "rebase": "-s -X -x --onto --exec --strategy --strategy-option",
    "stash": "-m --message",
    "switch": "-c -C --create --force-create --orphan",
    "symbolic-ref": "-m",
    "tag": f"-m -F -u --message --file --local-user {_FILTERING}",
    "update-ref": "-m",
    "worktree": "-b -B --reason",
}
NEW_BRANCH = ("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan")
_ADDRESS = re.compile(r"://|^[^/\s]+@[^/\s]+:")


class GitArgument(NamedTuple):
    """An option with its value, or, when `option` is empty, an operand."""

    option: str
    value: str | None


def read_words(verb: str, arguments: Sequence[str]) -> Iterator[GitArgument]:
    valued = _VALUED.get(verb, "").split()
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            yield GitArgument(argument, None)
            yield from (GitArgument("", operand) for operand in rest)
        elif argument.startswith("--"):
            option, has_value, value = argument.partition("=")
            yield GitArgument(option, value if has_value else next(rest, "") if option in valued else None)
        elif argument.startswith("-") and argument != "-":
            for position, letter in enumerate(argument[1:], 2):
                if f"-{letter}" in valued:
                    yield GitArgument(f"-{letter}", argument[position:] or next(rest, ""))
                    break
                yield GitArgument(f"-{letter}", None)
        else:
            yield GitArgument("", argument)


def split_at_verb(argv: Sequence[str]) -> tuple[list[GitArgument], list[str]]:
    """Git's own options, and the arguments that follow the verb."""
    if re.search(r"git-[\w-]+(\.exe)?$", argv[0]):
        return [], list(argv[1:])
    end = 1
    while end < len(argv) and argv[end].startswith("-"):
        end += 2 if argv[end] in _VALUED[""].split() else 1
    return list(read_words("", argv[1:end])), list(argv[end + 1 :])


def quote(general: Sequence[GitArgument], verb: str, words: Sequence[GitArgument]) -> str:
    """The command without config values, messages and addresses."""
    shown = ["git", *(part for word in general if word.option == "-C" for part in ("-C", word.value or "")), verb]
    hidden = False
    for option, value in words:
        if not option:
            shown.append("..." if hidden or _ADDRESS.search(value or "") else value or "")
            # What follows a config key, or the subcommand of these others, is written to the config.
            hidden = hidden or verb in ("remote", "submodule") or (verb == "config" and "." in (value or ""))
        elif value is None:
            # A config value can look like an option.
            shown.append("..." if hidden else option)
        else:
            names_branch = option in NEW_BRANCH and verb in ("checkout", "switch", "worktree")
            shown += [option, value if names_branch else "..."]
    return shorten(redact(shlex.join(shown)), 200)
