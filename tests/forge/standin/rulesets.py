"""The base's rules as one who is no administrator can read them, and GitHub's own update of a branch."""

from dataclasses import dataclass

from tests.forge.landing import Conflict, land
from tests.forge.standin import shapes
from tests.forge.standin.hub import refuse, route
from tests.forge.standin.server import Answer


@dataclass
class Ruleset:
    """Its id is its place in `hub.rulesets`, from 1. Unlike `Protection`, it binds an administrator too."""

    name: str
    checks: tuple = ()
    up_to_date: bool = False
    kinds: tuple = ()
    """Its other rules, such as `update` and `required_signatures`."""
    bypass: str = "never"

    def rules(self):
        if self.checks:
            required = {"required_status_checks": [{"context": name} for name in self.checks]}
            strict = {"strict_required_status_checks_policy": self.up_to_date}
            yield {"type": "required_status_checks", "parameters": required | strict}
        yield from ({"type": kind} for kind in self.kinds)


@route("GET", "/branches/(.+)")
def branch(hub, request, name):
    if name not in (tips := hub._tips()):
        return refuse(404, "Branch not found")
    names, is_protected = list(hub.protection.checks), hub.protection != type(hub.protection)()
    checks = {"contexts": names, "checks": [], "enforcement_level": "non_admins" if names else "off"}
    protection = {"protection": {"enabled": is_protected, "required_status_checks": checks}, "protected": is_protected}
    links = {"_links": {"html": shapes.WEB, "self": shapes.WEB}, "protection_url": shapes.WEB}
    return Answer(200, {"name": name, "commit": shapes.commit(tips[name])} | protection | links)


@route("GET", "/rules/branches/(.+)")
def rules(hub, request, name):
    if "rulesets" in hub.withheld:
        return refuse(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
    found = [rule | {"ruleset_id": number} for number, each in enumerate(hub.rulesets, 1) for rule in each.rules()]
    return hub._page(request, found)


@route("GET", r"/rulesets/(\d+)")
def ruleset(hub, request, number):
    found = hub.rulesets[int(number) - 1]
    plain = {"id": int(number), "source": hub.repo, "enforcement": "active"}
    return Answer(200, plain | {"name": found.name, "current_user_can_bypass": found.bypass})


@route("PUT", "/pulls/N/update-branch")
def update_branch(hub, request, thread):
    pull = hub.refresh(thread)
    if request.body["expected_head_sha"] != pull.head or not hub._apart(pull.base_commit, pull.head)[0]:
        return refuse(422, "There are no new commits on the base branch, or the head is not the expected one.")
    try:
        # Set here, so that it does not count as a push.
        pull.head = land(hub.remote, pull.branch, pull.base_commit, "merge", f"Merge branch '{pull.base}'")
    except Conflict:
        return refuse(422, "merge conflict between base and head")
    return Answer(202, {"message": "Updating pull request branch.", "url": shapes.WEB})
