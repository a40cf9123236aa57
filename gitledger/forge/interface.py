"""What every forge answers. A forge reports facts and performs changes; only the gates judge."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from gitledger.errors import InputError, Refused
from gitledger.forge.batches import BatchPulls
from gitledger.format.events import Action, Event
from gitledger.format.models import ClosingFact, Comment, IssueFact, MergeFact, Proof, PullFact, Task
from gitledger.format.notes import NewNote
from gitledger.format.state import State
from gitledger.tickets.ticket import Finding, Ticket


class Issue(NamedTuple):
    fact: IssueFact
    title: str = ""
    body: str = ""
    labels: tuple[str, ...] = ()
    node_id: str | None = None
    """The forge's own name for it, where that is not the number."""
    author: str | None = None
    may_have_comments: bool = True


class Remark(NamedTuple):
    login: str
    text: str


class Heard(NamedTuple):
    """What people have said on a pull request."""

    comments: tuple[Comment, ...] = ()
    """Those that hold its task, oldest first."""
    approval: Proof | None = None
    """Of the diff on record, if that waits for one."""


class PullClosed(Refused):
    """A person has closed the task's pull request, so no other is opened in its place."""

    def __init__(self, pull: PullFact) -> None:
        super().__init__("pull_closed", f"#{pull.number} was closed without being merged", gate=6)
        self.pull = pull


class Feedback(NamedTuple):
    """What stands against an open pull request's head."""

    head: str
    notes: tuple[NewNote, ...] = ()
    """What its agent must mend, and has not been told yet."""
    pending: tuple[str, ...] = ()
    """The checks that are still running."""
    red_on_base: tuple[str, ...] = ()
    """The checks that fail on the base branch too, and so are not held against it."""


OUR_WORKFLOW = ".github/workflows/polaris.yml"
STEP_THAT_JUDGES = "Check the branch's name and paths"

Checks = Literal["none", "pending", "failed", "stopped", "passed"]
"""`stopped` is no verdict on the change: a check was cancelled, waits for a person, or never reported."""
Hold = Literal["unknown", "conflict", "behind", "draft", "review", "blocked"]


class Rules(NamedTuple):
    """What the base's protection and rulesets demand, as far as the forge tells one who is no administrator."""

    required_checks: tuple[str, ...]
    """Names or patterns."""
    merge_methods: tuple[str, ...]
    """Those that no ruleset forbids. The repository's settings may allow fewer."""
    approvals: int
    kinds: frozenset[str]
    """GitHub's names for its rulesets' rules, such as `update` and `required_linear_history`."""


class Standing(NamedTuple):
    """A pull request at a glance. It says what is worth a closer look, and opens no gate."""

    head: str
    state: Literal["open", "closed", "merged"]
    changed_at: float
    checks: Checks = "none"
    hold: Hold | None = None
    """Why the forge's own rules forbid the merge, though they may let an administrator pass."""
    is_approved: bool = False
    wants_changes: bool = False
    has_queue: bool = False
    is_queued: bool = False
    dropped_for: str | None = None
    """Why the merge queue threw out this head."""
    removal: Comment | None = None
    """That a person took this head out of the queue."""
    may_have_comments: bool = True
    """Or reviews. Our own notice is none."""
    notice: str | None = None
    """Our comment that says why it waits, where the glance shows that."""
    base_is_red: bool = False
    """A check that has failed here fails on the base too."""
    why_checks: str = ""
    restriction: str | None = None
    """The ruleset that blocks it whatever its checks and reviews say, in words for a person."""

    @property
    def has_objection(self) -> bool:
        """Whether there may be something for its agent to mend."""
        return self.checks == "failed" or self.wants_changes or self.hold == "conflict" or bool(self.dropped_for)


class Mirror(Protocol):
    """A place on the forge that shows each task's state. Nothing is ever read back from it."""

    name: str

    def show(self, task: Task, issue: Issue) -> bool:
        """Returns whether anything had to change."""


