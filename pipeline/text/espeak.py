"""Loading espeak-ng, and taking pronunciations from it."""

import ctypes
import os
import re
import threading
from collections.abc import Iterable
from functools import cache

from pipeline.base.errors import SettingError, import_extra
from pipeline.formats.lexicon import Pronunciation
from pipeline.text.ipa import is_prosody

SAMPLE_RATE = 22050

# Constants of espeak-ng's speak_lib.h.
UTF8 = 0x1
_SYNCHRONOUS = 2
_PHONEME_EVENTS, _IPA_NAMES, _DONT_EXIT = 0x1, 0x2, 0x8000
_IPA_WITH_SPACES = 0x2 | ord(" ") << 8

_LANGUAGE_SWITCH = re.compile(r"\([\w-]+\)")
_LONGEST_WORD = 100
_IN_USE = threading.Lock()


class _Voice(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("languages", ctypes.c_char_p),
        ("identifier", ctypes.c_char_p),
        ("rest", ctypes.c_char * 16),
    )


@cache
def library() -> ctypes.CDLL:
    """Load and start espeak-ng, once per process."""
    espeakng_loader = import_extra("espeakng_loader", "demo", "espeak-ng, for synthetic speech and --language,")
    espeak = ctypes.CDLL(espeakng_loader.get_library_path())
    espeak.espeak_GetCurrentVoice.restype = ctypes.POINTER(_Voice)
    espeak.espeak_TextToPhonemes.restype = ctypes.c_char_p
    folder = espeakng_loader.get_data_path()
    options = _PHONEME_EVENTS | _IPA_NAMES | _DONT_EXIT
    if espeak.espeak_Initialize(_SYNCHRONOUS, 0, os.fsencode(folder), options) != SAMPLE_RATE:
        raise SettingError(f"espeak-ng cannot load its data from {folder}. Try installing at a shorter path.")
    return espeak


def pronunciations(words: Iterable[str], language: str) -> dict[str, Pronunciation]:
    """Pronounce each word alone, in IPA with stress marks. A word that gives no phones is left out.

    Raises:
        SettingError: espeak-ng does not have the language.

    >>> pronunciations(["gato"], "es")
    {'gato': ('ɡ', 'ˈa', 't', 'o')}
    """
    espeak = library()
    with _IN_USE:
        code = language.lower().replace("_", "-")
        wanted = _Voice(languages=code.encode(errors="replace"))
        if not re.fullmatch("[a-z]{2,3}(-[a-z0-9]{1,12}){0,4}", code) or (
            espeak.espeak_SetVoiceByName(code.encode()) and espeak.espeak_SetVoiceByProperties(ctypes.byref(wanted))
        ):
            raise SettingError(f"--language {language}: espeak-ng has no such language. Give a code like de or pt-br.")
        spoken = {word: _phones(espeak, word) for word in words if len(word) <= _LONGEST_WORD}
    return {word: phones for word, phones in spoken.items() if phones}


def _phones(espeak: ctypes.CDLL, word: str) -> Pronunciation:
    text = ctypes.create_string_buffer(word.encode(errors="replace"))
    rest = ctypes.c_void_p(ctypes.addressof(text))
    phones: list[str] = []
    while rest.value:  # Each call takes one clause.
        clause = espeak.espeak_TextToPhonemes(ctypes.byref(rest), UTF8, _IPA_WITH_SPACES) or b""
        # Hyphens, digits and the like mark variants and tones in espeak-ng's own names of phonemes.
        names = re.sub(r"[-\d#\"^_?!]", "", _LANGUAGE_SWITCH.sub(" ", clause.decode(errors="ignore")))
        phones += [name for name in names.split() if not is_prosody(name)]
    return tuple(phones)
