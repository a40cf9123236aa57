"""How `impact --diff` judges a repository's own history: `python -m tests.bench.diffs REPOSITORY...`.

It works in a bare clone that borrows the repository's objects, so the repository is only read.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from gitledger.format.models import RISKS
from gitledger.format.policy import Policy
from gitledger.git.commit_files import CommitFiles
from gitledger.git.history import first_parents
from gitledger.git.objects import MissingObject
from gitledger.git.repository import Repository
from gitledger.impact.diff import analyse_diff
from tests.bench import call_counts
from tests.support.world import git

POLICY = Policy()
DANGEROUS = ("HIGH", "CRITICAL")


def cpu_seconds():
    return sum(os.times()[:4])


def judge_history(repository, last, every, verbose):
    """Each of the last commits on the first-parent line is one merged change."""
    changes = list(first_parents(repository, "--first-parent", f"--max-count={last}", "HEAD").items())[::every]
    risks, costs = Counter(), []
    for head, base in reversed(changes):
        began = cpu_seconds()
        try:
            impact = analyse_diff(repository, base, head, POLICY)
        except MissingObject as missing:
            print(f"  {head[:8]} counts as HIGH: {missing}", file=sys.stderr)
            risks["HIGH"] += 1
            continue
        costs.append(cpu_seconds() - began)
        risks[impact.risk] += 1
        if verbose and impact.risk in DANGEROUS:
            causes = ", ".join(f"{change} {change.how} {change.direct}" for change in impact.changes[:2])
            print(f"  {head[:8]} {impact.risk} {impact.direct}/{impact.symbols} {causes}", file=sys.stderr)
    return risks, costs


def with_file(repository, path, content):
    """A commit on top of HEAD in which one file has this content."""
    index = {**os.environ, "GIT_INDEX_FILE": str(repository.git_dir / "bench-index")}

    def run(*arguments, stdin=None):
        command = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", *arguments]
        done = subprocess.run(command, cwd=repository.cwd, env=index, input=stdin, capture_output=True, check=True)
        return done.stdout.decode().strip()

    run("read-tree", "HEAD")
    run("update-index", "--cacheinfo", "100644", run("hash-object", "-w", "--stdin", stdin=content), path)
    return run("commit-tree", run("write-tree"), "-p", "HEAD", "-m", "Break a function")


def break_functions(repository):
    """Each of the 20 most used functions is removed, then given one more parameter.

    Few reach the threshold, so the others are judged under a policy whose threshold is their own count.
    """
    base = repository.commit_of("HEAD")
    snapshot = CommitFiles(repository, base)
    outcomes = {"at the threshold": [], "below it": []}
    for function, callers in call_counts.most_used(snapshot, 20):
        threshold = min(callers, POLICY.direct_thresholds[1])
        policy = replace(POLICY, direct_thresholds=(threshold, threshold, POLICY.direct_thresholds[2]))
        group = outcomes["at the threshold" if threshold == POLICY.direct_thresholds[1] else "below it"]
        source = snapshot.read(function.path)
        for content in (function.removed_from(source), function.widened_in(source)):
            impact = analyse_diff(repository, base, with_file(repository, function.path, content), policy)
            group.append(impact.risk in DANGEROUS)
            if impact.risk not in DANGEROUS:
                counts = f"{callers} callers; ours {impact.direct}/{impact.symbols}"
                print(f"  {function.path}::{function.name} {impact.risk}: {counts}", file=sys.stderr)
    return outcomes.values()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY")
    parser.add_argument("--last", type=int, default=117, help="how many merged changes to judge")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="judge only every Nth, as a sample")
    parser.add_argument("--verbose", action="store_true", help="say why each dangerous change is one")
    options = parser.parse_args()
    columns = ["repository", *RISKS, "below HIGH", "breakages caught", "at their own count", "CPU: first, median"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    total, missed = Counter(), 0
    for origin in options.repositories:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            git(folder, "clone", "--quiet", "--bare", "--shared", str(origin.resolve()), ".")
            repository = Repository(folder)
            risks, costs = judge_history(repository, options.last, options.every, options.verbose)
            reaching, others = break_functions(repository)
        total += risks
        missed += reaching.count(False)
        counts = " | ".join(str(risks[risk]) for risk in RISKS)
        caught = " | ".join(f"{sum(group)} of {len(group)}" for group in (reaching, others))
        cost = f"{costs[0]:.2f} s, {statistics.median(costs):.2f} s"
        print(f"| {origin} | {counts} | {below_high(risks):.0%} | {caught} | {cost} |", flush=True)
    print(f"{below_high(total):.1%} of {total.total()} changes are below HIGH")
    sys.exit(missed > 0 or below_high(total) < 0.8)


def below_high(risks):
    return (risks["LOW"] + risks["MEDIUM"]) / risks.total()


if __name__ == "__main__":
    main()
