"""A trained model: front end, network, phones and decoder, in one file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.classifier import Classifier
from pipeline.confidence import Calibration
from pipeline.errors import FormatError
from pipeline.features.front_end import FrontEnd
from pipeline.features.normalization import Normalization
from pipeline.formats import tensors
from pipeline.hmm.recognition import DecoderWeights, Recognizer
from pipeline.network.architecture import Architecture
from pipeline.network.mlp import Network
from pipeline.phones import Inventory
from pipeline.provenance import Heard, Provenance

MODEL_VERSION = 1
MODEL_FILE = "model.safetensors"
BUNDLED_MODEL = Path(__file__).with_name("models") / "english.safetensors"
_KIND = "phone model"


@dataclass(frozen=True)
class Model:
    inventory: Inventory
    classifier: Classifier
    recognizer: Recognizer
    provenance: Provenance

    def save(self, path: Path, *, half_precision: bool = False) -> None:
        """`half_precision` rounds the network's weights to 16 bits, which nearly halves the file."""
        front_end, network = self.classifier.front_end, self.classifier.network
        arrays: dict[str, NDArray[Any]] = {
            "mel_filters": front_end.filters,
            "training_mean": front_end.training_mean,
            "context_basis": front_end.basis,
            "feature_mean": front_end.normalization.mean,
            "feature_std": front_end.normalization.std,
            "state_frames": self.classifier.state_frames,
            "language_model": self.recognizer.language_model,
            "calibration": self.recognizer.calibration.weights,
        }
        precision = np.float16 if half_precision else np.float32
        arrays |= {f"layer.{number}": layer.astype(precision) for number, layer in enumerate(network.parameters)}
        description = {
            "phones": self.inventory.phones,
            "architecture": asdict(network.architecture),
            "decoder": self.recognizer.weights._asdict(),
            "provenance": asdict(self.provenance),
        }
        tensors.write(path, _KIND, MODEL_VERSION, arrays, description)

    @classmethod
    def load(cls, path: Path | None = None) -> "Model":
        """`path` is a model file, or the run folder that holds one. None or `english` is the bundled model."""
        if path is None or (path == Path(BUNDLED_MODEL.stem) and not (path.is_file() or (path / MODEL_FILE).is_file())):
            path = BUNDLED_MODEL
        if (path / MODEL_FILE).is_file():
            path /= MODEL_FILE
        arrays, description = tensors.read(path, _KIND, MODEL_VERSION)
        try:
            return cls._assemble(arrays, description)
        except (LookupError, TypeError, ValueError) as error:
            raise FormatError(f"The model {path} is damaged: its parts do not fit together ({error}).") from None

    @classmethod
    def _assemble(cls, arrays: dict[str, NDArray[Any]], description: dict[str, Any]) -> "Model":
        inventory = Inventory(tuple(description["phones"]))
        shape = description["architecture"]
        architecture = Architecture(**shape | {key: tuple(v) for key, v in shape.items() if isinstance(v, list)})
        layers = [arrays[f"layer.{number}"].astype(np.float32) for number in range(len(architecture.layer_shapes()))]
        normalization = Normalization(arrays["feature_mean"], arrays["feature_std"])
        front_end = FrontEnd(arrays["mel_filters"], arrays["training_mean"], arrays["context_basis"], normalization)
        classifier = Classifier(front_end, Network(architecture, layers), arrays["state_frames"])
        weights = DecoderWeights(**description["decoder"])
        calibration = Calibration(arrays["calibration"])
        recognizer = Recognizer(
            arrays["language_model"], classifier.log_priors, weights, inventory.silence, calibration
        )

        # The search is compiled code that trusts its indices, so the shapes are proved here.
        probe = next(classifier.log_posteriors(front_end.log_mel([np.zeros(160, np.float32)])))
        if {probe.shape[1], len(classifier.state_frames)} != {inventory.state_count}:
            raise ValueError("the outputs are not three per phone")
        if recognizer.language_model.shape not in [(len(inventory.phones),) * order for order in (2, 3)]:
            raise ValueError("the language model is for other phones")
        if calibration.weights.shape != Calibration.neutral(len(inventory.phones)).weights.shape:
            raise ValueError("the calibration is for other phones")
        numbers = (probe, np.exp(recognizer.language_model), weights, calibration.weights)
        if not all(np.isfinite(each).all() for each in numbers):
            raise ValueError("the weights are not finite")

        heard = description["provenance"]
        provenance = Provenance(**heard | {split: Heard(**heard[split]) for split in ("train", "dev")})
        return cls(inventory, classifier, recognizer, provenance)
