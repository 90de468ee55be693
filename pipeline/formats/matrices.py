"""Files of one float32 matrix with a row per frame: NumPy, Kaldi archives and HTK parameter files.

Each is a header and then the rows, so it can be written block by block.
"""

import io
import struct
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.files import whole_file
from pipeline.base.text_files import one_token
from pipeline.formats.htk import TICKS_PER_SECOND

_HTK_USER_KIND = 9


class Matrix(NamedTuple):
    name: str
    rows: int
    columns: int
    rows_per_second: float
    blocks: Iterable[Floats]


class MatrixFormat(NamedTuple):
    suffix: str
    header: Callable[[Matrix], bytes]
    dtype: str

    def write(self, path: Path, matrix: Matrix) -> None:
        with whole_file(path) as scratch, scratch.open("wb") as file:
            file.write(self.header(matrix))
            for block in matrix.blocks:
                file.write(block.astype(self.dtype, copy=False).tobytes())


def _npy_header(matrix: Matrix) -> bytes:
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (matrix.rows, matrix.columns)}
    np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


def _ark_key(name: str) -> bytes:
    return f"{one_token(name)} ".encode()


def _ark_header(matrix: Matrix) -> bytes:
    columns = matrix.columns if matrix.rows else 0  # Kaldi refuses a matrix that has columns but no rows.
    return _ark_key(matrix.name) + b"\0BFM " + struct.pack("<bibi", 4, matrix.rows, 4, columns)


def _htk_header(matrix: Matrix) -> bytes:
    period = round(TICKS_PER_SECOND / matrix.rows_per_second)
    return struct.pack(">iihh", matrix.rows, period, 4 * matrix.columns, _HTK_USER_KIND)


def render_scp(archives: Mapping[str, Path]) -> str:
    """Kaldi's index, sorted by key, of archives that each hold the matrix of that name."""
    lines = (f"{one_token(name)} {path.absolute()}:{len(_ark_key(name))}\n" for name, path in archives.items())
    return "".join(sorted(lines))


MATRIX_FORMATS = {
    "npy": MatrixFormat(".npy", _npy_header, "<f4"),
    "ark": MatrixFormat(".ark", _ark_header, "<f4"),
    "htk": MatrixFormat(".htk", _htk_header, ">f4"),
}
