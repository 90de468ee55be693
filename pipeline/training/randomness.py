"""Random numbers keyed by seed, purpose and place, so that a resumed run draws the same ones."""

import zlib
from functools import cached_property
from typing import Any, cast

import numpy as np


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])


def deferred_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """`keyed_random`, seeded at the first draw. Seeding costs a good part of a one-pattern step, and few draw."""
    return cast("np.random.Generator", _Deferred(seed, purpose, *place))


class _Deferred:
    def __init__(self, *key: Any) -> None:
        self._key = key

    @cached_property
    def _generator(self) -> np.random.Generator:
        return keyed_random(*self._key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)
