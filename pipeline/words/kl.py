"""The Karhunen-Loève transform of word templates, which are arrays of (frames, coefficients)."""

from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats


class KlTransform(NamedTuple):
    """`joint.T @ flatten(temporal.T @ (template - mean) @ frequency)`. A basis that is None is skipped."""

    mean: Floats
    temporal: Floats | None = None
    frequency: Floats | None = None
    joint: Floats | None = None

    @classmethod
    def fit(cls, templates: Floats, *, temporal: int = 0, frequency: int = 0, joint: int = 0) -> "KlTransform":
        """Keep at most that many bases of each kind. `joint` alone is ordinary PCA of the flattened templates."""
        mean = templates.mean(axis=0)
        centred = templates - mean
        separable = cls(mean, _main_axes(centred.swapaxes(1, 2), temporal), _main_axes(centred, frequency))
        return separable._replace(joint=_main_axes(separable.apply(templates), joint)) if joint else separable

    def apply(self, templates: Floats) -> Floats:
        """(templates, features)."""
        features = templates - self.mean
        if self.temporal is not None:
            features = self.temporal.T @ features
        if self.frequency is not None:
            features = features @ self.frequency
        flat: Floats = features.reshape(len(templates), -1)
        return flat if self.joint is None else flat @ self.joint


def _main_axes(vectors: Floats, count: int) -> Floats | None:
    """Columns by falling eigenvalue. Each has its largest entry positive, so that equal data give equal bases."""
    if not count:
        return None
    rows = vectors.reshape(-1, vectors.shape[-1])
    axes = np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1][:, :count]
    signed: Floats = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return signed
