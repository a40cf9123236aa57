"""How right and how fast impact analysis is. Run as `python -m tests.bench.impact`."""

import argparse
import importlib.metadata
import importlib.util
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import grimp

from gitledger.git.commit_files import CommitFiles
from gitledger.git.repository import Repository
from gitledger.impact.graph import Graph
from gitledger.impact.languages.python import PYTHON
from tests.support.world import PROGRAM, git

DISTRIBUTIONS = {"github": "PyGithub"}


def commit_all(folder):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all", "--force")
    git(folder, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "--quiet", "-m", "Start")


def module_of(path):
    return path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def edges(package, folder):
    """The imports within an installed package: as we find them in a src layout, and as grimp does."""
    home = Path(importlib.util.find_spec(package).origin).parent
    for file in home.rglob("*.py"):
        copy = folder / "src" / package / file.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    commit_all(folder)
    repository = Repository(folder)
    graph = Graph(repository.home, CommitFiles(repository, "HEAD"), PYTHON)
    ours = {(module_of(path), module_of(other)) for path in graph.summaries for other in graph.imported_by(path)}
    reference = grimp.build_graph(package, cache_dir=None)
    theirs = {(a, b) for a in reference.modules for b in reference.find_modules_directly_imported_by(a) if a != b}
    return ours, theirs


def accuracy(scratch, packages):
    print("| package | grimp's edges | ours | precision | recall |\n|---|---|---|---|---|")
    for package in packages:
        ours, theirs = edges(package, scratch / package)
        name = DISTRIBUTIONS.get(package, package)
        both = len(ours & theirs)
        print(
            f"| {name} {importlib.metadata.version(name)} | {len(theirs):,} | {len(ours):,} "
            f"| {both / len(ours):.1%} | {both / len(theirs):.1%} |"
        )
        for label, extra in (("only ours", ours - theirs), ("only grimp's", theirs - ours)):
            for edge in sorted(extra)[:10]:
                print(f"  {label}: {' -> '.join(edge)}", file=sys.stderr)


def fill(folder, wanted):
    """Real code: the installed packages, then the standard library, and both again if that is not enough."""
    homes = [Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")]
    found = [(home, file.relative_to(home)) for home in homes for file in sorted(home.rglob("*.py"))]
    found = [(home, file) for home, file in found if "site-packages" not in file.parts]
    size = 0
    for number, (home, file) in zip(range(wanted), itertools.cycle(found)):
        copy = folder / f"part{number // len(found)}" / file
        copy.parent.mkdir(parents=True, exist_ok=True)
        # The last line makes each blob a different one, so that none is spared its parse.
        size += copy.write_bytes((home / file).read_bytes() + b"\n# %d\n" % number)
    commit_all(folder)
    return size


def speed(folder, wanted):
    size = fill(folder, wanted)

    def timed(*arguments):
        began = time.perf_counter()
        done = subprocess.run([*PROGRAM, "--json", *arguments], cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - began, json.loads(done.stdout)

    start = "part0/click/core.py"
    timed("init", "--forge", "git")
    timed("register", "--title", "Change", "--description", "Change it.", "--files", start)
    command = ("impact", "task-001", "--auto")
    cold, reply = timed(*command)
    warm = statistics.median(timed(*command)[0] for _ in range(5))
    by_symbol = [timed(*command, "--symbol", f"{start}::Context.invoke")[0] for _ in range(2)]
    impact = reply["task"]["impact"]
    print(f"\n{wanted:,} files, {size / 1e6:.0f} MB; {start} is {impact['risk']} with {impact['symbols']} dependants")
    print(f"cold {cold:.1f} s, warm {warm:.2f} s, ratio {cold / warm:.0f}")
    print("then one method: first {:.2f} s, again {:.2f} s".format(*by_symbol))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000, help="the size of the timed repository; 0 leaves it out")
    parser.add_argument("--packages", nargs="*", default=["pydantic", "github"], help="import names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        accuracy(Path(scratch), options.packages)
        if options.files:
            speed(Path(scratch) / "large", options.files)


if __name__ == "__main__":
    main()
