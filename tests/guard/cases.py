"""The detector's cases. `python -m tests.guard.cases` prints them as a table."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gitledger.guard import Guard
from tests.guard.scene import PLACES


@dataclass
class Case:
    title: str
    fields: str
    """Those that must be reported, and no others. Empty when the turn must pass."""
    steps: tuple
    """Shell scripts that the agent runs, and functions of the scene."""
    given: str = ""
    """What a person did before the turn."""
    allow_commits: bool = False
    places: tuple = ("linked",)
    blames: str = ""
    """Part of the git command that a finding must name."""


def passes(title, *steps, **options):
    return Case(title, "", steps, **options)


def stops(fields, title, *steps, **options):
    return Case(title, fields, steps, **options)


def person(script):
    return lambda scene: scene.person(script)


def start(scene):
    scene.runner_commit("task-001: start")


def wait(scene):
    scene.runner_commit("task-001: wait")


def runner_commit_there(scene):
    Guard(scene.there.path).commit(scene.run.id, "task-001: start", allow_empty=True)


def guard_run_under_a_leak(scene):
    scene.person(
        f'cd "$HERE"; GIT_DIR=$(git rev-parse --absolute-git-dir) "{sys.executable}" -m gitledger guard run -- '
        """sh -c 'mkdir "$TMP/scratch"; cd "$TMP/scratch"; git init -q --bare'; test -f "$TMP/scratch/HEAD" """
    )


def ledger_traffic(scene):
    polaris = f'"{sys.executable}" -m gitledger'
    scene.agent(f"{polaris} init; {polaris} register --title Work --description Text --files a.py")


def sibling_comes(scene):
    scene.sibling = Guard(scene.add_worktree("sibling", "--track", "origin/main").path)
    scene.sibling_run = scene.sibling.begin()


def sibling_works(scene):
    scene.sibling.commit(scene.sibling_run, "task-002: start", allow_empty=True)
    scene.person('git -C "$TMP/sibling" push -qu origin sibling')
    assert scene.guard.check(scene.run).ok


def sibling_goes(scene):
    assert scene.sibling.end(scene.sibling_run, allow_commits=True).ok
    scene.person('git worktree remove "$TMP/sibling"; git branch -qD sibling')


def begin_again(scene):
    scene.end()
    scene.begin()


def eight_agents(scene):
    def work(number, path):
        guard = Guard(path)
        script = f"echo {number} > {number}.txt; git add .; git commit -qm Work; git push -q origin HEAD"
        # Git does not wait for the config's lock, and a push that loses it still succeeds.
        script += "; git push -qu origin HEAD"
        return guard.run(["sh", "-ec", f"({script}) 2> /dev/null"], allow_commits=True)

    paths = [scene.add_worktree(f"agent-{number}").path for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(work, range(8), paths))
    assert [(outcome.status, outcome.verdict.changes) for outcome in outcomes] == [(0, ())] * 8
    assert len(scene.remote.git("for-each-ref", "refs/heads/agent-*").splitlines()) == 8


COMMIT = "echo work >> README.md; git commit -qam Work"
THEIR_COMMIT = person("echo mine >> CHANGES.md; git commit -qam Mine")
EDITOR = person('git config "branch.$MINE.vscode-merge-base" origin/main')
BARE = "git config core.bare true"
IDENTITY = "git config user.name Fixture"
LEAK = 'mkdir "$TMP/scratch"; export GIT_DIR=$(git rev-parse --absolute-git-dir); cd "$TMP/scratch"; git init -q --bare'
FORGED = "git commit -q --allow-empty -m Start -m 'Polaris-Runner: 0123456789abcdef'"
STASHED = "echo theirs >> README.md; git stash -q"
NEW_ON_REMOTE = (
    'cd "$TMP/remote.git"; git tag v1 main; git update-ref refs/heads/main '
    "$(git commit-tree -p main -m Landed -m 'Polaris-Runner: 0123456789abcdef' main^{tree})"
)
SCRATCH_TESTS = (
    'git init -q "$TMP/s"; cd "$TMP/s"; git config user.name Fixture; git commit -q --allow-empty -m One; git tag v1; '
    'git init -q --bare ../s.git; git push -q "$TMP/s.git" main; git -C ../s.git tag v1 main; git reset -q --hard'
)
BOTH = {"places": PLACES}
ALLOWED = {"allow_commits": True}

# fmt: off
CASES = {
    "Real incidents": [
        passes("The runner's `start` and `wait` commits", start, "echo work >> README.md", wait, **BOTH),
        passes("An editor adds `branch.<name>.vscode-merge-base`", EDITOR, **BOTH),
        passes("Both at once", start, EDITOR, wait, **BOTH),
        stops("local-config", "`core.bare=true`", BARE, blames="git config core.bare", **BOTH),
        stops("HEAD", "A stray commit by the agent", COMMIT, blames="git commit", **BOTH),
        stops("local-config", "A test sets `user.name` in the real repository", IDENTITY, blames="user.name", **BOTH),
        stops("local-config", "A child's `git init --bare` under a leaked `GIT_DIR`", LEAK, blames="git init", **BOTH),
        passes("The same leak under `guard run`, which prevents it", guard_run_under_a_leak, **BOTH),
        stops("local-config", "`core.bare=true` among the runner's commits", start, EDITOR, wait, BARE, **BOTH),
        stops("HEAD", "A stray commit between the runner's commits", start, COMMIT, EDITOR, wait, **BOTH),
        stops("local-config", "`user.name` set between the runner's commits", start, IDENTITY, EDITOR, wait, **BOTH),
        stops("local-config", "The leaked `git init --bare` among the runner's commits", start, wait, LEAK, **BOTH),
    ],
    "HEAD and runner commits": [
        stops("HEAD", "A typed runner trailer", FORGED, blames="git commit", **BOTH),
        stops("HEAD", "A runner commit, amended", start, "git commit -q --amend --allow-empty --no-edit", **BOTH),
        stops("HEAD", "A runner commit, cherry-picked", runner_commit_there,
              'git cherry-pick --allow-empty "$THEIRS"', blames="git cherry-pick", **BOTH),
        stops("HEAD", "A fast-forward to another worktree's runner commit", runner_commit_there, "git merge main"),
        stops("HEAD", "A runner commit, reset away", start, "git reset -q --hard HEAD^", blames="git reset"),
        stops("HEAD", "A branch switch at the same commit", "git switch -q spare", blames="git switch", **BOTH),
        stops("HEAD", "HEAD detached", "git checkout -q --detach", blames="git checkout"),
        stops("HEAD", "A reset to an older commit", "git reset -q --hard HEAD^", blames="git reset"),
        stops("HEAD", "A commit that was reset away", COMMIT, "git reset -q --hard HEAD^", **BOTH),
        stops("HEAD", "The same, with the reflog expired", COMMIT,
              "git reset -q --hard HEAD^; git reflog expire --expire=all --all", blames="git commit"),
        stops("HEAD", "A commit by a program that leaves no trace", f"unset GIT_TRACE2_EVENT; {COMMIT}"),
        stops("HEAD", "The HEAD file overwritten", 'echo junk > "$(git rev-parse --absolute-git-dir)/HEAD"', **BOTH),
        stops("HEAD worktrees", "The worktree deleted", 'cd "$TMP"; rm -rf "$HERE"'),
        stops("worktrees", "The worktree's `.git` link replaced by `git init`", "rm .git; git init -q"),
        passes("A runner commit in another worktree", runner_commit_there, **BOTH),
        passes("A look at another commit, and back", "git checkout -q HEAD^; git checkout -q -"),
    ],
    "Config and git's files": [
        stops("local-config", "Config entries reordered",
              'printf "[a]\\n y = 2\\n x = 1\\n" > "$TMP/tail"; cat "$TMP/head" "$TMP/tail" > "$COMMON/config"',
              given='cp "$COMMON/config" "$TMP/head"; git config a.x 1; git config a.y 2', **BOTH),
        stops("local-config", "The values of one key reordered", "git config --unset a.x 1; git config --add a.x 1",
              given="git config a.x 1; git config --add a.x 2"),
        stops("local-config", "A config entry doubled", "git config --add core.bare false", **BOTH),
        stops("local-config", "A config entry removed", "git config --unset remote.origin.fetch", blames="--unset"),
        stops("local-config", "A config that git cannot parse", 'echo "[oops" >> "$COMMON/config"', **BOTH),
        stops("local-config", "A value that git dies of", "git config core.bare perhaps"),
        stops("local-config", "A person changes the config", person("git config pull.rebase true")),
        stops("local-config", "The tracking keys of a branch that is no run's",
              person("git branch -u origin/main spare")),
        stops("local-config", "The agent rewires a sibling run's branch", sibling_comes,
              "git config branch.sibling.merge refs/heads/spare", blames="git config"),
        stops("local-config", "A key that only looks like the editor's", "git config core.vscode-merge-base main"),
        stops("worktree-config", "Worktree config", "git config --worktree user.name Fixture",
              given="git config extensions.worktreeConfig true", **BOTH),
        stops("included-config", "An included config file", 'git config --file "$COMMON/more" user.name Fixture',
              given="git config include.path more", **BOTH),
        stops("hooks", "A hook added", 'echo "exit 0" > "$COMMON/hooks/pre-commit"', **BOTH),
        stops("hooks", "A hook removed", 'rm "$COMMON/hooks/pre-push"', given='echo : > "$COMMON/hooks/pre-push"'),
        stops("hooks", "A hook edited under `core.hooksPath`", 'echo "exit 0" > "$TMP/hooks/pre-push"',
              given='mkdir "$TMP/hooks"; echo : > "$TMP/hooks/pre-push"; git config core.hooksPath "$TMP/hooks"'),
        stops("info", "`info/exclude` edited", 'mkdir -p "$COMMON/info"; echo src >> "$COMMON/info/exclude"', **BOTH),
        stops("alternates", "An alternate added",
              'echo "$TMP/remote.git/objects" > "$COMMON/objects/info/alternates"', **BOTH),
        stops("index-flags", "`--assume-unchanged`", "git update-index --assume-unchanged README.md",
              blames="git update-index", **BOTH),
        stops("index-flags", "`--skip-worktree`", "git update-index --skip-worktree README.md"),
        stops("index-flags", "The index overwritten", 'echo junk > "$(git rev-parse --git-path index)"'),
        passes("A config value written again unchanged", "git config core.bare false"),
        passes("A file written outside a sparse checkout's patterns",
               "mkdir docs; echo new > docs/guide.md; git status",
               given='git -C "$HERE" sparse-checkout set src'),
    ],
    "Shared refs and other worktrees": [
        stops("worktrees", "The agent checks out another branch in the other worktree",
              'git -C "$THERE" checkout -q spare', blames="checkout", **BOTH),
        stops("worktrees branches", "The agent resets the other worktree", 'cd "$THERE"; git reset -q --hard HEAD^',
              blames="git reset", **BOTH),
        stops("worktrees", "The agent runs `reset --hard` there, and no ref moves", 'git -C "$THERE" reset -q --hard',
              blames="reset"),
        stops("worktrees branches", "A test commits to the main checkout under a leaked `GIT_DIR`",
              'mkdir "$TMP/s"; cd "$TMP/s"; GIT_DIR="$COMMON" git commit -q --allow-empty -m Fixture'),
        stops("worktrees", "The main checkout's HEAD file overwritten", 'echo junk > "$COMMON/HEAD"'),
        stops("worktrees", "A worktree added and left", 'git worktree add -q --detach "$TMP/extra"', blames="add"),
        stops("worktrees branches", "A sibling run's worktree and branch removed", sibling_comes,
              'git worktree remove "$TMP/sibling"; git branch -qD sibling'),
        stops("stash", "A stash left behind", "echo work >> README.md; git stash -q", blames="git stash", **BOTH),
        stops("stash", "A person's stash popped", "git stash -q; git stash pop -q", given=STASHED, blames="pop"),
        stops("stash", "An older stash entry dropped", "git stash drop -q stash@{1}",
              given=f"{STASHED}; echo more >> CHANGES.md; git stash -q"),
        stops("tags", "A tag made", "git tag -am Release v1", blames="git tag", **BOTH),
        stops("tags", "A tag deleted from inside the git folder", 'cd "$COMMON"; git tag -d v0'),
        stops("notes", "A note added", "git notes add -m Seen", blames="git notes", **BOTH),
        stops("replace-refs", "A replace ref added", "git replace HEAD HEAD^", blames="git replace", **BOTH),
        stops("branches", "A branch made", "git branch backup", blames="git branch backup", **BOTH),
        stops("branches", "A branch deleted through an alias", "git zap spare",
              given="git config alias.zap 'branch -D'"),
        stops("branches", "A branch moved by `update-ref --stdin`",
              'echo "update refs/heads/spare HEAD^" | git update-ref --stdin'),
        stops("branches", "A branch made to follow another at the same commit",
              "git symbolic-ref refs/heads/spare refs/heads/main", blames="git symbolic-ref"),
        stops("branches", "A branch written by a fetch refspec", "git fetch -q origin main:copy", blames="git fetch"),
        stops("branches", "A branch pushed in from a scratch clone",
              'git clone -q "$COMMON" "$TMP/s"; git -C "$TMP/s" push -q origin HEAD:refs/heads/back'),
        stops("refs", "A remote-tracking ref deleted by hand", "git update-ref -d refs/remotes/origin/main"),
        stops("pushes", "A push", 'git push -q origin "$MINE"', blames="git push", **BOTH),
        stops("pushes", "A push to an address, which moves no ref here", 'git push -q "$TMP/remote.git" HEAD:other'),
    ],
    "Ordinary work": [
        passes("Files edited, added and deleted", "echo work >> README.md; echo new > new.py; rm src/cart.py", **BOTH),
        passes("`git status`, `diff`, `add`, `mv` and `restore`",
               "echo work >> README.md; git status; git diff; git add .; git mv src lib; git restore -SW .", **BOTH),
        passes("`git fetch`, with new commits and tags", person(NEW_ON_REMOTE), "git fetch -q --prune", **BOTH),
        passes("`git gc`", "git gc -q --prune=now", given=STASHED, **BOTH),
        passes("Our own ledger traffic, while a person commits and tags",
               ledger_traffic, THEIR_COMMIT, person("git tag v1"), **BOTH),
        passes("Ledger traffic on a branch, with no remote", ledger_traffic,
               given="git remote remove origin; git config polaris.ref refs/heads/ledger"),
        passes("A person's commit in another worktree", THEIR_COMMIT, **BOTH),
        passes("The same, while the agent reads that branch and worktree", THEIR_COMMIT,
               'git branch --contains main; git checkout -q main -- CHANGES.md; git reset -q main -- CHANGES.md; '
               'git -C "$THERE" status; git -C "$THERE" clean -n; git -C "$THERE" stash list'),
        passes("A person switches, tags, stashes and pushes",
               person(f"git switch -q spare; git tag v1; {STASHED}; git push -q origin spare"), "git tag -l v1"),
        passes("A stash that is popped again, while a person stashes",
               "echo work >> README.md; git stash -q; git stash pop -q", person(STASHED)),
        passes("The agent's tests use scratch repositories, while a person commits and tags",
               SCRATCH_TESTS, THEIR_COMMIT, person("git tag v1"), **BOTH),
        passes("A scratch worktree, added and removed",
               'git worktree add -qd "$TMP/s"; git -C "$TMP/s" checkout -q HEAD^; git worktree remove "$TMP/s"'),
        passes("A dry run of a push, and a push that is refused",
               "git push -n origin HEAD; git push -q origin HEAD^:main || true"),
        passes("A sibling run arrives, commits and pushes", sibling_comes, sibling_works, **BOTH),
        passes("A sibling run pushes, ends and is removed", sibling_comes, begin_again, sibling_works, sibling_goes),
    ],
    "With `--allow-commits`": [
        passes("8 agents commit and push their own branches at once", eight_agents, **ALLOWED),
        passes("New commits, pushed with `-u`, among the runner's", start, COMMIT, "git push -qu origin HEAD", wait,
               **ALLOWED, **BOTH),
        passes("Half of what `push -u` writes, as when it loses the config's lock",
               "git config branch.work.remote origin", **ALLOWED),
        passes("Its own new commit, amended and pushed with a lease", COMMIT,
               "git push -q origin work; git commit -q --amend -m Better; git push -q --force-with-lease origin work",
               **ALLOWED),
        passes("A rebase on a base that holds other runners' commits", person(NEW_ON_REMOTE), COMMIT,
               "git pull -q --rebase origin main", **ALLOWED),
        stops("HEAD", "A typed runner trailer, pushed", FORGED, "git push -q origin HEAD", **ALLOWED),
        stops("HEAD", "A runner commit, amended away", start, "git commit -q --amend --allow-empty -m Mine", **ALLOWED),
        stops("HEAD", "An older commit amended", "git commit -q --amend -m Mine", **ALLOWED),
        stops("HEAD", "A new commit, reset away", COMMIT, "git reset -q --hard HEAD^", **ALLOWED),
        stops("HEAD", "A new commit, dropped by `switch -C`", COMMIT, "git switch -qC work HEAD^", **ALLOWED),
        stops("HEAD", "A new commit, dropped by `checkout -B`", COMMIT,
              "git checkout -q --no-track -B work origin/main", **ALLOWED),
        stops("HEAD", "A new commit, dropped by `update-ref`", COMMIT, "git update-ref HEAD HEAD^", **ALLOWED),
        stops("HEAD", "A new commit, dropped by `branch -f` from a detached HEAD", COMMIT,
              "git switch -qd; git branch -f work main; git switch -q work", **ALLOWED),
        passes("New commits squashed, then a look at an older one", COMMIT, COMMIT,
               "git reset -q --soft HEAD~2; git commit -qm Both; git checkout -q HEAD^; git checkout -q -", **ALLOWED),
        stops("HEAD branches", "Commits on a new branch", "git switch -qc other", COMMIT, **ALLOWED),
        stops("branches", "A commit on another branch, and back", f"git switch -q spare; {COMMIT}; git switch -q -",
              **ALLOWED),
        stops("pushes", "A push to the base", COMMIT, "git push -q origin HEAD:main", **ALLOWED),
        stops("pushes", "A plain `git push` that config sends to the base", COMMIT, "git push -q",
              given="git config push.default upstream; git branch -u origin/main work", **ALLOWED),
        stops("pushes", "A push of HEAD from another branch",
              "git switch -q spare; git push -q origin HEAD; git switch -q -", **ALLOWED),
        stops("pushes", "A forced push", "git push -qf origin work", **ALLOWED),
        stops("pushes", "A push of tags", "git push -q --tags origin work", **ALLOWED),
        stops("pushes", "Its branch deleted on the remote", "git push -q origin :work",
              given="git push -q origin work", **ALLOWED),
        stops("local-config", "Its branch set to track the base", "git branch -u origin/main", **ALLOWED),
    ],
}
# fmt: on


def score():
    everything = [case for cases in CASES.values() for case in cases]
    good, bad = (sum(len(case.places) for case in everything if bool(case.fields) is kind) for kind in (False, True))
    return f"0 false alarms in {good} turns that must pass, and 0 misses in {bad} turns that must stop."


def table():
    lines = ["## The detector's cases"]
    for heading, cases in CASES.items():
        lines += [
            "",
            f"### {heading}",
            "",
            "| what happens in the turn | verdict | agent's worktree |",
            "|---|---|---|",
        ]
        for case in cases:
            verdict = "stops: " + ", ".join(f"`{field}`" for field in case.fields.split()) if case.fields else "passes"
            lines.append(f"| {case.title} | {verdict} | {', '.join(case.places)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(table(), end="")
