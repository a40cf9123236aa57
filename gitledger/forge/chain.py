"""The merge commits that we make: onto the base, with trailers that name their checks, and into a task's branch."""

from collections.abc import Callable
from functools import partial

from gitledger.errors import Refused
from gitledger.forge.branches import Branches
from gitledger.forge.merged import empty_squash_trailer
from gitledger.forge.quoting import summary_for_commit
from gitledger.format import proof
from gitledger.format.models import ChecksFact, Task
from gitledger.format.notes import NewNote
from gitledger.format.policy import Policy
from gitledger.git import history
from gitledger.git.merges import Merged, merge_commits
from gitledger.git.remote import SELF, Remote, Update
from gitledger.git.repository import Repository, commit_tree
from gitledger.text import argument, count, one_line
from gitledger.tickets import effects
from gitledger.tickets.store import Tickets

# The commits that bring tasks onto the base, and the trailers that say which checks they passed.

BASE_TARGET = "land"
"""The target of the ticket for a push of the base alone."""
_CHECKED = "Polaris-Checked"
_TASKS = "Polaris-Checked-Tasks"
_FLAKY = "Polaris-Flaky"
_RECENT_COMMITS = 500


def clean_merge(repository: Repository, policy: Policy, task: Task, onto: str, head: str) -> Merged:
    """Refuses a conflict, and names its files."""
    merged = merge_commits(repository, onto, head, policy.shared_paths)
    if files := list(merged.conflicts):
        raise Refused(
            "merge_conflict",
            f"{task.branch} conflicts with {policy.base} in {count(len(files), 'file')}: {', '.join(files[:5])}",
            f"merge {policy.base} into the branch and push it, then git polaris merge {task.id} --integrate",
            gate=7,
            details={"files": files},
            rows=[[path, "conflict"] for path in files],
        )
    return merged


def merge_commit(repository: Repository, policy: Policy, task: Task, onto: str, head: str, author: str) -> str:
    """A new commit that merges or squashes the head onto another. It moves no ref, and refuses a conflict."""
    tree = clean_merge(repository, policy, task, onto, head).tree
    parents, message = [onto, head], f"Merge {task.id} into {policy.base}: {one_line(task.title, 200)}"
    trailers = trailers_of(task)
    if policy.merge_method == "squash":
        parents, message = [onto], _chosen_message(repository, task, onto, head) or message
        if not history.paths_between(repository, onto, tree):
            trailers += f"\n{empty_squash_trailer(head)}"
    return commit_tree(repository, tree, parents, f"{message}\n\n{summary_for_commit(task)}{trailers}\n", author)


def trailers_of(task: Task) -> str:
    """For the commit that brings it onto the base."""
    return f"Polaris-Task: {task.id}\nPolaris-Proof: {proof.level_of(task)}"


def subject_of(title: str) -> str:
    """What a runner's commit says, unless a template or the agent says otherwise."""
    return one_line(title, 100)


def _chosen_message(repository: Repository, task: Task, onto: str, head: str) -> str | None:
    """A squash stands in for the runner's commits, so it keeps a message that a template or the agent gave them."""
    options = ("-1", "--no-merges", "--grep=^Polaris-Runner: ", "--no-commit-header", "--encoding=UTF-8", "--format=%B")
    said = repository.run("rev-list", *options, head, "--not", onto, "--").stdout.decode("utf-8", "replace")
    message = "\n".join(line for line in said.split("\n") if not line.startswith("Polaris-")).strip()
    return None if message.partition("\n")[0] == subject_of(task.title) else message


def marked(repository: Repository, tip: str, tasks: list[str], checked: ChecksFact, author: str) -> str:
    """A chain's last commit, made again with trailers, for whoever records gate 7 if the lander dies first."""
    shown = repository.run("rev-list", "-1", "--no-commit-header", "--encoding=UTF-8", "--format=%P%n%B", tip)
    parents, _, message = shown.text.partition("\n")
    message = f"{message.rstrip()}\n{checked_trailers(tasks, checked)}\n"
    return commit_tree(repository, checked.tree, parents.split(), message, author)


def checked_trailers(tasks: list[str], checked: ChecksFact) -> str:
    lines = [
        f"{_CHECKED}: {checked.tree} {checked.checks} {one_line(checked.node, 200)}",
        f"{_TASKS}: {' '.join(tasks)}",
        *(f"{_FLAKY}: {one_line(name, 200)}" for name in checked.flaky),
    ]
    return "\n".join(lines)


