"""Pronunciation lexicons as CMUdict, Kaldi and the Montreal Forced Aligner write them."""

import re
from itertools import takewhile
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.text_files import excerpt, line_error, numbered_lines, read_text

_COMMENT_STARTS = (";;;", "# ", "##")
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITY = re.compile(r"\d*[.,]\d+(?:[eE]-?\d+)?|\d[eE]-\d+|[01]")
_MFA_PROBABILITY_COLUMNS = 4


def read(path: Path) -> dict[str, list[tuple[str, ...]]]:
    """Read each word, as spelt, with its distinct pronunciations in file order. Probabilities are dropped.

    >>> _ = Path("words.dict").write_text("READ  R IY1 D\\nREAD(2)  R EH1 D")
    >>> read(Path("words.dict"))
    {'READ': [('R', 'IY1', 'D'), ('R', 'EH1', 'D')]}
    """
    lines = [
        (number, line)
        for number, line in numbered_lines(read_text(path))
        if not line.startswith(_COMMENT_STARTS) and line != "#"
    ]
    if not lines:
        raise FormatError(f"{path}: holds no pronunciations")
    all_weighted = all(_leading_numbers(_split(line)[1]) for _, line in lines)
    lexicon: dict[str, list[tuple[str, ...]]] = {}
    for number, line in lines:
        word, fields = _split(line)
        if fields and not fields[0][0].isalpha():
            del fields[: _probability_count(fields, all_weighted)]
        if not fields:
            raise line_error(path, number, f"{excerpt(word)} has no phones after it")
        if word.endswith(")"):
            word = _VARIANT_NUMBER.sub("", word)
        pronunciations = lexicon.setdefault(word, [])
        if (phones := tuple(fields)) not in pronunciations:
            pronunciations.append(phones)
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
    decimals = (count for count, number in enumerate(numbers, 1) if not number.isdigit())
    return max(decimals, default=int(all_weighted))