class Forge(Protocol):
    """Any method raises `Failed` when the forge cannot be asked, `Unavailable` if that may pass. Neither is a fact."""

    # Issues. Where the ledger is the tracker, the forge finds none.

    def issue(self, number: int) -> Issue | None:
        """`None` where the ledger itself is the issue tracker."""

    def create_issue(self, title: str, body: str) -> Issue:
        """Open one, unless an earlier call with this text did and it is still open."""

    def may_instruct(self, login: str) -> bool:
        """Whether this person's words may reach an agent unread: they may write, or policy lists them."""

    def labelled(self, label: str) -> list[Issue]:
        """The open issues with this label, oldest first."""

    def survey(self, wanted: Iterable[int], since: float | None) -> dict[int, Issue]:
        """By number: the wanted issues, every open one, and the closed ones touched since then."""

    def dependencies(self, issue: Issue) -> list[int]:
        """The numbers of the other issues and pull requests that it waits for."""

    def is_closed(self, number: int) -> bool:
        """Of an issue, wherever it has moved, or of a pull request."""

    def comment(self, issue: int, text: str, once: str) -> str:
        """Post Markdown, never twice for the same `once`. Returns the comment's URL."""

    def replies(self, issue: int, once: str) -> list[Remark] | None:
        """What those who may instruct wrote after our comment for `once`. `None` if that is not there."""

    def confirmation(self, issue: int, digest: str) -> Proof | None:
        """A listed person's comment on the issue that approves the digest."""

    def close_issue(self, task: Task) -> ClosingFact:
        """Close the issue and leave the audit comment, where that is not yet done."""

    def reopen_issue(self, number: int) -> None:
        """If it is closed."""

    def mirrors(self) -> list[Mirror]:
        """Those that policy asks for."""

    # Pull requests

    def open_pull(self, task: Task, checks: Sequence[str] = (), summary: str | None = None) -> str | None:
        """Open one from the pushed branch, which has passed `checks`, unless it is there. Returns any URL.

        `summary` is what the agent said of its work. Raises `PullClosed`, as `pull_request` does with `create`.
        """

    def close_pull(self, task: Task, why: str | None = None) -> None:
        """Close the one from the task's branch, if it is open, and leave this Markdown on it. The branch stays."""

    def pull_request(self, task: Task, number: int | None, create: bool) -> PullFact:
        """The numbered pull request, else the one from the task's branch. Refuses at gate 6 when there is none."""

    def recorded_pull(self, task: Task) -> PullFact:
        """How the pull request that passed gate 6 stands now, without its paths."""

    def feedback(self, task: Task) -> Feedback:
        """Of the pull request that passed gate 6. Nothing stands against one that is merged or closed."""

    def standings(self, tasks: Sequence[Task]) -> dict[str, Standing] | None:
        """By task, in as few calls as the forge allows. `None` where each must be asked about by itself.

        A task that has not passed gate 6 is there only if its branch has a pull request that may have been merged.
        """

    def merge_methods(self) -> tuple[str, ...]:
        """Those that the repository allows."""

    def merged_pull(self, task: Task) -> int | None:
        """The number of a merged pull request from the task's branch, whether or not gate 6 saw it."""

    def merge_status(self, task: Task) -> MergeFact:
        """Whether the pull request's current head is on the base branch, and what it changes."""

    def is_queued(self, task: Task) -> bool:
        """Whether, as of the last `merge_status`, the forge had taken this clone's merge and not yet made it."""

    # Checking afterwards

    def objections(self, event: Event[Action], state: State) -> list[str]:
        """What the forge's own records hold against an event. `state` is the ledger just after it."""

    def look(self, ticket: Ticket) -> Finding:
        """What became of one of this forge's changes."""


class HostedForge(Forge, Protocol):
    """One that keeps pull requests. Only a landing may have it merge one."""

    def batch_pulls(self) -> BatchPulls: ...

    def reported_checks(self, commit: str) -> list[str]:
        """The names of the checks that its CI has begun on the commit."""

    def rerun(self, commit: str) -> bool:
        """Start its cancelled runs again, twice at most. `False`: only a person can."""

    def update_pull(self, task: Task, head: str) -> bool:
        """Have the forge merge the base into this head, which keeps its approvals. `False`: it will not."""

    def heard(self, task: Task, standing: Standing) -> Heard:
        """On the pull request that passed gate 6."""

    def closing(self, number: int) -> Remark | None:
        """Who closed the pull request, and their last comment on it."""

    def show(self, task: Task, number: int, standing: Standing | None = None) -> None:
        """Have the pull request show the task's proof and holds; and, while it waits for a person, why."""

    def dequeue(self, task: Task) -> None:
        """Take its pull request out of the merge queue."""

    def integrate(self, task: Task, head: str, onto: str | None = None) -> None:
        """Merge exactly this head. Having returned proves nothing: ask `merge_status`.

        `onto` is the commit of the base with which it was checked. If the base has another, the code is `base_moved`.
        Raises `Pending` when the forge will not merge yet, and may with nobody's help.
        """


def is_our_job(name: str) -> bool:
    """GitHub calls a job by its name alone, and Gitea puts the workflow's name first."""
    return name in ("verify", "check", "sync") or name.startswith("polaris / ")


def no_issues(what: str, forge: str) -> InputError:
    message = f"{what} needs issues on GitHub or Gitea, and this ledger's forge is {forge}"
    return InputError("no_issues", message, "git polaris policy shows the forge")
