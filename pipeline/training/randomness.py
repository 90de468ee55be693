"""Random numbers keyed by seed, purpose and place, so that a resumed run draws the same ones."""

import sys
import zlib
from functools import cached_property
from typing import Any, cast

import numpy as np

from pipeline.devices import Device


def keyed_random(seed: int, purpose: str, *place: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *place])


def step_random(device: Device, seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Has only `random` and `integers`, which draw on `device`."""
    draws = _Draws(seed, purpose, *place)
    return cast("np.random.Generator", _TensorDraws(draws, device.of_torch) if device.of_torch else draws)


class _Draws:
    """Seeded at the first draw. Seeding costs a good part of a one-pattern step, and few of those draw."""

    def __init__(self, *key: Any) -> None:
        self._key = key

    @cached_property
    def _generator(self) -> np.random.Generator:
        return keyed_random(*self._key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)


class _TensorDraws:
    def __init__(self, seeds: _Draws, device: str) -> None:
        self._seeds, self._device, self._torch = seeds, device, sys.modules["torch"]

    @cached_property
    def _source(self) -> dict[str, Any]:
        generator = self._torch.Generator(self._device if self._device.startswith("cuda") else "cpu")
        return {"generator": generator.manual_seed(int(self._seeds.integers(2**63))), "device": self._device}

    def random(self, size: tuple[int, ...], _dtype: object) -> Any:
        return self._torch.rand(size, **self._source)

    def integers(self, stop: int, size: tuple[int, ...]) -> Any:
        return self._torch.randint(stop, size, **self._source)
