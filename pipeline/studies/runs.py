"""A study's training runs: what identifies one, where finished ones are kept, and which are still needed.

A cell first needs the runs that choose its settings on dev, and then those that are reported.
"""

import copyreg
import hashlib
import json
import math
import pkgutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel, ValidationError

from pipeline.base.errors import DivergedError, SettingError
from pipeline.base.files import write_text
from pipeline.base.parallel import threads
from pipeline.formats.ledger import FolderMark
from pipeline.optim import RULES
from pipeline.optim.rule import Rule
from pipeline.studies.defaults import Defaults
from pipeline.studies.study import MAX_SEEDS, Cell, Settings, Study
from pipeline.training.batches import Examples, Shuffler
from pipeline.training.learner import Learner
from pipeline.training.loop import History
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import make_schedule
from pipeline.training.workers import Workers

Curve = list[tuple[float, float, float]]
"""Points of epoch, seconds and value."""

STUDY_VERSION = 2

_CURVE_POINTS = 40

# A rule from a script is pickled with its fields, and Pydantic would take a copy of MISSING for a default.
copyreg.pickle(type(MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))

_SECONDS = 0.15
"""How long steps are timed to estimate a run."""
_MOST_TIMED_RUNS = 4096
_MEASURING_FACTOR = 1.15
"""What measuring on dev and test adds."""

_RATE_STEP = 3.0
_FIRST_TRIES = 3


class Outcome(BaseModel):
    """The measures of one run, where lower is better.

    `test` is None if the run diverged. `weight` is its share among a seed's parts. `decoded` has the phone error
    rates, where they are measured beside the cross-entropy. `learned_nothing` says that the network did hardly
    better on dev than the priors alone.
    """

    test: float | None = None
    dev: float | None = None
    dev_loss: float | None = None
    weight: float = 1
    seconds: float | None = None
    curves: dict[str, Curve] = {}
    decoded: Outcome | None = None
    learned_nothing: bool = False

    def rank_on_dev(self) -> tuple[float, float]:
        return (math.inf, 0) if self.dev is None else (self.dev, self.dev_loss or 0)


def thinned(points: Sequence[tuple[float, float, float]]) -> Curve:
    """A few dozen points of a curve, spaced evenly on a logarithmic scale."""
    kept = np.unique(np.geomspace(1, len(points), _CURVE_POINTS).round().astype(int)) - 1
    return list(points) if len(points) <= _CURVE_POINTS else [points[number] for number in kept]


def curve_of(history: History, key: str) -> Curve:
    """The thinned curve of one column of a training history."""
    return thinned([(row["epoch"], row["seconds"], row[key]) for row in history if key in row])


@dataclass(frozen=True)
class Job:
    """One run to be done: `work` does it, and `pace` estimates the most seconds it takes.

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
        settings, rule = self.settings | {"rate": self.rate}, _code_digest(RULES[self.recipe.optimization.optimizer])
        return {"phonepipe": self.release, "inputs": self.inputs, "recipe": settings, "rule": rule}

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()[:24]

    def packed(self) -> Packed:
        return self.recipe.optimization.optimizer, RULES[self.recipe.optimization.optimizer], self.work


Packed = tuple[str, type[Rule], Callable[[], Outcome]]


def run_packed(packed: Packed) -> Outcome:
    """Do a run on a worker. A user's own rule travels with the job, as the worker does not have it."""
    name, rule, work = packed
    RULES[name] = rule
    try:
        return work()
    except DivergedError:
        return Outcome()


class Task(Protocol):
    """The data of a study. Each seed is one run per part."""

    measure: str
    description: str
    caveats: list[str]
    parts: int

    def job(self, settings: Settings, part: int) -> Job:
        """The run with these settings on one part."""


def longest_seconds(examples: Examples, inputs: int, outputs: int, recipe: Recipe) -> float:
    """Estimate a run's seconds on one core, or on the examples' device, if the schedule takes all of its epochs."""
    shuffler = Shuffler(examples, recipe.optimization.batch_size, recipe.seed)
    steps = make_schedule(recipe, 0, shuffler.epoch_steps, train_loss=0, dev_loss=0).total_steps
    runs = shuffler.runs(0)
    with threads(1) as pool:
        learner = Learner(recipe.architecture(inputs, outputs), examples, recipe, pool, Workers(examples.device))
        learner.step(runs[:_MOST_TIMED_RUNS], rate=0, step=0).on_host()
        began, done = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < _SECONDS:
            done += 1
            learner.step(runs[:_MOST_TIMED_RUNS], rate=0, step=done).on_host()  # This waits for a GPU.
    return _MEASURING_FACTOR * steps * elapsed / done * max(len(runs) / _MOST_TIMED_RUNS, 1)


