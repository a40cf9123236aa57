"""The settings that every machine judges by. They live in the ledger, and nothing in them is ever executed."""

import re
from dataclasses import field
from functools import lru_cache
from typing import Literal, NamedTuple, NoReturn

from gitledger.errors import InputError
from gitledger.format import paths, unicode
from gitledger.format.branches import is_valid_name
from gitledger.format.models import NEEDS_A_PERSON, RISKS, Risk, highest
from gitledger.format.record import Record, record
from gitledger.format.versions import since
from gitledger.wording import records as words

# What the rules know of each forge. Code asks for a trait, never for a forge's name.
#
# Replay depends on this table, so a released row never changes.


class ForgeTraits(NamedTuple):
    keeps_issues: bool
    """Issues live on the forge. Otherwise the ledger is the tracker, and numbers them."""
    keeps_pulls: bool
    """Pull requests and their reviews live on the forge. Otherwise a pushed branch is one, and `review` records."""
    checks_logins: bool
    """It can say who wrote a comment, so an approver may be a login."""
    needs_repo: bool
    merge_methods: tuple[str, ...]


FORGES = {
    "git": ForgeTraits(
        keeps_issues=False,
        keeps_pulls=False,
        checks_logins=False,
        needs_repo=False,
        merge_methods=("merge", "squash"),
    ),
    "github": ForgeTraits(
        keeps_issues=True,
        keeps_pulls=True,
        checks_logins=True,
        needs_repo=True,
        merge_methods=("merge", "squash", "rebase"),
    ),
}

# The policy.

