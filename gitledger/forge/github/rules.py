"""What the forge demands of a merge into the base: its branch protection, and on GitHub its rulesets."""

from collections.abc import Collection
from urllib.parse import quote

from pydantic import AliasChoices, AliasPath, Field

from gitledger.forge.github.replies import Shape, parse
from gitledger.forge.github.site import Site
from gitledger.forge.interface import Rules
from gitledger.text import shorten

_ANY_CHECK = "*"
_METHODS = ("merge", "squash", "rebase")
_MAY_BYPASS = ("always", "pull_requests_only", "exempt")
# Rules that a merge cannot break, or that the pull request's standing shows to be met.
_EVIDENT = ("update", "creation", "deletion", "non_fast_forward", "required_status_checks", "pull_request")


class Branch(Shape, frozen=True):
    commit: str = Field("", validation_alias=AliasChoices(AliasPath("commit", "sha"), AliasPath("commit", "id")))
    is_protected: bool = Field(False, validation_alias=AliasPath("protection", "enabled"))
    """On GitHub, by the older kind of protection."""
    enforcement: str = Field(
        "", validation_alias=AliasPath("protection", "required_status_checks", "enforcement_level")
    )
    contexts: tuple[str, ...] = Field(
        (), validation_alias=AliasPath("protection", "required_status_checks", "contexts")
    )
    # Gitea's.
    enable_status_check: bool = False
    status_check_contexts: tuple[str, ...] | None = None
    required_approvals: int = 0

    @property
    def required_checks(self) -> tuple[str, ...]:
        if self.enable_status_check:
            return self.status_check_contexts or (_ANY_CHECK,)
        return () if self.enforcement == "off" else self.contexts


class _Context(Shape, frozen=True):
    context: str


class _Parameters(Shape, frozen=True):
    required_status_checks: tuple[_Context, ...] = ()
    required_approving_review_count: int = 0
    required_review_thread_resolution: bool = False
    required_reviewers: tuple[object, ...] = ()
    require_code_owner_review: bool = False
    require_last_push_approval: bool = False
    allowed_merge_methods: tuple[str, ...] = _METHODS


class _Rule(Shape, frozen=True):
    type: str
    ruleset_id: int = 0
    parameters: _Parameters = Field(default_factory=_Parameters)

    @property
    def is_evident(self) -> bool:
        given = self.parameters
        if given.required_approving_review_count or given.required_reviewers or given.required_review_thread_resolution:
            return False
        return self.type in _EVIDENT and not (given.require_code_owner_review or given.require_last_push_approval)


class _Ruleset(Shape, frozen=True):
    name: str = "unnamed"
    current_user_can_bypass: str = "never"


def branch_of(site: Site, base: str) -> Branch:
    return site.get(Branch, f"/branches/{quote(base, safe='')}") or Branch.model_validate({})


class BaseRules:
    """Everything here can be read without being an administrator."""

    def __init__(self, site: Site, base: str) -> None:
        self._site = site
        self._base = base
        self.branch = branch_of(site, base)
        self._rules = self._of_rulesets()

    @property
    def required_checks(self) -> tuple[str, ...]:
        names = list(self.branch.required_checks)
        for rule in self._rules:
            names += [each.context for each in rule.parameters.required_status_checks]
            if rule.type == "workflows":
                # It names files, whose jobs may be called anything.
                names.append(_ANY_CHECK)
        return tuple(dict.fromkeys(names))

    def summary(self) -> Rules:
        parameters = [rule.parameters for rule in self._rules]
        kinds = {rule.type for rule in self._rules}
        methods = [name for name in _METHODS if all(name in each.allowed_merge_methods for each in parameters)]
        if "required_linear_history" in kinds and "merge" in methods:
            methods.remove("merge")
        approvals = [self.branch.required_approvals, *(each.required_approving_review_count for each in parameters)]
        return Rules(self.required_checks, tuple(methods), max(approvals), frozenset(kinds))

    def restriction(self, bypassed: Collection[str]) -> str | None:
        """Why no pull request can merge, however good, and what would allow it.

        A freeze looks just like a rule that lets only the fleet merge. So a ruleset is passed only if a person has
        put its id among `bypassed`, and only where that can pass nothing else.
        """
        for identity in dict.fromkeys(rule.ruleset_id for rule in self._rules if rule.type == "update"):
            ruleset = self._site.get(_Ruleset, f"/rulesets/{identity}") or _Ruleset()
            said = f'the ruleset "{shorten(ruleset.name)}" restricts updates of {self._base}'
            if ruleset.current_user_can_bypass not in _MAY_BYPASS:
                return f"{said}, and the token may not bypass it"
            if self.branch.is_protected or not all(map(self._is_safe_from_a_bypass, self._rules)):
                return f"{said}, and to bypass it could skip other rules"
            if str(identity) not in bypassed:
                return f"{said}; to let the token bypass it: git config --add polaris.bypassRuleset {identity}"
        return None

    @property
    def requires_resolved_threads(self) -> bool:
        return any(rule.parameters.required_review_thread_resolution for rule in self._rules)

    @property
    def restricts_updates(self) -> bool:
        return any(rule.type == "update" for rule in self._rules)

    def _is_safe_from_a_bypass(self, rule: _Rule) -> bool:
        if rule.is_evident:
            return True
        ruleset = self._site.get(_Ruleset, f"/rulesets/{rule.ruleset_id}")
        return ruleset is not None and ruleset.current_user_can_bypass == "never"

    def _of_rulesets(self) -> list[_Rule]:
        """A private repository on the free plan has none, and answers 403. An old server answers 404."""
        if not self._site.has_rulesets:
            return []
        return [
            parse(_Rule, each)
            for each in self._site.optional_list(f"/rules/branches/{quote(self._base, safe='')}") or ()
        ]
