"""Riders: other refs that move in the same atomic push as a request's events, or not at all."""

from gitledger.errors import Failed, PolarisError
from gitledger.git.remote import Update
from gitledger.tickets.ticket import Ticket

_MOVED, _DECLINED = "rider_moved", "rider_declined"


class RidersRefused(Failed):
    """Neither the events nor the refs were changed."""

    @property
    def has_moved(self) -> bool:
        """A ref is not where the request expects it. Otherwise the remote declines to take them in one push."""
        return self.code == _MOVED


def riders_of(ticket: Ticket) -> list[Update]:
    return [Update(*each) for each in ticket.intent.get("riders", ())]


def moved(ref: str) -> RidersRefused:
    return RidersRefused(_MOVED, f"{ref} has moved", "run the command again")


def declined(detail: str) -> RidersRefused:
    return RidersRefused(_DECLINED, f"the remote declined the refs in one push: {detail}", "git polaris doctor")


def revived(error: PolarisError) -> PolarisError:
    """A ticket keeps an error's code, and not its subclass."""
    return RidersRefused(error.code, error.message, error.hint) if error.code in (_MOVED, _DECLINED) else error