_SSH_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/]{40,}={0,2})(?: ([^\x00-\x1f]*))?", re.ASCII)
_LOGIN = re.compile(r"@[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
_YEAR = 365 * 86400
_RANGES = {
    "lease_seconds": (1, _YEAR),
    "heartbeat_seconds": (1, _YEAR),
    "missed_heartbeats": (0, 100),
    "long_review_seconds": (1, _YEAR),
    "push_interval_seconds": (0, 60),
}
_MAX_ENTRIES = 1000
STEERING_FILES = (
    ".polaris.toml",
    # What agents read and obey.
    "**/AGENTS.md", "**/AGENTS.override.md", "**/CLAUDE.md", "**/CLAUDE.local.md", "**/GEMINI.md", "**/.agents/**",
    "**/.claude/**", "**/.codex/**", "**/.cursor/**", ".cursorrules", ".gemini/", ".mcp.json", ".opencode/",
    "opencode.json", "opencode.jsonc", ".aider.conf.yml", ".github/copilot-instructions.md", ".github/instructions/",
    # CI, and who must review.
    ".github/workflows/", ".github/actions/", ".gitea/workflows/", ".forgejo/workflows/", ".gitlab-ci.yml",
    ".circleci/", ".buildkite/", "azure-pipelines.yml", "Jenkinsfile", ".travis.yml", "bitbucket-pipelines.yml",
    "**/CODEOWNERS",
    # Hooks.
    ".githooks/", ".husky/", ".pre-commit-config.yaml", "lefthook.*", ".lefthook.*",
)  # fmt: skip
"""A change to one is at least HIGH, whatever policy says. Replay uses the list, so it is part of format 3."""
_STEERING_FLOORS: dict[str, Risk] = dict.fromkeys(STEERING_FILES, "HIGH")


@record
class Policy(Record):
    forge: Literal["git", "github"] = "git"
    base: str = "main"
    repo: str | None = None
    api_url: str | None = None
    revision: int = 0
    lease_seconds: int = 300
    heartbeat_seconds: int = 60
    missed_heartbeats: int = 2
    long_review_seconds: int = 86400
    push_interval_seconds: int = 0
    branch_patterns: tuple[str, ...] = (
        "feature/issue-{issue}-{slug}",
        "fix/issue-{issue}-{slug}",
        "hotfix/issue-{issue}-{slug}",
    )
    exempt_branches: tuple[str, ...] = ()
    shared_paths: tuple[str, ...] = ()
    approvers: tuple[str, ...] = ()
    """SSH public key lines, and `@login` for people on the forge."""
    risk_floors: dict[str, Risk] = field(default_factory=dict)
    direct_thresholds: tuple[int, ...] = (5, 15, 30)
    """The numbers of direct dependants from which a change is MEDIUM, HIGH and CRITICAL."""
    total_thresholds: tuple[int, ...] = (30, 100, 200)
    require_review: bool = False
    merge_method: Literal["merge", "squash", "rebase"] = "merge"
    mirror_labels: bool = True
    project: str | None = None
    """The GitHub project that `sync` mirrors states to."""
    project_field: str = "Status"
    approve_at: Literal["claim", "landing"] = since(2, default="claim")
    """With `claim`, gate 3 judges the task's paths before any work. With `landing`, it leaves most to gate 7."""
    auto_lock: bool = since(2, default=False)
    """A free path is locked when it is first edited."""
    locks_in_review: Literal["hold", "free"] = since(2, default="hold")
    require_checks: bool = since(2, default=False)
    """A machine that has no checks set may land nothing."""
    require_proof: tuple[str, ...] = since(3, default=())
    """A change to these paths waits for a person unless it is proved or accepted."""
    trust_proof: bool = since(3, default=False)
    """A HIGH impact that is proved or accepted, and has no other hold, lands alone."""

    @property
    def forge_traits(self) -> ForgeTraits:
        return FORGES[self.forge]

    @property
    def approver_keys(self) -> dict[str, str]:
        """Each listed key (its type and its data) with its owner's name."""
        keys = filter(None, map(_SSH_KEY.fullmatch, self.approvers))
        return {key[1]: key[2] or f"key …{key[1][-12:]}" for key in keys}

    @property
    def approver_logins(self) -> frozenset[str]:
        return frozenset(unicode.ascii_lower(entry[1:]) for entry in self.approvers if entry.startswith("@"))

    def risk_of(self, direct: int, total: int) -> Risk:
        reached = zip(self.direct_thresholds, self.total_thresholds, strict=True)
        return RISKS[sum(direct >= for_direct or total >= for_total for for_direct, for_total in reached)]

    def floor_of(self, locks: tuple[str, ...]) -> Risk:
        """The highest floor that one of the locks reaches into. Formats 1 and 2 judge by this."""
        index = _index_of_floors(self.risk_floors)
        return highest(risk for lock in locks for risk in index.owners_in_the_way(lock))

    def floor_over(self, locks: tuple[str, ...]) -> Risk:
        """The highest floor under which one of the locks lies as a whole."""
        index = _index_of_floors(self.risk_floors)
        return highest(risk for lock in locks for risk in index.owners_around(lock))

    def floor_of_file(self, path: str) -> Risk:
        """The least risk of a change to this file."""
        lock = paths.literal(path)
        steering = _index_of_floors(_STEERING_FLOORS).owners_in_the_way(lock)
        return highest([self.floor_of((lock,)), *steering])

    def names_a_floor(self, lock: str) -> bool:
        """Whether a person who reads the lock can tell that what it covers has a floor that needs them."""
        steering = _index_of_floors(_STEERING_FLOORS).owners_around(lock)
        return highest([self.floor_over((lock,)), *steering]) in NEEDS_A_PERSON


def _index_of_floors(floors: dict[str, Risk]) -> paths.LockIndex[Risk]:
    return _floor_index(tuple((paths.fold(path), path, risk) for path, risk in floors.items()))


@lru_cache(maxsize=8)
def _floor_index(floors: tuple[tuple[str, str, Risk], ...]) -> paths.LockIndex[Risk]:
    """The folded paths keep one version of Unicode from being served another's index."""
    return paths.LockIndex((path, risk) for _, path, risk in sorted(floors, key=lambda floor: floor[2]))


def check_policy(policy: Policy) -> None:
    for key, (low, high) in _RANGES.items():
        if not low <= getattr(policy, key) <= high:
            _refuse(key, f"must be a whole number from {low} to {high}")
    for key, value in vars(policy).items():
        if isinstance(value, (tuple, dict, str)) and len(value) > _MAX_ENTRIES:
            _refuse(key, f"is longer than {_MAX_ENTRIES}")
    for key in ("direct_thresholds", "total_thresholds"):
        steps = list(getattr(policy, key))
        if len(steps) != 3 or steps != sorted(steps) or steps[0] < 1:
            _refuse(key, "must be three rising numbers, for MEDIUM, HIGH and CRITICAL")
    _check_branches(policy)
    _check_paths(policy)
    _check_forge(policy)


def _check_branches(policy: Policy) -> None:
    if not is_valid_name(policy.base):
        _refuse("base", f"{policy.base!r} is not a branch name")
    if not policy.branch_patterns:
        _refuse("branch_patterns", "needs at least one pattern")
    for key in ("branch_patterns", "exempt_branches"):
        for pattern in getattr(policy, key):
            example, wildcards = re.subn(r"\{issue\}|\{slug\}|\*", "x", pattern)
            if not is_valid_name(example) or "{" in example or wildcards > 4 or pattern.count("{issue}") > 1:
                _refuse(key, f"{pattern!r} is not a branch name with up to four of {{issue}}, {{slug}} and *")


def _check_paths(policy: Policy) -> None:
    for key in ("shared_paths", "risk_floors", "require_proof"):
        for path in getattr(policy, key):
            if paths.normalise(path) != path:
                _refuse(key, f"{path!r} must be written {paths.normalise(path)!r}")
    if "UNKNOWN" in policy.risk_floors.values():
        _refuse("risk_floors", f"takes {', '.join(RISKS)}")


def _check_forge(policy: Policy) -> None:
    # The entry is never echoed: someone may have pasted a private key.
    if not all(_SSH_KEY.fullmatch(entry) or _LOGIN.fullmatch(entry) for entry in policy.approvers):
        _refuse("approvers", "takes SSH public keys (the line in a .pub file) and @login names")
    forge = policy.forge_traits
    if not forge.checks_logins and policy.approvers and not policy.approver_keys:
        _refuse(
            "approvers", f"needs an SSH key: the {policy.forge} forge cannot check a login, so nobody could approve"
        )
    if policy.merge_method not in forge.merge_methods:
        methods = f"{' or '.join(forge.merge_methods)} on the {policy.forge} forge"
        _refuse("merge_method", f"is {methods}; it still recognises a {policy.merge_method} that you make")
    repo = policy.repo or ""
    word, space = unicode.word_characters(repo), unicode.SPACES
    if (repo or forge.needs_repo) and not re.fullmatch(rf"[{word}][{word}.-]*/(?!\.+$)[{word}.-]+", repo):
        _refuse("repo", "must be OWNER/NAME")
    if policy.api_url is not None and not re.fullmatch(rf"https?://[^{space}/@?#\\]+(/[^{space}?#]*)?", policy.api_url):
        _refuse("api_url", "must be an http or https address without a user name, a password or a query")


def _refuse(key: str, problem: str) -> NoReturn:
    raise InputError("bad_policy", *words.bad_policy(key, problem))
