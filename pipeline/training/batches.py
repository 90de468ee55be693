"""Labelled frames as batches of network inputs."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.features.context import Windows, context_features, with_mean_removal
from pipeline.features.distortion import band_masks, frequency_warps, tempo_changes
from pipeline.features.front_end import FrontEnd
from pipeline.labels import Labels
from pipeline.phones import IGNORED
from pipeline.training.randomness import keyed_random
from pipeline.training.recipe import Recipe

_DISTORTIONS = 512


class Distortions:
    """A stock of front-end bases with a change of tempo, or a frequency warp and a band mask, folded in."""

    def __init__(self, front_end: FrontEnd, recipe: Recipe) -> None:
        random = keyed_random(recipe.seed, "distortions")
        bands = len(front_end.training_mean)
        tempos, warps = (np.exp(random.uniform(-most, most, _DISTORTIONS)) for most in (recipe.tempo, recipe.warp))
        masks = band_masks(_DISTORTIONS, bands, recipe.mask_bands, random)
        self._bases = with_mean_removal(front_end.basis @ tempo_changes(tempos))
        self._band_bases = frequency_warps(warps, bands) * masks[:, None, :]
        if front_end.band_basis is not None:
            self._band_bases = self._band_bases @ front_end.band_basis
        self._normalization = front_end.normalization

    def features(self, windows: Floats, random: np.random.Generator) -> Floats:
        in_time, in_frequency = random.integers(_DISTORTIONS, size=(2, len(windows)))
        features = context_features(windows, self._bases[in_time], self._band_bases[in_frequency])
        return self._normalization.apply_in_place(features)


class Examples:
    """The labelled frames of some utterances. An example is named by its position in `windows`."""

    def __init__(self, windows: Windows, labels: Sequence[Labels], front_end: FrontEnd, recipe: Recipe) -> None:
        self._windows = windows
        self._front_end = front_end
        distorts = recipe.tempo or recipe.warp or recipe.mask_bands
        self._distortions = Distortions(front_end, recipe) if distorts else None
        self.targets = np.concatenate([utterance.states for utterance in labels])
        self.positions: Ints = np.flatnonzero(self.targets != IGNORED)

    def __len__(self) -> int:
        return len(self.positions)

    def batch(self, positions: Ints, random: np.random.Generator | None = None) -> tuple[Floats, Ints]:
        """Inputs and targets; distorted if `random` is given."""
        windows = self._windows[positions]
        if random and self._distortions:
            return self._distortions.features(windows, random), self.targets[positions]
        return self._front_end.features(windows), self.targets[positions]

    def spread(self, count: int) -> Ints:
        """At most `count` positions, evenly spaced."""
        return self.positions[:: -(-len(self) // count)]


class Shuffler:
    """Each epoch is a new permutation, so an epoch that was undone is not simply replayed."""

    def __init__(self, positions: Ints, batch_size: int, seed: int) -> None:
        self.batch_size = min(batch_size, len(positions))
        self.epoch_steps = len(positions) // self.batch_size
        self._positions = positions
        self._seed = seed
        self._epoch, self._order = -1, positions

    def batch(self, step: int) -> Ints:
        epoch, number = divmod(step, self.epoch_steps)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = keyed_random(self._seed, "order", epoch).permutation(self._positions)
        return self._order[number * self.batch_size : (number + 1) * self.batch_size]
