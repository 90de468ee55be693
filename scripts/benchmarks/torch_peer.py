"""The peer: an eager PyTorch script on the same 640 features, with batches made in PyTorch."""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from pipeline.features.context import MEAN_BLOCK_FRAMES, block_means, context_basis, speech_sums
from pipeline.features.front_end import FrontEnd
from pipeline.store.store import Store

WARMUP_STEPS = 50


class AdamWSettings(NamedTuple):
    batch_size: int
    rate: float
    epochs: float
    dropout: float = 0.0
    weight_decay: float = 0.1


class Frames:
    """Mean-subtracted, edge-padded frames in one tensor, so that a batch is one gather and one product."""

    def __init__(self, store: Store, front_end: FrontEnd, device: str = "cpu") -> None:
        config = front_end.config
        half = config.context // 2
        padded, targets = [], []
        for utterance in store.utterances:
            means = block_means(speech_sums(utterance.frames), front_end.training_mean, config)
            centred = utterance.frames - np.repeat(means, MEAN_BLOCK_FRAMES, axis=0)[: len(utterance.frames)]
            padded.append(np.pad(centred, ((half, half), (0, 0)), mode="edge"))
            targets.append(np.pad(utterance.labels.states, (0, 2 * half), constant_values=-1))
        put = partial(torch.as_tensor, device=device)
        self.windows = put(np.concatenate(padded)).unfold(0, config.context, 1).transpose(1, 2)
        self.targets = put(np.concatenate(targets)).long()
        self.positions = torch.nonzero(self.targets >= 0).ravel()
        self.basis = put(context_basis(config))
        self.mean, self.std = map(put, front_end.normalization)

    def batch(self, positions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = torch.bmm(self.basis.expand(len(positions), -1, -1), self.windows[positions]).flatten(1)
        return features.sub_(self.mean).div_(self.std), self.targets[positions]

    def shuffled(self, batch_size: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        while True:
            order = torch.randperm(len(self.positions), device=self.positions.device)
            yield from map(self.batch, self.positions[order].split(batch_size))


def mlp(hidden: list[int], activation: type[torch.nn.Module], dropout: float = 0.0) -> torch.nn.Sequential:
    layers = []
    for inputs, outputs in itertools.pairwise([640, *hidden]):
        layers += [torch.nn.Linear(inputs, outputs), activation(), *[torch.nn.Dropout(dropout)] * bool(dropout)]
    return torch.nn.Sequential(*layers, torch.nn.Linear(hidden[-1], 135))


def step(network: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: tuple[torch.Tensor, ...]) -> None:
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(network(batch[0]), batch[1]).backward()
    optimizer.step()


def train_adamw(train: Frames, dev: Frames, settings: AdamWSettings) -> tuple[float, float]:
    """Train 3 x 384 ReLU with warm-up and linear decay; the seconds that took, and the dev cross-entropy."""
    torch.manual_seed(0)
    network = mlp([384] * 3, torch.nn.ReLU, settings.dropout)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    steps = round(settings.epochs * len(train.positions) / settings.batch_size)
    began = time.perf_counter()
    for done, batch in enumerate(itertools.islice(train.shuffled(settings.batch_size), steps)):
        optimizer.param_groups[0]["lr"] = settings.rate * min((done + 1) / WARMUP_STEPS, 1 - done / steps)
        step(network, optimizer, batch)
    return time.perf_counter() - began, loss_on(network, dev)


@torch.no_grad()
def loss_on(network: torch.nn.Module, frames: Frames) -> float:
    network.eval()
    batches = map(frames.batch, frames.positions.split(4096))
    nats = sum(torch.nn.functional.cross_entropy(network(x), y, reduction="sum") for x, y in batches)
    return float(nats / len(frames.positions))
