"""The whole way from samples to the network's inputs, with the statistics that training fixed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.features.config import FrontEndConfig
from pipeline.features.context import (
    Windows,
    block_means,
    context_basis,
    context_features,
    speech_sums,
    with_mean_removal,
)
from pipeline.features.paired import paired_windows

_LOWEST_STD = 1e-2


class Normalization(NamedTuple):
    """Mean and variance normalization, with one `mean` and `std` per feature.

    >>> rows = np.array([[1.0], [5.0]])
    >>> Normalization.fit(rows).apply_in_place(rows).tolist()
    [[-1.0], [1.0]]
    """

    mean: Floats
    std: Floats

    @classmethod
    def fit(cls, features: Floats) -> Normalization:
        """Measure the rows of an array (rows, features)."""
        return cls(features.mean(axis=0), np.maximum(features.std(axis=0), _LOWEST_STD))

    def apply_in_place(self, features: Floats) -> Floats:
        features -= self.mean
        features /= self.std
        return features


@dataclass(frozen=True)
class FrontEnd:
    """Turns log-Mel frames, or the other features that they carry, into the network's inputs.

    Attributes:
        config: The settings, which also say how the frames are made.
        training_mean: The mean spectrum of the training speech, (bands,).
        normalization: That of the inputs, or None for inputs as they are.
        band_basis: Cosines (bands, cepstra) with which training may work on fewer inputs. A finished model has none.
        device: Where the inputs are computed. Frames are made on the host.

    >>> front_end = FrontEnd(FrontEndConfig(), np.zeros(40, np.float32))
    >>> windows = front_end.windows(np.zeros((200, 40), np.float32))
    >>> front_end.features(windows[np.arange(200)]).shape
    (200, 640)
    """

    config: FrontEndConfig
    training_mean: Floats
    normalization: Normalization | None = None
    band_basis: Floats | None = None
    device: Device = HOST

    def on(self, device: Device) -> FrontEnd:
        return replace(
            self,
            normalization=self.normalization and Normalization(*map(device.put, self.normalization)),
            band_basis=None if self.band_basis is None else device.put(self.band_basis),
            device=device,
        )

    @property
    def size(self) -> int:
        """The number of inputs."""
        return self.config.inputs if self.band_basis is None else self.config.bases * self.band_basis.shape[1]

    def windows(self, frames: Floats) -> Windows:
        """Return the context windows of one utterance's frames (frames, bands)."""
        if self.config.source:
            return paired_windows([frames], self.config, self.device)
        means = block_means(speech_sums(frames), self.training_mean, self.config)
        return Windows(frames, np.array([0]), np.array([len(frames)]), means, self.config.context, self.device)

    def features(self, windows: Floats) -> Floats:
        """Return the inputs (..., size) of some of the `windows`."""
        return self.normalized(context_features(windows, self._basis, self.band_basis))

    def normalized(self, features: Floats) -> Floats:
        """Normalize context features in place."""
        return self.normalization.apply_in_place(features) if self.normalization else features

    @cached_property
    def _basis(self) -> Floats:
        basis = context_basis(self.config)
        return self.device.put(basis if self.config.source else with_mean_removal(basis))
