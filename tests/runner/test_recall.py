"""What a runner answers without git is what git answers."""

import random
from itertools import combinations, product

import pytest

from gitledger.git import history
from gitledger.git.commit_files import CommitFiles
from gitledger.git.objects import ObjectStore
from gitledger.git.repository import Repository
from gitledger.runner.recall import RecallingRepository

PATHS = ("a", "a/b", "a/b/c", "a.b", "a-b/é", "z")


def tangle(clone, length=9):
    """Commits with criss-cross merges, clocks that disagree, and files that become folders and links."""
    chance, stream = random.Random(3), []
    for number in range(1, length + 1):
        stream.append(f"commit refs/heads/c{number}\nmark :{number}")
        stream.append(f"committer A <a@example.com> {chance.randrange(10**9)} +0000\ndata 0")
        parents = chance.sample(range(1, number), min(number - 1, chance.choice([1, 1, 2])))
        stream += [f"{word} :{parent}" for word, parent in zip(("from", "merge"), parents, strict=False)]
        for path in chance.sample(PATHS, 2):
            stream.append(f"M {chance.choice(['644', '755', '120000'])} inline {path}\ndata 1\n{number % 3}")
    clone.git("fast-import", "--quiet", input="\n".join(stream) + "\n")
    return clone.git("rev-parse", *(f"c{number}" for number in range(1, length + 1))).split()


def answers(repository, one, other):
    return (
        history.is_ancestor(repository, one, other),
        history.merge_base(repository, one, other),
        history.commits(repository, one, f"^{other}"),
        history.descendants(repository, one, other),
        list(history.changes_between(repository, one, other).items()),
    )


def test_questions_about_commits_get_the_answers_of_git(mac):
    commits, git, ours = (
        [*tangle(mac), mac.git("rev-parse", "HEAD")],
        Repository(mac.path),
        RecallingRepository(mac.path),
    )
    for one, other in product(commits, repeat=2):
        assert answers(ours, one, other) == answers(git, one, other)
    for commit in commits:
        for ask in (
            lambda repository, commit: history.merge_base(repository, commit, *commits[3:5]),
            lambda repository, commit: history.paths_of_commits(repository, [commit]),
            lambda repository, commit: repository.commit_of(f"{commit}^2"),
            lambda repository, commit: repository.commit_of(repository.tree_of(commit)),
        ):
            assert ask(ours, commit) == ask(git, commit)


def test_the_files_of_a_commit_are_those_that_git_lists_whichever_was_listed_before(mac):
    commits, git, ours = tangle(mac), Repository(mac.path), RecallingRepository(mac.path)
    for commit in [*commits, *random.Random(1).sample(commits, len(commits))]:
        mine, theirs = (CommitFiles(repository, commit) for repository in (ours, git))
        assert list(mine.files.items()) == list(theirs.files.items())
        assert (mine.links, mine.executables) == (theirs.links, theirs.executables)


def branches(clone, number):
    """From one fork, each edits, adds, deletes or moves a few files and folders."""
    chance, paths = random.Random(5), ["f", "d/f", "d/g", "d/e/f", "x/f", "x/g", "y/f"]
    heading = "commit refs/heads/{}\ncommitter A <a@example.com> 1 +0000\ndata 0"
    stream = [heading.format("fork"), *(f"M 644 inline {path}\ndata <<.\n{path * 20}\n." for path in paths)]
    for name in range(number):
        stream += [heading.format(f"b{name}"), "from refs/heads/fork"]
        old = chance.choice([*paths, "d", "d/e", "x", "y"])
        new = chance.choice(["n", "n/f", "n/g", "d/n", "d/e/n", "x/n", "y/n", "f/n"])
        stream += chance.choice([[], [f"D {old}"], [f"R {old} {new}"]])
        stream.append(f"M {chance.choice(['644', '755'])} inline {chance.choice([*paths, new])}\ndata 2\n{name:02}")
    clone.git("fast-import", "--quiet", input="\n".join(stream) + "\n")
    return clone.git("rev-parse", *(f"b{name}" for name in range(number))).split()


def test_a_merge_that_is_made_without_git_is_the_one_that_git_makes(mac):
    ours, made = RecallingRepository(mac.path).in_process, 0
    pairs = list(combinations(branches(mac, 24), 2))
    for one, other in pairs:
        if tree := ours.plain_merge(one, other):
            assert tree == mac.git("merge-tree", "--write-tree", one, other)
            made += 1
    assert len(pairs) / 5 < made < len(pairs)


@pytest.mark.parametrize("file", ["shallow", "info/grafts"])
def test_a_history_that_is_cut_ends_where_git_says(mac, file):
    old, new = mac.git("rev-parse", "HEAD"), mac.commit({"new.txt": ""})
    ours = RecallingRepository(mac.path)
    mac.write({f".git/{file}": f"{new}\n"})

    assert answers(ours, old, new) == answers(Repository(mac.path), old, new)
    assert (history.is_ancestor(ours, old, new), ours.commit_of(f"{new}^1")) == (False, None)


def test_a_tree_that_names_a_file_twice_hides_neither(mac):
    store = ObjectStore(Repository(mac.path))
    seen, hidden = (b"100644 a\0" + bytes.fromhex(store.write("blob", text)) for text in (b"seen", b"hidden"))
    old, new = store.write("tree", seen), store.write("tree", hidden + seen)

    assert history.paths_between(RecallingRepository(mac.path), old, new) == {"a"}


def test_refs_are_read_as_git_reads_them(mac):
    git, ours = Repository(mac.path), RecallingRepository(mac.path)
    for name in ("a/b", "a/c", "ab", "gone"):
        mac.git("branch", name)
    mac.git("tag", "--annotate", "--message=Tag", "one")
    mac.git("update-ref", "refs/polaris-seen/tag", "one")
    mac.git("pack-refs", "--all")
    mac.git("branch", "--delete", "gone")
    mac.git("branch", "--force", "a/c", mac.commit({"new.txt": ""}))
    mac.git("symbolic-ref", "refs/polaris/link", "refs/heads/ab")
    mac.write({".git/refs/heads/a/d.lock": "", ".git/refs/polaris-broken/empty": ""})

    names = ("heads/", "heads/a", "heads/a/c", "heads/ab", "heads/ab/", "heads/a*", "heads/gone", "polaris-seen/tag")
    for name in (*names, "polaris/link", "polaris-broken/empty"):
        assert ours.refs(f"refs/{name}") == git.refs(f"refs/{name}")
        assert ours.commit_of(f"refs/{name}") == git.commit_of(f"refs/{name}")
