"""CSV and TSV tables as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from pipeline.base.errors import FormatError
from pipeline.base.text_files import MAX_BYTES, excerpt, line_error, numbered_lines, parse_number, read_text

TABLE_SUFFIXES = (".csv", ".tsv")
ColumnFinder = Callable[[Sequence[str]], Mapping[str, str]]
"""Picks the headings that it knows, by their meaning. That of free text is under `text`."""

_DELIMITERS = "\t;,|"
_SAMPLE_ROWS = 100
_QUOTE_IT = "quote the cells that hold the separator"
_FORMULA = r"[=+\-@\t\r]."
_PROSE = re.compile(r"[^\W\d_]{2}(?:[^\W\d_]|[ '’-])*[.?!]*|I .*")
_SENTENCE_ENDS = (".", "?", "!")
_COMMA_NUMBER = re.compile(r"-?\d+(?:,\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED_NUMBER = re.compile(r"\d{1,3}([.,'’\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_CLOCK_TIME = re.compile(r"(?:(\d{1,3}):|(?=.*[.,]))(\d{1,2}):(\d\d(?:[.,]\d+)?)")

csv.field_size_limit(MAX_BYTES)  # The default is less than the transcript of a long interview.

_Line = tuple[int, list[str]]


class Row(NamedTuple):
    """A row of a table, with its line number.

    `cells` has every column, under its heading in lower_snake_case. `fault` says why they cannot be trusted.
    """

    line: int
    cells: dict[str, str]
    fault: str | None = None


def read(path: Path) -> list[Row]:
    """Read the rows under the header. Titles above it, empty rows and columns without a heading are skipped.

    >>> _ = Path("speakers.csv").write_text("Audio File;Speaker\\na.wav;Anna")
    >>> read(Path("speakers.csv"))[0].cells
    {'audio_file': 'a.wav', 'speaker': 'Anna'}
    """
    rows = _read_rows(path, read_text(path), lambda _: {})
    if faulty := next((row for row in rows if row.fault), None):
        raise line_error(path, faulty.line, faulty.fault)
    return rows


def read_manifest(path: Path, find_columns: ColumnFinder) -> list[Row]:
    """Read as `read` does, but mark faulty rows and keep them, and take LJSpeech's table without a header too."""
    text = read_text(path)
    sample = [cells for _, cells in islice(_between_bars(text[: 1 << 20]), _SAMPLE_ROWS)]
    # Where bars are the separator, the first cell is an id or a path, with none of the other separators in it.
    is_barred = 2 * sum(len(cells) > 1 and not re.search("[\t,;]", cells[0]) for cells in sample) > len(sample)
    if is_barred and not any(_is_header(cells, find_columns) for cells in sample[:5]):
        return _ljspeech_rows(path, text, sample)
    return _read_rows(path, text, find_columns)


def column_name(heading: str) -> str:
    """Put a heading into lower_snake_case.

    >>> column_name("Age (years)")
    'age_years'
    """
    return re.sub(r"\W+", "_", heading.lower()).strip("_")


def parse_seconds(text: str) -> float:
    """Parse a time such as `1.5`, `1,5`, `1.234,5`, `1.5 s`, `01:23.5` or `0:01:23` as seconds.

    >>> parse_seconds("01:23,5")
    83.5
    """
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
    """Write CSV, with an apostrophe before any text that a spreadsheet would take for a formula."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_guard, row) for row in (header, *rows))
    return output.getvalue()


def _between_bars(text: str) -> Iterator[_Line]:
    """The cells of each row. Quotation marks are text, unless the row's first cell is quoted too."""
    for number, line in numbered_lines(text):
        cells = next(csv.reader([line], delimiter="|")) if line.startswith('"') else line.split("|")
        if any(cells := [cell.strip() for cell in cells]) and cells[0].lower() != "sep=":
            yield number, cells[: _filled_width(cells)]


def _is_header(cells: list[str], find_columns: ColumnFinder) -> bool:
    """Whether two cells, or the first, are known headings. Another alone may be the transcript `Stop`."""
    return len(find_columns(_headings(cells))) > 1 or bool(find_columns(_headings(cells[:1])))


