"""The records that the ledger's tree holds, and the facts that its events keep."""

from collections.abc import Iterable
from typing import Literal

from gitledger.format.extra import Extra
from gitledger.format.record import Record, record
from gitledger.format.versions import choices_since, since

Risk = Literal["LOW", "MEDIUM", "HIGH", "CRITICAL", "UNKNOWN"]
RISKS: tuple[Risk, ...] = ("LOW", "MEDIUM", "HIGH", "CRITICAL")
NEEDS_A_PERSON: tuple[Risk, ...] = ("HIGH", "CRITICAL")
Basis = Literal["verified", "asserted"]
ParkCause = Literal["request", "lost_issue", "returns", "question"]
NoteKind = Literal["note", "rework", "checks", "review", "conflict", "question", "answer", "edit"]
TaskState = Literal[
    "draft", "blocked", "analyzing", "ready", "implementing", "reviewing", "merged", "done", "cancelled", "parked"
]
Level = Literal["unchecked", "checked", "proved", "accepted"]
HoldCode = Literal[
    "impact", "floor", "breaks_tests", "loses_tests", "changes_checks", "new_dependency", "unproved", "commented",
    "unchanged",
]  # fmt: skip
Ending = Literal["released", "forced", "taken_over", "merged", "cancelled", "parked", "repaired", "sent_back"]
AGAINST_THE_HOLDER: tuple[Ending, ...] = ("taken_over", "forced", "repaired", "sent_back")
UNCLAIMED: tuple[TaskState, ...] = ("draft", "blocked", "analyzing", "ready")
FINISHED: tuple[TaskState, ...] = ("done", "cancelled")


@record
class Format(Record):
    version: int
    ledger: str
    """The operation id of the first event, which tells this ledger from any other."""


@record
class Counters(Record):
    seq: int
    next_task: int
    next_issue: int


@record
class Pointer(Record):
    """An index entry: the latest task for an issue number, an imported id or a merged head."""

    task: str


@record
class Actor(Record):
    agent: str
    node: str
    clone: str

    def __str__(self) -> str:
        return f"{self.agent}@{self.node}"


@record
class Impact(Record):
    risk: Risk
    source: Literal["stated", "auto", "gitnexus"]
    symbols: int | None = None
    """How many things are affected in all."""
    direct: int | None = None
    dependants: tuple[str, ...] = ()
    """The nearest dependants, for a reader; not all of them."""
    targets: tuple[str, ...] = ()
    """The symbols that the analysis started from, when it did not start from the task's files."""
    commit: str | None = None
    note: str | None = None

    @property
    def basis(self) -> Basis:
        return "verified" if self.source == "auto" else "asserted"


@record
class AcceptanceFile(Record):
    """A test that a person gave a task."""

    path: str
    blob: str
    """Git's id of its content."""
    executable: bool = False
    replaces: str | None = None
    """The blob that the base had at this path, as far as the person had seen it."""


@record
class GivenFile(Record):
    """An `AcceptanceFile` as an event brings it."""

    path: str
    base64: str
    executable: bool = False
    replaces: str | None = None


@record
class Content(Record):
    base64: str


@record
class Approval(Record):
    """A person's consent, and the most that it reaches to."""

    by: str
    basis: Basis
    digest: str
    risk: Risk
    symbols: int | None = None
    files: tuple[str, ...] = ()
    holds: tuple[str, ...] | None = since(3, default=None)
    """For a diff, the names of the holds that it settles. `None` if no rule of format 3 had judged that."""


@record
class Hold(Record):
    """One reason why a person must see a diff before it lands."""

    code: HoldCode
    detail: str
    path: str | None = None
    test: str | None = None
    before: str | None = None
    """The line as the base has it."""
    after: str | None = None


@record
class Trial(Record):
    """What the checks said of a change with the base's judge files, and of its judge files on the base's code."""

    base: str
    checks: str
    """The digest of the setup and check commands."""
    is_conclusive: bool
    """Whether it is known if the base's tests still pass. A red base, or having no checks, leaves that open."""
    holds: tuple[Hold, ...] = ()
    shows_the_change: bool = False
    """Its judge files fail on the base's code."""
    acceptance_fails: bool = False
    """The task's acceptance tests fail on the base, which passes without them."""


@record
class Assurance(Record):
    """How much is known of a task's work."""

    level: Level


