"""TIMIT's `.PHN`, `.WRD` and `.TXT` files, which count time in samples."""

import re
from pathlib import Path

from pipeline.formats.text import excerpt, line_error, numbered_lines, read_text
from pipeline.segments import Segment

_LABEL_LINE = re.compile(r"(\d{1,15})\s+(\d{1,15})\s+(.+)")


def read_times(path: Path, sample_rate: int) -> list[Segment]:
    """The segments of a `.PHN` or `.WRD` file whose recording has `sample_rate`."""
    segments = []
    for number, line in numbered_lines(read_text(path)):
        if not (match := _LABEL_LINE.fullmatch(line)):
            raise line_error(path, number, f"expected 'first_sample last_sample label', found {excerpt(line)}")
        segments.append(Segment(int(match[1]) / sample_rate, int(match[2]) / sample_rate, match[3]))
    return segments


def strip_sample_numbers(text: str) -> str:
    """Drop the `0 46797` that opens a `.TXT` file. Numbers that were spoken, such as `0 4 7`, stay."""
    return re.sub(r"\A\s*0\s+[1-9]\d{3,}\s+", "", text)
