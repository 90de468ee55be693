"""From the text of transcripts to words with pronunciations."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from pipeline.corpus.options import CorpusOptions
from pipeline.text.lexicon import Lexicon
from pipeline.text.normalization import split_words, strip_punctuation
from pipeline.text.phone_sets import PhoneSet, PhoneSource, fits
from pipeline.text.symbols import Symbols, are_short, is_noise, without_markup


class Word(NamedTuple):
    """The user's spelling, with pronunciations as inventory indices; none for noise or an unknown word."""

    spelling: str
    pronunciations: tuple[tuple[int, ...], ...]


class Transcript(NamedTuple):
    """`of_phones` is set where the text is known to be a phone string, whatever the rest of the corpus is."""

    text: str
    of_phones: bool = False


_FOREIGN_SHARE = 1 / 3
_ENOUGH_WORDS = 30


class Transcripts:
    """All transcripts of a corpus: whether they hold words or phones, and how those are pronounced."""

    def __init__(
        self,
        transcripts: Iterable[Transcript],
        options: CorpusOptions,
        symbols: Symbols,
        fixed: Inventory | None,
    ) -> None:
        self._options = options
        self._symbols = symbols
        texts: list[str] = []
        self._phone_labels: Counter[str] = Counter()
        for transcript in transcripts:
            if transcript.of_phones:
                self._phone_labels.update(transcript.text.split())
            else:
                texts.append(transcript.text)
        tokens = Counter(token for text in texts for token in text.split())
        self._of_words = bool(tokens) and not self._hold_phones(tokens, fixed)
        self._tokens = Counter(token for text in texts for token in split_words(text))
        if not self._of_words:
            self._phone_labels += tokens

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon.load(self._options.lexicon)

    def phone_sources(self) -> list[PhoneSource]:
        sources = []
        if self._of_words:
            name = self._lexicon.name if self._options.lexicon else "CMUdict (the default --lexicon)"
            sources.append(PhoneSource(name, self._symbols.count_phones(self._lexicon.label_counts)))
        if self._phone_labels:
            sources.append(PhoneSource("the transcripts", self._symbols.count_phones(self._phone_labels)))
        return sources

    def pronounce(self, phone_set: PhoneSet, findings: Findings) -> "Vocabulary":
        """Work out each distinct token, and record those that cannot be pronounced."""
        words = self._pronounce_words(phone_set, findings) if self._of_words else None
        phones = {}
        for label, count in self._phone_labels.items():
            index = phone_set.index(label)
            if index is None:
                findings.missing_words[label] += count
            if index != phone_set.inventory.silence:
                pronunciations = () if index is None or index == IGNORED else ((index,),)
                phones[label] = Word(without_markup(label)[0], pronunciations)
        if phones:
            findings.notes.append("Transcripts: read as strings of phones.")
        return Vocabulary(words, phones)

    def _hold_phones(self, tokens: Counter[str], fixed: Inventory | None) -> bool:
        if self._options.transcripts != "auto":
            return self._options.transcripts == "phones"
        phones = self._symbols.count_phones(tokens)
        if self._options.lexicon is not None or not phones or not are_short(phones):
            return False
        if fits(phones, fixed or ENGLISH):
            return True
        unknown = sum(n for token, n in phones.items() if not self._lexicon.pronounce(token, english=True))
        if unknown > 0.1 * phones.total():
            return True
        if 2 * sum(n for token, n in phones.items() if len(token) == 1) > phones.total():
            raise CorpusError(
                f"The transcripts could be phones or English words ({some(phones)}). "
                "Say which with --transcripts phones or --transcripts words."
            )
        return False

    def _pronounce_words(self, phone_set: PhoneSet, findings: Findings) -> dict[str, Word]:
        index_of = {label: phone_set.index(label) for label in self._lexicon.label_counts}
        english = phone_set.inventory == ENGLISH
        words = {}
        missing: Counter[str] = Counter()
        for token, count in self._tokens.items():
            found = [] if is_noise(token) else self._lexicon.pronounce(token, english=english)
            variants = dict.fromkeys(tuple(map(index_of.__getitem__, labels)) for labels in found)
            usable = tuple(v for v in variants if v and None not in v and IGNORED not in v)
            words[token] = Word(token, usable)  # type: ignore[arg-type]
            if not is_noise(token) and all(None in variant for variant in variants):
                missing[strip_punctuation(token).lower()] += count
        self._refuse_other_language(missing)
        findings.missing_words.update(missing)
        findings.notes.append(f"Transcripts: words, pronounced as in {self._lexicon.name}.")
        if stray := sorted(label for label, index in index_of.items() if index is None):
            reason = f"pronunciations with {some(stray)}, which are not among the phones"
            findings.left_out.append(LeftOut(self._lexicon.name, reason))
        return words

    def _refuse_other_language(self, missing: Counter[str]) -> None:
        total = self._tokens.total()
        assumed_english = self._options.lexicon is None and self._options.phones != "english"
        foreign = assumed_english and total >= _ENOUGH_WORDS and missing.total() > _FOREIGN_SHARE * total
        if foreign or (missing and missing.total() == total):
            raise CorpusError(
                f"{self._lexicon.name} lacks {missing.total():,} of {counted(total, 'transcribed word')} "
                f"({some(word for word, _ in missing.most_common())}). Give a --lexicon for their language, "
                "--transcripts phones if they are phones, or --phones english if they are English after all."
            )


class Vocabulary(NamedTuple):
    """The Word of each token. `words` is None in a corpus of phone strings."""

    words: dict[str, Word] | None
    phones: dict[str, Word]

    def encode(self, transcript: Transcript) -> tuple[Word, ...]:
        if self.words is None or transcript.of_phones:
            return tuple(self.phones[label] for label in transcript.text.split() if label in self.phones)
        return tuple(self.words[token] for token in split_words(transcript.text))
