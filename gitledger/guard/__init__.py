"""The git-state detector: did an agent's turn change the repository in a way that it should not have?"""

from gitledger import lazy

# The commit-msg hook imports `runner_commits` on every commit, and must not pay for the rest.
with lazy.imports():
    from gitledger.guard.detector import Guard as Guard
    from gitledger.guard.detector import Outcome as Outcome
    from gitledger.guard.detector import Run as Run
    from gitledger.guard.turn import Change as Change
    from gitledger.guard.turn import Verdict as Verdict

__getattr__ = lazy.exports(globals())
