"""Training a classifier on a labelled store: fitting the front end, and drawing distorted batches of frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints, copy_of, filled, namespace
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, FrameLabels
from pipeline.features.augmentation import Corrupter, band_masks, frequency_warps, tempo_changes
from pipeline.features.context import (
    Windows,
    block_means,
    context_basis,
    context_features,
    overall_mean,
    speech_sums,
    with_mean_removal,
)
from pipeline.features.front_end import FrontEnd, Normalization
from pipeline.features.logmel import band_cosines, relative_log
from pipeline.features.paired import PairedFrames, joined, paired_windows
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Network
from pipeline.store.store import Store
from pipeline.training.batches import Batch, Examples, SoftTargets, keyed_random
from pipeline.training.copies import Copies
from pipeline.training.joining import by_store, weight_of
from pipeline.training.loop import History, fit
from pipeline.training.recipe import Recipe
from pipeline.training.workers import ALONE, Workers

_SAMPLED_FRAMES = 300_000
_NORMALIZATION_FRAMES = 20_000
_GROUP_VALUES = 16_000_000


def store_windows(store: Store, front_end: FrontEnd, device: Device = HOST) -> Windows:
    """Return the context windows of a store's utterances."""
    if not device.of_torch:
        stores = by_store(store)
        if len(stores) > 1:
            return _JoinedWindows(store, stores, [store_windows(own, front_end) for own in stores])
        [store] = stores
    if front_end.config.source:
        return paired_windows([utterance.frames for utterance in store.utterances], front_end.config, device)
    starts = np.array([utterance.first_frame for utterance in store.utterances])
    lengths = np.array([len(utterance.frames) for utterance in store.utterances])
    frames = store.frames
    if device.of_torch:  # The store's other utterances, such as the rest of a split, would only take up room there.
        frames, starts = device.joined([each.frames for each in store.utterances]), np.cumsum(lengths) - lengths
    means = np.concatenate([block_means(s, front_end.training_mean, front_end.config) for s in _speech_sums(store)])
    return Windows(frames, starts, lengths, means, front_end.config.context, device)


class _JoinedWindows(Windows):
    """The windows of `speech` on the host, which are read from the frames of each of its `stores`."""

    def __init__(self, speech: Store, stores: Sequence[Store], windows: Sequence[Windows]) -> None:
        places: dict[str, tuple[int, int]] = {}
        for number, store in enumerate(stores):
            offsets = np.cumsum([0, *(len(each.frames) for each in store.utterances[:-1])])
            places |= {each.name: (number, offset) for each, offset in zip(store.utterances, offsets, strict=True)}
        self._stores, self._own_offsets = np.array([places[each.name] for each in speech.utterances]).T
        self._offsets = np.cumsum([0, *(len(each.frames) for each in speech.utterances)])
        self._windows, self._length = windows, speech.frame_count
        self._first = windows[0][np.zeros(1, np.int64)][0]

    def __getitem__(self, positions: Ints) -> Floats:
        utterances = np.searchsorted(self._offsets, positions, side="right") - 1
        stores, within = self._stores[utterances], positions - self._offsets[utterances] + self._own_offsets[utterances]
        windows = np.empty((*positions.shape, *self._first.shape), self._first.dtype)
        for number in np.unique(stores):
            windows[stores == number] = self._windows[number][within[stores == number]]
        return windows


