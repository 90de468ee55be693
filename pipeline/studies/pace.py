"""Foretelling how long a run takes, from a few of its steps."""

import time

from pipeline.parallel import threads
from pipeline.training.batches import Examples, Shuffler
from pipeline.training.learner import Learner
from pipeline.training.loop import new_network
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import make_schedule

_SECONDS = 0.15
_MOST_RUNS = 4096
_MEASURING = 1.15
"""What measuring on dev and test adds."""


def longest_seconds(examples: Examples, inputs: int, outputs: int, recipe: Recipe) -> float:
    """On one core, if the schedule takes all of its epochs."""
    shuffler = Shuffler(examples, recipe.batch_size, recipe.seed)
    steps = make_schedule(recipe, 0, shuffler.epoch_steps, train_loss=0, dev_loss=0).total_steps
    runs = shuffler.runs(0)
    with threads(1) as pool:
        learner = Learner(new_network(recipe.architecture(inputs, outputs), recipe, examples), recipe, pool)
        learner.step(examples, runs[:_MOST_RUNS], rate=0, step=0)
        began, done = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < _SECONDS:
            done += 1
            learner.step(examples, runs[:_MOST_RUNS], rate=0, step=done)
    return _MEASURING * steps * elapsed / done * max(len(runs) / _MOST_RUNS, 1)
