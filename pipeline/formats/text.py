"""The one place where bytes become text, and what all line-based formats share."""

import gzip
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import FormatError

MAX_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20


def read_text(path: Path, *, max_bytes: int = MAX_BYTES) -> str:
    """A UTF-8, UTF-16 or UTF-32 file, unzipped if it is named `.gz`, with `\\n` for every line end."""
    data = _read_bytes(path, max_bytes)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise line_error(path, line, "not Unicode text; save the file as UTF-8 text") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, max_bytes: int) -> bytearray:
    data = bytearray()
    try:
        size = path.stat().st_size
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while max(size, len(data)) <= max_bytes:
                if not (chunk := file.read(_CHUNK_BYTES)):
                    return data
                data += chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path}: not a complete gzip file ({error})") from error
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}") from error
    raise FormatError(f"{path}: holds more than the limit of {max_bytes / 2**30:g} GiB; split it")


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            yield number, line


def line_error(path: Path, line: int, cause: object) -> FormatError:
    return FormatError(f"{path}, line {line}: {cause}")


def excerpt(text: str) -> str:
    """`text` quoted for a message."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def parse_number(text: str) -> float:
    """A finite number with a decimal point or comma. Raises ValueError, for the reader to place."""
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def format_number(number: float) -> str:
    """Nine decimals at most and never an exponent, which several readers of label files stumble over."""
    return f"{number:z.9f}".rstrip("0").rstrip(".")


def one_token(text: str) -> str:
    """`text` made fit for a column that white space delimits."""
    return "_".join(text.split())
