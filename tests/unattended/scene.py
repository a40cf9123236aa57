"""A project with one much-used function, and tasks that have only a title and a description."""

import pytest

from gitledger import Refused

CORE = "def price(item):\n    return item\n" + "\n" * 8 + "\ndef unused(item):\n    return item\n"
DANGEROUS = {"shop/core.py": CORE.replace("price(item)", "price(item, rate)")}


def users(name, folder="shop"):
    source = f"from shop.core import {name}\n\n\ndef use():\n    return {name}(1)\n"
    return {f"{folder}/{name}_{number}.py": source for number in range(25)}


PROJECT = {"shop/__init__.py": "", "shop/core.py": CORE, "CHANGELOG.md": "# Changes\n\n- Start\n", **users("price")}


def bare_task(clone, title="Work", description="What to do.", **fields):
    return clone.api().register(title=title, description=description, **fields).id


def begun(clone, **fields):
    """A claimed task, with its branch checked out."""
    polaris = clone.api(agent="codex")
    task = polaris.assign(bare_task(clone, **fields))
    task = polaris.branch(task.id, f"feature/issue-{task.issue}-work")
    clone.git("switch", "--quiet", "--create", task.branch, "--no-track", "origin/main")
    return task.id


def in_review(clone, files, **fields):
    task = begun(clone, **fields)
    clone.commit(files)
    return clone.api(agent="codex").pr(task, create=True)


def push(clone, files):
    clone.commit(files)
    clone.git("push", "--quiet", "origin", "HEAD")


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.code, caught.value.gate
