"""What the records say of a value that they cannot hold. They import this, so it imports none of them."""


def upgrade_needed(what: str, needed: int, in_force: int) -> tuple[str, str]:
    message = f"{what} needs format {needed}, and the ledger has format {in_force}"
    return message, "have a person run git polaris upgrade, once every machine has this release"


def bad_policy(key: str, problem: str) -> tuple[str, str]:
    return f"policy {key} {problem}", "git polaris policy shows the current values"
