"""The word model: the KL transform and the network, their fitting on one fold, and the file that holds them."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.provenance import SpeechRecord
from pipeline.features.front_end import Normalization
from pipeline.formats import tensors
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Arrays, Network, network_arrays, read_network
from pipeline.training.batches import RowExamples
from pipeline.training.loop import History, train_on_rows
from pipeline.training.workers import ONE_THREAD
from pipeline.words.front_ends import WordFrontEnd, word_front_end
from pipeline.words.recipe import Features, WordRecipe
from pipeline.words.rejection import Verifier
from pipeline.words.templates import Fold, Labelled

WORD_MODEL_VERSION = 2
WORD_MODEL_KIND = "word model"
UNDECIDED = 0.5

_RUNNERS_UP = 3
_PHONES = "phones."
_VERIFIER = "verifier."


class KlTransform(NamedTuple):
    """The Karhunen-Loève transform of word templates, along time, along frequency and jointly.

    It computes `joint.T @ flatten(temporal.T @ (template - mean) @ frequency)`. A basis that is None is skipped.

    >>> templates = np.random.default_rng(0).normal(size=(50, 10, 8))
    >>> KlTransform.fit(templates, temporal=3, frequency=4).apply(templates).shape
    (50, 12)
    """

    mean: Floats
    temporal: Floats | None = None
    frequency: Floats | None = None
    joint: Floats | None = None

    @classmethod
    def fit(cls, templates: Floats, *, temporal: int = 0, frequency: int = 0, joint: int = 0) -> KlTransform:
        """Find the main axes of `templates` (templates, frames, coefficients).

        At most the given number of each kind is kept. `joint` alone is ordinary PCA of the flattened templates.
        """
        mean = templates.mean(axis=0)
        centred = templates - mean
        separable = cls(mean, _main_axes(centred.swapaxes(1, 2), temporal), _main_axes(centred, frequency))
        return separable._replace(joint=_main_axes(separable.apply(templates), joint)) if joint else separable

    def apply(self, templates: Floats) -> Floats:
        """Transform `templates` (templates, frames, coefficients) into (templates, features)."""
        features = templates - self.mean
        if self.temporal is not None:
            features = self.temporal.T @ features
        if self.frequency is not None:
            features = features @ self.frequency
        flat: Floats = features.reshape(len(templates), -1)
        return flat if self.joint is None else flat @ self.joint


@dataclass(frozen=True)
class WordRecognizer:
    """Classifies templates by the KL transform, standardization and the network."""

    kl: KlTransform
    normalization: Normalization
    network: Network

    def probabilities(self, templates: Floats) -> Floats:
        """The posteriors (clips, words) of `templates` (clips, frames, coefficients)."""
        features = self.normalization.apply_in_place(self.kl.apply(templates))
        return np.exp(self.network.log_posteriors(features[:, None]))


class Fitted(NamedTuple):
    """A recognizer fitted on one fold, with its stopping epoch and learning curves.

    `errors` has a percentage per epoch for each part of the fold that is not empty. `epoch` counts from 1.
    """

    recognizer: WordRecognizer
    epoch: int
    errors: dict[str, list[float]]
    history: History


def stops_on_dev(recipe: WordRecipe) -> bool:
    """Whether dev clips choose the stopping epoch. They need not where the rate decays to zero."""
    return recipe.training.schedule.name != "warmup-decay"


class FoldRows(NamedTuple):
    """The standardized features and the targets of each part's clips, and those to train on, with the copies."""

    kl: KlTransform
    normalization: Normalization
    parts: dict[str, tuple[Floats, Ints]]
    examples: RowExamples


def fold_rows(data: Labelled, fold: Fold, recipe: WordRecipe) -> FoldRows:
    """Fit the KL transform and the standardization on a fold's training clips, and apply them to all its parts."""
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
    """Train a recognizer on one fold, and measure the error of each part after every epoch.

    The test part is only measured. The weights are those of the last epoch, or of the best on dev.
    """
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
    last, history = train_on_rows(
        examples, class_count, recipe.training, dev=dev, workers=ONE_THREAD, after_epoch=measure
    )
    epoch, network = chosen[0] if chosen else (len(errors["train"]), last)
    return Fitted(WordRecognizer(kl, normalization, network), epoch, errors, history)


class ScoredWord(NamedTuple):
    """A word of the vocabulary, and the confidence, from 0 to 1, that it was spoken."""

    word: str
    confidence: float


class Recognition(ScoredWord):
    """The nearest `word` of the vocabulary and its `confidence`, which unpack as a pair, and the `runners_up`.

    A confidence under 0.5 means that the clip holds none of the words.

    >>> Recognition("two", 0.1).is_known
    False
    """

    runners_up: tuple[ScoredWord, ...] = ()

    @property
    def is_known(self) -> bool:
        """Whether the clip holds a word of the vocabulary."""
        return self.confidence >= UNDECIDED


