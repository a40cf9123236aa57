"""Storing the ledger in git, and moving it between this clone and its arbiter."""
