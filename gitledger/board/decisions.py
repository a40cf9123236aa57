"""What a person can decide on the served board. Each decision calls the method that its command calls."""

from typing import Literal

import pydantic

from gitledger.advice.waits import Next
from gitledger.api.polaris import Polaris
from gitledger.errors import InputError
from gitledger.format import risk
from gitledger.format.models import Task

Action = Literal["approve", "review", "rework", "reject", "answer", "unpark", "revert", "pause", "resume"]


class Decision(pydantic.BaseModel, extra="forbid", strict=True):
    action: Action
    task: str = ""
    text: str = ""
    """The note, the answer or the reason."""
    seen: str = ""
    """What was on the screen: the digest for an approval, the head for a review."""
    fresh: bool = False
    now: bool = False


def offered(task: Task, step: Next | None) -> list[Action]:
    """For a task whose work has not been reverted."""
    if step is None:
        return ["revert"] if task.state == "done" and task.merge_commit else []
    if step.code == "question":
        return ["answer"]
    if step.code == "parked":
        return ["unpark"]
    actions: list[Action] = []
    if step.code == "approval_needed":
        actions.append("approve")
    if step.code == "review_needed":
        actions.append("review")
    if task.state == "reviewing":
        actions += ["rework", "reject"]
    return actions


def digest_of(task: Task, step: Next | None) -> str | None:
    """What an approval of the task would name now."""
    if step and (step.gate, step.code) == (3, "approval_needed"):
        return risk.digest(task)
    return risk.diff_digest(task) if task.diff else None


def carry_out(polaris: Polaris, body: bytes) -> str | None:
    """Returns what else the person should know."""
    decision = _parse(body)
    task, text = decision.task, decision.text
    match decision.action:
        case "approve":
            polaris.approve(task, digest=decision.seen)
        case "review":
            polaris.review(task, head=decision.seen)
        case "rework":
            polaris.rework(task, text, fresh=decision.fresh)
        case "reject":
            polaris.reject(task, text)
        case "answer":
            polaris.answer(task, text)
        case "unpark":
            polaris.unpark(task, fresh=decision.fresh)
        case "revert":
            if dependants := polaris.revert(task, text).done_dependants:
                return f"These done tasks depend on it: {', '.join(dependants)}."
        case "pause":
            polaris.pause(text, now=decision.now)
        case "resume":
            polaris.resume()
    return None


def _parse(body: bytes) -> Decision:
    try:
        decision = Decision.model_validate_json(body)
    except pydantic.ValidationError as error:
        message = f"this is not a decision: {error.errors()[0]['msg']}"
        raise InputError("bad_decision", message, "reload the page") from None
    # Without it, these methods would take whatever the task has become.
    if decision.action in ("approve", "review") and not decision.seen:
        raise InputError("bad_decision", "an approval must name what was on the screen", "reload the page")
    return decision
