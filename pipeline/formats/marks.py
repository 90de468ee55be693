"""The mark by which phonepipe knows its own lines of a CTM or MLF, wherever they are copied.

The last three of a confidence's six decimals are a checksum of the line's times and label. Unlike a comment, they
trouble no other program.
"""

import zlib
from collections.abc import Iterable, Sequence

from pipeline.base.text_files import parse_number


def marked_line(first_time: str, second_time: str, label: str, confidence: float | None) -> str:
    """Join these columns, with the mark in the confidence if there is one."""
    line = f"{first_time} {second_time} {label}"
    if confidence is None:
        return line
    return f"{line} 0.{min(int(1000 * confidence), 999):03}{_checksum(first_time, second_time, label):03}"


def are_marked(rows: Iterable[Sequence[str]]) -> bool:
    """Tell whether there are rows, and each begins with the columns of a `marked_line`.

    >>> are_marked([marked_line("0.5", "0.25", "iy", 0.9).split()]), are_marked([["0.5", "0.25", "iy", "0.9"]])
    (True, False)
    """
    verdicts = map(_is_marked, rows)
    return next(verdicts, False) and all(verdicts)


def _is_marked(row: Sequence[str]) -> bool:
    try:
        first_time, second_time, label, confidence, *_ = row
        return round(1e6 * parse_number(confidence)) % 1000 == _checksum(first_time, second_time, label)
    except OverflowError, ValueError:
        return False


def _checksum(first_time: str, second_time: str, label: str) -> int:
    """From 1 to 999, so that no confidence with up to three decimals has one."""
    return 1 + zlib.crc32(f"{parse_number(first_time):.4f} {parse_number(second_time):.4f} {label}".encode()) % 999
