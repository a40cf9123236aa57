"""A lease's standing, in words."""

from gitledger.text import duration


def standing(seconds_left: float, grace_seconds: int, in_review: bool) -> str:
    if in_review:
        return "in review"
    if seconds_left > 0:
        return f"lease ends in {duration(seconds_left)}"
    if seconds_left + grace_seconds <= 0:
        return f"lease ended {duration(-seconds_left)} ago; can be taken over"
    return f"lease ended; can be taken over in {duration(seconds_left + grace_seconds)}"
