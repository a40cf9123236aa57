"""Tickets: the evidence on disk that a change may have gone out. Unknown is not unsent."""
