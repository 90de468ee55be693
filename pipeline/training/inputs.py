"""Fitting the front end to the training speech, and training on fewer inputs than the model has."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.base.parallel import parallel_map
from pipeline.features.context import (
    Windows,
    block_means,
    overall_mean,
    speech_sums,
)
from pipeline.features.front_end import FrontEnd, Normalization
from pipeline.features.logmel import band_cosines
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Network
from pipeline.store.store import Store
from pipeline.training.recipe import Recipe

_SAMPLED_FRAMES = 300_000
_NORMALIZATION_FRAMES = 20_000


def store_windows(store: Store, front_end: FrontEnd, device: Device = HOST, means: Floats | None = None) -> Windows:
    """Return the context windows of a store's utterances, around their speech means unless `means` are given."""
    starts = np.array([utterance.first_frame for utterance in store.utterances])
    lengths = np.array([len(utterance.frames) for utterance in store.utterances])
    frames = store.frames
    if device.of_torch:  # The store's other utterances, such as the rest of a split, would only take up room there.
        frames, starts = device.joined([each.frames for each in store.utterances]), np.cumsum(lengths) - lengths
    if means is None:
        means = np.concatenate([block_means(s, front_end.training_mean, front_end.config) for s in _speech_sums(store)])
    return Windows(frames, starts, lengths, means, front_end.config.context, device)


def _speech_sums(store: Store) -> list[Floats]:
    return list(parallel_map(speech_sums, (utterance.frames for utterance in store.utterances)))


@dataclass(frozen=True)
class Inputs:
    """The front end of the finished model, `full`, and the one to train with, `trained`.

    The latter may keep only the first cosines over the bands. The first layer is then much smaller, and
    cannot fit the training speakers' pitch harmonics. `widened` undoes this exactly.
    """

    full: FrontEnd
    trained: FrontEnd

    @classmethod
    def fit(cls, store: Store, recipe: Recipe) -> "Inputs":
        """Measure the speech mean and the normalization on a sample of the store."""
        some, config = store.sample(_SAMPLED_FRAMES), recipe.front_end(store.config)
        plain = FrontEnd(config, overall_mean(np.concatenate(_speech_sums(some))))
        windows = store_windows(some, plain)
        sample = windows[np.arange(0, len(windows), -(-len(windows) // _NORMALIZATION_FRAMES))]

        def fitted(band_basis: Floats | None) -> FrontEnd:
            unscaled = replace(plain, band_basis=band_basis)
            return replace(unscaled, normalization=Normalization.fit(unscaled.features(sample)))

        full, has_fewer = fitted(None), 0 < recipe.cepstra < config.bands
        return cls(full, fitted(band_cosines(config.bands, recipe.cepstra)) if has_fewer else full)

    def widened(self, classifier: Classifier) -> Classifier:
        """The classifier that gives on `full` features what this one gives on `trained` ones."""
        if self.trained.band_basis is None:
            return classifier
        assert self.trained.normalization
        assert self.full.normalization
        network = classifier.network
        first, *others = network.parameters
        per_cepstrum = first[:-1] / self.trained.normalization.std[:, None]
        per_band = self.trained.band_basis @ per_cepstrum.reshape(self.full.config.bases, -1, first.shape[1])
        weights = per_band.reshape(-1, first.shape[1]) * self.full.normalization.std[:, None]
        architecture = replace(network.architecture, inputs=self.full.size)
        widened = Network(architecture, [np.vstack([weights, first[-1]]), *others])
        return replace(classifier, front_end=self.full, network=widened)
