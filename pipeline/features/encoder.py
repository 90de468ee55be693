"""Layers of a pretrained speech encoder as features: the wav2vec 2.0 family and Whisper.

Row `r` stands for [20 r, 20 r + 20) ms.
"""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.base.arrays import HOST, Bytes, Device, Floats, has_bfloat16
from pipeline.base.errors import FormatError, SettingError, import_extra
from pipeline.base.messages import SILENT, Progress, some
from pipeline.features.config import FeatureSource
from pipeline.features.encoder_files import (
    FOLDERS_VARIABLE,
    ROW_SAMPLES,
    Weights,
    file_times,
    folder_of,
    read_config,
    short_name,
)

_PIECE_ROWS, _MARGIN_ROWS = 1000, 75
"""A long recording is heard 20 s at a time, with 1.5 s more on each side. Whisper can take 30 s."""
_BATCH_ROWS, _SORTED_BATCHES = 16384, 12
"""The size of a batch with its padding, and how many batches' worth of utterances are sorted by length together."""
_BATCHES_AT_ONCE = 2
"""The device works on one while the host copies another."""
_CODES_PER_UNIT = 24
"""Bytes then reach 100 times a row's mean magnitude, in steps of 4% of it or of the value."""

PRECISION_VARIABLE = "PHONEPIPE_ENCODER_PRECISION"

_LOADING = threading.Lock()


def choose_encoder(name: str, layers: Sequence[int] | None = None, progress: Progress = SILENT) -> FeatureSource:
    """Fetch an encoder if need be, and describe the features that it gives.

    Args:
        name: A folder, or `owner/model` on the Hugging Face Hub, which may end in `@revision`.
        layers: The Transformer layers to join, from 1. By default, two from the upper middle, which know phones best.
        progress: Is told of a download.

    Returns:
        The description that stores and models keep, with the hash of the weights.
    """
    import_extra("torch", "encoder", "An encoder")
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    folder = folder_of(name, progress)
    config = read_config(folder)
    depth = config.num_hidden_layers
    if not layers:
        lower, upper = (round(depth * twelfths / 12) for twelfths in ((8, 10) if config.is_whisper else (7, 9)))
        layers = [max(min(lower, upper - 1), 1), upper]
    chosen = tuple(sorted(set(layers)))
    if not 1 <= chosen[0] <= chosen[-1] <= depth:
        raise SettingError(
            f"{name} has the layers 1 to {depth}, so --encoder-layers cannot be {some(map(str, layers))}."
        )
    encoder = _loaded(folder, chosen, HOST, _precision(HOST), file_times(folder))
    return FeatureSource(len(chosen) * config.hidden_size, 2, name, chosen, encoder.sha256)


def load_encoder(source: FeatureSource, progress: Progress = SILENT) -> Encoder:
    """Return the encoder that a store or model names, fetched if need be. Raises FormatError if its weights differ."""
    if not source.encoder:
        raise SettingError(
            f"This model was trained on your own features ({source}), which phonepipe cannot compute from audio. "
            "It can be scored on, or adapted to, speech that is prepared with --features."
        )
    import_extra("torch", "encoder", "An encoder")
    with _LOADING:
        folder = folder_of(source.encoder, progress)
        encoder = _loaded(folder, source.layers, source.device, _precision(source.device), file_times(folder))
    if encoder.sha256 != source.sha256:
        raise FormatError(
            f"The weights in {folder} have the hash {encoder.sha256[:12]}, but the model or store was made with "
            f"{source.encoder} when they had {source.sha256[:12]}. Put that version in a folder named "
            f"{short_name(source.encoder)}, and set {FOLDERS_VARIABLE} to the folder above it."
        )
    return encoder