@dataclass(frozen=True)
class WordClassifier:
    """A trained word recognizer with its vocabulary and front end, and the `recipe` that it was trained with.

    Format version 1 has no `verifier`, and its confidence is the network's posterior.
    """

    vocabulary: list[str]
    front_end: WordFrontEnd
    recognizer: WordRecognizer
    trained_on: SpeechRecord
    tuned_on: SpeechRecord
    recipe: dict[str, Any]
    verifier: Verifier | None

    def recognize(self, samples: Floats) -> Recognition:
        """Recognize the word in `samples` (samples,), which are at the front end's rate and not silent."""
        unused = np.random.default_rng(0)
        template = self.front_end.templates(self.front_end.frames(samples, 0, unused), unused)
        (probabilities,) = self.recognizer.probabilities(template)
        if self.verifier:
            (known,) = self.verifier.known(template)
            # Doubt between two known words lowers the confidence towards 0.5, and never past it.
            confidences = known * probabilities
            confidences[probabilities.argmax()] = min(known, UNDECIDED + (known - UNDECIDED) * probabilities.max())
        else:
            confidences = probabilities
        nearest = np.argsort(-probabilities, kind="stable")[: 1 + _RUNNERS_UP]
        first, *others = (ScoredWord(self.vocabulary[number], float(confidences[number])) for number in nearest)
        recognition = Recognition(*first)
        recognition.runners_up = tuple(others)
        return recognition

    def save(self, path: Path) -> None:
        """Write the model file. A phone model that is the front end goes into it too, so it needs no other."""
        recognizer = self.recognizer
        arrays = {f"kl.{name}": basis for name, basis in recognizer.kl._asdict().items() if basis is not None}
        arrays |= {"feature_mean": recognizer.normalization.mean, "feature_std": recognizer.normalization.std}
        arrays |= network_arrays(recognizer.network)
        description: dict[str, Any] = {
            "vocabulary": self.vocabulary,
            "architecture": asdict(recognizer.network.architecture),
            "recipe": self.recipe,
            "trained_on": asdict(self.trained_on),
            "tuned_on": asdict(self.tuned_on),
        }
        if classifier := getattr(self.front_end, "classifier", None):
            of_phones, about_phones = classifier.contents()
            arrays |= {_PHONES + name: array for name, array in of_phones.items()}
            description |= {f"phone_{key}": value for key, value in about_phones.items()}
        if self.verifier:
            of_verifier, description["verifier"] = self.verifier.contents()
            arrays |= {_VERIFIER + name: array for name, array in of_verifier.items()}
        tensors.write(path, WORD_MODEL_KIND, WORD_MODEL_VERSION, arrays, description)

    @classmethod
    def load(cls, path: Path) -> WordClassifier:
        """Load a model file, or the one in a folder."""
        path = tensors.model_file(path)
        arrays, description = tensors.read(path, WORD_MODEL_KIND, WORD_MODEL_VERSION)
        with tensors.naming_damage(path):
            return cls._assemble(arrays, description)

    @classmethod
    def _assemble(cls, arrays: Arrays, description: dict[str, Any]) -> WordClassifier:
        classifier = None
        if "phone_architecture" in description:
            classifier = Classifier.of_contents(_under(_PHONES, arrays), _under("phone_", description))
        front_end = word_front_end(Features.model_validate(description["recipe"]), classifier)
        recognizer = WordRecognizer(
            KlTransform(**_under("kl.", arrays)),
            Normalization(arrays["feature_mean"], arrays["feature_std"]),
            read_network(arrays, description["architecture"]),
        )
        trained_on, tuned_on = (SpeechRecord(**description[use]) for use in ("trained_on", "tuned_on"))
        vocabulary = list(map(str, description["vocabulary"]))
        verifier = None
        if "verifier" in description:
            verifier = Verifier.of_contents(_under(_VERIFIER, arrays), description["verifier"])
        model = cls(vocabulary, front_end, recognizer, trained_on, tuned_on, description["recipe"], verifier)
        if len(model.vocabulary) != recognizer.network.architecture.outputs:
            raise ValueError("the outputs are not one per word")
        if not np.isfinite(model.recognize(np.sin(np.arange(800, dtype=np.float32))).confidence):
            raise ValueError("the weights are not finite")
        return model


def _main_axes(vectors: Floats, count: int) -> Floats | None:
    """The first `count` eigenvectors as columns, each with its largest entry positive so that they are unique."""
    if not count:
        return None
    rows = vectors.reshape(-1, vectors.shape[-1])
    axes = np.linalg.eigh(rows.T @ rows).eigenvectors[:, ::-1][:, :count]
    signed: Floats = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return signed


def _under(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}
