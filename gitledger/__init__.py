"""Tasks, file locks and gates for fleets of coding agents, kept in a git remote."""

from gitledger import lazy
from gitledger.errors import Failed, InputError, OutcomeUnknown, Pending, PolarisError, Refused, Unavailable

with lazy.imports():
    from gitledger.advice.summaries import RunSummary as RunSummary
    from gitledger.advice.waits import InboxItem as InboxItem
    from gitledger.api.diffs import TaskDiff as TaskDiff
    from gitledger.api.drafts import Draft as Draft
    from gitledger.api.integrity import ProblemView as ProblemView
    from gitledger.api.integrity import Repaired as Repaired
    from gitledger.api.integrity import SideCommitView as SideCommitView
    from gitledger.api.integrity import Upgraded as Upgraded
    from gitledger.api.integrity import Verification as Verification
    from gitledger.api.polaris import Polaris as Polaris
    from gitledger.api.preparing import Prepared as Prepared
    from gitledger.api.report import Report as Report
    from gitledger.api.report import Stats as Stats
    from gitledger.api.setup import Started as Started
    from gitledger.api.sync import Synced as Synced
    from gitledger.api.undoing import Reverted as Reverted
    from gitledger.api.views import ClaimView as ClaimView
    from gitledger.api.views import DiffView as DiffView
    from gitledger.api.views import Dispatchable as Dispatchable
    from gitledger.api.views import EventView as EventView
    from gitledger.api.views import Heartbeat as Heartbeat
    from gitledger.api.views import ImpactView as ImpactView
    from gitledger.api.views import LockView as LockView
    from gitledger.api.views import Next as Next
    from gitledger.api.views import TaskView as TaskView
    from gitledger.context import Begun as Begun
    from gitledger.context import Context as Context
    from gitledger.doctor import Diagnosis as Diagnosis
    from gitledger.forge.interface import Issue as Issue
    from gitledger.format.models import Attachment as Attachment
    from gitledger.format.models import Paused as Paused
    from gitledger.format.policy import Policy as Policy
    from gitledger.hooks.check import Checked as Checked
    from gitledger.impact.diff import DiffImpact as DiffImpact
    from gitledger.importers import Exported as Exported
    from gitledger.importers import Imported as Imported
    from gitledger.ledger.snapshot import Snapshot as Snapshot
    from gitledger.memory import Memo as Memo
    from gitledger.memory import Promotion as Promotion
    from gitledger.runner import Landed as Landed
    from gitledger.runner import Run as Run
    from gitledger.runner import Settings as Settings
    from gitledger.runner import Watcher as Watcher
    from gitledger.runner import WorkResult as WorkResult
    from gitledger.tickets.ticket import Ticket as Ticket

__version__ = "0.3.0"
__all__ = ["Failed", "InputError", "OutcomeUnknown", "Pending", "PolarisError", "Refused", "Unavailable", "__version__"]
__getattr__ = lazy.exports(globals())
