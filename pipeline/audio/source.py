"""What every decoder offers."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from pipeline.arrays import Floats


class Source(NamedTuple):
    """An open recording. `blocks(start, stop)` yields that range as float32 (samples, channels) arrays."""

    sample_rate: int
    channels: int
    sample_count: int
    blocks: Callable[[int, int], Iterator[Floats]]


BLOCK_VALUES = 1 << 19
"""Samples times channels in a decoded block: 2 MB, or half a minute of 16 kHz mono."""
