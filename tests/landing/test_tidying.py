"""A merged task's branch and our refs for it are removed, and nothing else is."""

import pytest

from tests.support.landing import Ports


def in_review(clone, path):
    task = clone.start_task(path)
    clone.commit({path: "new\n"})
    clone.api(agent="codex").pr(task.id, create=True)
    clone.git("switch", "--quiet", "main")
    return task


def refs(repository, word):
    return [ref for ref in repository.git("for-each-ref", "--format=%(refname)").split() if word in ref]


def merge_by_hand(clone, task):
    clone.git("merge", "--quiet", "--no-ff", "--no-edit", task.branch)
    clone.git("push", "--quiet", "origin", "main")
    clone.api().merge(task.id)


def land(clone, task):
    assert clone.api().land([task.id]).landed == [task.id]


@pytest.mark.parametrize("merge", [land, merge_by_hand])
def test_only_the_merged_tasks_refs_go(world, mac, merge):
    merged, waiting = in_review(mac, "one"), in_review(mac, "other")
    seen = mac.api().session.location.seen
    for name in (f"{merged.id}-abc", f"{merged.id}0-abc"):
        world.git("update-ref", f"refs/polaris/kept/{name}", "main")
        mac.git("update-ref", f"{seen}/kept/{name}", "main")
    world.git("branch", f"{merged.branch}-mine", merged.branch)
    merge(mac, merged)

    assert refs(world, "feature/") == [f"refs/heads/{merged.branch}-mine", f"refs/heads/{waiting.branch}"]
    assert refs(mac, merged.branch) == []
    assert f"refs/heads/{waiting.branch}" in refs(mac, waiting.branch)
    assert refs(world, "kept/") + refs(mac, "kept/") == [
        f"{folder}/kept/{merged.id}0-abc" for folder in ("refs/polaris", seen)
    ]


@pytest.mark.slow
def test_a_branch_with_a_commit_that_did_not_land_stays(world, mac):
    task = in_review(mac, "one")
    mac.git("switch", "--quiet", task.branch)
    late = mac.commit({"one": "later\n"})
    mac.git("switch", "--quiet", "main")
    # The commit reaches the remote between the merge and gate 8.
    mac.git("push", "--quiet", "origin", f"{late}:refs/tags/late")
    world.git("config", "receive.advertiseAtomic", "false")
    world.hook("post-receive", f"grep -q refs/polaris/ledger && git update-ref refs/heads/{task.branch} {late}")
    land(mac, task)

    assert world.git("rev-parse", task.branch) == mac.git("rev-parse", task.branch) == late


@pytest.mark.slow
def test_a_remote_that_forbids_deletions_still_takes_the_landing(world, mac):
    world.git("config", "receive.denyDeletes", "true")
    tasks = Ports(world).put_in_review(mac, 80, 81)

    assert (mac.api().land().landed, len(refs(world, "feature/"))) == (tasks, 2)
