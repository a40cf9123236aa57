"""Starting a ledger, and setting its policy."""

from typing import Literal

from gitledger.api import names
from gitledger.api.session import Session
from gitledger.errors import InputError
from gitledger.format import events
from gitledger.format.policy import Policy, check_policy
from gitledger.format.record import Record, record
from gitledger.git.remote import SELF
from gitledger.text import redact


@record
class Started(Record):
    created: bool
    """Whether this call created or published the ledger."""
    ledger: str
    ref: str
    remote: str | None
    """`None` when the repository is its own arbiter."""
    policy: Policy


class Setup(Session):
    def init(
        self, *, forge: str | None = None, repo: str | None = None, api_url: str | None = None, base: str | None = None
    ) -> Started:
        """Create the ledger, or join the one that is there. This clone trusts an `api_url` or `repo` given here."""
        from gitledger.forge.choice import first_policy
        from gitledger.ledger.start import start

        if forge not in (None, "git", "github"):
            raise InputError("bad_policy", f"there is no forge {forge!r}", "give git or github")
        api_url = api_url.rstrip("/") if api_url else None
        base = base and self._branch_name(base)
        check_policy(Policy(base=base or "main", repo=repo, api_url=api_url))

        def policy() -> Policy:
            return first_policy(self._location.arbiter, base or self._default_base(), forge, repo, api_url)

        snapshot, created = start(self._writer, self._actor, policy)
        found = snapshot.state.policy
        for key, given in (("forge", forge), ("base", base), ("repo", repo if found.repo else None)):
            if given not in (None, getattr(found, key)) and not created:
                message = f"the ledger exists already, and its {key} is {getattr(found, key)}"
                raise InputError("ledger_exists", message, f"git polaris policy set {key} {given}")
        for key, trusted in (("polaris.apiUrl", api_url), ("polaris.repo", repo)):
            if trusted:
                self.repository.set_config(key, trusted)
        remote = None if self._location.is_local else redact(self._location.remote_name)
        return Started(created, snapshot.state.format.ledger, self._location.ref, remote, found)

    def policy(self) -> Policy:
        return self.snapshot().state.policy

    def set_policy(
        self, key: str, value: object, *, how: Literal["set", "add", "remove"] = "set", issue: int | str | None = None
    ) -> Policy:
        """Change one key. `issue` is where a listed person confirmed the change, when they do not sign it."""
        from gitledger.api.settings import changed

        before = self.policy()
        after = changed(before, key, value, how)
        if after == before:
            return before
        if after.base != before.base:
            value = self._branch_name(after.base)
        where = None if issue is None else names.number(issue, before.repo)
        answer = self._change(
            lambda state: self._as_person(
                self._propose(events.SetPolicy(changed(state.policy, key, value, how))), state, where
            )
        )
        return answer.revision.state.policy

    def has_branch(self, name: str) -> bool:
        """Whether the arbiter has the branch now."""
        return bool(self._location.arbiter.list_refs(f"refs/heads/{name}"))

    def _branch_name(self, typed: str) -> str:
        """`origin/main` and `refs/heads/main` both mean the branch that the remote calls `main`."""
        return (
            typed.removeprefix("refs/heads/")
            .removeprefix("refs/remotes/")
            .removeprefix(f"{self._location.remote_name}/")
        )

    def _default_base(self) -> str:
        remote = self._location.arbiter
        if remote.name != SELF and (default := remote.default_branch()):
            return default
        usual = remote.list_refs("refs/heads/main", "refs/heads/master")
        fallback = self.repository.current_branch() or "main"
        return next((name for name in ("main", "master") if f"refs/heads/{name}" in usual), fallback)
