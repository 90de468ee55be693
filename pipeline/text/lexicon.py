"""Finding the pronunciations of words as people write them."""

import math
import re
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice, product, zip_longest
from os import PathLike
from pathlib import Path

from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH
from pipeline.base.text_files import files_read
from pipeline.formats import ledger, lexicon
from pipeline.formats.lexicon import Cmudict, Entries, Pronunciation
from pipeline.text.guessing import Guesser, english_guesser
from pipeline.text.normalization import strip_punctuation
from pipeline.text.phone_sets import Symbols, fits
from pipeline.text.readings import ABBREVIATIONS, readings, roman_readings

MAX_VARIANTS = 8
"""The most pronunciations of a word that is put together from parts, such as `well-known` or `1984`."""
CMUDICT = "english"

LexiconChoice = str | PathLike[str] | Iterable[str | PathLike[str]] | None
"""One lexicon or several. The text `english` is CMUdict, which is also the default."""
Variants = dict[Pronunciation, float]
"""Pronunciations with their log probabilities, of which the highest is 0."""

_LEAST_PROBABILITY = 1e-6
_LONGEST_TOKEN = 200
_PLAIN_MARKS = str.maketrans("’‘ʼ`´‐‑–", "'''''---")
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i"})
_SIGNED = re.compile(r"(?<![\w.])(?:[-–+#]?[$£€¥]?\.?\d.*?)(?:(?<=\d)[°+]|(?=[^\w%¢$£€¥]*$))")
_INITIALS = re.compile(r"(?:[a-z]{1,2}\.)+[a-z]")
_PARTS = (re.compile(r"[-_:/,=+()]|([&@])"), re.compile(r"(\d+)"))
_DRAWN_OUT = re.compile(r"([^\W\d_])\1{2,}")
_ELISION = re.compile(r"(\w+')(\w+)")
_CLITIC = re.compile(r"(.+)('(?:s|d|ll|ve|re))")
_CLITICS = {"'s": ("Z",), "'d": ("D",), "'ll": ("AH0", "L"), "'ve": ("AH0", "V"), "'re": ("ER0",)}
_S_AFTER = dict.fromkeys(("s", "z", "sh", "zh", "ch", "jh"), ("IH0", "Z")) | dict.fromkeys(
    ("p", "t", "k", "f", "th"), ("S",)
)


