"""Training a classifier on labelled utterances."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import to_host
from pipeline.base.messages import SILENT, Progress
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Network
from pipeline.store.store import Store
from pipeline.training.heads import NEIGHBOURS, without_neighbour_head
from pipeline.training.inputs import Inputs
from pipeline.training.loop import History, fit, new_network
from pipeline.training.recipe import Recipe
from pipeline.training.speech_examples import SpeechExamples
from pipeline.training.workers import ALONE, Workers


class Trained(NamedTuple):
    classifier: Classifier
    history: History


def train_classifier(
    train: Store,
    dev: Store,
    inputs: Inputs,
    recipe: Recipe,
    *,
    start: Network | None = None,
    checkpoint: Path | None = None,
    team: Workers = ALONE,
    progress: Progress = SILENT,
) -> Trained:
    """The classifier has `inputs.trained` as its front end. A `start` network is trained in place."""
    examples = SpeechExamples(train, inputs.trained, recipe, team.device)
    state_count = train.inventory.state_count
    architecture = recipe.architecture(inputs.trained.size, state_count)
    if recipe.neighbour_targets:
        architecture = replace(architecture, stride=architecture.stride + NEIGHBOURS)
    network = Network(architecture, start.parameters) if start else new_network(architecture, recipe, examples)
    dev_examples = SpeechExamples(dev, inputs.trained, recipe, team.device)
    history = fit(network, examples, dev_examples, recipe, checkpoint=checkpoint, team=team, progress=progress)
    if recipe.neighbour_targets:
        network = without_neighbour_head(network)
    state_frames = np.bincount(to_host(examples.targets)[examples.labelled_rows], minlength=state_count)
    return Trained(Classifier(inputs.trained, network, state_frames), history)
