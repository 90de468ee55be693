"""Speech to try things on: public corpora, and synthetic voices."""