class StudyFolder:
    """The folder that keeps a study's finished runs, and the defaults that it began with.

    `choosing_seed` is that of the runs that choose settings. Only version 1 reports it too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known: dict[str, Outcome] = {}
        self._mark = FolderMark(path / "study.json", "study", STUDY_VERSION)
        mark = self._mark.read()
        self.is_new = not mark
        if mark.get("version") == 1:
            self.defaults, self.choosing_seed = Defaults.of_version_1(), 0
            return
        self.choosing_seed = MAX_SEEDS
        try:
            self.defaults = Defaults.model_validate(mark.get("defaults")) if mark else Defaults.current()
        except ValidationError:
            raise SettingError(f"{self._mark.path} is damaged. Name another folder with -o.") from None

    def claim(self) -> None:
        """Mark a new folder as a study's."""
        if self.is_new:
            self._mark.write({"defaults": self.defaults.model_dump()})

    def version_1_digest(self, description: str, features: Settings) -> str | None:
        """What a finished version 1 study of the words so described called their features, if that is certain."""
        if self.choosing_seed:
            return None
        try:
            data = json.loads((self.path / "results.json").read_bytes())["data"]
            inputs = [json.loads(file.read_bytes())["inputs"] for file in self.path.glob("runs/*.json")]
        except OSError, KeyError, ValueError:
            return None
        digests = {each[0] for each in inputs if each[-1] == features}
        return digests.pop() if len(digests) == 1 and description in data else None

    def find(self, job: Job) -> Outcome | None:
        """The outcome of `job`, if it has been run."""
        if job.key not in self._known:
            try:
                self._known[job.key] = Outcome.model_validate_json(self._file(job).read_bytes())
            except FileNotFoundError, ValidationError:
                return None
        return self._known[job.key]

    def keep(self, job: Job, outcome: Outcome) -> None:
        """Store the outcome of `job`."""
        self._known[job.key] = outcome
        write_text(self._file(job), json.dumps(job.description | outcome.model_dump()) + "\n")

    def _file(self, job: Job) -> Path:
        return self.path / "runs" / f"{job.key}.json"


def next_rates(tried: Mapping[float, tuple[float, float]], start: float, budget: int) -> list[float]:
    """The learning rates to try next, or none once the search is over. `tried` has each rate's rank.

    The search begins around `start`. It then goes on past a best rate at the edge, or closes in on the best.

    >>> next_rates({}, 0.03, budget=4)
    [0.03, 0.01, 0.09]
    """
    if not tried:
        return [start, _rounded(start / _RATE_STEP), _rounded(start * _RATE_STEP)][: min(budget, _FIRST_TRIES)]
    if len(tried) >= budget:
        return []
    rates = sorted(tried)
    best = rates.index(min(rates, key=tried.__getitem__))
    if best in (0, len(rates) - 1):
        return [_rounded(rates[best] * (_RATE_STEP if best else 1 / _RATE_STEP))]
    neighbour = min(rates[best - 1], rates[best + 1], key=tried.__getitem__)
    between = _rounded(math.sqrt(rates[best] * neighbour))
    return [] if between in tried else [between]


class SearchState(NamedTuple):
    """How far a search has come. `outcomes` has one per seed once nothing is `missing`.

    `is_at_edge` says that the best rate was the highest or lowest tried. `trials` are the runs that rank the cell
    on dev against others that differ from it in the rate alone.
    """

    missing: list[Job]
    runs_left: int
    chosen: Settings
    outcomes: list[Outcome]
    is_at_edge: bool = False
    trials: Sequence[Outcome] = ()


@dataclass(frozen=True)
class RateSearch:
    """The search for the best rate or settings of one cell, on one part of its task.

    Each part chooses for itself, so its test clips have no say.
    """

    study: Study
    cell: Cell
    task: Task
    part: int
    choosing_seed: int

    @property
    def tries(self) -> int:
        return len(self.cell.grid) or (1 if "rate" in self.cell.settings else self.study.tries)

    @property
    def _competes_on_rate(self) -> bool:
        return "rate" in self.cell.of_condition and self.task.parts == 1

    @property
    def run_count(self) -> int:
        is_choosing = self.choosing_seed >= self.study.seeds and (self.tries > 1 or self._competes_on_rate)
        return self.tries + self.study.seeds - (0 if is_choosing else 1)

    def job(self, changes: Settings, seed: int = 0) -> Job:
        return self.task.job(self.cell.settings | changes | {"seed": seed}, self.part)

    def state(self, folder: StudyFolder) -> SearchState:
        """The runs that are missing or, if none is, the chosen settings and their outcomes."""
        tried: list[tuple[Settings, Outcome]] = []
        while self.tries > 1 and (candidates := self._next_candidates(tried)):
            jobs = [self.job(changes, self.choosing_seed) for changes in candidates]
            found = list(map(folder.find, jobs))
            tried += [(changes, outcome) for changes, outcome in zip(candidates, found, strict=True) if outcome]
            if missing := [job for job, outcome in zip(jobs, found, strict=True) if not outcome]:
                return SearchState(missing, self.run_count - len(tried), {}, [])
        chosen = min(tried, key=lambda pair: pair[1].rank_on_dev())[0] if tried else next(iter(self.cell.grid), {})
        jobs = [self.job(chosen, seed) for seed in range(self.study.seeds)]
        trials = [self.job(chosen, self.choosing_seed)] if self._competes_on_rate else []
        trials = trials if self.choosing_seed else jobs  # Version 1 ranked such cells by their reported runs.
        missing = list({job.key: job for job in jobs + trials if not folder.find(job)}.values())
        rates = sorted({changes["rate"] for changes, _ in tried if "rate" in changes})
        is_at_edge = len(rates) > 1 and chosen["rate"] in (rates[0], rates[-1])
        outcomes, ranking = (list(filter(None, map(folder.find, each))) for each in (jobs, trials))
        return SearchState(missing, len(missing), {"rate": jobs[0].rate} | chosen, outcomes, is_at_edge, ranking)

    def _next_candidates(self, tried: list[tuple[Settings, Outcome]]) -> list[Settings]:
        if self.cell.grid:
            return [] if tried else self.cell.grid
        ranks = {changes["rate"]: outcome.rank_on_dev() for changes, outcome in tried}
        return [{"rate": rate} for rate in next_rates(ranks, self.job({}).rate, self.tries)]


def _code_digest(rule: type[Rule]) -> str | None:
    """A digest of a user's rule, so that editing it gives new runs. None for our own rules."""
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


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
