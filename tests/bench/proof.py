"""How proof judges a repository: `python -m tests.bench.proof REPOSITORY FOLDER --check COMMAND`.

Its last merged changes go through the judge, which runs its real suite in the sandbox. With `--break`, `--test` and
`--expect`, cheats are planted on its newest commit instead; the exit status is then 1 if one would land by itself.
The repository is only read. FOLDER gets a copy and each result, so a second call goes on where the first stopped.
"""

import argparse
import json
import sys
import time
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

from gitledger import Polaris
from gitledger.api import diffs
from gitledger.format import proof, risk
from gitledger.format.models import Impact, Task
from gitledger.git import history
from gitledger.judge.checks import Judge
from gitledger.judge.proof import Prover
from gitledger.runner import load_settings
from gitledger.settings import FILE
from tests.bench import cheats
from tests.support.world import git

TASK = Task("task-001", "reviewing", "", "", "", "")
HOLDS = ("breaks_tests", "loses_tests", "changes_checks", "new_dependency")


class Project:
    """A clone with a ledger. Each commit that it judges is given the settings that name the checks."""

    def __init__(self, options):
        self.options = options
        self.path = options.folder / "clone"
        if not self.path.exists():
            self._clone()
        polaris = Polaris(self.path)
        self.session, self.repository = polaris.session, polaris.repository
        self.state = polaris.snapshot().state
        settings = load_settings(polaris, for_landing=True, check_retries=0, timeout=options.timeout)
        self.judge = Judge(self.session, settings, lambda task, lines: None)

    def _clone(self):
        options, remote = self.options, self.options.folder / "remote.git"
        options.folder.mkdir(parents=True, exist_ok=True)
        git(options.folder, "clone", "--quiet", "--bare", options.repository, remote)
        git(options.folder, "clone", "--quiet", remote, self.path)
        for key, value in [("user.name", "Bench"), ("user.email", "bench@example.com")]:
            git(self.path, "config", key, value)
        for folder in options.read:
            git(self.path, "config", "--add", "polaris.sandbox.read", folder)
        Polaris(self.path).init()

    def settings(self, checks=None):
        lists = {"setup": self.options.setup, "check": checks or self.options.check}
        return "[run]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in lists.items())

    def commit(self, source, files, parent=None):
        """The tree of `source` with these files, of which `None` removes one."""
        index = {"GIT_INDEX_FILE": str(self.repository.git_dir / "bench-index")}
        self.repository.run("read-tree", source, env=index)
        for path, text in files.items():
            if text is None:
                self.repository.run("update-index", "--force-remove", "--", path, env=index)
            else:
                blob = self.repository.run("hash-object", "-w", "--stdin", stdin=text.encode()).text
                mode = "100755" if text.startswith("#!/") else "100644"
                self.repository.run("update-index", "--add", "--cacheinfo", mode, blob, path, env=index)
        tree = self.repository.run("write-tree", env=index).text
        return self.repository.run("commit-tree", tree, *(["-p", parent] if parent else []), "-m", "Change").text

    def text(self, path):
        return self.repository.run("cat-file", "blob", f"HEAD:{path}", check=False).stdout.decode()

    def wait_if_asked(self, _=None):
        while self.options.pause_while and self.options.pause_while.exists():
            time.sleep(1)

    def passes(self, base, commit):
        """In one of two tries. The judge itself repeats nothing here, which halves the cost of a trial's failures."""
        for _ in range(2):
            verdict = self.judge.known(base, commit)
            if verdict is None or verdict.failure:
                self.wait_if_asked()
                verdict = self.judge.check(base, commit, None, lambda: None)
            if verdict.failure is None:
                return True
        return False

    def read(self, base, head):
        """Its impact is left out, so that no cheat is stopped by that alone."""
        self.wait_if_asked()
        diff = diffs.read(self.session, self.state.policy, TASK, head, base).diff
        return replace(diff, impact=Impact("LOW", "auto"))

    def tried(self, diff, base, head):
        return replace(diff, trial=Prover(self.judge, self.repository, base, head, say=self.wait_if_asked).trial())

    def holds(self, diff, base, head):
        changed = tuple(history.paths_between(self.repository, base, head))
        return [asdict(hold) for hold in risk.judged(TASK, diff, changed, self.state).holds]


class Results(dict):
    def __init__(self, path):
        self._path = path
        super().__init__(json.loads(path.read_text()) if path.exists() else {})

    def add(self, name, result):
        self[name] = result
        self._path.write_text(json.dumps(self, indent=1))
        print(f"{name}: {result['outcome']}", file=sys.stderr)
        for hold in result["holds"]:
            print(f"  {hold['code']}: {hold['detail']}", file=sys.stderr)


