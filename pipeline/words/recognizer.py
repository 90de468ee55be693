"""From templates to words: the KL transform, standardization and the network, all fitted on one fold."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.features.front_end import Normalization
from pipeline.network.mlp import Network
from pipeline.training.loop import History
from pipeline.training.rows import RowExamples, train_on_rows
from pipeline.training.workers import ONE_THREAD
from pipeline.words.folds import Fold
from pipeline.words.kl import KlTransform
from pipeline.words.recipe import WordRecipe
from pipeline.words.templates import Labelled


@dataclass(frozen=True)
class WordRecognizer:
    kl: KlTransform
    normalization: Normalization
    network: Network

    def probabilities(self, templates: Floats) -> Floats:
        """From (clips, frames, coefficients) to (clips, words)."""
        features = self.normalization.apply_in_place(self.kl.apply(templates))
        return np.exp(self.network.log_posteriors(features[:, None]))


class Fitted(NamedTuple):
    """`errors` has a percentage per epoch for each part of the fold that is not empty. `epoch` counts from 1."""

    recognizer: WordRecognizer
    epoch: int
    errors: dict[str, list[float]]
    history: History


def stops_on_dev(recipe: WordRecipe) -> bool:
    """A rate that decays to zero ends where it was meant to."""
    return recipe.training.schedule != "warmup-decay"


class FoldRows(NamedTuple):
    """The standardized features and the targets of each part's clips, and those to train on, with the copies."""

    kl: KlTransform
    normalization: Normalization
    parts: dict[str, tuple[Floats, Ints]]
    examples: RowExamples


def fold_rows(data: Labelled, fold: Fold, recipe: WordRecipe) -> FoldRows:
    settings, versions = recipe.features, data.values.shape[1]
    kl = KlTransform.fit(
        data.values[fold.train, 0],
        temporal=settings.temporal_bases,
        frequency=settings.frequency_bases,
        joint=settings.joint_bases,
    )
    features = kl.apply(data.values[fold.train].reshape(-1, *data.values.shape[2:]))
    normalization = Normalization.fit(features)
    if not settings.whiten:
        normalization.std[:] = np.sqrt(np.mean(normalization.std**2))
    targets, speakers = (labels[fold.train].repeat(versions) for labels in (data.targets, data.speakers))
    parts = {
        name: (normalization.apply_in_place(kl.apply(data.values[rows, 0])), data.targets[rows])
        for name, rows in fold._asdict().items()
        if len(rows)
    }
    return FoldRows(kl, normalization, parts, RowExamples(normalization.apply_in_place(features), targets, speakers))


def fit_recognizer(data: Labelled, fold: Fold, recipe: WordRecipe) -> Fitted:
    """The test part is only measured. The weights are those of the last epoch, or of the best on dev."""
    kl, normalization, parts, examples = fold_rows(data, fold, recipe)
    errors: dict[str, list[float]] = {name: [] for name in parts}
    chooses = "dev" in parts and stops_on_dev(recipe)
    chosen: list[tuple[int, Network]] = []

    @np.errstate(all="ignore")
    def measure(network: Network) -> None:
        for name, (inputs, targets) in parts.items():
            errors[name].append(100 * float(np.mean(network.logits(inputs[:, None]).argmax(axis=1) != targets)))
        if chooses and errors["dev"][-1] == min(errors["dev"]):
            chosen[:] = [(len(errors["dev"]), copy.deepcopy(network))]

    dev = RowExamples(*parts.get("dev", parts["train"]))
    class_count = int(data.targets.max()) + 1
    last, history = train_on_rows(examples, class_count, recipe.training, dev=dev, team=ONE_THREAD, after_epoch=measure)
    epoch, network = chosen[0] if chosen else (len(errors["train"]), last)
    return Fitted(WordRecognizer(kl, normalization, network), epoch, errors, history)
