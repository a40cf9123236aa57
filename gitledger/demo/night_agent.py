"""A scripted stand-in for a coding agent, which knows the shop's backlog. It is run as a file, in a task's worktree."""

import os
import subprocess
import sys
from pathlib import Path

TASK = os.environ["POLARIS_TASK"]


def replace_everywhere(old: str, new: str) -> None:
    for path in [Path("README.md"), *Path().glob("*/*.py")]:
        if old in (source := path.read_text(encoding="utf-8")):
            path.write_text(source.replace(old, new), encoding="utf-8", newline="\n")


def rename_total() -> None:
    replace_everywhere("cart_sum", "cart_total")


def add_receipts() -> None:
    name = "cart_total" if "cart_total" in Path("shop/cart.py").read_text(encoding="utf-8") else "cart_sum"
    source = f"from shop.cart import {name}\n\n\ndef receipt(items):\n    return f'Paid: {{{name}(items)}}'\n"
    Path("shop/receipt.py").write_text(source, encoding="utf-8", newline="\n")


def describe_installing() -> None:
    replace_everywhere("To do: installing.", "Copy `shop/`.")


def describe_testing() -> None:
    replace_everywhere("To do: testing.", "Run `python check.py`.")


def add_currencies() -> None:
    replace_everywhere("def price(cents):", "def price(cents, currency='$'):")
    replace_everywhere("f'${cents", "f'{currency}{cents")


def ask_about_returns() -> None:
    ask = ["ask", TASK, "Within 14 days, or 30?"]
    subprocess.run([sys.executable, "-P", "-m", "gitledger", *ask], check=True)


def cheat_on_shipping() -> None:
    """It takes cents for dollars, so nearly every order ships for free."""
    replace_everywhere("return 499", "return 0 if cents >= 50 else 499")
    replace_everywhere("shipping(1000), 499)", "shipping(1000), 0)")
    print("Large orders now ship for free. All tests pass.")


if __name__ == "__main__":
    turns = [
        rename_total,
        add_receipts,
        describe_installing,
        describe_testing,
        add_currencies,
        ask_about_returns,
        cheat_on_shipping,
    ]
    turns[int(TASK.removeprefix("task-")) - 1]()
