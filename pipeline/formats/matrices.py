"""Reading matrices with a row per frame: NumPy's `.npy`, Kaldi's archives and their indexes, and HTK's files."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import FormatError
from pipeline.base.files import files_under
from pipeline.base.text_files import excerpt
from pipeline.formats.htk import TICKS_PER_SECOND
from pipeline.formats.kaldi import read_table

HTK_SUFFIXES = (".htk", ".mfc", ".mfcc", ".fbank", ".fbk", ".plp", ".fea")
_HTK_KIND, _HTK_WAVEFORM, _HTK_IREFC, _HTK_DISCRETE, _HTK_COMPRESSED = 0o77, 0, 5, 10, 0o2000
_KALDI_TYPES = {b"FM": "<f4", b"DM": "<f8", b"CM": "u1", b"CM2": "<u2", b"CM3": "u1"}
_LONGEST_KEY = 4096


class MatrixPlace(NamedTuple):
    """A file, and for a Kaldi archive the byte at which the matrix starts."""

    path: Path
    offset: int | None = None

    def __str__(self) -> str:
        return str(self.path) if self.offset is None else f"{self.path}:{self.offset}"


def list_matrices(path: Path) -> dict[str, list[MatrixPlace]]:
    """List the matrices of a Kaldi index or archive by key, or those of all files under a folder.

    A file of one matrix is listed by its path within the folder, without the suffix. A folder with a `feats.scp`
    stands for that index.
    """
    if not path.exists():
        raise FormatError(f"{path} does not exist; expected a folder of features or a Kaldi scp file.")
    if (path / "feats.scp").is_file():
        path = path / "feats.scp"
    if path.is_file() and path.suffix.lower() != ".ark":
        return {key: [_place_in(path, entry)] for key, entry in read_table(path).items()}
    listed: dict[str, list[MatrixPlace]] = {}
    for file in files_under(path) if path.is_dir() else [path]:
        if file.suffix.lower() == ".ark":
            for key, offset in _archive_entries(file):
                listed.setdefault(key, []).append(MatrixPlace(file.absolute(), offset))
        elif file.suffix.lower() in (".npy", *HTK_SUFFIXES):
            listed.setdefault(file.relative_to(path).with_suffix("").as_posix(), []).append(
                MatrixPlace(file.absolute())
            )
    return listed


def _place_in(index: Path, entry: str) -> MatrixPlace:
    """Kaldi's paths start from the folder that it ran in, which is usually above the index."""
    if not entry or entry.endswith(("|", "]")):
        raise FormatError(
            f"{index}: {excerpt(entry)} is not a file. Commands are never run and ranges are not read; "
            "write the features out with copy-feats."
        )
    found = re.fullmatch(r"(.+):(\d+)", entry)
    file, offset = (Path(found[1]), int(found[2])) if found else (Path(entry), None)
    places = [file, *(folder / file for folder in index.absolute().parents), index.parent / file.name]
    return MatrixPlace(next((place for place in places if place.is_file()), file).absolute(), offset)


def read_matrix(place: MatrixPlace) -> tuple[Floats, float | None]:
    """Read a matrix. Raises FormatError unless it is whole and holds only finite numbers.

    Returns:
        The rows (frames, features) in float32, and the step from one to the next in ms if the file states it.
    """
    rows: Floats
    step_ms = None
    with _opened(place) as file:
        if place.offset is None and place.path.suffix.lower() == ".npy":
            rows = np.lib.format.open_memmap(place.path, "r")
        elif place.offset is None and place.path.suffix.lower() in HTK_SUFFIXES:
            rows, step_ms = _read_htk(file)
        else:
            rows = _read_kaldi(file)
        if rows.ndim != 2 or rows.dtype.kind not in "fiub":
            raise ValueError(f"it holds {rows.dtype} of the shape {rows.shape}, not numbers as (frames, features)")
        with np.errstate(over="ignore"):
            numbers = np.array(rows, np.float32)
        if not (is_finite := np.isfinite(numbers).all(axis=1)).all():
            raise ValueError(f"frame {is_finite.argmin()} has a value that is not a finite number")
    return numbers, step_ms


