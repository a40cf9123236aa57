"""What the records say of a value that they cannot hold. They import this, so it imports none of them."""


def bad_policy(key: str, problem: str) -> tuple[str, str]:
    return f"policy {key} {problem}", "git polaris policy shows the current values"
