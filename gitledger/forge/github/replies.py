"""The parts of the API's replies that we read. A reply that lacks one is an outage, never a fact."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from gitledger.errors import Failed

MARK = "<!-- polaris "
"""Begins the first line of each text that we post."""
Oid = Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]


class Shape(BaseModel, frozen=True, defer_build=True):
    pass


S = TypeVar("S", bound=Shape)


class User(Shape, frozen=True):
    login: str


class Repo(Shape, frozen=True):
    full_name: str
    has_issues: bool = True
    allow_fast_forward_only_merge: bool = False
    """Gitea's."""


class MergeSettings(Shape, frozen=True):
    """GitHub leaves these out for a token that may not write."""

    merge: bool = Field(True, validation_alias=AliasChoices("allow_merge_commit", "allow_merge_commits"))
    squash: bool = Field(True, validation_alias="allow_squash_merge")
    rebase: bool = Field(True, validation_alias=AliasChoices("allow_rebase_merge", "allow_rebase"))


class Label(Shape, frozen=True):
    name: str
    id: int | None = None


class IssueReply(Shape, frozen=True):
    number: int
    state: Literal["open", "closed"]
    title: str
    html_url: str
    body: str | None = None
    node_id: str | None = None
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, Any] | None = None
    user: User | None = None
    comments: int | None = None
    closed_by: User | None = None

    def has_label(self, name: str) -> bool:
        return any(label.name.casefold() == name.casefold() for label in self.labels)


class Comment(Shape, frozen=True):
    id: int
    html_url: str
    user: User | None
    created_at: datetime
    updated_at: datetime
    body: str = ""


class End(Shape, frozen=True):
    """A pull request's head or base."""

    ref: str
    sha: str
    repo: Repo | None
    """`None` when it was a fork that has been deleted."""
    label: str | None = None


class Pull(Shape, frozen=True):
    number: int
    state: Literal["open", "closed"]
    html_url: str
    user: User | None
    head: End
    base: End
    merged_at: datetime | None = None
    merged: bool = False
    """Left out of lists, as the two counts are."""
    commits: int | None = None
    mergeable: bool | None = None
    draft: bool = False
    updated_at: datetime | None = None
    changed_files: int | None = None
    merge_commit_sha: Oid | None = None
    """Until `merged`, a test merge."""
    body: str | None = None
    node_id: str | None = None
    labels: tuple[Label, ...] | None = None

    @property
    def from_fork(self) -> bool:
        return self.head.repo is None or self.base.repo is None or self.head.repo.full_name != self.base.repo.full_name


class File(Shape, frozen=True):
    filename: str
    status: str
    previous_filename: str | None = None


class ReviewReply(Shape, frozen=True):
    id: int
    html_url: str
    user: User | None
    state: str
    commit_id: str | None
    author_association: str | None = None
    dismissed: bool = False
    official: bool = False
    submitted_at: datetime | None = None
    updated_at: datetime | None = None
    body: str | None = None
    comments_count: int | None = None


class LineComment(Shape, frozen=True):
    id: int
    user: User | None
    pull_request_review_id: int | None
    created_at: datetime
    updated_at: datetime
    path: str
    body: str
    line: int | None = None
    original_line: int | None = None
    position: int | None = None
    """On Gitea, the line. On GitHub, a place in the diff."""

    def place(self, position_is_line: bool) -> str:
        line = self.position if position_is_line else self.line or self.original_line
        return f"{self.path}:{line}" if line else self.path


class Permission(Shape, frozen=True):
    permission: str

    @property
    def may_write(self) -> bool:
        return self.permission in ("owner", "admin", "write")


class Comparison(Shape, frozen=True):
    total_commits: int


class CommitReply(Shape, frozen=True):
    sha: Oid


class Ref(Shape, frozen=True):
    ref: str
    object: CommitReply


def parse(shape: type[S], data: Any) -> S:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise unexpected(f"{shape.__name__} {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def unexpected(what: str) -> Failed:
    message = f"the forge's reply is not as its API describes ({what})"
    return Failed("bad_reply", message, "check policy api_url and any proxy, then try again")
