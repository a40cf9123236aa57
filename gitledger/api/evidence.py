"""Checking the evidence that the ledger has recorded against the forge."""

from functools import cache

from gitledger.api.integrity import ProblemView
from gitledger.api.issues import Issues
from gitledger.api.queries import history_of
from gitledger.format.events import Merge
from gitledger.git import history
from gitledger.ledger import commits
from gitledger.ledger.snapshot import Revision


class Evidence(Issues):
    def verify_forge(self) -> list[ProblemView]:
        """Each event, oldest first, that the forge does not bear out. Raises `Failed` if the forge cannot be asked."""
        snapshot, checker = self.snapshot(), None
        if snapshot.state.policy.forge != "git":
            from gitledger.forge.github.evidence import EvidenceChecker

            checker = EvidenceChecker(self._github(snapshot.state.policy, "verify --forge"))
        problems, base = [], cache(self._whole_base)
        for view in reversed(list(history_of(snapshot))):
            revision = Revision.at(snapshot.tree.reader, view.commit)
            event, state = commits.event_of(revision), revision.state
            objections = list(checker.objections(event, state)) if checker else []
            if isinstance(event.data, Merge) and (checker is None or state.policy.forge == "git"):
                commit = event.data.fact.commit or ""
                if not history.is_ancestor(self.repository, commit, base()):
                    objections.append(f"its merge commit {commit[:12]} is not on {snapshot.state.policy.base}")
            subject = " ".join(filter(None, [event.type, event.task]))
            problems += [ProblemView(view.commit, "forge_disagrees", f"{subject}: {each}") for each in objections]
        return problems

    def _whole_base(self) -> str:
        from gitledger.forge.branches import Branches

        if self.offline or not self.repository.shallow_commits():
            return self.base_commit()
        return Branches(self._location.arbiter, self.snapshot(fetch=False).state.policy.base).fetch(deepen=True)[0]
