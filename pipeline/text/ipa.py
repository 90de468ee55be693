"""The IPA chart as articulatory features, and the nearest phone of an inventory to any IPA symbol."""

import unicodedata
from collections import Counter
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, SILENCE, STATES_PER_PHONE, Inventory


class _Articulation(NamedTuple):
    """Features, each scaled so that a difference of 1 matters about as much as voicing does."""

    opening: float
    place: float
    voiced: float = 1
    nasal: float = 0
    lateral: float = 0
    rhotic: float = 0
    syllabic: float = 0
    height: float = 0
    rounded: float = 0


# The columns of the chart, from bilabial to glottal. Each cell has a voiceless and a voiced letter.
_PLACES = (0, 0.4, 1.2, 1.7, 2.3, 2.4, 2.9, 3.6, 3.9, 4.4, 4.8)
_CONSONANTS = {
    "pb .. .. td .. ʈɖ cɟ kɡ qɢ ʡ. ʔ.": _Articulation(0, 0),
    "ʘɓ .. ǀ. ǃɗ ǂ. .ᶑ .ʄ .ɠ .ʛ .. ..": _Articulation(0, 0),
    ".m .ɱ .. .n .ȵ .ɳ .ɲ .ŋ .ɴ .. ..": _Articulation(2.5, 0, nasal=3),
    "ɸβ fv θð sz ʃʒ ʂʐ çʝ xɣ χʁ ħʕ hɦ": _Articulation(2, 0),
    ".. .. .. .. ɕʑ .. .. ɧ. .. ʜʢ ..": _Articulation(2, 0),
    ".. .. .. ɬɮ .. .. .. .. .. .. ..": _Articulation(2, 0, lateral=1),
    ".. .ⱱ .. .ɾ .. .ɽ .. .. .. .. ..": _Articulation(0.8, 0, rhotic=1),
    ".ʙ .. .. .r .. .. .. .. .ʀ .. ..": _Articulation(3.5, 0, rhotic=2),
    ".. .ʋ .. .ɹ .. .ɻ .. .. .. .. ..": _Articulation(4, 0, rhotic=2),
    ".. .. .ɫ .l .ɺ .ɭ .ʎ .ʟ .. .. ..": _Articulation(4, 0, lateral=2),
}
# From close to open; front, central and back, each unrounded and rounded.
_VOWELS = ("iy ɨʉ ɯu", "ɪʏ ᵻᵿ .ʊ", "eø ɘɵ ɤo", ".. ə. ..", "ɛœ ɜɞ ʌɔ", "æ. ɐ. ..", ".ɶ a. ɑɒ")
_GLIDES = {"j": "i", "ɥ": "y", "ɰ": "ɯ", "w": "u", "ʍ": "u"}
_SPELLINGS = str.maketrans(
    {"g": "ɡ", "ʦ": "ts", "ʣ": "dz", "ʧ": "tʃ", "ʤ": "dʒ", "ʨ": "tɕ", "ʥ": "dʑ", "ɚ": "ə˞", "ɝ": "ɜ˞", "ε": "ɛ"}
    | {"ǝ": "ə", "ɩ": "ɪ", "ɷ": "ʊ", "ǁ": "ǃ", "ɿ": "ɨ", "ʅ": "ɨ", ":": "ː", "'": "ʼ", "’": "ʼ"}
)
_DIACRITICS = {
    "\u0325": {"voiced": 0}, "\u030a": {"voiced": 0}, "\u032c": {"voiced": 1}, "\u0329": {"syllabic": 1},
    "\u030d": {"syllabic": 1}, "\u032f": {"syllabic": 0}, "˞": {"rhotic": 2},
}  # fmt: skip
_MARKS = ("Mn", "Lm", "Sk", "No")
# CMUdict never uses these, so a model that was trained from transcripts has not heard them.
_RARE_ENGLISH = ("dx", "el", "en")
_LIKENESS_RANGE = 1.3
_SILENCE_WEIGHT = 4.0
"""Silence has no neighbours to gain from, and would otherwise lose ground to speech."""


@cache
def _chart() -> dict[str, _Articulation]:
    chart: dict[str, _Articulation] = {}
    for row, manner in _CONSONANTS.items():
        for place, cell in zip(_PLACES, row.split(), strict=True):
            chart |= {letter: manner._replace(place=place, voiced=voiced) for voiced, letter in enumerate(cell)}
    for height, row in enumerate(_VOWELS):
        for backness, cell in enumerate(row.split()):
            vowel = _Articulation(6, 2.9 + 0.8 * backness, syllabic=1, height=0.5 * height)
            chart |= {letter: vowel._replace(rounded=0.6 * rounded) for rounded, letter in enumerate(cell)}
    chart |= {glide: chart[vowel]._replace(opening=5, syllabic=0) for glide, vowel in _GLIDES.items()}
    del chart["."]
    return chart


