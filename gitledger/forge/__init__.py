"""Outside facts. An agent proposes, the ledger permits, the forge confirms."""