class Lexicon:
    """A pronunciation dictionary that also finds words in other letter case, numbers, possessives and compounds.

    Attributes:
        files: The files that it was read from, and for each whether it was Unicode.
        has_cmudict: CMUdict is all or a part of it.

    >>> lexicon = Lexicon({"well": {("W", "EH1", "L"): 1.0}, "fed": {("F", "EH1", "D"): 1.0}}, "small")
    >>> lexicon.pronounce("Well-fed!")
    {('W', 'EH1', 'L', 'F', 'EH1', 'D'): 0.0}
    """

    def __init__(self, entries: Entries, name: str) -> None:
        self.entries, self.name = entries, name
        self.files: dict[Path, bool] = {}
        self.has_cmudict = False
        self._parts = entries.maps if isinstance(entries, ChainMap) else [entries]
        self._by_folded: dict[str, list[str]] = {}
        for word in chain.from_iterable(part for part in self._parts if not isinstance(part, Cmudict)):
            if (folded := fold(word)) != word:
                self._by_folded.setdefault(folded, []).append(word)

    @staticmethod
    def load(choice: LexiconChoice = None, *, with_cmudict: bool = False) -> Lexicon:
        """Read lexicons and add them up."""
        sources = [choice] if isinstance(choice, str | PathLike) else list(choice or [CMUDICT])
        paths = [None if source == CMUDICT else Path(source) for source in sources + [CMUDICT] * with_cmudict]
        for path in filter(None, paths):
            if path.suffix == ".csv" and ledger.is_unedited(path):
                raise SettingError(f"--lexicon {path}: phonepipe renews this list. Copy it, and name the copy.")
        statuses = (path.stat() for path in paths if path and path.exists())
        return _load(tuple(dict.fromkeys(paths)), tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in statuses))

    @cached_property
    def label_counts(self) -> Counter[str]:
        """How often each symbol occurs in the pronunciations."""
        counts: Counter[str] = Counter()
        for part in self._parts:
            if isinstance(part, Cmudict):
                counts += part.label_counts()
            else:
                counts.update(chain.from_iterable(chain.from_iterable(part.values())))
        return counts

    @cached_property
    def guesser(self) -> Guesser | None:
        """The guesser that ships for CMUdict, or else one that is learned now, if the entries allow it."""
        if self.has_cmudict:
            return english_guesser()
        words = (word for word in self.entries if strip_punctuation(word, keep="'’") == word)
        return Guesser.learn((fold(word), phones) for word in words for phones in self.entries[word])

    @cached_property
    def _is_arpabet(self) -> bool:
        return self.has_cmudict or fits(Symbols().count_phones(self.label_counts), ENGLISH)

    @cached_property
    def _is_english(self) -> bool:
        return self._is_arpabet or ("three" in self and "twenty" in self)

    def __contains__(self, word: object) -> bool:
        return bool(self.listed(str(word)))

    def listed(self, word: str) -> Variants:
        """Look a word up as it is spelt, or failing that in any letter case."""
        folded = fold(word)
        spellings = [word] if word in self.entries else [folded, *self._by_folded.get(folded, ())]
        found = _merged(self.entries.get(spelling, {}) for spelling in spellings)
        highest = max([*found.values(), _LEAST_PROBABILITY])
        return {phones: math.log(max(each, _LEAST_PROBABILITY) / highest) for phones, each in found.items()}

    def pronounce(self, token: str, guess: Callable[[str], Variants] | None = None) -> Variants:
        """Look `token` up with and without its punctuation, and failing that as a number or in parts.

        Args:
            token: A word as it stands in a transcript.
            guess: Pronounces a word or a part of one, given in lower case, that cannot be found.
        """
        if token.isalpha() and (found := self.listed(token)):
            return found
        if len(token) > _LONGEST_TOKEN:
            return {}
        bare = strip_punctuation(token)
        word = fold(bare)

        def spoken(phrases: Iterable[Sequence[str]]) -> Variants:
            per_phrase = [_joined(self.pronounce(part, guess) for part in parts).items() for parts in phrases]
            # Every reading gets its first variant in before any gets its second.
            in_turn = filter(None, chain.from_iterable(zip_longest(*per_phrase)))
            return dict(islice(_merged(dict([variant]) for variant in in_turn).items(), MAX_VARIANTS))

        forms = [token, strip_punctuation(token, keep="'’."), strip_punctuation(token, keep="'’"), bare]
        said = []
        if self._is_english:
            signed = _SIGNED.search(token)
            if signed and signed[0] != bare and bare in signed[0] and (said := readings(fold(signed[0]))):
                return self.listed(token) or spoken(said)
            if f"{bare}." in token and word in ABBREVIATIONS:
                said = [ABBREVIATIONS[word].split()]
            if _INITIALS.fullmatch(word):  # CMUdict's `u.s` is the plural of `u`.
                return self.listed(f"{word}.") | self._spelt(word) | spoken(said)
        if found := _merged([*map(self.listed, dict.fromkeys(forms)), spoken(said)]):
            return found

        if self._is_english:
            if said := readings(word or token):
                return spoken(said)
            if (plain := _unaccented(word)) != word and plain.isascii() and (found := self.pronounce(plain)):
                return found
            if (clitic := _CLITIC.fullmatch(word)) and self._is_arpabet:
                stems = self.pronounce(bare[: -len(clitic[2])], guess)
                return {stem + _ending(stem, clitic[2]): score for stem, score in stems.items()}
        if (elided := _ELISION.fullmatch(word)) and elided[1] in self and not self._is_english:
            return spoken([elided.groups()])
        if (clitic := _CLITIC.fullmatch(word)) and clitic[2] in self:
            return spoken([clitic.groups()])
        # Transcribers mark length with colons, and put sounds that may have been dropped in brackets.
        unmarked = (re.sub(marks, "", fold(token)) for marks in (r"[:()]", r":|\(\w*\)"))
        if found := _merged(self.listed(strip_punctuation(form)) for form in unmarked):
            return found
        if found := _merged(self.listed(_DRAWN_OUT.sub(kept, word)) for kept in (r"\1", r"\1\1") if not bare.isupper()):
            return found
        if self._is_arpabet and re.fullmatch("[A-Z]{2,4}s", bare):
            return self.pronounce(f"{bare[:-1]}'s", guess)
        for pattern in _PARTS:
            parts = list(filter(None, pattern.split(re.sub(r"\.(?=[a-z]{3}$)", "-dot-", word))))
            if len(parts) > 1:
                return spoken([parts])
        if guess is None or not word or any(map(str.isdigit, word)):
            return {}
        if not self._is_english:
            return guess(word)
        guessed = guess(_unaccented(word))
        if bare.isupper() and (said := roman_readings(word)):
            return spoken(said)
        if not re.search("[aeiouy]", word) and not re.search(r"(.)\1", word):
            return self._spelt(word) | guessed
        return guessed | self._spelt(word) if bare.isupper() and len(word) <= 4 else guessed

    def _spelt(self, word: str) -> Variants:
        """A word letter by letter. CMUdict has the letters' names under `a.` to `z.`."""
        return _joined(self.listed(f"{letter}.") or self.listed(letter) for letter in word.replace(".", ""))


