"""A trained model: front end, network, phones and decoder, in one file."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.base.arrays import Device, Floats
from pipeline.base.errors import FormatError, SettingError
from pipeline.base.phones import Inventory
from pipeline.base.provenance import Provenance, SpeechRecord
from pipeline.decode.confidence import Calibration
from pipeline.decode.recognition import DecoderWeights, Recognizer
from pipeline.features.config import FrontEndConfig
from pipeline.features.detection import is_narrowband
from pipeline.formats import tensors
from pipeline.model.classifier import Classifier
from pipeline.network.mlp import Arrays

MODEL_VERSION = 2
BUNDLED_MODEL = Path(__file__).with_name("english.safetensors")
BUNDLED_MODELS = {path.stem: path for path in sorted(BUNDLED_MODEL.parent.glob("*.safetensors"))}
_KIND = "phone model"
_FINGERPRINTS = [(split, key) for split in ("train", "dev") for key in ("fingerprints", "file_fingerprints")]

type ModelSource = str | PathLike[str]
"""As the user typed it: `Path` would make the name `english` of the path `./english`."""


@dataclass(frozen=True, eq=False)
class Model:
    """A phone inventory, a frame classifier, a decoder, and a record of what they were trained on."""

    inventory: Inventory
    classifier: Classifier
    recognizer: Recognizer
    provenance: Provenance

    def on(self, device: Device) -> Self:
        """Return the same model, computing on `device`."""
        return replace(self, classifier=self.classifier.on(device))

    @property
    def config(self) -> FrontEndConfig:
        """The settings of its front end."""
        return self.classifier.front_end.config

    @property
    def has_heard_narrowband(self) -> bool:
        """Whether its training speech was narrow-band, or was made so by the recipe."""
        is_distorted = any(self.provenance.recipe.get(key) for key in ("narrowband", "copies"))
        return is_distorted or is_narrowband(self.classifier.front_end.training_mean[None], self.config)

    def is_too_narrowband(self, frames: Floats) -> bool:
        """Tell whether these log-Mel frames are narrow-band, and the model has heard only wide-band speech."""
        return not self.has_heard_narrowband and is_narrowband(frames, self.config)

    def digest(self) -> str:
        """Hash all that decides the model's results."""
        arrays, description = self._contents(half_precision=False)
        digest = hashlib.sha256(json.dumps(description).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def save(self, path: Path, *, half_precision: bool = False) -> None:
        """Write the model file. `half_precision` rounds the weights to 16 bits, which nearly halves the file."""
        arrays, description = self._contents(half_precision)
        heard = asdict(self.provenance)
        arrays |= {f"{split}.{key}": np.array(heard[split].pop(key), np.int64) for split, key in _FINGERPRINTS}
        tensors.write(path, _KIND, MODEL_VERSION, arrays, description | {"provenance": heard})

    def _contents(self, half_precision: bool) -> tuple[Arrays, dict[str, Any]]:
        arrays, description = self.classifier.contents(half_precision=half_precision)
        arrays |= {"language_model": self.recognizer.language_model, "calibration": self.recognizer.calibration.weights}
        description |= {"phones": self.inventory.phones, "decoder": self.recognizer.weights._asdict()}
        return arrays, description

    @classmethod
    def load(cls, source: ModelSource | None = None) -> Self:
        """Read a model file, or the run folder that holds one. None is `english`, one of the `BUNDLED_MODELS`."""
        path = _model_file(source)
        arrays, description = tensors.read(path, _KIND, MODEL_VERSION)
        with tensors.naming_damage(path):
            return cls._assemble(arrays, description)

    @classmethod
    def _assemble(cls, arrays: Arrays, description: dict[str, Any]) -> Self:
        inventory = Inventory(tuple(description["phones"]))
        classifier = Classifier.of_contents(arrays, description)
        weights = DecoderWeights(**description["decoder"])
        calibration = Calibration(arrays["calibration"])
        recognizer = Recognizer(
            arrays["language_model"], classifier.log_priors, weights, inventory.silence, calibration
        )

        # The search is compiled code that trusts its indices, so the shapes are proved here.
        probe = next(classifier.log_posteriors(classifier.blank_frame()))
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
        for split, key in _FINGERPRINTS:
            if key not in heard[split]:  # Version 1 has them in the JSON.
                heard[split][key] = arrays[f"{split}.{key}"].tolist()
        provenance = Provenance(**heard | {split: SpeechRecord(**heard[split]) for split in ("train", "dev")})
        return cls(inventory, classifier, recognizer, provenance)


def _model_file(source: ModelSource | None) -> Path:
    if source is None:
        return BUNDLED_MODEL
    path = tensors.model_file(Path(source))
    if not isinstance(source, str) or source not in BUNDLED_MODELS:
        if source == path.stem and not path.exists():
            raise FormatError(
                f"{path} does not exist; name a model file, a run folder, or {' or '.join(BUNDLED_MODELS)}."
            )
        return path
    if path.is_file() or (path / "run.json").exists():
        raise SettingError(
            f"{source} is both the bundled model's name and a model or run in this folder. "
            f"Write ./{source} for yours, or {BUNDLED_MODELS[source]} for the bundled one."
        )
    return BUNDLED_MODELS[source]
