"""Mean and variance normalization."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats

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