@record
class Diff(Record):
    """What a task's branch changes on the base, and how far that reaches."""

    head: str
    tip: str
    """The head; or, once it is merged, the commit on the base that brought it in."""
    fork: str | None
    """Where the tip parted from the base. `None` if git could not show that."""
    change: str
    """Names the change. Merging the base in keeps the name, and anything else gives a new one."""
    impact: Impact
    holds: tuple[Hold, ...] | None = since(3, default=None)
    """`None` until a rule of format 3 has judged it."""
    acceptance: tuple[AcceptanceFile, ...] = since(3, default=())
    """Those of the task's acceptance tests that the base has byte for byte once this has landed."""
    findings: tuple[Hold, ...] = since(3, default=())
    """What reading it found. Each changed assertion is a `breaks_tests`, which a trial overrules."""
    judge: str | None = since(3, default=None)
    """If it needs a trial, a digest of the base's judge files. A trial lasts as long as this and `change` do."""
    trial: Trial | None = since(3, default=None)
    passed: bool = since(3, default=False)
    """It has passed the checks, by itself or at its landing."""
    held_without_trial: bool = since(3, default=False)
    """So `check` in CI may have failed for it before its trial was on record."""
    is_inverse: bool = since(3, default=False)
    """It undoes exactly the work that its task was ordered to revert."""


@record
class Undoing(Record):
    """What a task is to revert: the change that another landed between two commits of the base."""

    task: str
    start: str
    commit: str
    risk: Risk | None = None
    """Of that change."""


@record
class Kept(Record):
    """What a holder left when it gave the task back to wait for paths."""

    fence: int
    commit: str | None = None
    """A snapshot of its finished, uncommitted work."""


@record
class ChecksFact(Record):
    """That the tree which a landing gave the base had passed the checks, as the machine that ran them says."""

    tree: str
    checks: str
    """The digest of the setup and check commands."""
    node: str
    flaky: tuple[str, ...] = ()
    """The checks that passed only when they were tried again."""


@record
class Claim(Record):
    agent: str
    node: str
    clone: str
    fence: int
    claimed_at: str
    # The terms are fixed when the claim is made: a shorter policy must not cut a lease that its holder still trusts.
    lease_seconds: int
    grace_seconds: int

    def __str__(self) -> str:
        return f"{self.agent}@{self.node}"


@record
class EndedClaim(Record):
    claim: Claim
    how: Ending = choices_since({"sent_back": 3})
    by: str


@record
class Stall(Record):
    """Why a task in review will not land without a person, as a worker found. No gate reads it."""

    code: str
    reason: str
    node: str


@record
class PullRequest(Record):
    head: str
    opened_at: str
    number: int | None = None
    url: str | None = None
    base_commit: str | None = None
    commits: int | None = None
    fingerprint: str | None = None
    """A digest of the change, which can prove a squash when the branch's commits are gone."""
    paths: tuple[str, ...] = ()
    reviewed_head: str | None = None
    reviewed_by: str | None = None
    frees_paths: bool = since(2, default=False)
    stall: Stall | None = since(2, default=None)
    summary: str | None = since(3, default=None)
    """What the agent said of its work. Nothing has checked it."""


@record
class Comment(Record):
    """What a person who may write said on a task's pull request."""

    source: str
    """Names it on the forge. An edit gives it a new name."""
    by: str
    text: str
    time: str


@record
class Note(Record):
    kind: NoteKind = choices_since({"edit": 3})
    by: str
    text: str
    time: str


@record
class Question(Record):
    seq: int
    """Of the event that asked it. An answer names it."""
    text: str


@record
class Returned(Record):
    """That a task was sent back from review."""

    pull: PullRequest
    """As it was the last time. Its head may not go to review again."""
    count: int
    sources: tuple[str, ...] = ()
    """What on the forge has become a note already."""
    is_correction: bool = since(3, default=False)
    """The task has changed, and no fault was found in the work. So the same head may come back."""


@record
class Attachment(Record):
    """A reference to something that a task's agent should read; never a copy of it."""

    kind: Literal["file", "lines", "symbol", "section", "url"]
    source: str
    """A path from the repository root, or a URL."""
    selector: str | None = None
    """`10-40`, a symbol's name or a heading."""
    commit: str | None = None
    digest: str | None = None


@record
class Origin(Record):
    """Where an imported task came from. All of it is asserted."""

    format: str
    id: str
    state: str | None = None
    fields: dict[str, str] | None = None


