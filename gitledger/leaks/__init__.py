"""Keeping secrets, and large files, from the remote."""
