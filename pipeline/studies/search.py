"""Which runs a cell still needs: first those that choose its settings on dev, then those that are reported."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.studies.folder import StudyFolder
from pipeline.studies.runs import Job, Outcome, Task
from pipeline.studies.study import Cell, Settings, Study

_STEP = 3.0
_FIRST_TRIES = 3


def next_rates(tried: Mapping[float, tuple[float, float]], start: float, budget: int) -> list[float]:
    """`tried` has each rate's rank. Start around `start`; then go on past a best edge, or close in on the best."""
    if not tried:
        return [start, _rounded(start / _STEP), _rounded(start * _STEP)][: min(budget, _FIRST_TRIES)]
    if len(tried) >= budget:
        return []
    rates = sorted(tried)
    best = rates.index(min(rates, key=tried.__getitem__))
    if best in (0, len(rates) - 1):
        return [_rounded(rates[best] * (_STEP if best else 1 / _STEP))]
    neighbour = min(rates[best - 1], rates[best + 1], key=tried.__getitem__)
    between = _rounded(math.sqrt(rates[best] * neighbour))
    return [] if between in tried else [between]


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


class SearchState(NamedTuple):
    """`outcomes` has one per seed once nothing is `missing`.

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
    """One cell on one part of its task. Each part chooses for itself, so its test clips have no say."""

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

    def standing(self, folder: StudyFolder) -> SearchState:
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
