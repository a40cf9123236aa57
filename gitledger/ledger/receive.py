"""The pre-receive hook's judgement: the one place where a bad push is prevented, not just detected."""

from gitledger.errors import Refused
from gitledger.git import history
from gitledger.git.objects import ObjectStore, read_commit
from gitledger.git.repository import Repository
from gitledger.ledger.location import DEFAULT_REF, full_ref
from gitledger.ledger.replay import replay
from gitledger.ledger.snapshot import Revision
from gitledger.ledger.tree import Damaged


def check_received(repository: Repository, lines: str) -> None:
    """`lines` is the hook's standard input: `OLD NEW REF` for each pushed ref."""
    ledger = full_ref(repository.config("polaris.ref") or DEFAULT_REF)
    for old, new, ref in (line.split(" ", 2) for line in lines.splitlines() if line):
        if ref == ledger:
            _check(repository, old if old.strip("0") else None, new if new.strip("0") else None)


def _check(repository: Repository, old: str | None, new: str | None) -> None:
    if new is None:
        raise Refused("ledger_deleted", "the ledger may not be deleted", "push without --mirror, --prune or --delete")
    if repository.commit_of(new) != new:
        raise Refused("ledger_damaged", f"{new} is not a commit", "change the ledger only with git polaris")
    if old and not history.is_ancestor(repository, old, new):
        raise Refused("ledger_rewound", "the ledger may not be rewound or replaced", "push without --mirror or --force")
    objects = ObjectStore(repository)
    if old and _sidelines(objects, repository, old, new):
        raise Refused("ledger_rewound", "the ledger must go on from its tip", "change the ledger only with git polaris")
    try:
        problems = replay(objects, new, Revision.at(objects, old) if old else None).problems
    except (Damaged, ValueError):
        # The old tip dates from before this hook, and is invalid. A repair of it must still get through.
        problems = replay(objects, new).problems
    if problems:
        commit, code, message = problems[0]
        raise Refused(code, f"commit {commit} is invalid: {message}", "change the ledger only with git polaris")


def _sidelines(objects: ObjectStore, repository: Repository, old: str, new: str) -> bool:
    """A repair that goes on from an earlier commit, with a valid tip as its second parent, is a rewind in disguise."""
    line = history.commits(repository, "--first-parent", new, f"^{old}")
    joins = read_commit(objects, line[-1]).parents[:1] if line else ()
    return joins not in ((), (old,)) and not replay(objects, old).problems
