"""What can be known of a change by reading two trees: its judge files, and what a person must see. Nothing is run."""

from gitledger.reading.change import Reading, read_change
from gitledger.reading.findings import Finding
from gitledger.reading.output import failed_tests

__all__ = ["Finding", "Reading", "failed_tests", "read_change"]
