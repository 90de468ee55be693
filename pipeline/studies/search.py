"""Which runs a cell still needs: first those that choose its settings on dev, then the other seeds."""

import math
from collections.abc import Mapping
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


class Standing(NamedTuple):
    """`outcomes` has one per seed once nothing is `missing`. `is_at_edge`: the best rate tried was the last."""

    missing: list[Job]
    runs_left: int
    chosen: Settings
    outcomes: list[Outcome]
    is_at_edge: bool = False


@dataclass(frozen=True)
class Slot:
    """One cell on one part of its task. Each part chooses for itself, so its test clips have no say."""

    study: Study
    cell: Cell
    task: Task
    part: int

    @property
    def tries(self) -> int:
        return len(self.cell.grid) or (1 if "rate" in self.cell.settings else self.study.tries)

    @property
    def run_count(self) -> int:
        return self.tries + self.study.seeds - 1

    def job(self, changes: Settings, seed: int = 0) -> Job:
        return self.task.job(self.cell.settings | changes | {"seed": seed}, self.part)

    def standing(self, folder: StudyFolder) -> Standing:
        """Settings are chosen on the first seed."""
        tried: list[tuple[Settings, Outcome]] = []
        while self.tries > 1 and (candidates := self._next_candidates(tried)):
            jobs = [self.job(changes) for changes in candidates]
            found = list(map(folder.find, jobs))
            tried += [(changes, outcome) for changes, outcome in zip(candidates, found, strict=True) if outcome]
            if missing := [job for job, outcome in zip(jobs, found, strict=True) if not outcome]:
                return Standing(missing, self.run_count - len(tried), {}, [])
        chosen = min(tried, key=lambda pair: pair[1].rank_on_dev())[0] if tried else next(iter(self.cell.grid), {})
        jobs = [self.job(chosen, seed) for seed in range(self.study.seeds)]
        missing = [job for job in jobs if not folder.find(job)]
        rates = sorted({changes["rate"] for changes, _ in tried if "rate" in changes})
        is_at_edge = len(rates) > 1 and chosen["rate"] in (rates[0], rates[-1])
        outcomes = list(filter(None, map(folder.find, jobs)))
        return Standing(missing, len(missing), {"rate": jobs[0].rate} | chosen, outcomes, is_at_edge)

    def _next_candidates(self, tried: list[tuple[Settings, Outcome]]) -> list[Settings]:
        if self.cell.grid:
            return [] if tried else self.cell.grid
        ranks = {changes["rate"]: outcome.rank_on_dev() for changes, outcome in tried}
        return [{"rate": rate} for rate in next_rates(ranks, self.job({}).rate, self.tries)]
