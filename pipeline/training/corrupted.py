"""A copy of the training speech in which some utterances were recorded badly, drawn anew for each epoch."""

import tempfile

import numpy as np

from pipeline.arrays import Floats
from pipeline.corpus.store import Store
from pipeline.devices import HOST, Device
from pipeline.features.context import Windows
from pipeline.features.corruption import Corrupter
from pipeline.features.logmel import relative_log
from pipeline.features.speech_mean import block_means, speech_sums
from pipeline.parallel import parallel_map
from pipeline.training.randomness import keyed_random
from pipeline.training.recipe import Recipe

_SHORT_CLIP_SHARE = 0.1


def corrupted_windows(
    store: Store, training_mean: Floats, recipe: Recipe, epoch: int, device: Device = HOST
) -> Windows:
    """The copy lives in a nameless temporary file, so it needs no memory of its own and leaves nothing behind."""
    corrupter = Corrupter(store.bands)

    def corrupt(number: int) -> tuple[Floats, Floats]:
        random = keyed_random(recipe.seed, "corruption", epoch, number)
        power = np.exp(store.utterances[number].frames)
        if random.random() < recipe.reverberation:
            power = corrupter.reverberate(power, random)
        if random.random() < recipe.babble:
            others = random.integers(len(store.utterances), size=random.integers(2, 7))
            power = corrupter.add_babble(power, [store.utterances[other].frames for other in others], random)
        if random.random() < recipe.noise:
            power = corrupter.add_noise(power, random)
        power = corrupter.colour(power, random)
        if random.random() < recipe.narrowband:
            power = corrupter.narrow(power, random)
        frames = relative_log(power)
        # A single word's mean is a poor one, so some utterances get the mean of each second alone.
        if random.random() < _SHORT_CLIP_SHARE:
            return frames, block_means(speech_sums(frames), training_mean, reach_blocks=0)
        return frames, block_means(speech_sums(frames), training_mean)

    means = []
    with tempfile.TemporaryFile() as file:
        for frames, utterance_means in parallel_map(corrupt, range(len(store.utterances))):
            file.write(frames.data)
            means.append(utterance_means)
        copy = np.asarray(np.memmap(file, np.float32, "r", shape=(store.frame_count, store.bands)))
    lengths = np.array([len(utterance.frames) for utterance in store.utterances])
    return Windows(copy, np.cumsum(lengths) - lengths, lengths, np.concatenate(means), device)
