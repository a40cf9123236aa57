"""What people say on a task's pull request, and what we show them there.

The fleet's token may be a person's own, so a login never tells our comments from theirs. Their first line does: each
of ours begins with a hidden mark, and an agent's words only ever stand below that.
"""

import hashlib
import re
from collections.abc import Iterator
from datetime import timedelta
from functools import cache, cached_property
from typing import NamedTuple

from gitledger.forge.github import issues, pull_text
from gitledger.forge.github.changes import carries, seen
from gitledger.forge.github.checks import may_instruct, may_write
from gitledger.forge.github.mirror import Labels
from gitledger.forge.github.pulls import Pulls
from gitledger.forge.github.replies import Comment as PageComment
from gitledger.forge.github.replies import LineComment, Pull, ReviewReply, Shape, User
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Heard, Remark, Standing
from gitledger.format import comments, risk
from gitledger.format.models import Comment, Proof, Task
from gitledger.format.times import seconds_of, stamp
from gitledger.masking import mask
from gitledger.text import safe_lines, shorten
from gitledger.tickets.ticket import Finding, Ticket

EDIT = "edit-text"
WAITING = "polaris:needs-a-person"
_NOTICE = "why it waits"
_WORKFLOW = "github-actions[bot]"
_BOT = re.compile(r".*(\[bot\]|[-_.]bot)")
_COMMAND = re.compile(r"/polaris\s+approve(?:\s+(\S+))?")
_COMMENTED = ("COMMENTED", "COMMENT")
_SAVING_A_REVIEW = timedelta(seconds=2)


class _Said(NamedTuple):
    login: str
    text: str
    time: float
    url: str = ""
    source: str = ""
    place: int | None = None
    """Orders the page's unedited comments. The forges tell time only by the second."""

    def is_after(self, other: "_Said") -> bool:
        if self.place is not None and other.place is not None:
            return self.place > other.place
        return self.time > other.time


class _Text(Shape, frozen=True):
    body: str | None = None


