"""CSV and TSV tables as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from pipeline.errors import FormatError
from pipeline.formats.text import MAX_BYTES, excerpt, line_error, parse_number, read_text

_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 100
_FORMULA = r"[=+\-@\t\r]."
_COMMA_NUMBER = re.compile(r"-?\d+(?:,\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED_NUMBER = re.compile(r"\d{1,3}([.,'’\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_CLOCK_TIME = re.compile(r"(?:(\d{1,3}):|(?=.*[.,]))(\d{1,2}):(\d\d(?:[.,]\d+)?)")

_Line = tuple[int, list[str]]


class Row(NamedTuple):
    """`cells` has every column, under its heading in lower_snake_case."""

    line: int
    cells: dict[str, str]


def read(path: Path) -> list[Row]:
    """The rows under the header. Titles above it, empty rows and columns without a heading are skipped."""
    text = read_text(path)
    if declared := re.match(r'"?sep=([^\w"\n])"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    lines = _split(path, text, delimiter)
    if not lines:
        raise FormatError(f"{path}: the table is empty")
    usual_width = median_low(_filled_width(cells) for _, cells in lines[-_SAMPLE_ROWS:])
    header_index = next(index for index, (_, cells) in enumerate(lines) if _filled_width(cells) >= usual_width)
    names = _column_names(path, *lines[header_index])
    rows = [_row(path, names, *line) for line in lines[header_index + 1 :]]
    _settle_decimal_commas(rows, delimiter)
    return rows


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first lines `delimiter` splits at all, and how many into the same number of cells."""
    lines = (match[0] for match in islice(re.finditer(r".+", text), _SAMPLE_ROWS))
    counts = Counter(re.sub(r'"[^"\t]*"', "", line).count(delimiter) for line in lines)
    del counts[0]
    return counts.total(), max(counts.values(), default=0)


def _split(path: Path, text: str, delimiter: str) -> list[_Line]:
    if delimiter != "\t":
        return list(_parse(path, text, delimiter, quoted=True))
    # Spreadsheets quote cells in a TSV file. Common Voice does not, and its stray quotes would swallow rows.
    with suppress(FormatError):
        lines = list(_parse(path, text, delimiter, quoted=True))
        if not any("\t" in cell and "\n" in cell for _, cells in lines for cell in cells):
            return lines
    return list(_parse(path, text, delimiter, quoted=False))


def _parse(path: Path, text: str, delimiter: str, *, quoted: bool) -> Iterator[_Line]:
    csv.field_size_limit(MAX_BYTES)  # the default is less than the transcript of a long interview
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=delimiter != " ",
        strict=True,
    )
    number = 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield number, stripped
            number = reader.line_num + 1
    except csv.Error as error:
        raise line_error(path, number, f"quotation marks do not pair up ({error})") from error


def _filled_width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell)


def _column_names(path: Path, number: int, header: list[str]) -> list[str]:
    names = [re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise line_error(path, number, f"{count} columns are headed {excerpt(name)}")
    return names


def _row(path: Path, names: list[str], number: int, cells: list[str]) -> Row:
    if any(cells[len(names) :]):
        cause = f"{len(cells)} cells under {len(names)} headings; quote the cells that hold the separator"
        raise line_error(path, number, cause)
    padded = cells + [""] * (len(names) - len(cells))
    return Row(number, {name: _unguard(cell) for name, cell in zip(names, padded, strict=False) if name})


def _settle_decimal_commas(rows: list[Row], delimiter: str) -> None:
    """Write points in columns of numbers, where semicolons or a cell such as `0,5` show what commas mean."""
    names = rows[0].cells if rows else ()
    numeric = [name for name in names if all(_COMMA_NUMBER.fullmatch(row.cells[name] or "0") for row in rows)]
    with_comma = [(row.cells, name) for name in numeric for row in rows if "," in row.cells[name]]
    if delimiter == ";" or not all(_THOUSANDS_OR_DECIMALS.fullmatch(cells[name]) for cells, name in with_comma):
        for cells, name in with_comma:
            cells[name] = cells[name].replace(",", ".")


def parse_seconds(text: str) -> float:
    """Seconds from `1.5`, `1,5`, `1.234,5`, `1.5 s`, `01:23.5` or `0:01:23`."""
    number = text.strip().removesuffix("s").strip()
    if _THOUSANDS_OR_DECIMALS.fullmatch(number):
        readings = f"{number.replace(',', '.')} or {number.replace(',', '')}"
        raise FormatError(f"{excerpt(text)} may mean {readings} seconds; write one of these")
    if clock := _CLOCK_TIME.fullmatch(number):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + parse_number(clock[3])
    if grouped := _GROUPED_NUMBER.fullmatch(number):
        number = number.replace(grouped[1], "")
    try:
        return parse_number(number)
    except ValueError:
        raise FormatError(f"{excerpt(text)} is not a time; write seconds (83.5) or 0:01:23.5") from None


def render_rows(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would take for a formula has an apostrophe before it."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_guard, row) for row in (header, *rows))
    return output.getvalue()


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(f"'*{_FORMULA}", cell, re.DOTALL) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(f"'+{_FORMULA}", cell, re.DOTALL) else cell
