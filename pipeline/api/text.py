"""Pronouncing one text, by the rules for a corpus's transcripts."""

from pipeline.corpus.drafts import Transcript
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.phone_sets import PhoneSet, choose_inventory
from pipeline.corpus.records import Findings, Word
from pipeline.corpus.symbols import Symbols
from pipeline.corpus.transcripts import Transcripts
from pipeline.errors import CorpusError
from pipeline.phones import Inventory


def pronounce(text: str, inventory: Inventory, options: CorpusOptions) -> tuple[tuple[Word, ...], list[str]]:
    """The words of `text`, and those among them that the lexicon lacks."""
    transcript, symbols, findings = Transcript(text), Symbols(), Findings()
    transcripts = Transcripts([transcript], options, symbols, inventory)
    phone_set = PhoneSet(choose_inventory(transcripts.phone_sources(), None, inventory, findings), symbols)
    words = transcripts.pronounce(phone_set, findings).encode(transcript)
    if not words:
        raise CorpusError(f"The text {text!r} holds no words.")
    return words, list(findings.missing_words)
