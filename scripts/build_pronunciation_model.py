"""Rebuild the English guesser of pronunciations from CMUdict. It takes a few seconds."""

from pipeline.text.guessing import ENGLISH_GUESSER
from pipeline.text.lexicon import Lexicon

guesser = Lexicon(Lexicon.load().entries, "CMUdict").guesser
guesser.save(ENGLISH_GUESSER)
print(f"{ENGLISH_GUESSER}: {ENGLISH_GUESSER.stat().st_size:,} bytes")
