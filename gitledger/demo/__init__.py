"""`demo`: the real commands, in real processes, on a copy of this package's own source."""