class Encoder:
    """A frozen encoder, cut off after the last of the chosen `layers`. Threads may share it.

    It multiplies in the type that `precision` names, or the device's fastest. `sha256` is a hash of the weights in use.
    """

    def __init__(self, folder: Path, layers: tuple[int, ...], device: Device, precision: str = "") -> None:
        from pipeline.features.encoder_network import EncoderNetwork

        self._torch = torch = import_extra("torch", "encoder", "An encoder")
        self._device, self._threads = torch.device(device.of_torch or "cpu"), torch.get_num_threads()
        config, weights = read_config(folder), Weights(folder)
        self._network = EncoderNetwork(
            config, weights, layers, self._device, getattr(torch, precision or _precision(device))
        )
        self._width, self.sha256 = len(layers) * config.hidden_size, weights.sha256

    def rows(self, blocks: Iterable[Floats]) -> Iterator[Bytes]:
        """Yield the features of a recording at 16 kHz, in pieces (rows, width), with a row for each 20 ms begun."""
        for samples, kept in _pieces(blocks):
            yield self._encode([samples])[0][kept]

    def rows_of_each(self, utterances: Iterable[Floats]) -> Iterator[Bytes]:
        """Yield the features (rows, width) of each utterance's samples, in order: those of `rows`, to rounding.

        It reads up to two hours of audio ahead and encodes it in batches of like length, which is what a GPU needs.
        """
        pool = ThreadPoolExecutor(_BATCHES_AT_ONCE)
        waiting: deque[Iterator[Bytes]] = deque()
        try:
            for group in _groups(utterances):
                waiting.append(self._started(group, pool))
                if len(waiting) > 1:
                    yield from waiting.popleft()
            for rest in waiting:
                yield from rest
        finally:
            pool.shutdown(cancel_futures=True)

    def _started(self, utterances: Sequence[Floats], pool: ThreadPoolExecutor) -> Iterator[Bytes]:
        """Hand the pool the batches of some utterances now, and return an iterator that waits for their rows."""
        cut = [list(_pieces([samples])) for samples in utterances]
        pieces = [samples for each in cut for samples, _ in each]
        places: dict[int, tuple[Future[list[Bytes]], int]] = {}
        left = sorted(range(len(pieces)), key=lambda index: -len(pieces[index]))
        while left:
            size = max(_BATCH_ROWS // _row_count(pieces[left[0]]), 1)
            batch, left = left[:size], left[size:]
            future = pool.submit(self._encode, [pieces[index] for index in batch])
            places |= {index: (future, place) for place, index in enumerate(batch)}
        encoded = (future.result()[place] for _, (future, place) in sorted(places.items()))
        nothing = np.empty((0, self._width), np.uint8)
        return (np.concatenate([nothing, *(next(encoded)[kept] for _, kept in each)]) for each in cut)

    def _encode(self, pieces: Sequence[Floats]) -> list[Bytes]:
        """Return the rows of each piece of samples, which go through as one padded batch."""
        torch, counts, is_pinned = self._torch, list(map(_row_count, pieces)), self._device.type == "cuda"
        with self._own_share_of_cores(), torch.inference_mode():
            batch = torch.empty((len(pieces), max(counts) * ROW_SAMPLES), dtype=torch.float32, pin_memory=is_pinned)
            for row, samples in zip(batch.numpy(), pieces, strict=True):
                row[: len(samples)], row[len(samples) :] = samples, 0
            layers = self._network(batch.to(self._device), list(map(len, pieces)))
            codes = torch.cat([_as_bytes(layer) for layer in layers], 2)
            on_host = torch.empty(codes.shape, dtype=torch.uint8, pin_memory=is_pinned).copy_(codes).numpy()
        return [rows[:count] for rows, count in zip(on_host, counts, strict=True)]

    @contextmanager
    def _own_share_of_cores(self) -> Iterator[None]:
        """Keep PyTorch to one core, unless this is the main thread. The others belong to a pool with one per core."""
        before = self._torch.get_num_threads()
        is_main = threading.current_thread() is threading.main_thread()
        self._torch.set_num_threads(before if is_main else 1)
        try:
            yield
        finally:
            # A new thread starts from the count that any other has set last, which may be that 1.
            self._torch.set_num_threads(before if is_main else self._threads)


def _precision(device: Device) -> str:
    """Return the name of the type to multiply in: the user's choice, or else the device's fastest."""
    from pipeline.features.encoder_integers import has_integer_products

    usable = {
        "bfloat16": has_bfloat16(Device(device.of_torch or "cpu")),
        "int8": not device.is_cuda and has_integer_products(),
        "float32": True,
    }
    names = [name for name, is_usable in usable.items() if is_usable]
    if (chosen := os.environ.get(PRECISION_VARIABLE) or names[0]) not in names:
        raise SettingError(f"{PRECISION_VARIABLE} cannot be {chosen} on this device, which has {some(names)}.")
    return chosen


def _pieces(blocks: Iterable[Floats]) -> Iterator[tuple[Floats, slice]]:
    """Cut a recording into overlapping pieces of samples. Yield each, and which of its rows are to be kept."""
    core, margin = _PIECE_ROWS * ROW_SAMPLES, _MARGIN_ROWS * ROW_SAMPLES
    pending: Floats = np.empty(0, np.float32)
    lead = 0
    for block in blocks:
        pending = np.append(pending, block) if len(pending) else block
        while len(pending) > lead + core + 2 * margin:
            yield pending[: lead + core + margin], slice(lead // ROW_SAMPLES, lead // ROW_SAMPLES + _PIECE_ROWS)
            pending, lead = pending[lead + core - margin :], margin
    if len(pending):
        yield pending, slice(lead // ROW_SAMPLES, None)


def _groups(utterances: Iterable[Floats]) -> Iterator[list[Floats]]:
    """Gather the utterances that are sorted together."""
    group, count = [], 0
    for samples in utterances:
        group.append(samples)
        if (count := count + _row_count(samples)) >= _SORTED_BATCHES * _BATCH_ROWS:
            yield group
            group, count = [], 0
    yield group


def _row_count(samples: Floats) -> int:
    return -(-len(samples) // ROW_SAMPLES)


def _as_bytes(layer: Any) -> Any:
    """Scale each row by its mean magnitude, and compress it, as a few units are far larger than the others."""
    x = layer / layer.abs().mean(-1, keepdim=True).clamp(min=1e-9)
    compressed = (x.abs() + (x * x + 1).sqrt()).log().copysign(x)  # PyTorch's own asinh is not vectorized.
    return (128 + _CODES_PER_UNIT * compressed).round().clamp(0, 255).byte()


@lru_cache(maxsize=2)
def _loaded(folder: Path, layers: tuple[int, ...], device: Device, precision: str, _file_times: object) -> Encoder:
    return Encoder(folder, layers, device, precision)
