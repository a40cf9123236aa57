"""Sentences and suggested commands. They judge nothing, so they can change with no new format."""
