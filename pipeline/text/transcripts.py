"""Turning the text of transcripts into words with pronunciations."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings, LeftOut, counted, some
from pipeline.base.phones import ENGLISH, IGNORED, Inventory
from pipeline.text.lexicon import Lexicon
from pipeline.text.normalization import is_plain, split_words, strip_punctuation
from pipeline.text.phone_sets import Symbols, are_short, choose_inventory, fits, is_noise, is_pause, without_markup

TranscriptKind = Literal["auto", "words", "phones"]

_FOREIGN_SHARE = 1 / 3
_ENOUGH_WORDS = 30


class Word(NamedTuple):
    """A word of a transcript.

    Attributes:
        spelling: The word as the user wrote it.
        pronunciations: The ways to say it, as indices of the inventory; none for noise or an unknown word.
        symbols: For each pronunciation, the lexicon's own symbol for each phone. Empty in a store of version 1.
        log_probabilities: For each pronunciation, with 0 for the likeliest. Empty if all are alike.
        is_guessed: The pronunciations are guessed from the spelling, and are no reference for a score.
        is_optional: The word may well be unspoken, as a remark in brackets or a speaker's name is.
        is_mapped: The phones are only the inventory's nearest to the `symbols`.
        is_tied: The word is optional, and is spoken exactly if the word before it is.
    """

    spelling: str
    pronunciations: tuple[tuple[int, ...], ...]
    symbols: tuple[tuple[str, ...], ...] = ()
    log_probabilities: tuple[float, ...] = ()
    is_guessed: bool = False
    is_optional: bool = False
    is_mapped: bool = False
    is_tied: bool = False

    @property
    def reference(self) -> tuple[tuple[int, ...], ...]:
        """The pronunciations that a score may hold a model to."""
        return () if self.is_guessed or self.is_optional else self.pronunciations

    def keeping(self, pronunciations: Mapping[int, tuple[int, ...]]) -> "Word":
        """Keep only the pronunciations with the given numbers, and give them the new phones."""
        return self._replace(
            pronunciations=tuple(pronunciations.values()),
            symbols=tuple(self.symbols[n] for n in pronunciations if self.symbols),
            log_probabilities=tuple(self.log_probabilities[n] for n in pronunciations if self.log_probabilities),
        )


def pronounce(
    text: str, inventory: Inventory, *, lexicon: Path | None = None, kind: TranscriptKind = "words"
) -> tuple[tuple[Word, ...], list[str]]:
    """Pronounce one text in the phones of a model.

    Args:
        text: Words as people write them, or a string of phones.
        inventory: The model's phones.
        lexicon: A file of pronunciations; CMUdict when None.
        kind: Whether `text` holds words or phones.

    Returns:
        The words of `text`, and the spellings of those that the lexicon lacks.

    >>> words, missing = pronounce("Cats, zzyx!", ENGLISH)
    >>> [ENGLISH.phones[phone] for phone in words[0].pronunciations[0]], missing
    (['k', 'ae', 't', 's'], ['zzyx'])
    """
    findings = Findings()
    transcripts = Transcripts([(text, False)], Symbols(), inventory, lexicon=lexicon, kind=kind)
    choose_inventory(transcripts.count_phones(), None, inventory, findings)
    [words] = transcripts.pronounce(inventory, findings)
    if not words:
        raise CorpusError(f"The text {text!r} holds no words.")
    return words, list(findings.missing_words)


class Transcripts:
    """Pronounces many transcripts together, because only together do they show whether they hold words or phones.

    Args:
        texts: Each text, and whether it is known to be a string of phones whatever the others are.
        symbols: What the symbols of the lexicon and of phone strings mean.
        fixed: The inventory, if it is known already.
        lexicon: A file of pronunciations; CMUdict when None.
        kind: Whether the texts hold words or phones.

    Attributes:
        lexicon: The lexicon in use, or None if the texts hold phones.
    """

    def __init__(
        self,
        texts: Iterable[tuple[str, bool]],
        symbols: Symbols,
        fixed: Inventory | None,
        *,
        lexicon: Path | None,
        kind: TranscriptKind,
    ) -> None:
        self._texts = list(texts)
        self._symbols = symbols
        self._is_cmudict = lexicon is None
        undecided = [text for text, is_phones in self._texts if not is_phones]
        tokens = Counter(token for text in undecided for token in text.split())
        if kind == "auto" and self._is_cmudict and _look_like_phones(symbols.count_phones(tokens), fixed):
            kind = "phones"
        self.lexicon = Lexicon.load(lexicon) if tokens and kind != "phones" else None
        self._words = Counter(token for text in undecided for token in split_words(text))
        self._phones = Counter(label for text, is_phones in self._texts if is_phones for label in text.split())
        if self.lexicon is None:
            self._phones += tokens

    def count_phones(self) -> dict[str, Counter[str]]:
        """Count the phones of the lexicon and those of the phone strings, as `choose_inventory` takes them."""
        sources = {}
        if self.lexicon:
            name = "CMUdict (the default --lexicon)" if self._is_cmudict else self.lexicon.name
            sources[name] = self._symbols.count_phones(self.lexicon.label_counts)
        if self._phones:
            sources["the transcripts"] = self._symbols.count_phones(self._phones)
        return sources

    def pronounce(
        self, inventory: Inventory, findings: Findings, *, surely_english: bool = False
    ) -> list[tuple[Word, ...]]:
        """Return the words of each text, and record in `findings` those that cannot be pronounced.

        Raises:
            CorpusError: The lexicon lacks all words, or CMUdict lacks a third and the texts are not `surely_english`.
        """
        words = self._pronounce_words(self.lexicon, inventory, findings, surely_english) if self.lexicon else None
        phones = self._pronounce_phones(inventory, findings)
        return [
            tuple(phones[label] for label in text.split() if label in phones)
            if words is None or is_phones
            else tuple(words[token] for token in split_words(text))
            for text, is_phones in self._texts
        ]

    def _pronounce_phones(self, inventory: Inventory, findings: Findings) -> dict[str, Word]:
        """Make each symbol of the phone strings a word of one phone. Pauses are no words."""
        phones = {}
        for label, count in self._phones.items():
            index = self._symbols.index(label, inventory)
            if index is None:
                findings.missing_words[label] += count
            if index != inventory.silence:
                pronunciations = () if index is None or index == IGNORED else ((index,),)
                phones[label] = Word(without_markup(label)[0], pronunciations)
        if phones:
            findings.notes.append("Transcripts: read as strings of phones.")
        return phones

    def _pronounce_words(
        self, lexicon: Lexicon, inventory: Inventory, findings: Findings, surely_english: bool
    ) -> dict[str, Word]:
        """Look up each distinct word, and keep the pronunciations whose phones are all in the inventory."""
        index_of = {label: self._symbols.index(label, inventory) for label in lexicon.label_counts}
        english = inventory == ENGLISH
        words = {}
        missing: Counter[str] = Counter()
        for token, count in self._words.items():
            found = [] if is_noise(token) else lexicon.pronounce(token, english=english)
            variants = dict.fromkeys(tuple(map(index_of.__getitem__, labels)) for labels in found)
            usable = tuple(v for v in variants if v and None not in v and IGNORED not in v)
            words[token] = Word(token, usable)  # type: ignore[arg-type]
            if not is_noise(token) and all(None in variant for variant in variants):
                missing[strip_punctuation(token).lower()] += count
        total = self._words.total()
        assumed_english = self._is_cmudict and not surely_english
        foreign = assumed_english and total >= _ENOUGH_WORDS and missing.total() > _FOREIGN_SHARE * total
        if foreign or (missing and missing.total() == total):
            raise CorpusError(
                f"{lexicon.name} lacks {missing.total():,} of {counted(total, 'transcribed word')} "
                f"({some(word for word, _ in missing.most_common())}). Give a --lexicon for their language, "
                "--transcripts phones if they are phones, or --phones english if they are English after all."
            )
        findings.missing_words.update(missing)
        findings.notes.append(f"Transcripts: words, pronounced as in {lexicon.name}.")
        if stray := sorted(label for label, index in index_of.items() if index is None):
            reason = f"pronunciations with {some(stray)}, which are not among the phones"
            findings.left_out.append(LeftOut(lexicon.name, reason))
        return words


def is_same_text(stored: Sequence[Word], words: Sequence[Word], text: str) -> bool:
    """Whether `words`, read from `text`, come from the transcript and lexicon that gave a version 1 store its words.

    Only plain words show the lexicon, since numbers, markup and unknown words were read by other rules then.
    """
    spellings = [word.spelling for word in stored]
    spoken = " ".join(token for token in text.split() if not is_pause(token))
    is_respelt = spellings != [word.spelling for word in words]
    if is_respelt and re.findall(r"\w+", " ".join(spellings)) != re.findall(r"\w+", spoken):
        return False
    now = {word.spelling: set(word.reference) for word in words if not word.is_optional}
    return all(
        now[word.spelling] == set(word.pronunciations)
        for word in stored
        if word.spelling in now and is_plain(word.spelling) and (word.pronunciations or word.spelling.isascii())
    )


def _look_like_phones(tokens: Counter[str], fixed: Inventory | None) -> bool:
    """Whether the tokens of transcripts are phones rather than English words. Raises CorpusError if in doubt."""
    if not tokens or not are_short(tokens):
        return False
    if fits(tokens, fixed or ENGLISH):
        return True
    cmudict = Lexicon.load(None)
    if sum(n for token, n in tokens.items() if not cmudict.pronounce(token, english=True)) > 0.1 * tokens.total():
        return True
    if 2 * sum(n for token, n in tokens.items() if len(token) == 1) > tokens.total():
        raise CorpusError(
            f"The transcripts could be phones or English words ({some(tokens)}). "
            "Say which with --transcripts phones or --transcripts words."
        )
    return False
