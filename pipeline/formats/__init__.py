"""File formats: text or bytes to records and back, and the ledger that says which files may be replaced."""
