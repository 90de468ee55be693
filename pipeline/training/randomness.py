"""Random numbers keyed by seed, purpose and place, so that a resumed run draws the same ones."""

import zlib

import numpy as np


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])
