"""What the check before a push finds in a repository's own history: `python -m tests.bench.leaks REPOSITORY...`.

Each commit of the first-parent line is judged as a branch whose base is its first parent, so a merge counts with all
the commits that it brought. In a history that leaked nothing, every finding is a false alarm. It only reads.
"""

import argparse
import statistics
import time

from gitledger.git.history import first_parents
from gitledger.git.objects import MissingObject
from gitledger.git.repository import Repository
from gitledger.leaks.scan import Scanner


def measure(path, most):
    repository = Repository(path)
    stopped, unreadable, seconds = 0, 0, []
    for commit, parent in first_parents(repository, "--first-parent", f"--max-count={most}", "HEAD").items():
        began = time.perf_counter()
        try:
            found = Scanner(repository, parent).in_commits(commit)
        except MissingObject:
            unreadable += 1
            continue
        seconds.append(time.perf_counter() - began)
        stopped += bool(found)
        for each in found:
            print(f"  {each.commit[:12]} {each}")
    median = f"{1000 * statistics.median(seconds):.0f} ms" if seconds else "none"
    head = repository.commit_of("HEAD")[:12]
    print(f"{path} at {head}: {stopped} of {len(seconds)} stopped, {unreadable} unreadable, median {median}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", metavar="REPOSITORY")
    parser.add_argument("--commits", type=int, default=117, help="how many of the newest (default: 117)")
    arguments = parser.parse_args()
    for path in arguments.repositories:
        measure(path, arguments.commits)


if __name__ == "__main__":
    main()
