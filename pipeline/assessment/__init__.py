"""Pronunciation scores: how well each phone of an English text was said."""
