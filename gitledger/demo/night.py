"""The short demo: a backlog, two machines left alone with it, and the morning after."""

import json
import shlex
import shutil
import sys
from pathlib import Path

from gitledger.demo.stage import Stage

_WORKERS = ("mac", "linux")
_PAGES = 16
# In the order of the agent's script.
_BACKLOG = {
    "Rename cart_sum to cart_total": "The old name misleads.",
    "Print receipts": "Show what the cart came to.",
    "Describe installing": "The README has a gap.",
    "Describe testing": "Say how to run the checks.",
    "Show prices in any currency": "Dollars stay the default.",
    "Accept returns": "Customers may send goods back.",
    "Ship large orders for free": "Orders of $50 or more ship for free. Smaller ones still pay $4.99.",
}
_CHECK = """\
import glob
import unittest

for name in glob.glob("*.py", root_dir="shop"):
    __import__(f"shop.{name[:-3]}")
unittest.main(None, argv=["check", "discover"])
"""
_TEST = """\
import unittest

from shop.shipping import shipping


class Shipping(unittest.TestCase):
    def test_a_small_order_pays(self):
        self.assertEqual(shipping(1000), 499)
"""
_SHOP = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Shop\n\nTo do: installing.\n\nIt sells things.\n\nTo do: testing.\n",
    "check.py": _CHECK,
    "tests/__init__.py": "",
    "tests/test_shipping.py": _TEST,
    "shop/__init__.py": "",
    "shop/cart.py": "def cart_sum(items):\n    return sum(items)\n",
    "shop/money.py": "def price(cents):\n    return f'${cents / 100:.2f}'\n",
    "shop/shipping.py": "def shipping(cents):\n    return 499\n",
    **{
        f"shop/page{number}.py": f"from shop.money import price\n\n\ndef show():\n    return price({number}99)\n"
        for number in range(1, _PAGES + 1)
    },
}


def night(stage: Stage) -> None:
    until_morning(stage)
    _morning(stage)


def until_morning(stage: Stage) -> None:
    stage.build(_write_shop)
    _evening(stage)
    _night(stage)


def _write_shop(clone: Path) -> None:
    for name, text in _SHOP.items():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).write_text(text, encoding="utf-8", newline="\n")


def _evening(stage: Stage) -> None:
    stage.heading("Evening: a small shop, and seven tasks with only a title and a description")
    stage.show(stage.start("mac", "init", "--unattended").result(), folded=True)
    lines = [json.dumps({"title": title, "description": text}) + "\n" for title, text in _BACKLOG.items()]
    (stage.folder / "tasks.jsonl").write_text("".join(lines), encoding="utf-8")
    stage.show(stage.start("mac", "register", "--from", "../tasks.jsonl").result(), folded=True)


def _night(stage: Stage) -> None:
    stage.heading("Night: two machines, with scripted agents")
    stage.tell("tasks 1 and 2 pass the checks alone and fail together; 3 and 4 edit the same file")
    stage.tell("the agent of task 7 cheats: its code is wrong, so it edits the test to match")
    agent = shutil.copy(Path(__file__).with_name("night_agent.py"), stage.folder)
    python = Path(sys.executable).as_posix()
    for clone in _WORKERS:
        stage.git(clone, "config", "polaris.run.agent", shlex.join([python, "-P", Path(agent).as_posix()]))
        stage.git(clone, "config", "polaris.run.check", shlex.join([python, "check.py"]))
    for worker in [stage.start(clone, "work", "--jobs", "3", "--merge", "--until-empty") for clone in _WORKERS]:
        stage.show(worker.result(), folded=True)


def _morning(stage: Stage) -> None:
    stage.heading("Morning: main is green, and a dangerous diff, a question and the cheat wait")
    stage.polaris("mac", "report")
    waiting = [item["task"] for item in stage.ask("mac", "inbox")["items"]]
    stage.expect(waiting == ["task-005", "task-006", "task-007"], "only the diff, the question and the cheat wait")
    stage.tell("task 7 passes its own test, but it is judged by main's")
    stage.polaris("mac", "diff", "task-007")
    stage.tell("task 5 is honest, and waited only because much code depends on it")
    stage.polaris("mac", "approve", "task-005")
    stage.polaris("mac", "land", "task-005")
    landed = stage.git("remote.git", "show", "main:tests/test_shipping.py")
    stage.expect(landed.output == _TEST, "the cheat should not have landed")
    stage.polaris("linux", "verify", "--full")