def checks_of(repository: Repository, base: str, merge: str, task: str) -> ChecksFact | None:
    """What the trailers say of the landing that brought the task's merge commit onto the base."""
    for tree, trailers in _marks(repository, base, "--not", f"{merge}^@"):
        words = trailers[_CHECKED][0].split(" ", 2)
        # A commit that someone rebased keeps its trailers, and has another tree.
        if len(words) == 3 and words[0] == tree and task in " ".join(trailers[_TASKS]).split():
            return ChecksFact(tree, words[1], words[2], tuple(trailers[_FLAKY]))
    return None


def has_passed_before(repository: Repository, base: str, checks: str) -> bool:
    """Whether a recent landing on the base passed the checks with this digest."""
    return any(checks in trailers[_CHECKED][0] for _, trailers in _marks(repository, base))


def has_passed(repository: Repository, base: str, checks: str) -> bool:
    """Whether a landing passed the checks with this digest on this very commit."""
    marks = _marks(repository, base, "--not", f"{base}^@")
    return any(trailers[_CHECKED][0].split(" ")[:2] == [tree, checks] for tree, trailers in marks)


def require_base_is_movable(remote: Remote, base: str, task: Task) -> None:
    if remote.name == SELF and base in remote.repository.checked_out_branches():
        message = f"{base} is checked out here, and moving it would leave that work tree behind"
        hint = f"on {base}: git merge {argument(task.branch or '')}, then git polaris merge {task.id}"
        raise Refused("base_checked_out", message, hint, gate=7)


def _marks(repository: Repository, *revisions: str) -> list[tuple[str, dict[str, list[str]]]]:
    options = ("--first-parent", f"--max-count={_RECENT_COMMITS}", "--no-commit-header", "--format=%T%n%B%x00")
    marks = []
    for entry in repository.run("rev-list", *options, *revisions, "--").text.split("\0"):
        tree, *lines = entry.strip().split("\n")
        pairs = [line.partition(": ") for line in lines]
        trailers = {key: [value for name, _, value in pairs if name == key] for key in (_CHECKED, _TASKS, _FLAKY)}
        if trailers[_CHECKED]:
            marks.append((tree, trailers))
    return marks


# A branch's conflict with the base, as a note for its agent.


def conflict_notes(branches: Branches, policy: Policy, task: Task, head: str) -> list[NewNote]:
    """Git decides. A forge names no files, and may only mean that it has not looked yet."""
    base, pushed = branches.fetch(task.branch)
    if pushed != head:
        return []
    paths = merge_commits(branches.repository, base, head, policy.shared_paths).conflicts
    if not paths:
        return []
    headline = f"the branch conflicts with {policy.base} in {count(len(paths), 'file')}"
    return [NewNote("conflict", "git", "\n".join([headline, *paths]))]


# Merging the base into a pull request's branch, and knowing such a merge afterwards.

_MOST_UPDATES = 100


def update_branch(
    branches: Branches,
    tickets: Tickets,
    task: Task,
    base: str,
    head: str,
    tree: str,
    carry: Callable[[Update], bool] = lambda update: False,
) -> None:
    """Push a merge of the base onto the head, unless `carry` does. A branch that has moved is left as it is."""
    repository = branches.repository
    message = f"Merge {branches.base} into {task.branch}\n\nPolaris-Task: {task.id}\n"
    commit = commit_tree(repository, tree, [head, base], message, "git polaris")
    with effects.turn(tickets, f"push-{task.id}", partial(effects.look_at_push, repository)) as turn:
        update = Update(f"refs/heads/{task.branch}", head, commit)
        if turn.unsettled or not carry(update):
            effects.push(turn, branches.remote, [update], f"update {task.branch}")


def heads_before_updates(branches: Branches, policy: Policy, branch: str, head: str) -> set[str]:
    """The earlier heads from which this one differs only by merges of the base that nobody edited."""
    repository, found = branches.repository, set[str]()
    base, _ = branches.fetch(branch)
    if not branches.obtain(head):
        return found
    for _ in range(_MOST_UPDATES):
        tree, *parents = repository.run("rev-list", "-1", "--no-commit-header", "--format=%T %P", head).text.split()
        if len(parents) != 2 or not history.is_ancestor(repository, parents[1], base):
            break
        merged = merge_commits(repository, parents[1], parents[0], policy.shared_paths)
        if merged.conflicts or merged.tree != tree:
            break
        head = parents[0]
        found.add(head)
    return found