def _ljspeech_rows(path: Path, text: str, sample: list[list[str]]) -> list[Row]:
    """Rows of `id|text` or `id|text|text as spoken`."""
    words = [[set(re.findall(r"\w+", cell.casefold())) for cell in cells[1:3]] for cells in sample if len(cells) > 2]
    if median_low(map(len, sample)) > 3 or 3 * sum(not a.isdisjoint(b) for a, b in words) < len(words):
        raise FormatError(
            f"{path}: the columns are not LJSpeech's id|text|text; add a header such as audio|speaker|text"
        )
    width = 3 if words else 2
    return [
        Row(
            number,
            {"audio": audio, "text": texts[-1] if texts else ""},
            f"{len(texts) + 1} cells, where other rows have {width}" if len(texts) >= width else None,
        )
        for number, (audio, *texts) in _between_bars(text)
    ]


def _read_rows(path: Path, text: str, find_columns: ColumnFinder) -> list[Row]:
    """Find the separator and the header, and make a row of each line below it."""
    if declared := re.match(r'"?sep=([^\w"\n])"?[,;\t]*(?=\n)', text, re.IGNORECASE):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    lines = _split(path, text, delimiter)
    if not lines:
        raise FormatError(f"{path}: the table is empty")
    usual_width = median_low(_filled_width(cells) for _, cells in lines[-_SAMPLE_ROWS:])
    first_full = next(index for index, (_, cells) in enumerate(lines) if _filled_width(cells) >= usual_width)
    # Unquoted separators may make most rows wider than the header.
    header_index = max(range(first_full, -1, -1), key=lambda index: len(find_columns(_headings(lines[index][1]))))
    header, *body = lines[header_index:]
    names = _column_names(path, *header)
    # Some programs end every row but the header with a separator.
    width = max(len(names), min((len(cells) for _, cells in body), default=0))
    rows = [_row(names, width, *line) for line in body]
    if delimiter in ",;" and rows and (columns := find_columns(names)).get("text") in list(rows[0].cells)[:-1]:
        rows = _with_cut_sentences_marked(rows, columns, delimiter, text.split("\n"), header[0])
    _settle_decimal_commas([row for row in rows if not row.fault], delimiter)
    return rows


def _with_cut_sentences_marked(
    rows: list[Row], columns: Mapping[str, str], delimiter: str, typed: list[str], header_line: int
) -> list[Row]:
    """Mark the rows whose unquoted text runs on into the next cell, as `a.wav,Yes, please` does under three headings.

    The sign is a space after that separator, in a table that has none after the others, or else words that do not
    belong in the next column.
    """
    names, heading = list(rows[0].cells), columns["text"]
    following = names[names.index(heading) + 1]

    def has_after_text(row: Row, separator: str) -> bool:
        before, found, _ = typed[row.line - 1].partition(row.cells[heading] + separator)
        return bool(row.cells[heading] and row.cells[following] and found) and before[-1:] in ("", delimiter)

    is_spaced = f"{delimiter} " in typed[header_line - 1]
    cut = {row.line for row in rows if not is_spaced and has_after_text(row, f"{delimiter} ")}
    if cut:
        others = (row.cells for row in rows if row.line not in cut)
        usual = {cell for cells in others for name, cell in cells.items() if name != heading}
        cut = {row.line for row in rows if row.line in cut and row.cells[following] not in usual}
    # Where each row has all its separators, one more makes the row too long. Only a speaker is worth a second look.
    has_short_rows = any(typed[row.line - 1].count(delimiter) < len(names) - 1 for row in rows)
    if has_short_rows or following == columns.get("speaker"):
        whole = [row for row in rows if row.line not in cut and (has_short_rows or row.cells[following])]
        cut |= {row.line for row in _with_stray_words(whole, heading, following) if has_after_text(row, delimiter)}
    return [
        row._replace(fault=f"the text seems to run on into the next cell, {excerpt(row.cells[following])}; {_QUOTE_IT}")
        if row.line in cut and not row.fault
        else row
        for row in rows
    ]