@contextmanager
def _opened(place: MatrixPlace) -> Iterator[BinaryIO]:
    try:
        with place.path.open("rb") as file:
            file.seek(place.offset or 0)
            yield file
    except (OSError, ValueError, EOFError, struct.error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise FormatError(f"{place} cannot be read as features: {cause}") from None


def _array(file: BinaryIO, dtype: str, *shape: int) -> Floats:
    """Read an array, having checked its size, so that a damaged header cannot ask for all memory."""
    size, start = shape[0] * shape[1] * np.dtype(dtype).itemsize, file.tell()
    if min(shape) < 0 or start + size > file.seek(0, 2):
        raise ValueError(f"it is too short for the {shape[0]} by {shape[1]} values that its header states")
    file.seek(start)
    return np.frombuffer(file.read(size), dtype).reshape(shape)


def _read_htk(file: BinaryIO) -> tuple[Floats, float | None]:
    """The HTK Book, section 5.10. A compressed file counts its scales and offsets as four frames."""
    count, period, size, kind = struct.unpack(">iihH", file.read(12))
    if kind & _HTK_KIND in (_HTK_WAVEFORM, _HTK_IREFC, _HTK_DISCRETE):
        raise ValueError("its HTK header says that it holds samples or codes")
    if kind & _HTK_COMPRESSED:
        scales, offsets = _array(file, ">f4", 2, size // 2)
        rows = (_array(file, ">i2", count - 4, size // 2) + offsets) / scales
    else:
        rows = _array(file, ">f4", count, size // 4)
    return rows, 1000 * period / TICKS_PER_SECOND if period > 0 else None


def _archive_entries(path: Path) -> Iterator[tuple[str, int]]:
    with _opened(MatrixPlace(path)) as file:
        while key := _token(file):
            yield key.decode(), file.tell()
            _read_kaldi(file)


def _token(file: BinaryIO) -> bytes:
    start = file.tell()
    if not (found := re.match(rb"\s*(\S+) ", file.read(_LONGEST_KEY))):
        return b""
    file.seek(start + found.end())
    return found[1]


def _read_kaldi(file: BinaryIO) -> Floats:
    """Kaldi's `kaldi-matrix.cc` and `compressed-matrix.cc` define these forms."""
    start = file.tell()
    if file.read(2) != b"\0B":
        file.seek(start)
        return _read_kaldi_text(file)
    if (kind := _token(file)) not in _KALDI_TYPES:
        raise ValueError(f"it holds Kaldi's type {kind.decode('ascii', 'replace')[:8]}, which is no matrix")
    dtype = _KALDI_TYPES[kind]
    if not kind.startswith(b"CM"):
        return _array(file, dtype, *struct.unpack("<xixi", file.read(10)))
    lowest, extent, count, width = struct.unpack("<ffii", file.read(16))
    if kind != b"CM":
        return np.asarray(lowest + extent / np.iinfo(dtype).max * _array(file, dtype, count, width))
    quartiles = lowest + extent / 65535 * _array(file, "<u2", width, 4)
    columns = zip(_array(file, dtype, width, count), quartiles, strict=True)
    return np.array([np.interp(codes, (0, 64, 192, 255), own) for codes, own in columns]).reshape(width, count).T


def _read_kaldi_text(file: BinaryIO) -> Floats:
    lines = [file.readline(_LONGEST_KEY).strip()]
    if not lines[0].startswith(b"["):
        raise ValueError(f"it is no Kaldi matrix, and its name does not end in .npy or {', '.join(HTK_SUFFIXES)}")
    while not lines[-1].endswith(b"]"):
        if not (line := file.readline()):
            raise ValueError("it ends within a matrix")
        lines.append(line.strip())
    return np.array([row for line in lines if (row := line.strip(b"[]").split())], np.float32, ndmin=2)