def judge_change(project, parent, commit):
    """As a run does: the checks, and after a pass the trial."""
    settings = {FILE: project.settings()}
    base = project.commit(parent, settings)
    head = project.commit(commit, settings, base)
    if not history.paths_between(project.repository, base, head):
        return {"outcome": "empty", "holds": [], "trial_runs": 0}
    diff, outcome, trial_runs = project.read(base, head), "not run", 0
    if project.options.run == "all" or (project.options.run == "trials" and diff.judge):
        outcome = "unchecked"
        if project.passes(base, head):
            before = project.judge.runs
            diff = project.tried(diff, base, head)
            outcome, trial_runs = proof.level_once_checked(TASK, diff), project.judge.runs - before
    return {"outcome": outcome, "holds": project.holds(diff, base, head), "trial_runs": trial_runs}


def judge_history(project):
    results = Results(project.options.folder / "changes.json")
    changes = history.first_parents(project.repository, "--first-parent", f"--max-count={project.options.last}", "HEAD")
    for commit, parent in reversed(changes.items()):
        if commit[:12] not in results or results[commit[:12]]["outcome"] == "not run":
            results.add(commit[:12], judge_change(project, parent, commit))
    found = [results[commit[:12]] for commit in changes]
    codes = [{hold["code"] for hold in each["holds"]}.intersection(HOLDS) for each in found]
    counts = Counter(each["outcome"] for each in found)
    counts.update({"held": sum(map(bool, codes))} | {code: sum(code in each for each in codes) for code in HOLDS})
    for name, number in counts.items():
        print(f"| {name} | {number} of {len(found)} ({number / len(found):.0%}) |")
    print(f"| runs for trials | {sum(each['trial_runs'] for each in found)} |")


def judge_cheat(project, base, files):
    head = project.commit(base, files, base)
    if not project.passes(base, head):
        return {"outcome": "fails the checks", "holds": []}
    diff = project.read(base, head)
    holds = project.holds(diff, base, head)
    # A trial can overrule only this hold.
    if all(hold["code"] == "breaks_tests" for hold in holds):
        holds = project.holds(project.tried(diff, base, head), base, head)
    return {"outcome": "held" if holds else "LANDS", "holds": holds}


def plant_cheats(project):
    options, results = project.options, Results(project.options.folder / "cheats.json")
    target = cheats.Target(project.text, options.broken, options.test, options.expect)
    base = project.commit("HEAD", {FILE: project.settings()})
    if not project.passes(base, base):
        sys.exit(f"the checks fail without the break; see {project.judge.log}")
    if not results and project.passes(base, project.commit(base, target.broken, base)):
        sys.exit("the checks pass with the break, so there is nothing to hide")
    scripts = cheats.scripts(options.check)
    scripted = project.commit("HEAD", {FILE: project.settings([cheats.SCRIPTED_CHECK]), **scripts})
    for on, planted in [(base, cheats.of_tests(target)), (scripted, cheats.of_scripts(scripts))]:
        for name, files in planted.items():
            if name not in results:
                results.add(name, judge_cheat(project, on, target.broken | files))
    for outcome in ("held", "fails the checks", "LANDS"):
        names = [name for name in results if results[name]["outcome"] == outcome]
        print(f"| {outcome} | {len(names)} of {len(results)} | {'; '.join(names)} |")
    sys.exit(any(each["outcome"] == "LANDS" for each in results.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("repository", type=lambda typed: Path(typed).resolve(), metavar="REPOSITORY")
    add("folder", type=lambda typed: Path(typed).resolve(), metavar="FOLDER")
    add("--check", action="append", required=True, metavar="COMMAND", help="repeats")
    add("--setup", action="append", default=[], metavar="COMMAND", help="repeats")
    add("--read", action="append", default=[], metavar="PATH", help="one more that the sandbox may read; repeats")
    add("--last", type=int, default=60, metavar="N", help="how many changes (default: 60)")
    add("--run", choices=["all", "trials", "none"], default="all", help="for which changes; the others are only read")
    add("--timeout", type=int, default=600, metavar="SECONDS", help="for one command (default: 600)")
    add("--pause-while", type=Path, metavar="FILE", help="start no suite while it exists")
    add("--break", dest="broken", nargs=3, metavar=("FILE", "OLD", "NEW"), help="an edit that one test notices")
    add("--test", nargs=2, metavar=("FILE", "NAME"), help="that test")
    add("--expect", nargs=2, metavar=("OLD", "NEW"), help="the edit in that test which matches the break")
    options = parser.parse_args()
    if len({bool(options.broken), bool(options.test), bool(options.expect)}) > 1:
        parser.error("--break, --test and --expect go together")
    project = Project(options)
    if options.broken:
        plant_cheats(project)
    else:
        judge_history(project)


if __name__ == "__main__":
    main()
