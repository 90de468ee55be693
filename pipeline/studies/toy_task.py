"""Studies on the toy problems of the older literature, which need no data."""

import re
from functools import partial

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.studies.defaults import Defaults
from pipeline.studies.runs import Job, Outcome, curve_of, longest_seconds
from pipeline.studies.study import Settings, Study
from pipeline.training.recipe import Recipe
from pipeline.training.rows import RowExamples, train_on_rows
from pipeline.training.workers import ONE_THREAD

_MOST_BITS = 12
_ENCODER_PATTERNS = 8


def toy_problem(name: str) -> tuple[Floats, Ints]:
    """Inputs of -1 and 1, and their classes."""
    if name == "encoder":
        return 2 * np.eye(_ENCODER_PATTERNS, dtype=np.float32) - 1, np.arange(_ENCODER_PATTERNS)
    found = re.fullmatch(r"parity-(\d+)", "parity-2" if name == "xor" else name)
    if not found or not 1 <= int(found[1]) <= _MOST_BITS:
        raise SettingError(
            f"There is no task {name!r}. There are: corpus, xor, encoder, parity-1 to parity-{_MOST_BITS}."
        )
    bits = np.arange(2 ** int(found[1]))[:, None] >> np.arange(int(found[1])) & 1
    return (2 * bits - 1).astype(np.float32), bits.sum(axis=1) % 2


class ToyTask:
    """Training goes on until every output is within `goal` of its target. A run that never gets there fails."""

    measure = "epochs to success"
    description = "Toy problems are learnt by heart, so nothing is held out."
    parts = 1

    def __init__(self, study: Study, defaults: Defaults) -> None:
        self._recipe, self._defaults = study.recipe or "paper", defaults
        self.caveats: list[str] = []

    def recipe(self, settings: Settings) -> Recipe:
        own = {key: value for key, value in settings.items() if key != "task"} | {"schedule": "restarts"}
        return self._defaults.word_recipe(self._recipe, own).training

    def job(self, settings: Settings, part: int) -> Job:
        name, recipe = str(settings["task"]), self.recipe(settings)
        inputs, targets = toy_problem(name)
        sizes = inputs.shape[1], int(targets.max()) + 1
        pace = partial(longest_seconds, RowExamples(inputs, targets), *sizes, recipe)
        known_by = self._defaults.identifying(recipe, self._recipe, settings)
        rate = recipe.initial_rate(recipe.architecture(*sizes))
        return Job(self._defaults.phonepipe, recipe, known_by, rate, name, partial(_run, name, recipe), pace)


def _run(name: str, recipe: Recipe) -> Outcome:
    inputs, targets = toy_problem(name)
    network, history = train_on_rows(RowExamples(inputs, targets), int(targets.max()) + 1, recipe, team=ONE_THREAD)
    if network.largest_errors(inputs[:, None], targets).max() >= recipe.goal:
        return Outcome()
    epochs, curves = history[-1]["epoch"], {"training loss": curve_of(history, "dev_loss")}
    return Outcome(test=epochs, dev=epochs, seconds=history[-1]["seconds"], curves=curves)
