"""Pronouncing one text, by the rules for a corpus's transcripts."""

from functools import cached_property, lru_cache
from pathlib import Path

from pipeline.corpus.drafts import Transcript
from pipeline.corpus.lexicon import Lexicon
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.phone_sets import PhoneSet, choose_inventory
from pipeline.corpus.records import Findings, Word
from pipeline.corpus.symbols import Symbols
from pipeline.corpus.transcripts import Transcripts
from pipeline.errors import CorpusError
from pipeline.phones import Inventory


@lru_cache(maxsize=2)
def _load_lexicon(path: Path | None, modified_ns: int) -> Lexicon:
    return Lexicon.load(path)


class _KeepingTheLexicon(Transcripts):
    """Reading CMUdict takes far longer than aligning a sentence."""

    @cached_property
    def _lexicon(self) -> Lexicon:
        path = self._options.lexicon
        return _load_lexicon(path, path.stat().st_mtime_ns if path and path.exists() else 0)


def pronounce(text: str, inventory: Inventory, options: CorpusOptions) -> tuple[tuple[Word, ...], list[str]]:
    """The words of `text`, and those among them that the lexicon lacks."""
    transcript, symbols, findings = Transcript(text), Symbols(), Findings()
    transcripts = _KeepingTheLexicon([transcript], options, symbols, inventory)
    phone_set = PhoneSet(choose_inventory(transcripts.phone_sources(), None, inventory, findings), symbols)
    words = transcripts.pronounce(phone_set, findings).encode(transcript)
    if not words:
        raise CorpusError(f"The text {text!r} holds no words.")
    return words, list(findings.missing_words)