def _sounds(symbol: str) -> list[_Articulation] | None:
    """The sound of each letter of a symbol, or None if it is not IPA."""
    sounds: list[_Articulation] = []
    for char in unicodedata.normalize("NFD", symbol).replace("c\u0327", "ç").translate(_SPELLINGS):
        if char in _GLIDES and sounds and sounds[-1].syllabic:  # `aj` is `aɪ`.
            sounds.append(_chart()["ɪ" if char == "j" else "ʊ"])
        elif char in _chart():
            sounds.append(_chart()[char])
        elif char in _DIACRITICS and sounds:
            sounds[-1] = sounds[-1]._replace(**_DIACRITICS[char])
        elif unicodedata.category(char) not in _MARKS and char not in ".‿|‖":
            return None
    return sounds


def is_prosody(symbol: str) -> bool:
    """Whether a symbol only marks stress, tone, length or a boundary, and so takes no time of its own."""
    return _sounds(symbol) == []


def are_ipa(phones: Counter[str], share: float = 0.9) -> bool:
    """Whether at least `share` of the phones are written in IPA letters and diacritics.

    >>> are_ipa(Counter(["tʃʰ", "a"])), are_ipa(Counter(["tS", "@"]))
    (True, False)
    """
    return sum(n for phone, n in phones.items() if _sounds(phone) is not None) >= share * max(1, phones.total())


def nearest(symbol: str, inventory: Inventory) -> int | None:
    """Find the phone of an English or IPA inventory that is most like an IPA symbol. None if either is not IPA.

    A symbol is compared by its first and its last letter, which covers affricates and diphthongs.

    >>> [ENGLISH.phones[nearest(symbol, ENGLISH)] for symbol in ("ʈʰ", "ɲ", "aj", "d͡ʑ", "ˈũː")]
    ['t', 'ng', 'ay', 'jh', 'uw']
    """
    sounds, candidates = _sounds(symbol), _candidates(inventory)
    if not sounds or not candidates:
        return None

    # Of equally near phones, the one with the same name wins, and then the one with the fewest diacritics.
    best = min(candidates, key=lambda name: (_distance(sounds, candidates[name]), name != symbol, len(name)))
    return inventory.index[best]


def pooled(log_posteriors: Floats, inventory: Inventory) -> Floats:
    """Add to each state's posterior a share of the same state of like phones, in logs (frames, states).

    A foreign sound is often heard as a neighbour of its nearest phone, which must then still count as a match.

    >>> heard = np.full((1, ENGLISH.state_count), -30.0, np.float32)
    >>> heard[0, 3 * ENGLISH.index["p"]] = 0
    >>> [round(float(np.exp(pooled(heard, ENGLISH)[0, 3 * ENGLISH.index[phone]])), 2) for phone in ("p", "b", "aa")]
    [1.0, 0.46, 0.0]
    """
    posteriors = np.exp(log_posteriors, dtype=np.float32) @ state_likeness(inventory)
    result: Floats = np.log(np.maximum(posteriors, np.finfo(np.float32).tiny))
    return result


@cache
def state_likeness(inventory: Inventory) -> Floats:
    """How much each state counts for each other, (states, states): 1 for itself, and less the less alike they are."""
    likeness = np.eye(len(inventory.phones), dtype=np.float32)
    for (one, first), (other, second) in product(_candidates(inventory).items(), repeat=2):
        likeness[inventory.index[one], inventory.index[other]] = np.exp(-_distance(first, second) / _LIKENESS_RANGE)
    likeness[inventory.silence, inventory.silence] = _SILENCE_WEIGHT
    by_state: Floats = np.kron(likeness, np.eye(STATES_PER_PHONE, dtype=np.float32))
    return by_state


def _distance(one: list[_Articulation], other: list[_Articulation]) -> float:
    first, last = (sum(abs(a - b) for a, b in zip(one[end], other[end], strict=True)) for end in (0, -1))
    return round(0.55 * first + 0.45 * last, 6)


@cache
def _candidates(inventory: Inventory) -> dict[str, list[_Articulation]]:
    names = [name for name in inventory.phones if name != SILENCE]
    if inventory == ENGLISH:
        return {name: _sounds(ENGLISH_IPA[name]) or [] for name in names if name not in _RARE_ENGLISH}
    return {name: sounds for name in names if (sounds := _sounds(name))} if are_ipa(Counter(names)) else {}


def manner(symbol: str) -> str | None:
    """Name the broad class of an IPA symbol, or return None if it is not IPA.

    >>> [manner(symbol) for symbol in ("aɪ", "tʰ", "dʒ", "s", "n̩", "ɾ", "l", "w", "@")]
    ['vowel', 'stop', 'affricate', 'fricative', 'nasal', 'flap', 'liquid', 'glide', None]
    """
    if not (sounds := _sounds(symbol)):
        return None
    first, last = (_MANNERS[sounds[end].opening] for end in (0, -1))
    if last == "vowel":
        return last
    return "affricate" if (first, last) == ("stop", "fricative") and symbol[-1] != "h" else first


_MANNERS = {0: "stop", 0.8: "flap", 2: "fricative", 2.5: "nasal", 3.5: "liquid", 4: "liquid", 5: "glide", 6: "vowel"}
