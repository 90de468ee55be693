"""Twenty steps in float64. Under torchrun, each worker saves its weights in the folder that is named."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.base.arrays import find_device
from pipeline.network.mlp import Network
from pipeline.optim import RULES
from pipeline.training import loop
from pipeline.training.batches import RowExamples
from pipeline.training.learner import new_network
from pipeline.training.recipe import load_recipe
from pipeline.training.workers import joined_workers

DEVICES = ("cpu", "torch-cpu")


def weights_after_20_steps(workers, **settings):
    """With as many outputs as inputs and more, no layer's gradient has directions that only rounding decides."""
    inputs = np.random.default_rng(0).normal(1, 1, (505, 5))
    rows = RowExamples(inputs, np.digitize(inputs[:, 0], np.linspace(0, 2, 11)), inputs.argmax(axis=1), workers.device)
    is_full = RULES[settings.get("optimizer", "sgd")].recipe_settings.get("batch_size") == 0
    length = {"epochs": 20} if is_full else {"batch_size": 101, "epochs": 4, "warmup_steps": 2}
    recipe = load_recipe(overrides={"hidden": [8], "optimizer": "mn-sgd"} | length | settings)
    start = new_network(recipe.architecture(5, 12), recipe, rows)
    network = Network(start.architecture, [layer.astype(float) for layer in start.parameters])
    network, _ = loop.fit(network, rows, rows, recipe, workers=workers)
    weights = np.concatenate(network.parameters, axis=None)
    assert np.abs(weights - np.concatenate(start.parameters, axis=None)).max() > 1e-3
    return weights


if __name__ == "__main__":
    with joined_workers() as joined:
        for device in DEVICES:
            workers = replace(joined, device=find_device(device))
            weights = {name: weights_after_20_steps(workers, optimizer=name) for name in RULES}
            np.savez(Path(sys.argv[1]) / f"{device}-{workers.rank}.npz", **weights)
