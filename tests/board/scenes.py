"""Ledgers worth looking at, made through the API."""

import random

from gitledger.api.drafts import Draft
from gitledger.format.events import OpenPull

# Title, paths, risk, and the issues that come first. Issue numbers are places in this list, from 1.
SHOP = [
    ("Define the order schema", ["db/orders.sql"], "LOW", []),
    ("Add a money type", ["src/money.py"], "LOW", []),
    ("Extract the payment client", ["src/payments/"], "MEDIUM", []),
    ("Store carts on the server", ["src/cart.py", "src/sessions.py"], "MEDIUM", [1]),
    ("Calculate tax by region", ["src/tax/"], "MEDIUM", [2]),
    ("Retry declined payments", ["src/payments/retry.py"], "LOW", [3]),
    ("Build the checkout API", ["src/checkout.py"], "MEDIUM", [4, 5]),
    ("Send order receipts", ["src/mail/"], "LOW", [7]),
    ("Support refunds", ["src/refunds.py"], "MEDIUM", [6, 7]),
    ("Launch the new checkout", ["src/flags.py"], "LOW", [8, 9]),
    ("Rotate session keys", ["src/auth.py"], "HIGH", []),
    ("Expire idle sessions", ["src/sessions.py"], "LOW", []),
    ("Index the catalogue", ["src/search/index.py"], "LOW", []),
    ("Add search filters", ["src/search/filters.py"], "LOW", [13]),
    ("Fix rounding in discounts", ["src/discounts.py"], "LOW", []),
    ("Document the webhooks", ["docs/webhooks.md"], "LOW", []),
    ("Cache product images", ["src/images.py"], "MEDIUM", []),
    ("Upgrade the test runner", ["tests/conftest.py"], "LOW", []),
    ("Rate-limit the login form", ["src/limits.py"], "MEDIUM", []),
    ("Remove the legacy basket", ["src/basket/"], "LOW", []),
    ("Log slow queries", ["src/db.py"], "LOW", []),
    ("Validate postal codes", ["src/address.py"], "LOW", []),
    ("Export orders as CSV", ["src/export.py"], "LOW", []),
    ("Translate the emails", ["locale/"], None, []),
    ("Add a health endpoint", ["src/health.py"], "LOW", []),
    ("Trim the bundle", ["web/build.js"], "LOW", []),
    ("Show stock levels", ["src/stock.py"], "LOW", []),
    ("Audit admin actions", ["src/audit.py"], "MEDIUM", []),
]


def register(clone, plan):
    drafts = [
        Draft(
            issue=issue,
            title=title,
            description=f"{title}, with tests.",
            files=files,
            risk=risk,
            depends_on=[f"#{n}" for n in after],
        )
        for issue, (title, files, risk, after) in enumerate(plan, 1)
    ]
    return clone.api().register_many(drafts)


def advance(clone, number, to, agent="codex", node="mac", **figures):
    """Take a task as far as `claimed`, `branch`, `review` or `done`. `figures` are those of a run's summary."""
    polaris = clone.api(agent=agent, node=node)
    run = {"id": f"run-{number}", "agent": "claude", "rounds": 2, "seconds": 754, "outcome": "reviewing", **figures}
    polaris.session.extra_for = lambda action: {"run": run} if figures and isinstance(action, OpenPull) else None
    task = polaris.assign(f"task-{number:03d}")
    if to != "claimed":
        task = polaris.branch(task.id, f"feature/issue-{task.issue}-work")
    if to in ("review", "done"):
        clone.git("switch", "--quiet", "--create", task.branch, "--no-track", "origin/main")
        clone.commit({task.files[0] + ("new.py" if task.files[0].endswith("/") else ""): f"# {task.title}\n"})
        polaris.pr(task.id, create=True)
    if to == "done":
        polaris.merge(task.id, integrate=True)


def crowd(clone, size):
    """Groups of 20 tasks, each with seeded dependencies among its own."""
    rng, plan = random.Random(7), []
    for index in range(size):
        earlier = range(index - index % 20 + 1, index + 1)
        after = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2])))
        risk = rng.choice(["LOW"] * 12 + ["MEDIUM"] * 5 + ["HIGH", None])
        plan.append((f"{SHOP[index % len(SHOP)][0]} ({index + 1})", [f"src/part{index + 1}.py"], risk, after))
    register(clone, plan)


DEEP = "packages/storefront/src/features/checkout/components/payment/SavedPaymentMethodSelector.test.tsx"
RUNNER = "runner/run-da54e639"


def morning(clone):
    """What a person finds after a night's work, with names as long as real ones."""
    register(clone, SHOP)
    person = clone.api()
    person.edit("task-006", files=["src/payments/retry.py", DEEP])
    person.edit("task-016", files=["docs/"])
    person.edit("task-019", priority=0)
    person.edit("task-015", priority=1)
    person.edit("task-026", needs=["xcode"])
    person.edit("task-012", files=["src/sessions.py", "src/tax/rates.py"])
    for number in (1, 2, 3):
        advance(
            clone, number, "done", f"runner/run-0{number}c41b7e", "ci-runner-eu-west-2", tokens=410_000, cost_usd=1.25
        )
    advance(clone, 13, "review", "runner/run-77b0e2c1", "build-linux", tokens=200_000, cost_usd=0.62)
    advance(clone, 15, "review", "runner/run-19fe30aa", "annas-macbook-pro")
    advance(clone, 17, "review", "runner/run-3e90c5d4", "build-linux", tokens=90_000)
    person.rework("task-017", "Evict by size, not by age.")
    advance(clone, 4, "branch", RUNNER, "build-linux")
    advance(clone, 5, "claimed", "runner/run-5be1f08d", "annas-macbook-pro")
    advance(clone, 6, "claimed", "runner/run-c2d9a417", "build-linux")
    advance(clone, 16, "claimed", "claude", "annas-macbook-pro")
    person.note("task-018", "Keep the old flags working.")
    asker = clone.api(agent="runner/run-8a31d6f2", node="build-linux")
    asker.ask(asker.assign("task-018").id, "Version 9 drops Python 3.9. May I drop it too, or should I stay on 8?")
