"""A trained word recognizer with its front end, in one file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.provenance import SpeechRecord
from pipeline.features.front_end import Normalization
from pipeline.formats import tensors
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Arrays, network_arrays, read_network
from pipeline.words.front_ends import WordFrontEnd, word_front_end
from pipeline.words.kl import KlTransform
from pipeline.words.recipe import Features
from pipeline.words.recognizer import WordRecognizer

WORD_MODEL_VERSION = 2
_KIND = "word model"
_PHONES = "phones."


class Recognition(NamedTuple):
    """`confidence` is the network's posterior for the word, among the words that it knows."""

    word: str
    confidence: float


@dataclass(frozen=True)
class WordClassifier:
    """`recipe` holds every setting that it was trained with."""

    vocabulary: list[str]
    front_end: WordFrontEnd
    recognizer: WordRecognizer
    trained_on: SpeechRecord
    tuned_on: SpeechRecord
    recipe: dict[str, Any]

    def recognize(self, samples: Floats) -> Recognition:
        """`samples` are at the front end's rate, and not silent."""
        unused = np.random.default_rng(0)
        template = self.front_end.templates(self.front_end.frames(samples, 0, unused), unused)
        (probabilities,) = self.recognizer.probabilities(template)
        return Recognition(self.vocabulary[probabilities.argmax()], float(probabilities.max()))

    def save(self, path: Path) -> None:
        """A phone model that serves as the front end is saved too, so the file needs no other."""
        recognizer = self.recognizer
        arrays = {f"kl.{name}": basis for name, basis in recognizer.kl._asdict().items() if basis is not None}
        arrays |= {"feature_mean": recognizer.normalization.mean, "feature_std": recognizer.normalization.std}
        arrays |= network_arrays(recognizer.network)
        description = {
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
        tensors.write(path, _KIND, WORD_MODEL_VERSION, arrays, description)

    @classmethod
    def load(cls, path: Path) -> "WordClassifier":
        """`path` is a model file, or the folder that holds one."""
        path = tensors.model_file(path)
        arrays, description = tensors.read(path, _KIND, WORD_MODEL_VERSION)
        with tensors.naming_damage(path):
            return cls._assemble(arrays, description)

    @classmethod
    def _assemble(cls, arrays: Arrays, description: dict[str, Any]) -> "WordClassifier":
        classifier = None
        if "phone_architecture" in description:
            classifier = Classifier.of_contents(_under(_PHONES, arrays), _under("phone_", description))
        front_end = word_front_end(Features.model_validate(description["recipe"]), classifier)
        recognizer = WordRecognizer(
            KlTransform(**_under("kl.", arrays)),
            Normalization(arrays["feature_mean"], arrays["feature_std"]),
            read_network(arrays, description["architecture"]),
        )
        heard = (SpeechRecord(**description[use]) for use in ("trained_on", "tuned_on"))
        model = cls(
            list(map(str, description["vocabulary"])),
            front_end,
            recognizer,
            next(heard),
            next(heard),
            description["recipe"],
        )
        if len(model.vocabulary) != recognizer.network.architecture.outputs:
            raise ValueError("the outputs are not one per word")
        if not np.isfinite(model.recognize(np.sin(np.arange(800, dtype=np.float32))).confidence):
            raise ValueError("the weights are not finite")
        return model


def _under(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}
