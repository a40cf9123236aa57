"""Issues: reading one for gate 0, and closing one for gate 8."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from gitledger.errors import Refused
from gitledger.forge.github import comments, replies
from gitledger.forge.github.changes import Changes, carries, mark, seen
from gitledger.forge.github.client import Call, Declined, Reply
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue
from gitledger.format.facts import ClosingFact, IssueFact
from gitledger.format.models import Task
from gitledger.tickets.ticket import Finding, Ticket

CREATE, CLOSE, REOPEN = "create-issue", "close-issue", "reopen-issue"
_NEWEST_SEARCHED = 200
_ABSENT: dict[int, Literal["missing", "deleted"]] = {404: "missing", 410: "deleted"}


class Sighting(NamedTuple):
    fact: IssueFact
    issue: replies.IssueReply | None = None
    """For a transferred issue, the one that it became."""

    def as_issue(self) -> Issue:
        if self.issue is None:
            return Issue(self.fact)
        labels = tuple(label.name for label in self.issue.labels)
        body, author = self.issue.body or "", self.issue.user.login if self.issue.user else None
        if carries(body, "polaris"):
            body = body.partition("\n")[2]
        return Issue(self.fact, self.issue.title, body, labels, self.issue.node_id, author, self.issue.comments != 0)


def read(site: Site, number: int) -> Sighting:
    reply = site.ask(f"/issues/{number}")
    if reply.status in _ABSENT:
        return Sighting(IssueFact(number, _ABSENT[reply.status]))
    if reply.status == 301:
        there = site.client.follow(reply)
        issue = replies.parse(replies.IssueReply, there.data) if there.status == 200 else None
        return Sighting(IssueFact(number, "transferred", issue.html_url if issue else None), issue)
    issue = replies.parse(replies.IssueReply, site.accepted(reply, f"/issues/{number}"))
    # A proxy may have followed the redirect for us.
    return (
        sighting(issue) if issue.number == number else Sighting(IssueFact(number, "transferred", issue.html_url), issue)
    )


def sighting(issue: replies.IssueReply) -> Sighting:
    is_pull = issue.pull_request is not None
    return Sighting(IssueFact(issue.number, "pull_request" if is_pull else issue.state, issue.html_url), issue)


def listed(site: Site, **query: str) -> Iterator[replies.IssueReply]:
    """The list has pull requests in it too."""
    return (issue for issue in site.pages(replies.IssueReply, "/issues", **query) if issue.pull_request is None)


def labelled(site: Site, label: str) -> list[replies.IssueReply]:
    """Open issues, oldest first. To the API a comma parts two labels, and Gitea ignores one that it does not know."""
    found = listed(site, state="open", **({} if "," in label else {"labels": label}))
    return sorted({each.number: each for each in found if each.has_label(label)}.values(), key=lambda each: each.number)


def linked(site: Site, issue: IssueFact) -> Iterator[int]:
    """The issues of this repository that the forge itself has it wait for: its blockers, and its sub-issues."""
    repository = (issue.url or "").rsplit("/", 2)[0]
    for name in site.awaited_issues:
        try:
            found = list(site.pages(replies.IssueReply, f"/issues/{issue.number}/{name}"))
        except Declined as error:
            # An older server has no such list, and on Gitea it can be turned off.
            if error.reply.status != 404:
                raise
            continue
        yield from (each.number for each in found if each.html_url.rsplit("/", 2)[0] == repository)


def create(changes: Changes, title: str, body: str) -> int:
    """A command that was cut short after this, and is run again, finds its issue by the key."""
    key = "issue:" + hashlib.sha256(f"{title}\0{body}".encode()).hexdigest()[:24]

    def call(operation: str) -> Call:
        return changes.site.call("POST", "/issues", {"title": title, "body": f"{mark(operation, key)}\n{body}"})

    with changes.turn(key.replace(":", "-")) as turn:
        if earlier := _marked(changes.site, "open", key):
            return earlier.number
        return int(changes.send(turn, CREATE, "opening an issue", {}, call, _created).result["number"])


def search_create(site: Site, ticket: Ticket) -> Finding | None:
    word = f"operation:{ticket.id}"
    issue = _marked(site, "open", word) or _marked(site, "closed", word)
    return _found(issue) if issue else None


def _marked(site: Site, state: str, word: str) -> replies.IssueReply | None:
    newest = islice(listed(site, state=state), _NEWEST_SEARCHED)
    return next((issue for issue in newest if carries(issue.body, word)), None)


def _created(reply: Reply) -> Finding:
    return _found(replies.parse(replies.IssueReply, reply.data))


def _found(issue: replies.IssueReply) -> Finding:
    return Finding("SUCCEEDED", f"it is {issue.html_url}", {"number": issue.number})


def close(changes: Changes, task: Task) -> ClosingFact:
    assert task.issue
    with changes.turn(f"close-{task.issue}") as turn:
        fact, issue = read(changes.site, task.issue)
        if fact.state == "open":
            call = changes.site.call("PATCH", f"/issues/{task.issue}", {"state": "closed", "state_reason": "completed"})
            try:
                changes.send(turn, CLOSE, f"closing issue #{task.issue}", {"issue": task.issue}, call, _is_closed)
            except Declined:
                fact, issue = read(changes.site, task.issue)
                if fact.state == "open":
                    raise
    if fact.state == "transferred" and (issue is None or issue.state == "open"):
        message = f"issue #{task.issue} was transferred to {fact.url or 'another repository'}, and is not seen closed"
        raise Refused("issue_transferred", message, f"close it there, then git polaris merge {task.id}", gate=8)
    if fact.state not in ("open", "closed"):
        # Nothing is left to close or to comment on, and the task's dependants must not wait for ever.
        return ClosingFact(issue_closed=fact.state != "pull_request")
    return ClosingFact(True, comments.post(changes, task.issue, _audit_text(task), audit_key(task)))


def close_pull(changes: Changes, number: int) -> None:
    """To the API a pull request is an issue too."""
    with changes.turn(f"close-{number}") as turn:
        call = changes.site.call("PATCH", f"/issues/{number}", {"state": "closed"})
        changes.send(turn, CLOSE, f"closing pull request #{number}", {"issue": number}, call, _is_closed)


def reopen(changes: Changes, number: int) -> None:
    with changes.turn(f"close-{number}") as turn:
        if read(changes.site, number).fact.state == "closed":
            call = changes.site.call("PATCH", f"/issues/{number}", {"state": "open"})
            changes.send(turn, REOPEN, f"reopening issue #{number}", {"issue": number}, call, _is_open)


def search_reopen(site: Site, ticket: Ticket) -> Finding | None:
    return seen(read(site, ticket.intent["issue"]).fact.state == "open", "the issue is open")


def _is_open(reply: Reply) -> Finding | None:
    return seen(replies.parse(replies.IssueReply, reply.data).state == "open", "the issue is open")


def audit_key(task: Task) -> str:
    return f"done {task.id} {task.merge_commit}"


def search_close(site: Site, ticket: Ticket) -> Finding | None:
    issue = read(site, ticket.intent["issue"]).issue
    return seen(issue is not None and issue.state == "closed", "the issue is closed")


def _is_closed(reply: Reply) -> Finding | None:
    return seen(replies.parse(replies.IssueReply, reply.data).state == "closed", "the issue is closed")


def _audit_text(task: Task) -> str:
    pull, claim = task.pr, task.last_claim.claim if task.last_claim else None
    facts = {
        "Pull request": pull and pull.number and f"#{pull.number}",
        "Merge commit": task.merge_commit and comments.literal(task.merge_commit),
        "Worked on by": claim and comments.literal(str(claim)),
        "Impact": task.impact and f"{task.impact.risk} ({task.impact.basis})",
        "Approved by": task.approval and f"{comments.literal(task.approval.by)} ({task.approval.basis})",
        "Reviewed by": pull and pull.reviewed_by and comments.literal(pull.reviewed_by),
    }
    return "\n".join([f"git polaris: {task.id} is done.", "", *(f"- {k}: {v}" for k, v in facts.items() if v)])