def _windows_with_copies(store: Store, copies: Copies, front_end: FrontEnd, device: Device) -> Windows:
    """Return the windows of a store's utterances, then those of their first copies, and so on."""
    config, source = front_end.config, front_end.config.source
    distorted = [copy for each in zip(*(copies[u.name] for u in store.utterances), strict=True) for copy in each]
    clean = [u.frames.own_rows if source and isinstance(u.frames, PairedFrames) else u.frames for u in store.utterances]
    arrays = [*clean, *(copy.rows for copy in distorted)]
    counts, (width,), dtype = np.array(list(map(len, arrays))), clean[0].shape[1:], distorted[0].rows.dtype
    groups = np.split(np.arange(len(arrays)), np.flatnonzero(np.diff(np.cumsum(counts * width) // _GROUP_VALUES)) + 1)
    blocks = parallel_map(lambda group: np.concatenate([arrays[each] for each in group], dtype=dtype), groups)
    if device.of_torch:
        rows, start = filled(device.put(distorted[0].rows), (int(counts.sum()), width), 0), 0
        for block in blocks:
            rows[start : (start := start + len(block))] = namespace(rows).from_numpy(block)
    else:
        rows = joined(blocks, (int(counts.sum()), width), dtype)
    lengths = np.tile([len(each.frames) for each in store.utterances], len(arrays) // len(clean))
    starts = np.cumsum(counts) - counts
    if source:
        step = source.frames_per_row
        return Windows(rows, starts * step, lengths, None, config.context, device, step)
    heard = np.concatenate([copy.sums for copy in distorted if copy.sums is not None])
    means = [block_means(speech_sums(frames), front_end.training_mean, config) for frames in clean]
    means.append(block_means(heard, front_end.training_mean, config.changed(mean_reach_s=0)))
    return Windows(rows, starts, lengths, np.concatenate(means), config.context, device)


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
    def fit(cls, store: Store, recipe: Recipe) -> Inputs:
        """Measure the speech mean and the normalization on a sample of the store."""
        some, config = store.sample(_SAMPLED_FRAMES), recipe.front_end(store.config)
        plain = FrontEnd(config, overall_mean(np.concatenate(_speech_sums(some))))
        windows = store_windows(some, plain)
        sample = windows[np.arange(0, len(windows), -(-len(windows) // _NORMALIZATION_FRAMES))]

        def fitted(band_basis: Floats | None) -> FrontEnd:
            unscaled = replace(plain, band_basis=band_basis)
            return replace(unscaled, normalization=Normalization.fit(unscaled.features(sample)))

        full, has_fewer = fitted(None), 0 < recipe.inputs.cepstra < config.bands
        return cls(full, fitted(band_cosines(config.bands, recipe.inputs.cepstra)) if has_fewer else full)

    def widened(self, classifier: Classifier) -> Classifier:
        """Return the classifier that gives on `full` features what this one gives on `trained` ones."""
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


_DISTORTIONS = 512
NOISY_ROWS = 1_000_000
"""The most frames of which a noisy copy is held at a time: 2.8 hours, or 160 MB."""
_NOISY_PIECE_ROWS = 6_000


class SpeechExamples(Examples):
    """The frames of a store's labelled utterances, end to end, with the distortions that the recipe asks for.

    With `is_weighted`, an epoch has each of several joined stores as often as its weight says. With `copies`, each run
    of a training batch is from the speech itself or from one of them, and the recipe's noisy copy is not made.
    """

    def __init__(
        self,
        store: Store,
        front_end: FrontEnd,
        recipe: Recipe,
        device: Device = HOST,
        *,
        is_weighted: bool = False,
        copies: Copies | None = None,
    ) -> None:
        labels = [utterance.labels for utterance in store.utterances if utterance.labels]
        if not any((each.states != IGNORED).any() for each in labels):
            raise CorpusError(
                f"{store.path} has no frame with a known phone to train or tune on. "
                "The summary of prepare tells which words or labels were not understood."
            )
        run_shape = recipe.optimization.run_length, recipe.network.stride
        alike = groupby(store.labelled().utterances, lambda each: weight_of(store, each) if is_weighted else 1)
        weights = [(sum(len(each.frames) for each in group), weight) for weight, group in alike]
        super().__init__(np.concatenate([each.states for each in labels]), math.prod(run_shape), device, weights)
        self._store, self._labels, self._front_end, self._recipe = (
            store.labelled(),
            labels,
            front_end.on(device),
            recipe,
        )
        self._frames_in_run = device.put(np.arange(self.run_rows).reshape(1, *run_shape))
        if copies:
            self._windows = _windows_with_copies(self._store, copies, front_end, device)
        else:
            self._windows = store_windows(self._store, front_end, device)
        self._versions = len(self._windows) // len(self.targets) if copies else 1
        asked = recipe.augmentation
        is_distorted = asked.tempo or asked.warp or asked.mask_bands
        self._distortions = _Distortions(front_end, recipe, device) if is_distorted else None
        self._noisy: _NoisyCopy | None = None
        self._pieces: list[Floats] = []
        if not copies and (asked.noise or asked.babble or asked.reverberation or asked.narrowband):
            self._pieces = [each.frames for each in self._store.utterances]
            if len(self.targets) > NOISY_ROWS:
                self._pieces = [
                    piece for each in self._pieces for piece in np.array_split(each, -(-len(each) // _NOISY_PIECE_ROWS))
                ]
            self.piece_edges = np.cumsum([0, *map(len, self._pieces)])
            self.pool_rows = NOISY_ROWS / len(self.targets) * len(self.labelled_rows)

    def batch(self, runs: Ints) -> Batch:
        windows, frames = self._gather(runs)
        return Batch(self._front_end.features(windows), self.targets[frames], frames)

    def training_batch(self, runs: Ints, random: np.random.Generator) -> Batch:
        stock = self._distortions
        versions = random.integers(self._versions, size=(len(runs), 1)) if self._versions > 1 else None
        if stock is None:
            windows, frames = self._gather(runs, self._noisy, None, versions)
            return Batch(self._front_end.features(windows), self.targets[frames], frames)
        in_time, in_frequency = random.integers(_DISTORTIONS, size=(2, len(runs), 1))
        windows, frames = self._gather(runs, self._noisy, stock.tempos[in_time], versions)
        band_bases = None if self._front_end.config.source else stock.band_bases[in_frequency]
        features = context_features(windows, stock.bases[in_time], band_bases)
        return Batch(self._front_end.normalized(features), self.targets[frames], frames)

    def begin_pool(self, epoch: int, runs: Ints) -> None:
        if (edges := self.piece_edges) is None:
            return
        self._noisy = None  # Frees the last copy before the next is made.
        chosen = np.arange(len(self._pieces))
        if len(self.targets) > NOISY_ROWS:
            chosen = np.unique(np.searchsorted(edges, runs, side="right") - 1)
        windows = _corrupted_windows(self._pieces, chosen, self._front_end, self._recipe, epoch, self.device)
        rows = np.concatenate([np.arange(edges[piece], edges[piece + 1]) for piece in chosen])
        self._noisy = _NoisyCopy(windows, self.device.put(rows))

    def speakers(self) -> Ints:
        numbers: dict[str | None, int] = {speaker: number for number, speaker in enumerate(self._store.speakers)}
        speakers = np.array([numbers.get(each.speaker, IGNORED) for each in self._store.utterances], np.int32)
        return speakers.repeat([len(each.frames) for each in self._store.utterances])

    def neighbours(self) -> Ints:
        return np.concatenate(list(map(_neighbour_states, self._labels)))

    def _gather(
        self, runs: Ints, noisy: _NoisyCopy | None = None, tempos: Floats | None = None, versions: Ints | None = None
    ) -> tuple[Floats, Ints]:
        """Return the windows and frame numbers of runs, each played at its tempo. A run wraps around at the end."""
        xp, offsets = namespace(runs), self._frames_in_run
        if tempos is not None:
            offsets = xp.asarray(xp.round(tempos.reshape(-1, 1, 1) * offsets), dtype=xp.int64)
        windows, starts = (noisy.windows, xp.searchsorted(noisy.rows, runs)) if noisy else (self._windows, runs)
        length = len(windows) if noisy else len(self.targets)
        frames = (starts[:, None, None] + offsets) % length
        centres = copy_of(frames[:, :, frames.shape[2] // 2])
        if versions is not None:
            centres += versions * length
        return xp.asarray(windows[centres], dtype=xp.float32), noisy.rows[frames] if noisy else frames


def _neighbour_states(labels: FrameLabels) -> Ints:
    """Return the last state of the phone before each frame's own, and the first of the one after: (frames, 2)."""
    spans = labels.phones.index_of_frames(len(labels.states))
    padded = np.pad(labels.phones.phone, 1, constant_values=IGNORED)
    phones = np.where(spans[:, None] == IGNORED, IGNORED, padded[np.stack([spans, spans + 2], axis=1)])
    return np.where(phones == IGNORED, IGNORED, STATES_PER_PHONE * phones + [STATES_PER_PHONE - 1, 0]).astype(np.int16)


class _Distortions:
    """A stock of front-end bases with a change of tempo, or a frequency warp and a band mask, folded in."""

    def __init__(self, front_end: FrontEnd, recipe: Recipe, device: Device) -> None:
        random = keyed_random(recipe.seed, "distortions")
        config, asked = front_end.config, recipe.augmentation
        tempos = np.exp(random.uniform(-asked.tempo, asked.tempo, _DISTORTIONS))
        bases: Floats = context_basis(config) @ tempo_changes(tempos, config.context)
        bases = bases if config.source else with_mean_removal(bases)
        warps = frequency_warps(np.exp(random.uniform(-asked.warp, asked.warp, _DISTORTIONS)), config)
        band_bases = warps * band_masks(_DISTORTIONS, config.bands, asked.mask_bands, random)[:, None, :]
        if front_end.band_basis is not None:
            band_bases = band_bases @ front_end.band_basis
        self.tempos, self.bases, self.band_bases = device.put(tempos), device.put(bases), device.put(band_bases)


_SHORT_CLIP_SHARE = 0.1


class _NoisyCopy(NamedTuple):
    """The windows of some pieces of speech end to end, and the row that each has among all examples."""

    windows: Windows
    rows: Ints


def _corrupted_windows(
    pieces: Sequence[Floats], chosen: Ints, front_end: FrontEnd, recipe: Recipe, epoch: int, device: Device
) -> Windows:
    """Return the windows of a copy of the `chosen` pieces of speech, in which some were recorded badly."""
    config, asked, means = front_end.config, recipe.augmentation, []
    corrupter = Corrupter(config)

    def corrupt(number: int) -> tuple[Floats, Floats]:
        random = keyed_random(recipe.seed, "corruption", epoch, number)
        power = np.exp(pieces[number])
        if random.random() < asked.reverberation:
            power = corrupter.reverberate(power, random)
        if random.random() < asked.babble:
            others = random.integers(len(pieces), size=random.integers(2, 7))
            power = corrupter.add_babble(power, [pieces[other] for other in others], random)
        if random.random() < asked.noise:
            power = corrupter.add_noise(power, random)
        power = corrupter.colour(power, random)
        if random.random() < asked.narrowband:
            power = corrupter.narrow(power, random)
        frames = relative_log(power, config)
        # A single word's mean is a poor one, so some utterances get the mean of each second alone.
        reach = config.changed(mean_reach_s=0) if random.random() < _SHORT_CLIP_SHARE else config
        return frames, block_means(speech_sums(frames), front_end.training_mean, reach)

    lengths = np.array([len(pieces[number]) for number in chosen])
    starts, copy = np.cumsum(lengths) - lengths, np.empty((lengths.sum(), config.bands), np.float32)
    for start, (frames, own_means) in zip(starts, parallel_map(corrupt, chosen.tolist()), strict=True):
        copy[start : start + len(frames)] = frames
        means.append(own_means)
    return Windows(copy, starts, lengths, np.concatenate(means), config.context, device)


class Trained(NamedTuple):
    """A classifier and its learning curves."""

    classifier: Classifier
    history: History


def train_classifier(
    train: Store,
    dev: Store,
    inputs: Inputs,
    recipe: Recipe,
    *,
    start: Network | None = None,
    is_weighted: bool = False,
    soft_targets: SoftTargets | None = None,
    copies: Copies | None = None,
    checkpoint: Path | None = None,
    workers: Workers = ALONE,
    progress: Progress = SILENT,
) -> Trained:
    """Train a classifier of the store's states, from new weights or from `start`, on `inputs.trained`.

    `is_weighted` applies the weights of joined stores, and `soft_targets` are a teacher's for the frames of `train`.
    """
    examples = SpeechExamples(train, inputs.trained, recipe, workers.device, is_weighted=is_weighted, copies=copies)
    examples.soft_targets, dev_examples = soft_targets, SpeechExamples(dev, inputs.trained, recipe, workers.device)
    state_count = train.inventory.state_count
    network, history = fit(
        start or recipe.architecture(inputs.trained.size, state_count),
        examples,
        dev_examples,
        recipe,
        checkpoint=checkpoint,
        workers=workers,
        progress=progress,
    )
    return Trained(Classifier(inputs.trained, network, examples.class_counts(state_count)), history)
