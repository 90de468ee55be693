"""From a label as a file spells it to the phone that it names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import SettingError
from pipeline.base.phones import SILENCE
from pipeline.formats import kaldi

NOISE = "spn"

# The first set of each pair also holds among words; `pau` and `noise` are words in some language.
_PAUSES = frozenset({"", "sil", "sp", "!sil", "<sil>", "[sil]", "{sl}", "<p:>", "<p>", "<s>", "</s>", "<eps>"})
_PHONE_PAUSES = _PAUSES | {"pau", "h#", "ssil", "silence", "sile", "silb", "#", "_", "..."}
_NOISES = re.compile(r"spn|nsn|<.+>|\[.+\]|\{.+\}|\+\+?\w+\+\+?")
_PHONE_NOISES = re.compile(r"spn|nsn|lau|brth|noise|<.+>|\[[a-z_ -]{3,}\]|\{[a-z_]{2,}\}|\+\+?\w+\+\+?")

_WORD_LETTERS = 4

_STATE = re.compile(r"(.+?)(?:_s(\d)|\[(\d)\])")
_CONTEXT = re.compile(r"[^-]+-([^+]+)\+.+")
_WORD_POSITION = re.compile(r"(.+)_[BIES]")


class Symbol(NamedTuple):
    """`name` is a phone, SILENCE or NOISE. `state` is the number that the label gave, if any."""

    name: str
    state: int | None = None

    @property
    def is_phone(self) -> bool:
        return self.name not in (SILENCE, NOISE)


class Symbols(dict[str, Symbol]):
    """Maps any label to its Symbol, working each distinct label out once.

    >>> Symbols()["sil^hh-iy+t=er@2_1[3]"]
    Symbol(name='iy', state=3)
    """

    def __init__(self, replacements: Mapping[str, str] | None = None) -> None:
        self._replacements = {_tidy(label): _tidy(new) for label, new in (replacements or {}).items()}

    def __missing__(self, label: str) -> Symbol:
        name, state = _tidy(label), None
        if name not in self._replacements:
            name, state = without_markup(name)
        name = self._replacements.get(name, name)
        if name.lower() in _PHONE_PAUSES:
            name = SILENCE
        elif _PHONE_NOISES.fullmatch(name.lower()):
            name = NOISE
        self[label] = Symbol(name, state)
        return self[label]

    def count_phones(self, labels: Mapping[str, int]) -> Counter[str]:
        """Turn counts of labels into counts of the phones among them."""
        phones: Counter[str] = Counter()
        for label, count in labels.items():
            if self[label].is_phone:
                phones[self[label].name] += count
        return phones


def read_symbol_map(path: Path) -> dict[str, str]:
    replacements = dict(kaldi.read_table(path))
    for label, replacement in replacements.items():
        if len(replacement.split()) != 1:
            raise SettingError(
                f"{path}: {label!r} must be followed by exactly one symbol, such as a phone, "
                f"`{SILENCE}` or `{NOISE}`, but is followed by {replacement!r}"
            )
    return replacements


def are_short(names: Counter[str], letters: float = 2.4) -> bool:
    """Whether names average so few letters that they can be phones. Words average about four."""
    return sum(_letter_count(name) * count for name, count in names.items()) <= letters * names.total()


def is_pause(word: str) -> bool:
    return word.strip().lower() in _PAUSES


def is_noise(word: str) -> bool:
    return _NOISES.fullmatch(word.lower()) is not None


def without_markup(label: str) -> tuple[str, int | None]:
    """Remove state numbers, phonetic context and word positions; return the rest and the state."""
    state = None
    if match := _STATE.fullmatch(label):
        label, state = match[1], int(match[2] or match[3])
    if match := _CONTEXT.fullmatch(label) or _WORD_POSITION.fullmatch(label):
        label = match[1]
    return label, state


def _tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def _letter_count(name: str) -> int:
    """Stress digits and diacritics add nothing. A number or an East Asian character counts as a word."""
    if name.isdecimal():
        return _WORD_LETTERS
    return sum(
        _WORD_LETTERS if unicodedata.east_asian_width(char) == "W" else 1
        for char in name
        if unicodedata.category(char) in ("Ll", "Lu", "Lo", "Zs")
    )
