"""Which checks a landing must have. With none at all nothing lands, unless the base says `check = []`."""

from typing import cast

from gitledger.api.session import Session
from gitledger.errors import Refused
from gitledger.forge.branches import Branches
from gitledger.forge.interface import OUR_WORKFLOW, HostedForge, is_our_job
from gitledger.format.fleet import red_base
from gitledger.format.policy import Policy
from gitledger.format.state import State
from gitledger.settings import FILE, Settings

_WORKFLOW_FOLDERS = (".github/workflows/", ".gitea/workflows/")


def require_checks(session: Session, settings: Settings) -> None:
    """Refuse `--merge` before an agent's turn is paid for, if nothing would check its work."""
    state = session.snapshot(fetch=False).state
    base, _ = Branches(session.location.arbiter, state.policy.base).fetch()
    if rests_on_the_forge(state, settings.on_base(session.repository, base)) and not has_ci(session, state, base):
        raise none_set(state.policy)


def rests_on_the_forge(state: State, settings: Settings) -> bool:
    """Whether only a hosted forge's CI can check a landing. Refuses if not even that can. `settings` are the base's."""
    policy, red = state.policy, red_base(state)
    if settings.checks:
        return False
    if policy.require_checks:
        raise Refused("checks_required", "policy has require_checks, and no check is set", _hint(policy), gate=7)
    if policy.forge_traits.keeps_pulls:
        return not settings.declares_no_checks
    if not settings.declares_no_checks:
        raise none_set(policy)
    if red:
        message = f"{policy.base} failed by itself at {red.commit[:12]}, and no check is set here to try it again"
        raise Refused("checks_required", message, "git polaris land --check CMD", gate=7)
    return False


def has_ci(session: Session, state: State, commit: str) -> bool:
    """Whether a hosted forge checks this commit. Our own workflow does not count: it tests none of the code."""
    listed = session.repository.run("ls-tree", "-z", "--full-tree", "--name-only", commit, "--", *_WORKFLOW_FOLDERS)
    workflows = {path for path in listed.text.split("\0") if path.endswith((".yml", ".yaml"))}
    if workflows - {OUR_WORKFLOW}:
        return True
    names = cast(HostedForge, session.forge(state.policy)).reported_checks(commit)
    if workflows:
        names = [name for name in names if not is_our_job(name)]
    return bool(names)


def none_set(policy: Policy) -> Refused:
    message = f"no check is set, so nothing shows that a change is fit for {policy.base}"
    if policy.forge_traits.keeps_pulls:
        message = f"no check is set and the forge has run none, so nothing shows that a change is fit for {policy.base}"
    return Refused("checks_required", message, f"{_hint(policy)}; check = [] says that there are none", gate=7)


def _hint(policy: Policy) -> str:
    return f'set check = ["CMD"] under [run] in {FILE}, and push it to {policy.base}'
