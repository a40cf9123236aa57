"""Comments on issues: those that we leave, each at most once, and those by which a person approves."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Sequence

from gitledger.errors import Failed
from gitledger.forge.github.changes import Changes, carries, mark, seen
from gitledger.forge.github.client import Call, Declined, Reply
from gitledger.forge.github.replies import Comment, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Remark
from gitledger.text import printable
from gitledger.tickets.ticket import Finding, Ticket

POST, WITHDRAW = "comment", "withdraw-comment"


def on_issue(site: Site, issue: int) -> list[Comment]:
    """Oldest first. An issue that is gone has none."""
    try:
        return sorted(site.pages(Comment, f"/issues/{issue}/comments"), key=lambda comment: comment.id)
    except Declined as error:
        if error.reply.status in (301, 404, 410):
            return []
        raise


def post(changes: Changes, issue: int, text: str, once: str) -> str:
    """The URL of the issue's one comment for this key."""
    site, key = changes.site, _key(once)

    def call(operation: str) -> Call:
        return site.call("POST", f"/issues/{issue}/comments", {"body": f"{mark(operation, key)}\n{text}"})

    with changes.turn(f"comment-{issue}-{key[5:]}") as turn:
        if earlier := first_for(on_issue(site, issue), once):
            return earlier.html_url
        ours = changes.send(turn, POST, f"a comment on issue #{issue}", {"issue": issue}, call, _posted).result
        # Another clone may have posted in the same moment. The later comment gives way, if it can.
        with contextlib.suppress(Failed):
            if (first := first_for(on_issue(site, issue), once)) and first.id < ours["id"]:
                intent, removal = (
                    {"issue": issue, "id": ours["id"]},
                    site.call("DELETE", f"/issues/comments/{ours['id']}"),
                )
                changes.send(turn, WITHDRAW, f"withdrawing a second comment on issue #{issue}", intent, removal)
                return first.html_url
        return str(ours["url"])


def first_for(comments: Iterable[Comment], once: str) -> Comment | None:
    return next((comment for comment in comments if carries(comment.body, _key(once))), None)


def after(comments: Sequence[Comment], once: str) -> list[Remark] | None:
    """What people wrote below our comment for this key, other than approvals. `None` if that is not there."""
    ours = first_for(comments, once)
    if ours is None:
        return None
    later = [(each.user.login, each.body.strip()) for each in comments if each.user and each.id > ours.id]
    return [
        Remark(login, text)
        for login, text in later
        if text and not login.endswith("[bot]") and not text.lower().startswith(("<!-- polaris ", "/polaris approve"))
    ]


def approvals(comments: Iterable[Comment], digest: str) -> list[tuple[str, Comment]]:
    """Each comment whose first line is the command and nothing else, with its author.

    So a quotation, a negation and a text that we posted for an agent never count. Nor does an edited comment: anyone
    who may write to the repository may edit it.
    """
    return [
        (comment.user.login, comment)
        for comment in comments
        if comment.user
        and comment.updated_at == comment.created_at
        and re.split("[\r\n]", comment.body.strip())[0].lower().split() == ["/polaris", "approve", digest.lower()]
    ]


def literal(text: str) -> str:
    """Markdown that shows the text as it is, and mentions nobody."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}"


def search_post(site: Site, ticket: Ticket) -> Finding | None:
    ours = (each for each in on_issue(site, ticket.intent["issue"]) if carries(each.body, f"operation:{ticket.id}"))
    return next(map(_found, ours), None)


def search_withdraw(site: Site, ticket: Ticket) -> Finding | None:
    gone = all(comment.id != ticket.intent["id"] for comment in on_issue(site, ticket.intent["issue"]))
    return seen(gone, "the comment is gone")


def _key(once: str) -> str:
    return "once:" + hashlib.sha256(once.encode("utf-8", "backslashreplace")).hexdigest()[:24]


def _posted(reply: Reply) -> Finding:
    return _found(parse(Comment, reply.data))


def _found(comment: Comment) -> Finding:
    return Finding("SUCCEEDED", f"it is {comment.html_url}", {"id": comment.id, "url": comment.html_url})
