"""`doctor`: what stands between this clone and a working ledger, each finding with its fix."""
