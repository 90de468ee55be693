"""The one place where bytes become text, and what all line-based formats share."""

import gzip
import io
import json
import logging
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pipeline.base.errors import FormatError

MAX_BYTES = 1 << 30

_CHUNK_BYTES = 1 << 20
# Latin-1 takes any bytes, so the library never goes on to guess.
_WESTERN = ("windows-1252", "latin-1")
_CONTROL_CODE = re.compile(r"[\x00-\x08\x80-\x9f]")
_DOCUMENTS = {
    b"{\\rtf": "an RTF document",
    b"PK\x03\x04": "a Word document (.docx), a spreadsheet or another zip archive",
    b"\xd0\xcf\x11\xe0": "a Word document (.doc) or an Excel workbook",
    b"%PDF-": "a PDF document",
}
_files_read: ContextVar[dict[Path, bool]] = ContextVar("files_read")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # It warns about every empty file.


def read_text(path: Path, *, max_bytes: int = MAX_BYTES) -> str:
    """Read a Unicode or Windows-1252 file, unzipped if it is named `.gz`, with `\\n` for every line end."""
    from bs4.dammit import UnicodeDammit

    data = _read_bytes(path, max_bytes)
    if document := next((name for start, name in _DOCUMENTS.items() if data.startswith(start)), None):
        raise FormatError(f"{path}: is {document}, not plain text; save it as plain text (UTF-8)")
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), *_WESTERN])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    is_unicode = decoded.original_encoding not in _WESTERN
    if not is_unicode and (code := _CONTROL_CODE.search(text)):
        line = text.count("\n", 0, code.start()) + 1
        raise line_error(path, line, "not Unicode or Windows-1252 text; save the file as UTF-8 text")
    _files_read.get({})[path] = is_unicode
    return text


@contextmanager
def files_read() -> Iterator[dict[Path, bool]]:
    """Collect each text file that is read inside the `with` block, with whether it was Unicode."""
    token = _files_read.set({})
    try:
        yield _files_read.get()
    finally:
        _files_read.reset(token)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            yield number, line


def line_error(path: Path, line: int, cause: object) -> FormatError:
    """The error for a bad `line` of a file."""
    return FormatError(f"{path}, line {line}: {cause}")


def excerpt(text: str) -> str:
    """`text` quoted for a message."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def parse_number(text: str) -> float:
    """Parse a finite number with a decimal point or comma. Raises ValueError, for the reader to place."""
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def format_number(number: float) -> str:
    """Write a number with nine decimals at most and no exponent, which several readers of labels refuse."""
    return f"{number:z.9f}".rstrip("0").rstrip(".")


def one_token(text: str) -> str:
    """`text` made fit for a column that white space delimits."""
    return "_".join(text.split())


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    data = io.BytesIO()
    try:
        size = path.stat().st_size
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while max(size, data.tell()) <= max_bytes:
                if not data.write(file.read(_CHUNK_BYTES)):
                    return data.getvalue()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path}: not a complete gzip file ({error})") from error
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}") from error
    raise FormatError(f"{path}: holds more than the limit of {max_bytes / 2**30:g} GiB; split it")
