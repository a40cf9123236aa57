"""`demo`: the real commands, in real processes, on a remote and clones made for it."""
