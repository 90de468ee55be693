"""Label files of one recording: `.lab` in its several forms, and TIMIT's `.PHN`, `.WRD` and `.TXT`."""

import re
from pathlib import Path

from pipeline.base.errors import FormatError
from pipeline.base.segments import Segment
from pipeline.base.text_files import excerpt, line_error, numbered_lines, parse_number, read_text
from pipeline.formats import htk
from pipeline.formats.htk import BadLineError

_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_TWO_NUMBERS = re.compile(rf"({_NUMBER})\s+({_NUMBER})(?:\s+(.*))?")
_SECONDS_IN_A_DAY = 86400
_MILLISECOND_IN_TICKS = htk.TICKS_PER_SECOND // 1000

_LABEL_LINE = re.compile(r"(\d{1,15})\s+(\d{1,15})\s+(.+)")


def read(path: Path) -> list[Segment] | str:
    """Read a `.lab` file in HTK's, Festival's or Audacity's form, or return its text if it is a transcript.

    >>> _ = Path("a.lab").write_text("0.5 0.75 iy")
    >>> read(Path("a.lab"))
    [Segment(start_s=0.5, end_s=0.75, label='iy', confidence=None)]
    """
    text = read_text(path)
    if text.startswith(htk.MLF_HEADER):
        raise FormatError(f"{path}: is a master label file; name it .mlf")
    # Audacity puts a label's frequency range on a line of its own.
    lines = [(number, line) for number, line in numbered_lines(text) if not line.startswith("\\\t")]
    contents = [line for _, line in lines]
    if "#" in contents:
        body_start = contents.index("#") + 1
        if all(map(_TWO_NUMBERS.fullmatch, contents[body_start : body_start + 1])):
            return _festival(path, lines[body_start:], contents[:body_start])
    timed = [match for line in contents if (match := _TWO_NUMBERS.fullmatch(line))]
    if not timed or 2 * len(timed) < len(lines) or _is_spoken_numbers(timed):
        return text.strip()
    if _has_colour_column(timed):
        return _festival(path, lines, [])
    if _is_in_seconds(timed):
        return htk.without_biphone_contexts([Segment(*_fields(path, number, line)) for number, line in lines])
    try:
        return htk.parse_labels(text.split("\n"))
    except BadLineError as error:
        raise line_error(path, error.index + 1, error) from error


def read_times(path: Path, sample_rate: int) -> list[Segment]:
    """Read the segments of a `.PHN` or `.WRD` file whose recording has `sample_rate`."""
    segments = []
    for number, line in numbered_lines(read_text(path)):
        if not (match := _LABEL_LINE.fullmatch(line)):
            raise line_error(path, number, f"expected 'first_sample last_sample label', found {excerpt(line)}")
        segments.append(Segment(int(match[1]) / sample_rate, int(match[2]) / sample_rate, match[3]))
    return segments


def strip_sample_numbers(text: str) -> str:
    """Drop the `0 46797` that opens a `.TXT` file. Numbers that were spoken, such as `0 4 7`, stay."""
    return re.sub(r"\A\s*0\s+[1-9]\d{3,}\s+", "", text)


def _is_spoken_numbers(timed: list[re.Match[str]]) -> bool:
    """Whether the only line is a transcript such as `4 7 1`. As a label it would end within a millisecond."""
    only = timed[0]
    return len(timed) == 1 and (only[1] + only[2]).isdigit() and float(only[2]) < _MILLISECOND_IN_TICKS


def _has_colour_column(timed: list[re.Match[str]]) -> bool:
    """Whether one whole number follows each end time, as in Festival labels without their header."""
    return len(timed) > 1 and len({match[2] for match in timed}) == 1 and timed[0][2].lstrip("-").isdigit()


def _is_in_seconds(timed: list[re.Match[str]]) -> bool:
    has_decimals = any(not (match[1] + match[2]).isdigit() for match in timed)
    return has_decimals and all(float(match[2].replace(",", ".")) <= _SECONDS_IN_A_DAY for match in timed)


def _festival(path: Path, lines: list[tuple[int, str]], header: list[str]) -> list[Segment]:
    """Parse lines of `end colour label`, where a label starts where the last one ended."""
    separator = next((line[-1] for line in header if re.fullmatch(r"separator\s+\S", line)), "\n")
    segments = []
    start_s = 0.0
    for number, line in lines:
        end_s, _, label = _fields(path, number, line)
        segments.append(Segment(start_s, end_s, label.split(separator)[0].strip()))
        start_s = end_s
    return htk.without_biphone_contexts(segments)


def _fields(path: Path, number: int, line: str) -> tuple[float, float, str]:
    try:
        first, second, *label = line.split(maxsplit=2)
        return parse_number(first), parse_number(second), "".join(label)
    except ValueError:
        raise line_error(path, number, f"expected two numbers and a label, found {excerpt(line)}") from None
