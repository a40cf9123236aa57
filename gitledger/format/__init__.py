"""The product as pure functions: no I/O and no clock. `verify` replays these, so they belong to the format."""