class Conversation:
    """One look at one pull request. Each part is asked for once, and only if it is needed."""

    def __init__(self, pulls: Pulls, number: int) -> None:
        self._pulls, self._site, self._policy = pulls, pulls.site, pulls.policy
        self._number = number
        self._may_hold = cache(self._ask_if_may_hold)

    def heard(self, task: Task, standing: Standing) -> Heard:
        """The ledger keeps what the forge no longer shows: comments on an earlier pull request, and a removal."""
        known = [each for each in task.comments if not each.source.startswith(f"{self._number}/")]
        if standing.removal and standing.removal.source not in comments.sources(known):
            known.append(standing.removal)
        if not standing.may_have_comments:
            return Heard(comments.unsettled(task, known)[: comments.KEPT])
        said = [_Said(each.by.removeprefix("@"), each.text, seconds_of(each.time), "", each.source) for each in known]
        unsettled = [each for each in said if not self._is_settled(each)]
        unsettled += [each for each in self._remarks() if not self._is_settled(each) and self._may_hold(each.login)]
        found = [_recorded(each) for each in sorted(unsettled, key=lambda each: each.time)]
        approval = self._approval(task) if risk.diff_wants_approval(task) else None
        return Heard(comments.unsettled(task, found)[: comments.KEPT], approval)

    def closing(self) -> Remark | None:
        login = self._site.closer(self._number)
        if login is None:
            return None
        theirs = [each for each in self._remarks() if each.login == login]
        last = max(reversed(theirs), key=lambda each: each.time, default=None)
        return Remark(login, _recorded(last).text if last else "")

    def has_approval(self, proof: Proof) -> bool:
        """Whether the proof's review or comment is still there. A later push may have had the review dismissed."""
        reviews = [_of_review(each) for each in self._reviews if each.state in ("APPROVED", "DISMISSED")]
        given = [*reviews, *(said for said, _ in self._commands)]
        return any((each.url, each.login.lower()) == (proof.value, proof.by.lower()) for each in given)

    def show(self, task: Task, shown: str | None) -> None:
        """`shown` is the notice as it was last seen.

        The order saves calls: a notice that is right vouches for the body and the label, and without the label no
        notice says that the task waits.
        """
        notice = pull_text.notice(task, self._policy)
        if notice and _digest(notice) == _digest(shown):
            return
        labels, pull = Labels(self._pulls.changes), self._pull
        self._edit(f"/pulls/{self._number}", pull.body, pull_text.brought_up_to_date(pull.body or "", task))
        label = next((each for each in pull.labels or () if each.name.casefold() == WAITING), None)
        if notice:
            if label is None:
                labels.add(self._number, [WAITING])
            self._say(notice)
        elif label:
            if self._notice:
                self._say(pull_text.last_notice(task))
            labels.remove(self._number, label)

    # What was said

    @cached_property
    def _pull(self) -> Pull:
        return self._pulls.read(self._number)

    @cached_property
    def _page(self) -> list[PageComment]:
        return issues.comments_on(self._site, self._number)

    @cached_property
    def _reviews(self) -> list[ReviewReply]:
        """A token sees its own account's unsent review too."""
        found = self._site.pages(ReviewReply, f"/pulls/{self._number}/reviews")
        return [review for review in found if review.user and review.state != "PENDING"]

    @cached_property
    def _commands(self) -> list[tuple[_Said, str | None]]:
        """Each `/polaris approve`, with the digest that it names."""
        return [(_of_comment(each), found[1]) for each in self._page if (found := _command_in(each))]

    def _remarks(self) -> Iterator[_Said]:
        """A request for changes is not among them: it sends the task back."""
        for comment in self._page:
            if comment.user and not carries(comment.body, "polaris") and not _command_in(comment):
                yield self._named(_of_comment(comment), f"comment/{comment.id}")
        for review in self._reviews:
            if review.state in _COMMENTED and (review.body or "").strip():
                yield self._named(_of_review(review), f"review/{review.id}")
        yield from self._on_lines()

    def _on_lines(self) -> Iterator[_Said]:
        reviews = {review.id: review for review in self._reviews if review.comments_count != 0}
        if not reviews:
            return
        for path in self._site.line_comment_paths(self._number, list(reviews)):
            for comment in self._site.pages(LineComment, path):
                review = reviews.get(comment.pull_request_review_id or 0)
                if review and comment.user and not _is_part_of_a_verdict(comment, review):
                    text = f"{comment.place(self._site.position_is_line)}: {comment.body}"
                    # It may have been drafted long before its review was sent.
                    time = max(comment.updated_at.timestamp(), _of_review(review).time)
                    yield self._named(_Said(comment.user.login, text, time), f"line/{comment.id}")

    def _named(self, said: _Said, name: str) -> _Said:
        """An edit makes it a new comment. A line's number is no part of that: it moves with the code."""
        words = said.text.partition(": ")[2] if name.startswith("line/") else said.text
        return said._replace(source=f"{self._number}/{name}/{_digest(words)[:12]}")

    # Whose word counts

    def _is_settled(self, remark: _Said) -> bool:
        reviews = [_of_review(each) for each in self._reviews if each.state == "APPROVED" and not each.dismissed]
        may_settle = (remark.login.lower(), *self._policy.approver_logins)
        given = [*reviews, *(said for said, _ in self._commands)]
        return any(each.login.lower() in may_settle and each.is_after(remark) for each in given)

    def _approval(self, task: Task) -> Proof | None:
        for said, digest in self._commands:
            if self._is_about_the_diff(said, digest, task) and self._may_approve(said.login):
                return Proof("forge", said.login, said.url)
        if not any(review.state == "APPROVED" for review in self._reviews):
            return None
        if task.diff is None or not self._pulls.is_same_change(self._pull, task.diff.head):
            return None
        # Sending a task back ends a person's consent, also where the same work comes back.
        is_back = task.returned is not None and self._pulls.is_same_change(self._pull, task.returned.pull.head)
        for login, review in self._pulls.approvals(self._pull).items():
            if is_back and not self._is_about_the_diff(_of_review(review), None, task):
                continue
            if self._may_approve(login, is_official=review.official):
                return Proof("forge", login, review.html_url)
        return None

    def _is_about_the_diff(self, said: _Said, digest: str | None, task: Task) -> bool:
        """Without a digest, the command means the diff that our notice showed when it was given."""
        if digest:
            return digest in (risk.diff_digest(task), risk.digest_without_comments(task))
        notice = self._notice
        if notice is None or notice.body.splitlines()[1:2] != [pull_text.offer(task)]:
            return False
        return said.is_after(_of_comment(notice))

    def _may_approve(self, login: str, *, is_official: bool = False) -> bool:
        if self._policy.approvers:
            return login.lower() in self._policy.approver_logins
        return not _BOT.fullmatch(login.lower()) and (is_official or may_instruct(self._pulls, login))

    def _ask_if_may_hold(self, login: str) -> bool:
        if login.lower() in self._policy.approver_logins:
            return True
        if _BOT.fullmatch(login.lower()):
            return False
        if (answer := may_write(self._site, login)) is not None:
            return answer
        # Whoever may write can be assigned, as can a few who may only review.
        return any(user.login == login for user in self._site.pages(User, "/assignees"))

    # What we show

    @cached_property
    def _notice(self) -> PageComment | None:
        return issues.comment_for(self._page, _NOTICE, self._is_ours)

    def _say(self, notice: str) -> None:
        if ours := self._notice:
            self._edit(f"/issues/comments/{ours.id}", ours.body, f"{ours.body.splitlines()[0]}\n{notice}")
        else:
            issues.post_comment(self._pulls.changes, self._number, notice, _NOTICE, self._is_ours)

    def _is_ours(self, comment: PageComment) -> bool:
        """A stranger can copy the mark."""
        if comment.user is None:
            return False
        return comment.user == self._pull.user or comment.user.login == _WORKFLOW or self._may_hold(comment.user.login)

    def _edit(self, path: str, old: str | None, new: str) -> None:
        if _digest(old) == _digest(new):
            return
        changes, intent = self._pulls.changes, {"path": path, "digest": _digest(new)}
        with changes.turn(f"text-{self._number}") as turn:
            call = self._site.call("PATCH", path, {"body": new})
            changes.send(turn, EDIT, f"bringing #{self._number} up to date", intent, call)


