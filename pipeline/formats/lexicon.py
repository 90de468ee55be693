"""Pronunciation lexicons as CMUdict, Kaldi and the Montreal Forced Aligner write them."""

import importlib.metadata
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.text_files import excerpt, line_error, numbered_lines, read_text
from pipeline.formats import table

Pronunciation = tuple[str, ...]
Entries = Mapping[str, dict[Pronunciation, float]]

_TABLE_HEADER = re.compile(r'"?word"?[,;\t](?:.*[,;\t])?"?pronunciation\b', re.IGNORECASE)
_COMMENT_STARTS = (";;;", "# ", "##")
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITY = re.compile(r"\d*[.,]\d+(?:[eE]-?\d+)?|\d[eE]-\d+|[01]")
_MFA_PROBABILITY_COLUMNS = 4


def read(path: Path) -> Entries:
    """Read each word, as spelt, with its distinct pronunciations in file order and their probabilities.

    A CSV file with the columns `word` and `pronunciation`, such as a list of missing words, is a lexicon too.

    >>> _ = Path("lexicon.txt").write_text("the 1.0 DH AH0\\nthe 0.2 DH IY1")
    >>> read(Path("lexicon.txt"))
    {'the': {('DH', 'AH0'): 1.0, ('DH', 'IY1'): 0.2}}
    """
    lines = [
        (number, line)
        for number, line in numbered_lines(read_text(path))
        if not line.startswith(_COMMENT_STARTS) and line != "#"
    ]
    if not lines:
        raise FormatError(f"{path}: holds no pronunciations")
    if _TABLE_HEADER.match(lines[0][1]):
        return _read_table(path)
    all_weighted = all(_leading_numbers(_split(line)[1]) for _, line in lines)
    lexicon: dict[str, dict[Pronunciation, float]] = {}
    for number, line in lines:
        word, fields = _split(line)
        probability = 1.0
        if fields and not fields[0][0].isalpha() and (columns := _probability_count(fields, all_weighted)):
            probability = float(fields[0].replace(",", "."))
            del fields[:columns]
        if not fields:
            raise line_error(path, number, f"{excerpt(word)} has no phones after it")
        if word.endswith(")"):
            word = _VARIANT_NUMBER.sub("", word)
        lexicon.setdefault(word, {}).setdefault(tuple(fields), probability)
    return lexicon


class Cmudict(Entries):
    """The installed CMUdict. An entry is parsed when it is looked up, since parsing all would outlast a short command.

    >>> Cmudict()["a"]
    {('AH0',): 1.0, ('EY1',): 1.0}
    """

    def __init__(self) -> None:
        # The package's code is under the GPL and its data is not, so it is never imported.
        self.path = Path(str(importlib.metadata.distribution("cmudict").locate_file("cmudict/data/cmudict.dict")))
        lines = re.sub(" #.*", "", self.path.read_text(encoding="utf-8")).splitlines()
        self._phones: dict[str, str] = dict(line.split(" ", 1) for line in lines)

    def __getitem__(self, word: str) -> dict[Pronunciation, float]:
        if word not in self:
            raise KeyError(word)
        others = takewhile(self._phones.__contains__, (f"{word}({number})" for number in count(2)))
        return {tuple(self._phones[key].split()): 1.0 for key in (word, *others)}

    def __contains__(self, word: object) -> bool:
        return word in self._phones and not str(word).endswith(")")

    def __iter__(self) -> Iterator[str]:
        return (word for word in self._phones if word[-1] != ")")

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def label_counts(self) -> Counter[str]:
        """Count the symbols of all pronunciations."""
        return Counter(" ".join(self._phones.values()).split())


def _read_table(path: Path) -> Entries:
    """A row without phones is a word that nobody has filled in yet."""
    lexicon: dict[str, dict[Pronunciation, float]] = {}
    for row in table.read(path):
        if phones := tuple(row.cells["pronunciation"].split()):
            lexicon.setdefault(row.cells["word"], {})[phones] = 1.0
    if not lexicon:
        raise FormatError(f"{path}: holds no pronunciations")
    return lexicon


def _split(line: str) -> tuple[str, list[str]]:
    """Split a line into its word and the other fields.

    A tab ends the word, which may then hold spaces. Kaldi puts its tab after the probability instead.
    """
    line = line.partition(" # ")[0]
    head, tab, tail = line.partition("\t")
    if tab and not _leading_numbers(head.split()[1:]):
        return head.strip(), tail.split()
    word, *fields = line.split()
    return word, fields


def _leading_numbers(fields: list[str]) -> list[str]:
    return list(takewhile(_PROBABILITY.fullmatch, fields[:_MFA_PROBABILITY_COLUMNS]))


def _probability_count(fields: list[str], all_weighted: bool) -> int:
    """How many of the first fields are probabilities.

    A bare `1` is also an X-SAMPA vowel, so it counts only among other numbers, or if every line has a probability.
    """
    numbers = _leading_numbers(fields)
    if len(numbers) == _MFA_PROBABILITY_COLUMNS:
        return len(numbers)
    decimals = (place for place, number in enumerate(numbers, 1) if not number.isdigit())
    return max(decimals, default=int(all_weighted))
