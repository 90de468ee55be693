"""Fitting the front end to the training speech, and training on fewer inputs than the model has."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.base.parallel import parallel_map
from pipeline.features.context import (
    Windows,
    context_basis,
    context_features,
    overall_mean,
    speech_sums,
    with_mean_removal,
)
from pipeline.features.front_end import FrontEnd, Normalization
from pipeline.features.logmel import band_cosines, mel_filters
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Network
from pipeline.store.store import Store

_SAMPLED_FRAMES = 300_000
_NORMALIZATION_FRAMES = 20_000


def store_windows(store: Store, training_mean: Floats, device: Device = HOST) -> Windows:
    starts = np.array([utterance.first_frame for utterance in store.utterances])
    lengths = np.array([len(utterance.frames) for utterance in store.utterances])
    frames = store.frames
    if device.of_torch:  # The store's other utterances, such as the rest of a split, would only take up room there.
        frames, starts = device.joined([each.frames for each in store.utterances]), np.cumsum(lengths) - lengths
    return Windows.around_speech_mean(frames, starts, lengths, _speech_sums(store), training_mean, device)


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
    def fit(cls, store: Store, bases: int, cepstra: int) -> "Inputs":
        some = store.sample(_SAMPLED_FRAMES)
        training_mean = overall_mean(np.concatenate(_speech_sums(some)))
        windows = store_windows(some, training_mean)
        sample = windows[np.arange(0, len(windows), -(-len(windows) // _NORMALIZATION_FRAMES))]
        basis = context_basis(bases)

        def fitted(band_basis: Floats | None) -> FrontEnd:
            normalization = Normalization.fit(context_features(sample, with_mean_removal(basis), band_basis))
            return FrontEnd(mel_filters(store.bands), training_mean, basis, normalization, band_basis)

        full = fitted(None)
        return cls(full, fitted(band_cosines(store.bands, cepstra)) if 0 < cepstra < store.bands else full)

    def widened(self, classifier: Classifier) -> Classifier:
        """The classifier that gives on `full` features what this one gives on `trained` ones."""
        if self.trained.band_basis is None:
            return classifier
        network = classifier.network
        first, *others = network.parameters
        per_cepstrum = first[:-1] / self.trained.normalization.std[:, None]
        per_band = self.trained.band_basis @ per_cepstrum.reshape(len(self.full.basis), -1, first.shape[1])
        weights = per_band.reshape(-1, first.shape[1]) * self.full.normalization.std[:, None]
        architecture = replace(network.architecture, inputs=self.full.size)
        widened = Network(architecture, [np.vstack([weights, first[-1]]), *others])
        return replace(classifier, front_end=self.full, network=widened)
