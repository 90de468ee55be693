"""Single training runs, and their way to a worker."""

import copyreg
import hashlib
import json
import math
import pkgutil
import time
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from pipeline.base.errors import DivergedError
from pipeline.base.parallel import threads
from pipeline.optim import RULES
from pipeline.optim.rule import Rule
from pipeline.studies.study import Settings
from pipeline.training.batches import Examples, Shuffler
from pipeline.training.learner import Learner
from pipeline.training.loop import History, new_network
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import make_schedule

_CURVE_POINTS = 40

Curve = list[tuple[float, float, float]]
"""Points of epoch, seconds and value."""


class Outcome(BaseModel):
    """Lower is better. `test` is None if the run diverged. `weight` is its share among a seed's parts."""

    test: float | None = None
    dev: float | None = None
    dev_loss: float | None = None
    weight: float = 1
    seconds: float | None = None
    curves: dict[str, Curve] = {}

    def rank_on_dev(self) -> tuple[float, float]:
        return (math.inf, 0) if self.dev is None else (self.dev, self.dev_loss or 0)


def thinned(points: Sequence[tuple[float, float, float]]) -> Curve:
    kept = np.unique(np.geomspace(1, len(points), _CURVE_POINTS).round().astype(int)) - 1
    return list(points) if len(points) <= _CURVE_POINTS else [points[number] for number in kept]


def curve_of(history: History, key: str) -> Curve:
    return thinned([(row["epoch"], row["seconds"], row[key]) for row in history if key in row])


@dataclass(frozen=True)
class Job:
    """One run. `pace` foretells the most seconds it takes.

    It is known by the release that began its study, by the `settings` of its recipe that identify it, and by
    `inputs`, which is whatever else the result depends on.
    """

    release: str
    recipe: Recipe
    settings: Settings
    rate: float
    inputs: Any
    work: Callable[[], Outcome]
    pace: Callable[[], float]

    @cached_property
    def description(self) -> dict[str, Any]:
        settings, rule = self.settings | {"rate": self.rate}, _code_digest(RULES[self.recipe.optimizer])
        return {"phonepipe": self.release, "inputs": self.inputs, "recipe": settings, "rule": rule}

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()[:24]

    def packed(self) -> "Packed":
        return self.recipe.optimizer, RULES[self.recipe.optimizer], self.work


Packed = tuple[str, type[Rule], Callable[[], Outcome]]

# A rule from a script is pickled with its fields, and Pydantic would take a copy of MISSING for a default.
copyreg.pickle(type(MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


def run_packed(packed: Packed) -> Outcome:
    """A user's own rule travels with the job, as a worker has not heard of it."""
    name, rule, work = packed
    RULES[name] = rule
    try:
        return work()
    except DivergedError:
        return Outcome()


def _code_digest(rule: type[Rule]) -> str | None:
    """A user who edits their rule must get new runs."""
    if rule.__module__.startswith("pipeline."):
        return None
    members = [member for owner in rule.__mro__ if owner not in Rule.__mro__ for member in vars(owner).items()]
    shown = [(name, _code(member)) for name, member in members if not name.startswith(("__", "_abc"))]
    return hashlib.sha256(repr(shown).encode()).hexdigest()


def _code(member: Any) -> object:
    code = getattr(member, "__code__", member)
    if not hasattr(code, "co_code"):
        return member
    return code.co_code, code.co_names, [_code(constant) for constant in code.co_consts]


class Task(Protocol):
    """The data of a study. Each seed is one run per part."""

    measure: str
    description: str
    caveats: list[str]
    parts: int

    def job(self, settings: Settings, part: int) -> Job: ...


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