def search_edit(site: Site, ticket: Ticket) -> Finding | None:
    found = site.get(_Text, ticket.intent["path"])
    return seen(found and _digest(found.body) == ticket.intent["digest"], "the text is there")


def _digest(text: str | None) -> str:
    """The same for a text as it is sent, and as a browser saves it again."""
    plain = mask(text or "").replace("\r\n", "\n").strip()
    return hashlib.sha256(plain.encode("utf-8", "backslashreplace")).hexdigest()


def _command_in(comment: PageComment) -> re.Match[str] | None:
    """As on an issue, it must be the whole first line of a comment that nobody has edited."""
    if comment.user is None or comment.updated_at != comment.created_at:
        return None
    return _COMMAND.fullmatch(re.split("[\r\n]", comment.body.strip())[0].strip().lower())


def _is_part_of_a_verdict(comment: LineComment, review: ReviewReply) -> bool:
    """Gitea files a later reply under the review that it answers."""
    if review.state in _COMMENTED or comment.user != review.user:
        return False
    return (comment.created_at - _SAVING_A_REVIEW).timestamp() <= _of_review(review).time


def _of_comment(comment: PageComment) -> _Said:
    assert comment.user
    place = comment.id if comment.updated_at == comment.created_at else None
    return _Said(comment.user.login, comment.body, comment.updated_at.timestamp(), comment.html_url, place=place)


def _of_review(review: ReviewReply) -> _Said:
    """Gitea's `submitted_at` is when the first line was drafted."""
    assert review.user
    times = [each.timestamp() for each in (review.submitted_at, review.updated_at) if each]
    return _Said(review.user.login, review.body or "", max(times, default=0), review.html_url)


def _recorded(said: _Said) -> Comment:
    text = safe_lines(said.text)
    return Comment(said.source, f"@{said.login}", shorten(text, comments.LENGTH // 2), stamp(said.time))
