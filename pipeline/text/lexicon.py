"""Finding the pronunciations of words as people write them."""

import importlib.metadata
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice, product, zip_longest
from pathlib import Path

from pipeline.base.text_files import files_read
from pipeline.formats import lexicon
from pipeline.text import normalization
from pipeline.text.normalization import strip_punctuation

MAX_VARIANTS = 8
"""The most pronunciations of a word that is put together from parts, such as `well-known` or `1984`."""

Pronunciation = tuple[str, ...]

_PLAIN_MARKS = str.maketrans("’‘ʼ`´‐‑", "'''''--")
_JOINERS = re.compile(r"[-_:]|(?<!\d)/")
_ELISION = re.compile(r"(\w+')(\w+)")
_DIGIT_RUNS = re.compile(r"(\d+)")


class Lexicon:
    """A pronunciation dictionary that also finds words in other letter case, numbers and compounds.

    >>> lexicon = Lexicon({"well": [("W", "EH1", "L")], "fed": [("F", "EH1", "D")]}, "small")
    >>> lexicon.pronounce("Well-fed!", english=True)
    [('W', 'EH1', 'L', 'F', 'EH1', 'D')]
    """

    def __init__(self, entries: Mapping[str, Sequence[Pronunciation]], name: str) -> None:
        self.name = name
        self.files: dict[Path, bool] = {}
        """The files that it was read from, and for each whether it was Unicode."""
        self._exact = entries
        self._by_folded: dict[str, list[str]] = {}
        for word in entries:
            if (folded := _fold(word)) != word:
                self._by_folded.setdefault(folded, []).append(word)

    @staticmethod
    def load(path: Path | None) -> "Lexicon":
        """Read `path`, or CMUdict when it is None."""
        status = path.stat() if path and path.exists() else None
        return _load(path, status and (status.st_ino, status.st_size, status.st_mtime_ns))

    @cached_property
    def label_counts(self) -> Counter[str]:
        """How often each symbol occurs in the pronunciations."""
        return Counter(chain.from_iterable(chain.from_iterable(self._exact.values())))

    def __contains__(self, word: str) -> bool:
        return bool(self._entry(word))

    def pronounce(self, token: str, *, english: bool) -> list[Pronunciation]:
        """Look `token` up with and without its punctuation, and failing that as a number or in parts."""
        word = strip_punctuation(token)
        forms = (token, strip_punctuation(token, keep="'’."), strip_punctuation(token, keep="'’"), word)
        if whole := [found for form in dict.fromkeys(forms) for found in self._entry(form)]:
            return list(dict.fromkeys(whole))
        per_reading = (
            _joined(self.pronounce(part, english=english) for part in parts)
            for parts in self._readings(_fold(word), english)
        )
        # Every reading gets its first variant in before any gets its second.
        in_turn = chain.from_iterable(zip_longest(*per_reading))
        return list(islice(filter(None, in_turn), MAX_VARIANTS))

    def _readings(self, word: str, english: bool) -> list[list[str]]:
        """The sequences of simpler words that `word` may stand for."""
        if english or ("three" in self and "twenty" in self):
            if spelt_out := [["and"]] if word == "&" else normalization.readings(word):
                return spelt_out
        elif (elided := _ELISION.fullmatch(word)) and elided[1] in self:
            return [[elided[1], elided[2]]]
        splits = (list(filter(None, pattern.split(word))) for pattern in (_JOINERS, _DIGIT_RUNS))
        return [parts for parts in splits if len(parts) > 1][:1]

    def _entry(self, word: str) -> list[Pronunciation]:
        if word in self._exact:
            return list(self._exact[word])
        folded = _fold(word)
        spellings = [folded, *self._by_folded.get(folded, ())]
        return [found for spelling in spellings for found in self._exact.get(spelling, ())]


@lru_cache(maxsize=1)
def _load(path: Path | None, file_state: tuple[int, ...] | None) -> Lexicon:
    """Read a lexicon, and keep it until `file_state` changes: reading takes far longer than aligning a sentence."""
    # The package's code is under the GPL and its data is not, so it is never imported.
    data = importlib.metadata.distribution("cmudict").locate_file("cmudict/data/cmudict.dict")
    with files_read() as files:
        loaded = Lexicon(lexicon.read(path or Path(str(data))), str(path or "CMUdict"))
    loaded.files = files
    return loaded


def _fold(word: str) -> str:
    if word.isascii() and "`" not in word:
        return word.lower()
    return unicodedata.normalize("NFC", word.translate(_PLAIN_MARKS).casefold())


def _joined(parts: Iterable[list[Pronunciation]]) -> list[Pronunciation]:
    return [tuple(chain.from_iterable(choice)) for choice in islice(product(*parts), MAX_VARIANTS)]
