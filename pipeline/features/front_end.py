"""The whole way from samples to the network's inputs, with the statistics that training fixed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.features.context import Windows, context_features, speech_sums, with_mean_removal
from pipeline.features.logmel import log_mel

_LOWEST_STD = 1e-2


class Normalization(NamedTuple):
    mean: Floats
    std: Floats

    @classmethod
    def fit(cls, features: Floats) -> "Normalization":
        return cls(features.mean(axis=0), np.maximum(features.std(axis=0), _LOWEST_STD))

    def apply_in_place(self, features: Floats) -> Floats:
        features -= self.mean
        features /= self.std
        return features


@dataclass(frozen=True)
class FrontEnd:
    """Shapes: `filters` (FFT bins, bands), `training_mean` (bands,), `basis` (bases, 31).

    Training may work on fewer inputs, with `band_basis` (bands, cepstra). A finished model has none.
    Log-Mel frames are made on the host, and all that follows on `device`.
    """

    filters: Floats
    training_mean: Floats
    basis: Floats
    normalization: Normalization
    band_basis: Floats | None = None
    device: Device = HOST

    def on(self, device: Device) -> "FrontEnd":
        return replace(
            self,
            basis=device.put(self.basis),
            normalization=Normalization(*map(device.put, self.normalization)),
            band_basis=None if self.band_basis is None else device.put(self.band_basis),
            device=device,
        )

    @property
    def bands(self) -> int:
        return len(self.training_mean)

    @property
    def size(self) -> int:
        return len(self.normalization.mean)

    @cached_property
    def _basis_with_mean_removal(self) -> Floats:
        return with_mean_removal(self.basis)

    def log_mel(self, blocks: Iterable[Floats]) -> Floats:
        return log_mel(blocks, self.filters)

    def windows(self, frames: Floats) -> Windows:
        """The windows of one utterance's log-Mel frames."""
        starts, lengths = np.array([0]), np.array([len(frames)])
        return Windows.around_speech_mean(
            frames, starts, lengths, [speech_sums(frames)], self.training_mean, self.device
        )

    def features(self, windows: Floats) -> Floats:
        features = context_features(windows, self._basis_with_mean_removal, self.band_basis)
        return self.normalization.apply_in_place(features)
