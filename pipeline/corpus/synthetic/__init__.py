"""Corpora of synthetic voices, for trying everything out without data or a network."""

from pipeline.corpus.synthetic.digits import generate_digits
from pipeline.corpus.synthetic.writer import generate

__all__ = ["generate", "generate_digits"]
