"""Pronouncing one text, by the rules for a corpus's transcripts."""

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings
from pipeline.base.phones import Inventory
from pipeline.corpus.options import CorpusOptions
from pipeline.text.phone_sets import PhoneSet, choose_inventory
from pipeline.text.symbols import Symbols
from pipeline.text.transcripts import Transcript, Transcripts, Word


def pronounce(text: str, inventory: Inventory, options: CorpusOptions) -> tuple[tuple[Word, ...], list[str]]:
    """The words of `text`, and those among them that the lexicon lacks."""
    transcript, symbols, findings = Transcript(text), Symbols(), Findings()
    transcripts = Transcripts([transcript], options, symbols, inventory)
    phone_set = PhoneSet(choose_inventory(transcripts.phone_sources(), None, inventory, findings), symbols)
    words = transcripts.pronounce(phone_set, findings).encode(transcript)
    if not words:
        raise CorpusError(f"The text {text!r} holds no words.")
    return words, list(findings.missing_words)
