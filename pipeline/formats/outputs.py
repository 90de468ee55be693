"""The formats in which results are written: timed words and phones, and matrices with a row per frame."""

import io
import json
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.files import whole_file
from pipeline.base.segments import Annotation, Segment
from pipeline.base.text_files import one_token
from pipeline.formats import ctm, htk, table, textgrid
from pipeline.formats.htk import TICKS_PER_SECOND

_HTK_USER_KIND = 9

Extras = Mapping[tuple[str, Segment], dict[str, object]]
"""Further keys of some segments, by their tier's name and the segment."""


class OutputFormat(NamedTuple):
    """A format for timed words and phones.

    `render_many` makes one document of several recordings; it is None where the format has no way to.
    """

    suffix: str
    render: Callable[[Annotation], str]
    render_many: Callable[[Sequence[Annotation]], str] | None


class PhoneRow(NamedTuple):
    """A phone with its word and its neighbours. What it lacks is None, and `guessed` is 0 or 1."""

    recording: str
    utterance: str
    speaker: str | None
    phone: str
    stress: int | None
    start_s: float
    end_s: float
    duration_s: float
    confidence: float | None
    previous_phone: str | None
    next_phone: str | None
    word: str | None = None
    word_start_s: float | None = None
    word_end_s: float | None = None
    word_confidence: float | None = None
    previous_word: str | None = None
    next_word: str | None = None
    guessed: int = 0


class Matrix(NamedTuple):
    """A named matrix with a row per frame, whose rows come in `blocks` of shape (frames, columns)."""

    name: str
    rows: int
    columns: int
    rows_per_second: float
    blocks: Iterable[Floats]


class MatrixFormat(NamedTuple):
    """A file format for one float32 matrix: a header and then the rows, so it is written block by block."""

    suffix: str
    header: Callable[[Matrix], bytes]
    dtype: str

    def write(self, path: Path, matrix: Matrix) -> None:
        with whole_file(path) as scratch, scratch.open("wb") as file:
            file.write(self.header(matrix))
            for block in matrix.blocks:
                file.write(block.astype(self.dtype, copy=False).tobytes())


def render_scp(archives: Mapping[str, Path]) -> str:
    """Write Kaldi's index, sorted by key, of archives that each hold the matrix of that name."""
    lines = (f"{one_token(name)} {path.absolute()}:{len(_ark_key(name))}\n" for name, path in archives.items())
    return "".join(sorted(lines))


def render_json(annotation: Annotation, extras: Extras | None = None, **more: object) -> str:
    """Write one recording as JSON. Its segments gain their `extras`, and it gains `more`."""
    return _json(_as_dict(annotation, extras or {}) | more)


def render_phone_table(rows: Iterable[Sequence[object]], more_columns: Sequence[str] = ()) -> str:
    """Write CSV with a heading and one line per phone: a PhoneRow, and its cells in `more_columns`."""
    cells = ([round(cell, 4) if isinstance(cell, float) else cell for cell in row] for row in rows)
    return table.render_rows((*PhoneRow._fields, *more_columns), cells)


def _as_dict(annotation: Annotation, extras: Extras) -> dict[str, object]:
    tiers = [
        {
            "name": tier.name,
            "speaker": tier.speaker,
            "segments": [_rounded(s)._asdict() | extras.get((tier.name, s), {}) for s in tier.segments],
        }
        for tier in annotation.tiers
    ]
    return {"recording": annotation.recording, "duration_s": float(annotation.duration_s), "tiers": tiers}


def _json(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _csv(annotations: Sequence[Annotation]) -> str:
    rows = (
        (annotation.recording, tier.speaker, tier.name, *_rounded(segment))
        for annotation in annotations
        for tier in annotation.tiers
        for segment in tier.segments
    )
    return table.render_rows(("recording", "speaker", "tier", *Segment._fields), rows)


OUTPUT_FORMATS = {
    "textgrid": OutputFormat(".TextGrid", partial(textgrid.render, marked=True), None),
    "ctm": OutputFormat(".ctm", ctm.render, ctm.render_many),
    "json": OutputFormat(".json", render_json, lambda many: _json([_as_dict(one, {}) for one in many])),
    "csv": OutputFormat(".csv", lambda one: _csv([one]), _csv),
    "mlf": OutputFormat(".mlf", htk.render_mlf, lambda many: htk.render_mlf(*many)),
}


def _npy_header(matrix: Matrix) -> bytes:
    header = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": (matrix.rows, matrix.columns)}
    np.lib.format.write_array_header_1_0(header, description)
    return header.getvalue()


def _ark_header(matrix: Matrix) -> bytes:
    columns = matrix.columns if matrix.rows else 0  # Kaldi refuses a matrix that has columns but no rows.
    return _ark_key(matrix.name) + b"\0BFM " + struct.pack("<bibi", 4, matrix.rows, 4, columns)


def _htk_header(matrix: Matrix) -> bytes:
    period = round(TICKS_PER_SECOND / matrix.rows_per_second)
    return struct.pack(">iihh", matrix.rows, period, 4 * matrix.columns, _HTK_USER_KIND)


MATRIX_FORMATS = {
    "npy": MatrixFormat(".npy", _npy_header, "<f4"),
    "ark": MatrixFormat(".ark", _ark_header, "<f4"),
    "htk": MatrixFormat(".htk", _htk_header, ">f4"),
}


def _rounded(segment: Segment) -> Segment:
    confidence = None if segment.confidence is None else round(float(segment.confidence), 4)
    return Segment(round(float(segment.start_s), 6), round(float(segment.end_s), 6), segment.label, confidence)


def _ark_key(name: str) -> bytes:
    return f"{one_token(name)} ".encode()
