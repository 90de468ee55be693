"""One module per file format: text or bytes to records and back."""
