"""The board: the ledger as one self-contained page, written to a file or served live."""
