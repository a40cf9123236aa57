"""Issues: their comments, reading one for gate 0, and closing one for gate 8."""

import contextlib
import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from gitledger.errors import Failed, Refused
from gitledger.forge.github.changes import Changes, carries, mark, seen
from gitledger.forge.github.client import Call, Declined, Reply
from gitledger.forge.github.replies import Comment, IssueReply, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Issue, Remark
from gitledger.format.models import ClosingFact, IssueFact, Task
from gitledger.text import printable
from gitledger.tickets.ticket import Finding, Ticket

# Comments on issues: those that we leave, each at most once, and those by which a person approves.

COMMENT, WITHDRAW = "comment", "withdraw-comment"


def comments_on(site: Site, issue: int) -> list[Comment]:
    """Oldest first. An issue that is gone has none."""
    try:
        return sorted(site.pages(Comment, f"/issues/{issue}/comments"), key=lambda comment: comment.id)
    except Declined as error:
        if error.reply.status in (301, 404, 410):
            return []
        raise


def post_comment(changes: Changes, issue: int, text: str, once: str, counts: Callable[[Comment], bool] = bool) -> str:
    """The URL of the issue's one comment for this key, among those that `counts` accepts."""
    site = changes.site
    key = _key(once)

    def call(operation: str) -> Call:
        return site.call("POST", f"/issues/{issue}/comments", {"body": f"{mark(operation, key)}\n{text}"})

    with changes.turn(f"comment-{issue}-{key[5:]}") as turn:
        if earlier := comment_for(comments_on(site, issue), once, counts):
            return earlier.html_url
        ours = changes.send(turn, COMMENT, f"a comment on issue #{issue}", {"issue": issue}, call, _posted).result
        # Another clone may have posted in the same moment. The later comment gives way, if it can.
        with contextlib.suppress(Failed):
            if (first := comment_for(comments_on(site, issue), once, counts)) and first.id < ours["id"]:
                intent = {"issue": issue, "id": ours["id"]}
                removal = site.call("DELETE", f"/issues/comments/{ours['id']}")
                changes.send(turn, WITHDRAW, f"withdrawing a second comment on issue #{issue}", intent, removal)
                return first.html_url
        return str(ours["url"])


def comment_for(comments: Iterable[Comment], once: str, counts: Callable[[Comment], bool] = bool) -> Comment | None:
    marked = (comment for comment in comments if carries(comment.body, _key(once)))
    return next(filter(counts, marked), None)


def remarks_after(comments: Sequence[Comment], once: str) -> list[Remark] | None:
    """What people wrote below our comment for this key, other than approvals. `None` if that is not there."""
    ours = comment_for(comments, once)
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


def search_comment(site: Site, ticket: Ticket) -> Finding | None:
    ours = (each for each in comments_on(site, ticket.intent["issue"]) if carries(each.body, f"operation:{ticket.id}"))
    return next(map(_found_comment, ours), None)


def search_withdraw(site: Site, ticket: Ticket) -> Finding | None:
    gone = all(comment.id != ticket.intent["id"] for comment in comments_on(site, ticket.intent["issue"]))
    return seen(gone, "the comment is gone")


def _key(once: str) -> str:
    return "once:" + hashlib.sha256(once.encode("utf-8", "backslashreplace")).hexdigest()[:24]


def _posted(reply: Reply) -> Finding:
    return _found_comment(parse(Comment, reply.data))


def _found_comment(comment: Comment) -> Finding:
    return Finding("SUCCEEDED", f"it is {comment.html_url}", {"id": comment.id, "url": comment.html_url})


# The issues themselves.

CREATE, CLOSE, REOPEN = "create-issue", "close-issue", "reopen-issue"
_NEWEST_SEARCHED = 200
_ABSENT: dict[int, Literal["missing", "deleted"]] = {404: "missing", 410: "deleted"}


class Sighting(NamedTuple):
    fact: IssueFact
    issue: IssueReply | None = None
    """For a transferred issue, the one that it became."""

    def as_issue(self) -> Issue:
        if self.issue is None:
            return Issue(self.fact)
        labels = tuple(label.name for label in self.issue.labels)
        body = self.issue.body or ""
        author = self.issue.user.login if self.issue.user else None
        if carries(body, "polaris"):
            body = body.partition("\n")[2]
        return Issue(self.fact, self.issue.title, body, labels, self.issue.node_id, author, self.issue.comments != 0)


def read(site: Site, number: int) -> Sighting:
    reply = site.ask(f"/issues/{number}")
    if reply.status in _ABSENT:
        return Sighting(IssueFact(number, _ABSENT[reply.status]))
    if reply.status == 301:
        there = site.client.follow(reply)
        issue = parse(IssueReply, there.data) if there.status == 200 else None
        return Sighting(IssueFact(number, "transferred", issue.html_url if issue else None), issue)
    issue = parse(IssueReply, site.accepted(reply, f"/issues/{number}"))
    if issue.number != number:
        # A proxy has followed the redirect for us.
        return Sighting(IssueFact(number, "transferred", issue.html_url), issue)
    return sighting(issue)