@lru_cache(maxsize=3)
def _load(paths: tuple[Path | None, ...], file_states: tuple[object, ...]) -> Lexicon:
    """Read lexicons, and keep them until `file_states` change: reading takes far longer than aligning a sentence."""
    with files_read() as files:
        parts = [lexicon.read(path) if path else Lexicon.load().entries if paths[1:] else Cmudict() for path in paths]
    entries = parts[0]
    if len(parts) > 1:
        # Letter case must not let one lexicon hide another's entry.
        merged: dict[str, Variants] = {}
        own = {fold(word) for path, part in zip(paths, parts, strict=True) if path for word in part}
        for path, part in zip(paths, parts, strict=True):
            for word in part if path else filter(part.__contains__, sorted(own)):
                key = fold(word) if None in paths or word.isupper() else word
                merged[key] = _merged([merged[key], part[word]]) if key in merged else part[word]
        entries = ChainMap(merged, parts[paths.index(None)]) if None in paths else merged  # type: ignore[arg-type]
    loaded = Lexicon(entries, " and ".join(str(path or "CMUdict") for path in paths))
    loaded.files = dict(files)
    loaded.has_cmudict = None in paths
    return loaded


def fold(word: str) -> str:
    """Put a word into lower case, with plain apostrophes and hyphens and without ligatures."""
    if word.isascii() and "`" not in word:
        return word.lower()
    return unicodedata.normalize("NFC", word.translate(_PLAIN_MARKS).casefold())


def is_plain(token: str) -> bool:
    """Whether a token is just a word, with no reading but those that a lexicon lists."""
    word = token.rstrip(".,;!?")
    return word.isalpha() and word.lower() not in ABBREVIATIONS and not readings(word.lower())


def _unaccented(word: str) -> str:
    letters = unicodedata.normalize("NFKD", word.translate(_PLAIN_LETTERS))
    return "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))


def _ending(stem: Pronunciation, clitic: str) -> Pronunciation:
    return _S_AFTER.get(stem[-1].lower(), _CLITICS[clitic]) if clitic == "'s" else _CLITICS[clitic]


def _merged(alternatives: Iterable[Variants]) -> Variants:
    merged: Variants = {}
    for variants in alternatives:
        for phones, score in variants.items():
            merged[phones] = max(score, merged.get(phones, score))
    return merged


def _joined(parts: Iterable[Variants]) -> Variants:
    """The pronunciations of a sequence of words. Those with the likeliest of each come first."""
    ranked = [sorted(part.items(), key=lambda variant: -variant[1]) for part in parts]
    choices = islice(product(*ranked), MAX_VARIANTS) if ranked else ()
    return {sum((phones for phones, _ in choice), ()): sum(score for _, score in choice) for choice in choices}
