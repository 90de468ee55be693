"""Choosing a corpus's phone inventory, and finding symbols in it, ARPAbet's and TIMIT's among them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import Findings, counted, some
from pipeline.base.phones import ENGLISH, IGNORED, SILENCE, Inventory
from pipeline.base.text_files import read_text
from pipeline.text.symbols import NOISE, Symbols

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


MAX_PHONES = 500
TYPO_SHARE = 0.02


class PhoneSource(NamedTuple):
    """Phones with their counts, and where they stand, as in `the labels`."""

    name: str
    phones: Counter[str]


@dataclass(frozen=True)
class PhoneSet:
    inventory: Inventory
    symbols: Symbols

    def index(self, label: str) -> int | None:
        """The inventory index of a label; IGNORED for noise and None for a stray symbol."""
        name: str | None = self.symbols[label].name
        if name is not None and name != NOISE and self.inventory == ENGLISH:
            name = to_english(name)
        if name is None:
            return None
        return IGNORED if name == NOISE else self.inventory.index.get(name)

    def stop_of_closure(self, label: str) -> int:
        stop = STOP_OF_CLOSURE.get(self.symbols[label].name.lower())
        return self.inventory.index[stop] if stop and self.inventory == ENGLISH else IGNORED


def strays(phones: Counter[str], inventory: Inventory) -> Counter[str]:
    if inventory == ENGLISH:
        return not_arpabet(phones)
    return Counter({phone: count for phone, count in phones.items() if phone not in inventory.index})


def fits(phones: Counter[str], inventory: Inventory) -> bool:
    """Whether the symbols outside `inventory` are few enough to be typos."""
    return _stray_share(phones, inventory) < TYPO_SHARE


def choose_inventory(
    sources: Sequence[PhoneSource], choice: str | None, fixed: Inventory | None, findings: Findings
) -> Inventory:
    """Follow `fixed`, else the user's `choice`, else the first source. All sources must agree with it."""
    if choice == "english" and fixed in (None, ENGLISH):
        return ENGLISH
    if fixed is not None:
        advice = (
            "Translate them with --symbol-map, or train a model that has them: "
            "the --phones of `phonepipe run` can list those of all its corpora."
        )
        _require_fit(sources, fixed, "the model's", advice)
        return fixed
    if choice not in (None, "own"):
        listed = _read_inventory(Path(str(choice)))
        _require_fit(sources, listed, f"those of {choice}", "Add them, or translate them with --symbol-map.")
        return listed

    if not any(source.phones for source in sources):
        raise CorpusError("The labels and transcripts hold nothing but pauses and noise.")
    first, *others = sources
    advice = "Translate them with --symbol-map, or leave the labels' phones aside with --ignore-times."
    if choice is None and fits(first.phones, ENGLISH):
        _require_fit(others, ENGLISH, f"ARPAbet like those of {first.name}", advice)
        findings.notes.append(f"Phones: ARPAbet in {first.name}, mapped onto the 45 English phones.")
        return ENGLISH
    for other in others:
        smaller, larger = sorted((first.phones.keys(), other.phones.keys()), key=len)
        if 2 * len(smaller & larger) < len(smaller):
            raise CorpusError(
                f"The phones of {other.name} ({some(other.phones)}) are not those of {first.name} "
                f"({some(first.phones)}). {advice}"
            )
    own = _own_inventory(phone for source in sources for phone in source.phones)
    findings.notes.append(f"Phones: the corpus's own {len(own.phones)}, with `{SILENCE}`.")
    if choice is None and _stray_share(first.phones, ENGLISH) < 0.2:
        findings.notes.append(
            f"All phones of {first.name} are ARPAbet but for {_describe_strays(first.phones, ENGLISH)}. "
            "If those are typos, give --phones english or a --symbol-map."
        )
    return own


def _stray_share(phones: Counter[str], inventory: Inventory) -> float:
    return strays(phones, inventory).total() / max(1, phones.total())


def _describe_strays(phones: Counter[str], inventory: Inventory) -> str:
    commonest = (phone for phone, _ in strays(phones, inventory).most_common())
    return f"{some(commonest)} ({_stray_share(phones, inventory):.0%} of {counted(phones.total(), 'token')})"


def _require_fit(sources: Sequence[PhoneSource], inventory: Inventory, expected: str, advice: str) -> None:
    for name, phones in sources:
        if not fits(phones, inventory):
            unknown = _describe_strays(phones, inventory)
            raise CorpusError(f"The phones of {name} are not {expected}. Unknown: {unknown}. {advice}")


def _own_inventory(phones: Iterable[str]) -> Inventory:
    inventory = Inventory((*sorted(set(phones)), SILENCE))
    if len(inventory.phones) > MAX_PHONES:
        raise CorpusError(
            f"Found {len(inventory.phones):,} different phones ({some(inventory.phones)}); the limit is "
            f"{MAX_PHONES}. If they are words or syllables, see --phone-tier and --transcripts; "
            "otherwise merge some with --symbol-map."
        )
    return inventory


def _read_inventory(path: Path) -> Inventory:
    if not path.is_file():
        raise SettingError(f"--phones {path}: expected `english`, `own` or a file that lists phones")
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    if all(len(row) == 2 and row[1].isdecimal() for row in rows):  # Kaldi's phones.txt
        rows = [row[:1] for row in rows if not row[0].startswith("#")]
    return _own_inventory(Symbols().count_phones(Counter(label for row in rows for label in row)))