def sighting(issue: IssueReply) -> Sighting:
    is_pull = issue.pull_request is not None
    return Sighting(IssueFact(issue.number, "pull_request" if is_pull else issue.state, issue.html_url), issue)


def listed(site: Site, **query: str) -> Iterator[IssueReply]:
    """The list has pull requests in it too."""
    return (issue for issue in site.pages(IssueReply, "/issues", **query) if issue.pull_request is None)


def labelled(site: Site, label: str) -> list[IssueReply]:
    """Open issues, oldest first. To the API a comma parts two labels, and Gitea ignores one that it does not know."""
    found = listed(site, state="open", **({} if "," in label else {"labels": label}))
    return sorted({each.number: each for each in found if each.has_label(label)}.values(), key=lambda each: each.number)


def linked(site: Site, issue: IssueFact) -> Iterator[int]:
    """The issues of this repository that the forge itself has it wait for: its blockers, and its sub-issues."""
    repository = (issue.url or "").rsplit("/", 2)[0]
    for name in site.awaited_issues:
        try:
            found = list(site.pages(IssueReply, f"/issues/{issue.number}/{name}"))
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


def _marked(site: Site, state: str, word: str) -> IssueReply | None:
    newest = islice(listed(site, state=state), _NEWEST_SEARCHED)
    return next((issue for issue in newest if carries(issue.body, word)), None)


def _created(reply: Reply) -> Finding:
    return _found(parse(IssueReply, reply.data))


def _found(issue: IssueReply) -> Finding:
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
    return ClosingFact(True, post_comment(changes, task.issue, _audit_text(task), audit_key(task)))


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
    return seen(parse(IssueReply, reply.data).state == "open", "the issue is open")


def audit_key(task: Task) -> str:
    return f"done {task.id} {task.merge_commit}"


def search_close(site: Site, ticket: Ticket) -> Finding | None:
    issue = read(site, ticket.intent["issue"]).issue
    return seen(issue is not None and issue.state == "closed", "the issue is closed")


def _is_closed(reply: Reply) -> Finding | None:
    return seen(parse(IssueReply, reply.data).state == "closed", "the issue is closed")


def _audit_text(task: Task) -> str:
    pull = task.pr
    claim = task.last_claim.claim if task.last_claim else None
    facts = {
        "Pull request": pull and pull.number and f"#{pull.number}",
        "Merge commit": task.merge_commit and literal(task.merge_commit),
        "Worked on by": claim and literal(str(claim)),
        "Impact": task.impact and f"{task.impact.risk} ({task.impact.basis})",
        "Approved by": task.approval and f"{literal(task.approval.by)} ({task.approval.basis})",
        "Reviewed by": pull and pull.reviewed_by and literal(pull.reviewed_by),
    }
    return "\n".join([f"git polaris: {task.id} is done.", "", *(f"- {k}: {v}" for k, v in facts.items() if v)])


# Reading "depends on #N" and "blocked by #N" from an issue's text.

# Code, quotations, struck-out text and a template's comments state nothing.
_NOT_STATED = re.compile(
    r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|<!--.*?(?:-->|\Z)|`[^`\n]*`|~~[^\n]*?~~|^ *>[^\n]*", re.MULTILINE | re.DOTALL
)
_LINK = re.compile(r"\[[^\[\]\n]*\]\((https?://[^\s()]+)\)")
_PHRASE = re.compile(
    r"(?P<negation>(?:\bnot|\bnever|\bno longer|n['’]t)[ *_]+)?(?<![a-z])(?:depends?[ -]on|blocked[ -]by)(?![a-z])"
    r"(?P<list>[ \t:*_]*\n\s*(?:[-*+] .*(?:\n *|\Z))+)?"
)
_REFERENCE = re.compile(
    r"(?:(?:[,:&]|\band)[ *_]*\n|[ \t,:&*_+-]|\band\b|\bissues?\b|\[[ x]\]|\([^()\n]*\)){0,40}"
    r"(?:(?P<short>[\w.-]+/[\w.-]+)?#|https?://[^/\s]+/(?:[^/\s]+/)*?(?P<long>[^/\s]+/[^/\s]+)/(?:issues|pulls?)/)"
    r"(?P<number>[0-9]{1,9})(?![0-9a-z])"
)


def dependencies_in(text: str, repo: str) -> list[int]:
    """The numbers after the phrase, or at the start of each item of a list below it. Only this repository's count."""
    text = unicodedata.normalize("NFKC", text).replace("\r\n", "\n").lower()
    text = _LINK.sub(r"\1", _NOT_STATED.sub(".", text))
    references: list[re.Match[str]] = []
    for phrase in _PHRASE.finditer(text):
        if phrase["negation"]:
            continue
        if phrase["list"]:
            references += (found for item in phrase["list"].split("\n") for found in _in_a_row(item, 0))
        else:
            references += _in_a_row(text, phrase.end())
    ours = (found for found in references if (found["short"] or found["long"] or repo).lower() == repo.lower())
    return list(dict.fromkeys(int(found["number"]) for found in ours))


def _in_a_row(text: str, start: int) -> Iterator[re.Match[str]]:
    while found := _REFERENCE.match(text, start):
        yield found
        start = found.end()
