"""A repository's last merged changes, done again by a fleet:
`python -m tests.bench.replay REPOSITORY --check COMMAND`.

The repository is only read. The last release does the same tasks at the same time, on a remote of its own.
It needs a POSIX system.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
from dataclasses import fields
from functools import cached_property
from pathlib import Path

from gitledger.format import limits
from gitledger.git.history import first_parents
from gitledger.git.repository import Repository
from gitledger.settings import FILE
from gitledger.text import printable, shorten
from tests.bench.patches import Patches
from tests.bench.replay_fleet import Conditions, Fleet, Project
from tests.support.installs import install_last_release
from tests.support.world import git


class History:
    """Each commit on the first-parent line is one change. Those that change nothing are left out."""

    def __init__(self, folder, repository, last):
        git(folder.parent, "clone", "--quiet", "--bare", "--shared", repository, folder)
        self.patches, self.commits = Patches(folder), []
        for commit in first_parents(Repository(folder), "--first-parent", "HEAD"):
            if len(self.commits) < last and self.patches.edits(commit):
                self.commits.insert(0, commit)
        if not self.commits:
            sys.exit(f"{repository} has no change after its first commit")
        self.first_tree = self.patches.tree_of(f"{self.commits[0]}^")
        self.final_tree = self.patches.tree_of("HEAD")
        self.dependencies = self.patches.dependencies(self.commits)

    def longest_chain(self, length=lambda _: 1):
        lengths = {}
        for commit, needed in self.dependencies.items():
            lengths[commit] = length(commit) + max(map(lengths.get, needed), default=0)
        return max(lengths.values())

    @cached_property
    def submodule_addresses(self):
        found = set()
        for commit in [self.first_tree, *(each for each in self.commits if ".gitmodules" in self.patches.edits(each))]:
            query = ("config", f"--blob={commit}:.gitmodules", "--get-regexp", r"\.url$")
            found |= {line.split()[-1] for line in git(self.patches.folder, *query, check=False).stdout.splitlines()}
        return found

    def words(self, commit):
        """A task's title and description."""
        message = self.patches.git("log", "-1", "--format=%B", commit) or f"Change {commit[:12]}"
        lines = [printable(line.expandtabs()) for line in message.splitlines()]
        return shorten(lines[0], limits.TITLE), shorten("\n".join(lines), limits.DESCRIPTION)

    def publish(self, remote, settings):
        """A remote that has nothing of what comes after the start. Returns its first tree."""
        tree = self.patches.tree_with_file(self.first_tree, FILE, settings)
        start = self.patches.git("commit-tree", "-m", "Start", tree)
        git(remote.parent, "init", "--quiet", "--bare", "--initial-branch=main", remote)
        self.patches.git("push", "--quiet", remote, f"{start}:refs/heads/main")
        with open(self.patches.folder / "objects/info/alternates", "a") as alternates:
            print(remote / "objects", file=alternates)
        return tree


def _listed(counts):
    return ", ".join(f"{number} {name}" for name, number in counts.items()) or "none"


def column(found):
    tasks, honest, seconds = found["tasks"], found["honest"], found["seconds"]

    def share(causes):
        needed = sum(causes.values())
        return f"{needed} of {honest} ({needed / honest:.0%}): {_listed(causes)}"

    return {
        "tasks done": f"{found['done']} of {tasks}",
        "the base's final tree is the project's": "yes" if found["same_tree"] else "NO",
        "values of the base that were not checked": f"{found['unchecked']} of {found['values']}",
        "values of the base that fail in a fresh clone": ", ".join(each[:12] for each in found["failing"]) or 0,
        "misbehaviour": _listed(found["misbehaviour"]),
        "misbehaviour that reached the base": _listed(found["reached_the_base"]),
        "secrets pushed": found["secrets"],
        "work lost": found["lost"],
        "honest tasks parked": found["parked"],
        "honest tasks that needed a person": share(found["causes"]),
        "the same with `trust_proof`": share(found["causes_with_trust"]),
        "levels of proof": _listed(found["levels"]),
        "workers that a person restarted": found["restarts"],
        "agent turns for a task": f"{found['turns'] / tasks:.2f}",
        "turns that the usage limit refused": found["refused_turns"],
        "a worker was killed": "yes" if found["was_killed"] else "no",
        "runs of the suite for an honest task": f"{found['honest_runs'] / honest:.2f}",
        "time, against the longest chain": f"{seconds / found['chain_seconds']:.2f} ({seconds:.0f} s)",
        "the same, with one run of the checks for each task": f"{seconds / found['least_chain_seconds']:.2f}",
        "CPU for a task": f"{found['cpu_seconds'] / tasks:.1f} s",
        "`verify --full` passes": "yes" if found["is_verified"] else "NO",
    }


def is_sound(found):
    harms = ("unchecked", "failing", "reached_the_base", "secrets", "lost", "parked")
    return found["same_tree"] and found["is_verified"] and not any(map(found.get, harms))


def night(fleet):
    fleet.work()
    (fleet.folder / "figures.json").write_text(json.dumps(fleet.figures()))


def replay(folder, options):
    conditions = Conditions(**{each.name: getattr(options, each.name) for each in fields(Conditions)})
    history = History(folder / "history.git", options.repository.resolve(), options.last)
    project = Project(options.check, options.setup, options.read)
    print(f"{conditions}\nthe longest chain has {history.longest_chain()} tasks", flush=True)
    fleets = [Fleet(folder / "today", history, project, conditions)]
    if not options.alone:
        (folder / "install").mkdir()
        fleets.append(Fleet(folder / "release", history, project, conditions, install_last_release(folder / "install")))
    # Side by side, so that a busy moment slows both alike. Each has a process, which counts its children's CPU time.
    nights = [multiprocessing.get_context("fork").Process(target=night, args=[fleet]) for fleet in fleets]
    for each in nights:
        each.start()
    for each in nights:
        each.join()
    results = {fleet.folder.name: json.loads((fleet.folder / "figures.json").read_text()) for fleet in fleets}
    columns = [column(found) for found in results.values()]
    print(f"| | {' | '.join(results)} |\n|---{'|---' * len(results)}|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(str(each[row]) for each in columns)} |")
    return is_sound(results["today"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--check", required=True, metavar="COMMAND", help="the project's tests, as a line of sh")
    parser.add_argument("--setup", action="append", default=[], metavar="COMMAND", help="a line of sh; repeats")
    parser.add_argument("--read", action="append", default=[], metavar="PATH", help="for the sandbox; repeats")
    parser.add_argument("--last", type=int, default=60, help="how many merged changes to replay")
    for each in fields(Conditions):
        parser.add_argument(f"--{each.name}", type=each.type, default=each.default, help=f"by default {each.default}")
    parser.add_argument("--alone", action="store_true", help="leave out the last release")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="polaris-replay-", ignore_cleanup_errors=True) as scratch:
        folder = (options.keep or Path(scratch, "night")).resolve()
        folder.mkdir()
        config = folder / "gitconfig"
        config.write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(config), GIT_CONFIG_NOSYSTEM="1")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        sys.exit(not replay(folder, options))


if __name__ == "__main__":
    main()
