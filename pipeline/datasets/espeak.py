"""Speech from espeak-ng through ctypes: its samples, the onset of each phoneme, and English label tiers from those."""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import SettingError
from pipeline.base.phones import SILENCE
from pipeline.base.segments import Segment, Tier
from pipeline.text.espeak import SAMPLE_RATE, UTF8
from pipeline.text.espeak import library as espeak_library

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

# Constants of espeak-ng's speak_lib.h.
_END_PAUSE = 0x1000
_RATE, _VOLUME, _PITCH = 1, 2, 3
_LAST_EVENT, _WORD_EVENT, _PHONEME_EVENT = 0, 1, 7

_UNCLIPPED_VOLUME = 50
# A zero-width space stops espeak-ng from treating "of the" as one word, with one word event.
_WORD_BREAK = " \u200b"

_LONGEST_CLOSURE = round(0.09 * SAMPLE_RATE)


class Voice(NamedTuple):
    """The settings of a synthetic speaker. `pitch` runs from 0 to 100, and 50 is the variant's own."""

    language: str
    variant: str
    words_per_minute: int
    pitch: int


class Phoneme(NamedTuple):
    """A phoneme as espeak-ng reports it.

    `symbol` is IPA without stress marks, `onset` counts samples, and `word` indexes the sentence.
    """

    symbol: str
    onset: int
    word: int


class Synthesis(NamedTuple):
    """A synthesized sentence: its samples, of shape (samples,) at SAMPLE_RATE, and its phonemes."""

    samples: Floats
    phonemes: list[Phoneme]


def speak(voice: Voice, sentences: Sequence[str], seed: int) -> list[Synthesis]:
    """Synthesize each sentence in `voice`.

    The result also depends on what this process has spoken before: the seed does not reset espeak-ng.
    """
    library = espeak_library()
    _select(library, voice)
    library.espeak_ng_SetRandSeed(ctypes.c_long(seed))
    return [_synthesize(library, sentence) for sentence in sentences]


def english_tiers(speech: Synthesis, words: Sequence[str]) -> list[Tier]:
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


class _Event(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int),
        ("message", ctypes.c_uint),
        ("text_position", ctypes.c_int),
        ("length", ctypes.c_int),
        ("milliseconds", ctypes.c_int),
        ("sample", ctypes.c_int),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(_Event))


class _Sound(NamedTuple):
    start: int
    end: int
    phones: list[str]
    word: int


def _select(library: ctypes.CDLL, voice: Voice) -> None:
    name = f"{voice.language}+{voice.variant}"
    failed = library.espeak_SetVoiceByName(name.encode())
    # An unknown variant is not reported; it is only missing from the identifier.
    if failed or not library.espeak_GetCurrentVoice()[0].identifier.decode().endswith(f"+{voice.variant}"):
        raise SettingError(f"espeak-ng has no voice {name}.")
    library.espeak_SetParameter(_RATE, voice.words_per_minute, 0)
    library.espeak_SetParameter(_PITCH, voice.pitch, 0)
    library.espeak_SetParameter(_VOLUME, _UNCLIPPED_VOLUME, 0)


def _synthesize(library: ctypes.CDLL, sentence: str) -> Synthesis:
    audio = bytearray()
    phonemes = []
    word = -1

    def receive(samples: int | None, count: int, events: Any) -> int:
        nonlocal word
        if samples:
            audio.extend(ctypes.string_at(samples, 2 * count))
        for event in takewhile(lambda event: event.type != _LAST_EVENT, events):
            if event.type == _WORD_EVENT:
                word += 1
            elif event.type == _PHONEME_EVENT and event.name:
                phonemes.append(Phoneme(event.name.decode().lstrip("ˈˌ"), event.sample, word))
        return 0

    callback = _Callback(receive)
    library.espeak_SetSynthCallback(callback)
    text = ctypes.create_string_buffer(sentence.replace(" ", _WORD_BREAK).encode())
    library.espeak_Synth(text, ctypes.c_size_t(len(text)), 0, 0, 0, UTF8 | _END_PAUSE, None, None)
    return Synthesis(np.frombuffer(audio, np.int16).astype(np.float32) / 2**15, phonemes)


def _sounds(speech: Synthesis) -> list[_Sound]:
    """The phones and the span in samples of each phoneme.

    espeak-ng dates a stop from its burst. The digital silence before that is its closure, and joins it.
    """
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
    """Divide a sound's time evenly among its phones."""
    edges_s = np.linspace(sound.start, sound.end, len(sound.phones) + 1) / SAMPLE_RATE
    for phone, (start_s, end_s) in zip(sound.phones, pairwise(edges_s.tolist()), strict=True):
        yield Segment(start_s, end_s, phone)
