"""Fitting a scorer's networks to the raters' scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pipeline.assessment.evidence import PHONES
from pipeline.assessment.scorer import BEST_SCORE, logits, surroundings
from scorers.listening import Judged
from scorers.readings import NOT_PLANTED

_BATCH = 32


class Settings(NamedTuple):
    """How the networks are fitted.

    Attributes:
        own_share: The share of readings that the model to be served has not heard in its training.
        planted_weight: How much a planted mistake counts beside a rated phone.
    """

    networks: int = 6
    units: int = 32
    steps: int = 1000
    rate: float = 4e-3
    decay: float = 0.1
    dropout: float = 0.1
    own_share: float = 0.4
    planted_weight: float = 0.25


class Examples(NamedTuple):
    """Readings as padded tensors, each with an axis of readings first. `kinds` numbers their groups."""

    features: torch.Tensor
    phones: torch.Tensor
    means: torch.Tensor
    ratings: torch.Tensor
    is_planted: torch.Tensor
    lengths: torch.Tensor
    kinds: torch.Tensor
    mean: np.ndarray
    std: np.ndarray


def examples(groups: Sequence[Sequence[Judged]]) -> Examples:
    """Pack groups of readings, of which the first is like the speech to be scored.

    The others are of another model, or of speakers that the model was trained on and is surer of. Each group's
    features are therefore standardized by themselves.
    """
    rows, statistics = [], []
    for kind, group in enumerate(groups):
        group = [each for each in group if each.is_aligned.any()]
        features = np.concatenate([each.evidence.features for each in group])
        statistics.append((mean := features.mean(axis=0), std := features.std(axis=0) + 0.01))
        rows += [(kind, (each.evidence.features - mean) / std, each) for each in group]
    count, longest = len(rows), max(len(row[1]) for row in rows)
    packed = Examples(
        np.zeros((count, longest, len(mean)), np.float32),
        np.zeros((count, longest), np.int64),
        np.zeros((count, len(surroundings(np.zeros(1))), longest, longest), np.float32),
        np.zeros((count, longest), np.float32),
        np.zeros((count, longest), bool),
        np.array([len(row[1]) for row in rows]),
        np.array([row[0] for row in rows]),
        *statistics[0],
    )
    for number, (_, features, (evidence, is_aligned, ratings, said, _)) in enumerate(rows):
        own = slice(len(features))
        packed.features[number, own], packed.phones[number, own] = features, evidence.expected
        packed.means[number, :, own, own] = [each.toarray() for each in surroundings(evidence.words)]
        packed.ratings[number, own] = ratings[is_aligned]
        packed.is_planted[number, own] = said[is_aligned] != NOT_PLANTED
    return Examples(*map(torch.from_numpy, packed[:-2]), *statistics[0])


def fit(data: Examples, settings: Settings) -> dict[str, np.ndarray]:
    """Return the weights of a Scorer."""
    networks = [_fit_one(data, settings, seed) for seed in range(settings.networks)]
    return {name: np.stack([each[name] for each in networks]) for name in networks[0]}


def _fit_one(data: Examples, settings: Settings, seed: int) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    width, views, units = len(data.mean), data.means.shape[1] + 1, settings.units
    weights = {
        "own": torch.randn(width, units) / (3 * width) ** 0.5,
        "phone": torch.randn(len(PHONES), units) / 10,
        "mixed": torch.randn(views, units, units) / (3 * views * units) ** 0.5,
        "mixed_bias": torch.zeros(units),
        "output": torch.randn(units) / (3 * units) ** 0.5,
        "output_bias": torch.tensor([2.5]),
    }
    # Each group shifts the first layer in its own way, so that the others need not bend it.
    shifts = torch.zeros(int(data.kinds.max()) + 1, units)
    parameters = [each.requires_grad_() for each in (*weights.values(), shifts)]
    optimizer = torch.optim.AdamW(parameters, settings.rate, weight_decay=settings.decay, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, settings.rate, total_steps=settings.steps, pct_start=0.1)
    is_own = data.kinds == 0
    chances = torch.where(is_own, settings.own_share / is_own.sum(), (1 - settings.own_share) / (~is_own).sum())
    for batch in torch.multinomial(chances, settings.steps * _BATCH, replacement=True).view(-1, _BATCH):
        length = data.lengths[batch].max()
        features = torch.cat([data.features[batch, :length], _one_hot(data.kinds[batch], len(shifts), length)], 2)
        kept = torch.nn.functional.dropout(torch.ones(_BATCH, length, units), settings.dropout)
        means = data.means[batch, :, :length, :length].unbind(1)
        widened = weights | {"own": torch.cat([weights["own"], shifts])}
        scores = BEST_SCORE * logits(widened, features, data.phones[batch, :length], means, kept).sigmoid()
        counts = torch.where(data.is_planted[batch, :length], settings.planted_weight, 1.0)
        errors = counts * (scores - data.ratings[batch, :length]) ** 2
        optimizer.zero_grad()
        errors[torch.arange(length) < data.lengths[batch, None]].mean().backward()
        optimizer.step()
        schedule.step()
    fitted = {name: array.detach().numpy() for name, array in weights.items()}
    own = fitted["own"] / data.std[:, None]
    return fitted | {"own": own, "phone": fitted["phone"] + shifts[0].detach().numpy() - data.mean @ own}


def _one_hot(kinds: torch.Tensor, count: int, length: int) -> torch.Tensor:
    return torch.eye(count)[kinds, None].expand(-1, length, -1)
