"""ARPAbet and TIMIT's 61 symbols, mapped onto the 45 English phones."""

from collections import Counter

from pipeline.corpus.symbols import NOISE
from pipeline.phones import ENGLISH, SILENCE

STOP_OF_CLOSURE = {f"{stop}cl": stop for stop in "bdgptk"}

_VOWELS = [phone for phone in ENGLISH.phones if phone[0] in "aeiou" and phone not in ("el", "en")]
_TIMIT = {"em": "m", "ax-h": "ax", "ix": "ih", "ux": "uw", "hv": "hh", "nx": "n", "eng": "ng", "q": NOISE}
_ENGLISH_OF = (
    {phone: phone for phone in ENGLISH.phones}
    | {f"{vowel}{stress}": _TIMIT.get(vowel, vowel) for vowel in [*_VOWELS, "ix", "ux"] for stress in "012"}
    | {"ah0": "ax", "er0": "axr"}
    | _TIMIT
    | dict.fromkeys([*STOP_OF_CLOSURE, "epi"], SILENCE)
)


def to_english(symbol: str) -> str | None:
    """One of the 45 phones, NOISE, or None for a symbol that is not ARPAbet."""
    return _ENGLISH_OF.get(symbol.lower())


def not_arpabet(phones: Counter[str]) -> Counter[str]:
    """The symbols that speak against reading `phones` as ARPAbet.

    SAMPA's `s` and `S` are both ARPAbet when taken alone, so a symbol only passes if ARPAbet vowels are
    written in its letter case too.
    """
    vowel_cases = {symbol.isupper() for symbol in phones if to_english(symbol) in _VOWELS}
    return Counter(
        {
            symbol: count
            for symbol, count in phones.items()
            if to_english(symbol) is None or symbol.isupper() not in vowel_cases
        }
    )
