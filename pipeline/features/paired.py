"""Log-Mel frames that carry other features of the same speech: an encoder's, or the user's own.

The network takes the other features. Boundaries, the flat start and the checks of a recording need the spectrum.
"""

import mmap
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.features.config import FrontEndConfig
from pipeline.features.context import Windows

_MOST_BYTES_IN_MEMORY = 32_000_000


class PairedFrames(np.ndarray[Any, Any]):
    """An array of log-Mel frames (frames, bands). A slice of frames keeps its `rows`; any other result is plain.

    Frame `t` goes with row `(start + t) // frames_per_row`, so the utterances of a store share one array of rows.

    >>> frames = paired(np.zeros((6, 40), np.float32), np.array([[10], [11], [12]]), 2)
    >>> frames[3:].own_rows.tolist(), type(frames + 1).__name__
    ([[11], [12]], 'ndarray')
    """

    rows: NDArray[Any]
    frames_per_row: int
    start: int

    @property
    def own_rows(self) -> NDArray[Any]:
        """The rows (rows, width) that these frames go with."""
        return self.rows[self.start // self.frames_per_row : -(-(self.start + len(self)) // self.frames_per_row)]

    def __getitem__(self, key: Any) -> Any:
        frames = np.asarray(self)[key]
        if isinstance(key, slice) and key.step in (None, 1) and hasattr(self, "rows"):
            return paired(frames, self.rows, self.frames_per_row, self.start + key.indices(len(self))[0])
        return frames

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return paired, (np.asarray(self), self.own_rows, self.frames_per_row, self.start % self.frames_per_row)


def paired(frames: Floats, rows: NDArray[Any], frames_per_row: int, start: int = 0) -> PairedFrames:
    """Return log-Mel frames (frames, bands) that carry `rows` (rows, width). Nothing is copied."""
    pair = frames.view(PairedFrames)
    pair.rows, pair.frames_per_row, pair.start = rows, frames_per_row, start
    return pair


def paired_windows(utterances: Sequence[Floats], config: FrontEndConfig, device: Device = HOST) -> Windows:
    """Return the context windows over the other features of some utterances, which are laid end to end."""
    source, pairs = config.source, [each for each in utterances if isinstance(each, PairedFrames)]
    assert source
    if len(pairs) < len(utterances) or not all(hasattr(each, "rows") for each in pairs):
        raise TypeError(f"This front end takes {source}, and these are plain log-Mel frames.")
    rows, starts, step = pairs[0].rows, np.array([each.start for each in pairs]), source.frames_per_row
    if device.of_torch or any(each.rows is not rows for each in pairs):
        own = [each.own_rows for each in pairs]
        counts = np.array(list(map(len, own)))
        rows = device.joined(own) if device.of_torch else joined(own, (counts.sum(), source.width), source.dtype)
        starts = (np.cumsum(counts) - counts) * step + starts % step
    return Windows(rows, starts, np.array(list(map(len, pairs))), None, config.context, device, step)


def joined(blocks: Iterable[NDArray[Any]], shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    """Lay blocks of rows end to end, up to `shape`. A large result lives in a nameless temporary file."""
    if shape[0] * shape[1] * np.dtype(dtype).itemsize <= _MOST_BYTES_IN_MEMORY:
        return np.concatenate([np.empty((0, shape[1]), dtype), *blocks], dtype=dtype)[: shape[0]]
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=shape))


def release_rows(frames: Floats) -> None:
    """Let go of the pages of a long recording's mapped rows, which would otherwise pile up as they are read."""
    if isinstance(frames, PairedFrames) and frames.own_rows.nbytes > _MOST_BYTES_IN_MEMORY:
        owner: Any = frames.rows
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            owner.madvise(mmap.MADV_DONTNEED)
