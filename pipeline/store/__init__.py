"""The store of a corpus's frames and labels: building, opening, splitting and relabelling it."""
