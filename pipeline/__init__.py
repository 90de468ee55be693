"""Prepare speech corpora, train a phoneme classifier and score held-out speakers."""