def _with_stray_words(rows: list[Row], heading: str, following: str) -> list[Row]:
    """Find the rows whose text is unfinished, and whose `following` cell is more like text than like its column."""
    counts = Counter(row.cells[following] for row in rows)
    lone = {cell for cell, count in counts.items() if count == 1 and _PROSE.fullmatch(cell)}
    if not lone:
        return []
    forms = Counter(map(_form, counts))
    spoken = {word for row in rows for word in re.findall(r"\w\w+", row.cells[heading]) if word.islower()}

    def is_stray(cell: str) -> bool:
        is_odd = len(counts) > 1 and forms[_form(cell)] == 1 and (cell[0].islower() or cell[-1] in _SENTENCE_ENDS)
        return is_odd or (len(lone) == 1 and cell in spoken)

    unfinished = (row for row in rows if not row.cells[heading].endswith(_SENTENCE_ENDS))
    return [row for row in unfinished if row.cells[following] in lone and is_stray(row.cells[following])]


def _form(cell: str) -> tuple[bool, bool, bool]:
    """Whether a cell is words, begins in lower case, and ends a sentence."""
    return bool(_PROSE.fullmatch(cell)), cell[:1].islower(), cell.endswith(_SENTENCE_ENDS)


def _regularity(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first lines `delimiter` splits at all, and how many into the same number of cells."""
    lines = (match[0] for match in islice(re.finditer(r".+", text), _SAMPLE_ROWS))
    counts = Counter(re.sub(r'"[^"\t]*"', "", line).count(delimiter) for line in lines)
    del counts[0]
    return counts.total(), max(counts.values(), default=0)


def _split(path: Path, text: str, delimiter: str) -> list[_Line]:
    """Split the text into the cells of each line that is not empty."""
    if delimiter not in "\t|":
        return list(_parse(path, text, delimiter, quoted=True))
    # Spreadsheets quote cells in a TSV file. Common Voice does not, and its stray quotes would swallow rows.
    with suppress(FormatError):
        lines = list(_parse(path, text, delimiter, quoted=True))
        if not any(delimiter in cell and "\n" in cell for _, cells in lines for cell in cells):
            return lines
    return list(_parse(path, text, delimiter, quoted=False))


def _parse(path: Path, text: str, delimiter: str, *, quoted: bool) -> Iterator[_Line]:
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


def _headings(cells: list[str]) -> list[str]:
    return list(map(column_name, cells))


def _column_names(path: Path, number: int, header: list[str]) -> list[str]:
    names = _headings(header)
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise line_error(path, number, f"{count} columns are headed {excerpt(name)}")
    return names


def _row(names: list[str], width: int, number: int, cells: list[str]) -> Row:
    # An empty cell too many is a fault only where it may have been pushed out of a column.
    is_shifted = any(cells[len(names) :]) or (len(cells) > width and bool(cells[len(names) - 1]) and names[-1] != "")
    padded = cells + [""] * (len(names) - len(cells))
    by_name = {name: _unguard(cell) for name, cell in zip(names, padded, strict=False) if name}
    return Row(number, by_name, f"{len(cells)} cells under {len(names)} headings; {_QUOTE_IT}" if is_shifted else None)


def _settle_decimal_commas(rows: list[Row], delimiter: str) -> None:
    """Write points in columns of numbers, where semicolons or a cell such as `0,5` show what commas mean."""
    names = rows[0].cells if rows else ()
    numeric = [name for name in names if all(_COMMA_NUMBER.fullmatch(row.cells[name] or "0") for row in rows)]
    with_comma = [(row.cells, name) for name in numeric for row in rows if "," in row.cells[name]]
    if delimiter == ";" or not all(_THOUSANDS_OR_DECIMALS.fullmatch(cells[name]) for cells, name in with_comma):
        for cells, name in with_comma:
            cells[name] = cells[name].replace(",", ".")


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(f"'*{_FORMULA}", cell, re.DOTALL) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(f"'+{_FORMULA}", cell, re.DOTALL) else cell
