"""Turns espeak-ng's English phoneme onsets into timed phones and words."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from pipeline.corpus.synthetic.espeak import SAMPLE_RATE, Speech
from pipeline.phones import SILENCE
from pipeline.segments import Segment, Tier

PHONES_OF_SYMBOL = {
    "ɑː": "aa", "æ": "ae", "ʌ": "ah", "ɔ": "ao", "ɔː": "ao", "aʊ": "aw", "ə": "ax", "ɐ": "ax", "ɚ": "axr",
    "aɪ": "ay", "ɛ": "eh", "ɜː": "er", "eɪ": "ey", "ɪ": "ih", "ᵻ": "ih", "i": "iy", "iː": "iy", "oʊ": "ow",
    "ɔɪ": "oy", "ʊ": "uh", "uː": "uw", "əl": "el", "n̩": "en",
    "ɑːɹ": "aa r", "ɔːɹ": "ao r", "ɛɹ": "eh r", "ɪɹ": "ih r", "ʊɹ": "uh r", "iə": "iy ax", "aɪə": "ay ax",
    "aɪɚ": "ay axr",
    "b": "b", "tʃ": "ch", "d": "d", "ð": "dh", "ɾ": "dx", "f": "f", "ɡ": "g", "h": "hh", "dʒ": "jh", "k": "k",
    "l": "l", "m": "m", "n": "n", "ŋ": "ng", "p": "p", "ɹ": "r", "s": "s", "ʃ": "sh", "t": "t", "ʔ": "t",
    "θ": "th", "v": "v", "w": "w", "j": "y", "z": "z", "ʒ": "zh",
}  # fmt: skip

_LONGEST_CLOSURE = round(0.09 * SAMPLE_RATE)


class _Sound(NamedTuple):
    start: int
    end: int
    phones: list[str]
    word: int


def english_tiers(speech: Speech, words: Sequence[str]) -> list[Tier]:
    """The `words` tier, and a `phones` tier that covers the whole recording."""
    phones, spans = [], []
    reached_s = 0.0
    for word, sounds in groupby(_sounds(speech), key=lambda sound: sound.word):
        spoken = [phone for sound in sounds for phone in _share_evenly(sound)]
        spans.append(Segment(spoken[0].start_s, spoken[-1].end_s, words[word]))
        for phone in spoken:
            phones += [Segment(reached_s, phone.start_s, SILENCE), phone]
            reached_s = phone.end_s
    phones.append(Segment(reached_s, len(speech.samples) / SAMPLE_RATE, SILENCE))
    return [Tier("words", spans), Tier("phones", [phone for phone in phones if phone.end_s > phone.start_s])]


def _sounds(speech: Speech) -> list[_Sound]:
    """espeak-ng dates a stop from its burst. The digital silence before that is its closure, and joins it."""
    sounds: list[_Sound] = []
    limits = [phoneme.onset for phoneme in speech.phonemes[1:]] + [len(speech.samples)]
    for (symbol, onset, word), limit in zip(speech.phonemes, limits, strict=True):
        phones = PHONES_OF_SYMBOL[symbol].split()
        audible = len(np.trim_zeros(speech.samples[onset:limit], "b"))
        if symbol == "l" and not audible:
            # espeak-ng renders this l as the end of the vowel before it.
            sounds[-1].phones.extend(phones)
            continue
        joined = sounds and onset - sounds[-1].end <= _LONGEST_CLOSURE
        start = sounds[-1].end if joined else onset
        sounds.append(_Sound(start, onset + audible if audible else limit, phones, word))
    return sounds


def _share_evenly(sound: _Sound) -> Iterator[Segment]:
    edges_s = np.linspace(sound.start, sound.end, len(sound.phones) + 1) / SAMPLE_RATE
    for phone, (start_s, end_s) in zip(sound.phones, pairwise(edges_s.tolist()), strict=True):
        yield Segment(start_s, end_s, phone)
