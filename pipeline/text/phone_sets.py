"""Phone symbols and inventories: what a label means, and which set of phones a corpus uses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.messages import Findings, counted, some
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, SILENCE, Inventory
from pipeline.base.text_files import read_text
from pipeline.formats import kaldi

NOISE = "spn"
MAX_PHONES = 500
TYPO_SHARE = 0.02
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
    """What a label means: `name` is a phone, SILENCE or NOISE, and `state` is the label's state number, if any."""

    name: str
    state: int | None = None

    @property
    def is_phone(self) -> bool:
        return self.name not in (SILENCE, NOISE)


class Symbols(dict[str, Symbol]):
    """Maps labels, as files spell them, to their Symbol. `replacements` are those of a --symbol-map.

    >>> symbols = Symbols()
    >>> symbols["sil^hh-iy+t=er@2_1[3]"]
    Symbol(name='iy', state=3)
    >>> symbols["pau"].name, symbols["<laugh>"].name
    ('sil', 'spn')
    >>> ENGLISH.phones[symbols.index("AH0", ENGLISH)]
    'ax'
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

    def is_replaced(self, label: str) -> bool:
        """Whether the symbol map says what a label means."""
        return not self._replacements.keys().isdisjoint((_tidy(label), without_markup(_tidy(label))[0]))

    def count_phones(self, labels: Mapping[str, int]) -> Counter[str]:
        """Turn counts of labels into counts of the phones among them."""
        phones: Counter[str] = Counter()
        for label, count in labels.items():
            if self[label].is_phone:
                phones[self[label].name] += count
        return phones

    def index(self, label: str, inventory: Inventory) -> int | None:
        """Find a label in `inventory`. Noise gives IGNORED, and a symbol that is not there gives None."""
        name: str | None = self[label].name
        if name is not None and name != NOISE and inventory == ENGLISH:
            name = to_english(name)
        if name is None:
            return None
        return IGNORED if name == NOISE else inventory.index.get(name)

    def stop_of_closure(self, label: str, inventory: Inventory) -> int:
        """Find the stop of a TIMIT closure such as `tcl` in `inventory`. Any other label gives IGNORED."""
        stop = STOP_OF_CLOSURE.get(self[label].name.lower())
        return inventory.index[stop] if stop and inventory == ENGLISH else IGNORED


def read_symbol_map(path: Path) -> dict[str, str]:
    """Read a file with a label and its replacement on each line."""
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
    """Whether a word of a transcript marks a pause, as `sil` does."""
    return word.strip().lower() in _PAUSES


def is_noise(word: str) -> bool:
    """Whether a word of a transcript marks a noise, as `[cough]` does."""
    return _NOISES.fullmatch(word.lower()) is not None


def without_markup(label: str) -> tuple[str, int | None]:
    """Remove state numbers, phonetic context and word positions from a label; return the rest and the state.

    >>> without_markup("k-ae+t_s2"), without_markup("AE1_I")
    (('ae', 2), ('AE1', None))
    """
    state = None
    if match := _STATE.fullmatch(label):
        label, state = match[1], int(match[2] or match[3])
    if match := _CONTEXT.fullmatch(label) or _WORD_POSITION.fullmatch(label):
        label = match[1]
    return label, state


def to_english(symbol: str) -> str | None:
    """Map an ARPAbet or TIMIT symbol to one of the 45 English phones or NOISE. Other symbols give None.

    >>> [to_english(symbol) for symbol in ("AH1", "AH0", "ux", "tcl", "ʃ")]
    ['ah', 'ax', 'uw', 'sil', None]
    """
    return _ENGLISH_OF.get(symbol.lower())


def to_ipa(symbol: str) -> str:
    """Write an ARPAbet symbol in IPA. Give it no symbol that is IPA already: `y` and `r` mean other sounds there.

    >>> [to_ipa(symbol) for symbol in ("IH1", "AH0", "sh", "tʃʰ")]
    ['ɪ', 'ə', 'ʃ', 'tʃʰ']
    """
    return ENGLISH_IPA.get(to_english(symbol) or "", symbol)


def stress_of(symbol: str) -> int | None:
    """Read the stress of an ARPAbet or IPA symbol: 1 is primary, 2 secondary and 0 none. None if it is not marked.

    >>> [stress_of(symbol) for symbol in ("IH1", "AH0", "ˌa", "K")]
    [1, 0, 2, None]
    """
    if symbol[-1:].isdecimal() and to_english(symbol):
        return int(symbol[-1])
    return 1 if "ˈ" in symbol else 2 if "ˌ" in symbol else None


def fits(phones: Counter[str], inventory: Inventory) -> bool:
    """Whether the symbols outside `inventory` are few enough to be typos."""
    return _stray_share(phones, inventory) < TYPO_SHARE


def choose_inventory(
    sources: Mapping[str, Counter[str]], choice: str | None, fixed: Inventory | None, findings: Findings
) -> Inventory:
    """Choose the phones of a corpus, and raise CorpusError if one of the `sources` does not agree with them.

    Args:
        sources: Counts of phones by where they stand, such as `the labels`. The first decides if nothing else does.
        choice: The user's --phones.
        fixed: The inventory of a model or of another corpus, which comes before `choice`.
        findings: Gets a note on what was chosen.

    >>> choose_inventory({"the labels": Counter("ʃaʃi")}, None, None, Findings()).phones
    ('a', 'i', 'ʃ', 'sil')
    """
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

    if not any(sources.values()):
        raise CorpusError("The labels and transcripts hold nothing but pauses and noise.")
    (first_name, first), *others = sources.items()
    advice = "Translate them with --symbol-map, or leave the labels' phones aside with --ignore-times."
    if choice is None and fits(first, ENGLISH):
        _require_fit(dict(others), ENGLISH, f"ARPAbet like those of {first_name}", advice)
        findings.notes.append(f"Phones: ARPAbet in {first_name}, mapped onto the 45 English phones.")
        return ENGLISH
    for other_name, other in others:
        smaller, larger = sorted((first.keys(), other.keys()), key=len)
        if 2 * len(smaller & larger) < len(smaller):
            raise CorpusError(
                f"The phones of {other_name} ({some(other)}) are not those of {first_name} ({some(first)}). {advice}"
            )
    own = _own_inventory(phone for phones in sources.values() for phone in phones)
    findings.notes.append(f"Phones: the corpus's own {len(own.phones)}, with `{SILENCE}`.")
    if choice is None and _stray_share(first, ENGLISH) < 0.2:
        findings.notes.append(
            f"All phones of {first_name} are ARPAbet but for {_describe_strays(first, ENGLISH)}. "
            "If those are typos, give --phones english or a --symbol-map."
        )
    return own


def _strays(phones: Counter[str], inventory: Inventory) -> Counter[str]:
    """Count the symbols that are not in `inventory`.

    SAMPA's `s` and `S` are both ARPAbet when taken alone, so a symbol only passes for English if ARPAbet vowels are
    written in its letter case too.
    """
    if inventory != ENGLISH:
        return Counter({phone: count for phone, count in phones.items() if phone not in inventory.index})
    cases = {phone.isupper() for phone in phones if to_english(phone) in _VOWELS}
    return Counter({phone: n for phone, n in phones.items() if not to_english(phone) or phone.isupper() not in cases})


def _stray_share(phones: Counter[str], inventory: Inventory) -> float:
    return _strays(phones, inventory).total() / max(1, phones.total())


def _describe_strays(phones: Counter[str], inventory: Inventory) -> str:
    commonest = (phone for phone, _ in _strays(phones, inventory).most_common())
    return f"{some(commonest)} ({_stray_share(phones, inventory):.0%} of {counted(phones.total(), 'token')})"


def _require_fit(sources: Mapping[str, Counter[str]], inventory: Inventory, expected: str, advice: str) -> None:
    for name, phones in sources.items():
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


def _tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label.strip())


def _letter_count(name: str) -> int:
    """Count letters without stress digits and diacritics. A number or an East Asian character counts as a word."""
    if name.isdecimal():
        return _WORD_LETTERS
    return sum(
        _WORD_LETTERS if unicodedata.east_asian_width(char) == "W" else 1
        for char in name
        if unicodedata.category(char) in ("Ll", "Lu", "Lo", "Zs")
    )
