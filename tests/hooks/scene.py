"""A clone with the hooks installed, and the ways in which a commit or a push can end."""

from gitledger.git.repository import Repository
from gitledger.hooks.installation import Installation

HOLDER = ("src/auth.py", "task-001", "claude@linux")


def installation(clone, **options):
    return Installation(Repository(clone.path), **options)


def try_commit(clone, files, *options, env=None, message="Change"):
    clone.write(files)
    clone.git("add", "--all")
    return clone.git("commit", "--quiet", "--message", message, *options, check=False, env=env)


def sneak(clone, files):
    """Commit past the hook."""
    passes(try_commit(clone, files, "--no-verify"))
    return clone.git("rev-parse", "HEAD")


def push(clone, *arguments, env=None):
    return clone.git("push", "--quiet", *(arguments or ("origin", "HEAD")), check=False, env=env)


def passes(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def refused(done, *words):
    said = done.stdout + done.stderr
    assert done.returncode != 0, f"it passed: {said}"
    assert "Traceback" not in said and "next: " in said, said
    for word in words:
        assert word in said, said
    return said


def hold(clone, *files, agent="claude"):
    """Claim paths for another task, without leaving the current branch."""
    return clone.api(agent=agent).assign(clone.ready_task(*files))


def is_stale(clone, task):
    return next(lock.stale for lock in clone.api().locks() if lock.task == task.id)


def states(clone, **options):
    return {hook.name: hook.state for hook in installation(clone, **options).status().hooks}
