"""What the rules know of each forge. Code asks for a trait, never for a forge's name.

Replay depends on this table, so a released row never changes.
"""

from typing import NamedTuple


class ForgeTraits(NamedTuple):
    keeps_issues: bool
    """Issues live on the forge. Otherwise the ledger is the tracker, and numbers them."""
    keeps_pulls: bool
    """Pull requests and their reviews live on the forge. Otherwise a pushed branch is one, and `review` records."""
    checks_logins: bool
    """It can say who wrote a comment, so an approver may be a login."""
    needs_repo: bool
    merge_methods: tuple[str, ...]


FORGES = {
    "git": ForgeTraits(
        keeps_issues=False,
        keeps_pulls=False,
        checks_logins=False,
        needs_repo=False,
        merge_methods=("merge", "squash"),
    ),
    "github": ForgeTraits(
        keeps_issues=True,
        keeps_pulls=True,
        checks_logins=True,
        needs_repo=True,
        merge_methods=("merge", "squash", "rebase"),
    ),
}
