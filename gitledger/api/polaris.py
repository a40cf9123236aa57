"""The `Polaris` class: every operation of the command line, typed."""

from gitledger.api.claims import Claims
from gitledger.api.evidence import Evidence
from gitledger.api.integrity import Integrity
from gitledger.api.queries import Queries
from gitledger.api.recovery import Recovery
from gitledger.api.setup import Setup
from gitledger.api.sync import Sync


class Polaris(Setup, Claims, Sync, Evidence, Queries, Integrity, Recovery):
    """One clone's access to the ledger.

    A method returns its result, or raises `Refused`, `InputError`, `OutcomeUnknown` or `Failed`: the exit codes 1 to 4.
    """
