"""The only layer that starts git or opens pygit2."""
