"""The small networks that turn the evidence on a phone and its surroundings into a score, and their files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from pipeline.assessment.evidence import Evidence
from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.formats import tensors
from pipeline.model.model import BUNDLED_MODELS, Model
from pipeline.network.mlp import Arrays, network_arrays

BEST_SCORE, DECIMALS = 2.0, 3
MARKED_DOWN = 1.5
"""A lower score is nearer to the raters' "heavy accent" than to their "correct"."""
SCORERS = {name: Path(__file__).with_name(f"{name}.safetensors") for name in BUNDLED_MODELS}
"""The file of each bundled model's scorer."""

_KIND, _VERSION = "pronunciation scorer", 1
_REACH = 40
"""No phone further away has a say, so a long recording is judged like the sentences that the scorers know."""
_RANGES = (3, 30)


@dataclass(frozen=True)
class Scorer:
    """Some networks of one shape, whose scores are averaged.

    Attributes:
        weights: The arrays that `logits` takes, each with a first axis for the networks.
        network: The `network_hash` of the model whose posteriors they were fitted to.
    """

    weights: Arrays
    network: str

    def scores(self, evidence: Evidence) -> Floats:
        """Score each phone from 0 to 2, (phones,)."""
        if not len(evidence.spans):
            return np.empty(0)
        inputs = (evidence.features, evidence.expected, surroundings(evidence.words))
        members = (dict(zip(self.weights, arrays, strict=True)) for arrays in zip(*self.weights.values(), strict=True))
        scores: Floats = BEST_SCORE * special.expit([logits(each, *inputs) for each in members]).mean(0, float)
        return scores.round(DECIMALS)

    def save(self, path: Path) -> None:
        tensors.write(path, _KIND, _VERSION, self.weights, {"network": self.network})

    @classmethod
    def of(cls, model: Model) -> Self:
        """Load the scorer that was fitted to this model. Raises SettingError if there is none."""
        wanted = network_hash(model)
        for path in filter(Path.is_file, SCORERS.values()):
            weights, description = tensors.read(path, _KIND, _VERSION)
            if description["network"] == wanted:
                return cls(weights, wanted)
        raise SettingError(
            f"Pronunciation is assessed only with the bundled models ({', '.join(SCORERS)}), because the scores are "
            "fitted to each model's own posteriors. With this model, align without --assess, and rank the phones by "
            "their confidence."
        )


def heard_phones(evidence: Evidence, scores: Floats) -> Ints:
    """Name the phone that fits best in the place of each that is marked down. The others count as said."""
    return np.where(scores < MARKED_DOWN, evidence.rivals, evidence.expected)


def network_hash(model: Model) -> str:
    """Hash the weights of a model's network, which a copy of its file shares and an adapted model does not."""
    digest = hashlib.sha256()
    for array in network_arrays(model.classifier.network).values():
        digest.update(array.tobytes())
    return digest.hexdigest()


def logits(weights: Arrays, features: Floats, phones: Ints, means: Sequence[Any], kept: Any = 1) -> Floats:
    """Run one network, on NumPy arrays or on PyTorch tensors with a leading axis of utterances.

    Args:
        weights: `own` (features, units), `phone` (39, units), `mixed` (1 + means, units, units), `mixed_bias` (units,),
            `output` (units,) and `output_bias` (1,).
        features: Shape (phones, features).
        phones: The phones of the text, (phones,).
        means: The matrices of `surroundings`.
        kept: In training, dropout's factors for the first layer's units.

    Returns:
        The logit of each phone's share of the best score, (phones,).
    """
    own = (features @ weights["own"] + weights["phone"][phones]).clip(min=0) * kept
    views = zip([own, *(mean @ own for mean in means)], weights["mixed"], strict=True)
    mixed = sum((view @ matrix for view, matrix in views), weights["mixed_bias"])
    result: Floats = mixed.clip(min=0) @ weights["output"] + weights["output_bias"]
    return result


def surroundings(words: Ints) -> list[sparse.csr_array]:
    """Return matrices (phones, phones) that take the phone before, the one after, and means over the word and nearby.

    >>> surroundings(np.array([0, 0, 1]))[2].toarray().tolist()
    [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    """
    count = len(words)
    others = np.arange(count)[:, None] + np.arange(-_REACH, _REACH + 1)
    rows, places = np.nonzero((others >= 0) & (others < count))
    columns, steps = others[rows, places], places - _REACH
    nearby = (np.exp(-np.abs(steps) / each) for each in _RANGES)
    means = []
    for weights in (steps == -1, steps == 1, words[rows] == words[columns], *nearby):
        shares = (weights / np.maximum(np.bincount(rows, weights), 1)[rows]).astype(np.float32)
        means.append(sparse.csr_array((shares[shares > 0], (rows[shares > 0], columns[shares > 0])), (count, count)))
    return means