@record
class Task(Record):
    id: str
    state: TaskState
    title: str
    description: str
    created_at: str
    updated_at: str
    issue: int | None = None
    issue_url: str | None = None
    files: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    waiting_on: tuple[str, ...] = ()
    """The dependencies that are not done."""
    stranded_by: tuple[str, ...] = ()
    """Those of them that were cancelled, and so never will be."""
    dependants: tuple[str, ...] = ()
    """The tasks that wait on this one, so that finishing it reads no others."""
    impact: Impact | None = None
    flagged: bool = False
    """The risk has been HIGH or worse, and no person has agreed to a lower one."""
    lowerings: int | None = None
    """How often it was lowered from there. It is part of the digest, so that a consent to one serves for no other."""
    approval: Approval | None = None
    claim: Claim | None = None
    last_claim: EndedClaim | None = None
    branch: str | None = None
    pr: PullRequest | None = None
    merge_commit: str | None = None
    reason: str | None = None
    attachments: tuple[Attachment, ...] = ()
    origin: Origin | None = None
    extra: Extra | None = since(2, default=None)
    parked_for: ParkCause | None = since(2, default=None)
    """Not known of a task that was parked in format 1."""
    notes: tuple[Note, ...] = since(2, default=())
    returned: Returned | None = since(2, default=None)
    checked: ChecksFact | None = since(2, default=None)
    """The checks that its landing passed."""
    diff: Diff | None = since(2, default=None)
    """The last that was weighed. It outlives a claim, so that a new one does not shake it off."""
    diff_approval: Approval | None = since(2, default=None)
    keeps_gate_3: bool = since(3, default=False)
    """Its diff was weighed in addition to gate 3, and not in its place."""
    approved_by_whole_floors: bool = since(3, default=False)
    """Its approval at gate 3 outlasts a new lock that only reaches into a floor."""
    kept: Kept | None = since(2, default=None)
    question: Question | None = since(2, default=None)
    """Until it is answered, the task is parked."""
    acceptance: tuple[AcceptanceFile, ...] = since(3, default=())
    acceptance_edits: int = since(3, default=0)
    proof: Assurance | None = since(3, default=None)
    comments: tuple[Comment, ...] = since(3, default=())
    """Those that are not settled. They outlive a claim, so that a new one does not shake them off."""
    settled_comments: tuple[str, ...] = since(3, default=())
    """The sources of those that `approve`, `review` or `rework` has settled."""
    closed_pull: int | None = since(3, default=None)
    """The last pull request for whose closing it was parked."""
    corrected_at: int = since(3, default=0)
    """The `seq` of its last correction. No turn under an earlier claim counts as finished."""
    outdated_change: str | None = since(3, default=None)
    """The change that was on record when its description or acceptance tests were last edited."""
    restarted_at: int = since(3, default=0)
    """The `seq` of its last fresh start. No run goes on from the work of an earlier claim."""
    undoes: Undoing | None = since(3, default=None)

    @property
    def latest_pull(self) -> PullRequest | None:
        """A task that was returned keeps its pull request, though it has to pass gate 6 again."""
        if self.pr is None and self.returned and self.branch:
            return self.returned.pull
        return self.pr


@record
class Holding(Record):
    """A row of the lock table: all that a hook needs to know about a claimed task."""

    task: str
    claim: Claim
    issue: int | None = None
    files: tuple[str, ...] = ()
    branch: str | None = None
    in_review: bool = False
    freed: tuple[str, ...] = since(2, default=())
    """The paths that its branch may change, though in review it no longer keeps others from them."""


@record
class Paused(Record):
    reason: str
    by: str
    time: str
    now: bool = False
    """Running agents are stopped too."""


def highest(risks: Iterable[Risk]) -> Risk:
    return max(risks, key=RISKS.index, default="LOW")


def task_id(number: int) -> str:
    return f"task-{number:03d}"


def task_number(task: str) -> int:
    return int(task[5:])


# What a forge saw. A forge only reports; the gates judge, and the event keeps the fact as its evidence.


@record
class IssueFact(Record):
    number: int
    state: Literal["open", "closed", "missing", "deleted", "transferred", "pull_request"]
    url: str | None = None


@record
class PullFact(Record):
    branch: str
    base: str
    head: str
    commits: int
    """How many commits the head has that the base lacks."""
    state: Literal["open", "closed", "merged"] = "open"
    from_fork: bool = False
    paths: tuple[str, ...] = ()
    number: int | None = None
    url: str | None = None
    base_commit: str | None = None
    fingerprint: str | None = None
    diff: Diff | None = since(2, default=None)


@record
class MergeFact(Record):
    head: str
    """The head that was merged; or, with no `commit`, the one that waits to be."""
    paths: tuple[str, ...] = ()
    commit: str | None = None
    """The commit on the base branch that brought the head in."""
    method: Literal["merge", "fast-forward", "squash", "rebase"] | None = None
    reviewed_by: str | None = None
    """Someone other than the author who approved this very head on the forge."""
    note: str | None = None
    """Why it does not count as merged."""
    diff: Diff | None = since(2, default=None)


@record
class ClosingFact(Record):
    issue_closed: bool
    comment_url: str | None = None


@record
class Proof(Record):
    """That a listed person stands behind an event."""

    kind: Literal["ssh", "forge"]
    by: str
    """The public key, or the login."""
    value: str
    """The signature, or the comment's URL."""
