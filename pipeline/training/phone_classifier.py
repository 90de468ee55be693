"""Training a classifier on labelled utterances."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.classifier import Classifier
from pipeline.corpus.store import Store
from pipeline.errors import CorpusError
from pipeline.progress import SILENT, Progress
from pipeline.training.batches import Examples
from pipeline.training.checkpoint import History
from pipeline.training.inputs import Inputs, store_windows
from pipeline.training.loop import fit, new_network
from pipeline.training.recipe import Recipe


class Trained(NamedTuple):
    classifier: Classifier
    history: History


def labelled_examples(store: Store, inputs: Inputs, recipe: Recipe) -> Examples:
    """Utterances without labels are passed over."""
    labels = [utterance.labels for utterance in store.utterances if utterance.labels]
    if not any((utterance.states >= 0).any() for utterance in labels):
        raise CorpusError(
            f"{store.path} has no frame with a known phone to train or tune on. "
            "Its summary tells which words or labels were not understood."
        )
    windows = store_windows(store.labelled(), inputs.full.training_mean)
    return Examples(windows, labels, inputs.trained, recipe)


def train_classifier(
    train: Store,
    dev: Store,
    inputs: Inputs,
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    progress: Progress = SILENT,
) -> Trained:
    """The classifier has `inputs.trained` as its front end."""
    examples = labelled_examples(train, inputs, recipe)
    state_count = train.inventory.state_count
    network = new_network(recipe.architecture(inputs.trained.size, state_count), recipe)
    dev_examples = labelled_examples(dev, inputs, recipe)
    history = fit(network, examples, dev_examples, recipe, checkpoint=checkpoint, progress=progress)
    state_frames = np.bincount(examples.targets[examples.positions], minlength=state_count)
    return Trained(Classifier(inputs.trained, network, state_frames), history)
