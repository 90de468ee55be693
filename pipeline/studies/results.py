"""What a study found in each cell."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.scoring.intervals import mean_interval
from pipeline.scoring.results import Interval
from pipeline.studies.folder import STUDY_VERSION
from pipeline.studies.runs import Outcome
from pipeline.studies.search import Slot, Standing
from pipeline.studies.study import Settings

_BAND_POINTS = 24


class Band(NamedTuple):
    """The mean over the seeds and their range, along `x`."""

    x: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class CellResult:
    """`values` has the measure per seed, or None for a run that diverged; the means are over the others.

    `chosen` holds each part's rate and searched settings. `bands` is by curve, then by `epochs` and `seconds`.
    `is_at_edge` says that the best rate was the highest or lowest tried, in at least half of the parts.
    """

    condition: str
    arm: str
    of_condition: Settings
    measure: str
    values: list[float | None]
    mean: float | None
    interval: Interval | None
    dev: float | None
    seconds: float | None
    chosen: list[Settings]
    is_at_edge: bool
    bands: dict[str, dict[str, Band]]

    @property
    def diverged(self) -> int:
        return self.values.count(None)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.arm, self.condition)))


@dataclass(frozen=True)
class Pair:
    """`difference` is the second's measure less the first's, over the seeds on which both finished.

    `is_open` says that a better rate for one of them may lie beyond those tried.
    """

    context: str
    first: str
    second: str
    difference: float | None
    interval: Interval | None
    verdict: str
    is_open: bool = False


@dataclass(frozen=True)
class StudyResults:
    title: str
    claim: str
    data: str
    caveats: list[str]
    seeds: int
    cells: list[CellResult]
    pairs: list[Pair]

    def to_json(self) -> dict[str, Any]:
        def with_interval(row: CellResult | Pair) -> dict[str, Any]:
            return asdict(row) | {"interval": row.interval and row.interval._asdict()}

        cells = [
            with_interval(cell) | {"bands": {k: {x: b._asdict() for x, b in v.items()} for k, v in cell.bands.items()}}
            for cell in self.cells
        ]
        return {"version": STUDY_VERSION, **vars(self), "cells": cells, "pairs": list(map(with_interval, self.pairs))}


def cell_result(slot: Slot, standings: Sequence[Standing]) -> CellResult:
    """`standings` has one per part."""
    by_seed = list(zip(*(standing.outcomes for standing in standings), strict=True))
    finished = [parts for parts in by_seed if all(outcome.test is not None for outcome in parts)]

    def pooled(parts: Sequence[Outcome], key: str) -> float:
        return float(np.average([getattr(each, key) for each in parts], weights=[each.weight for each in parts]))

    def over_seeds(key: str) -> float | None:
        return float(np.mean([pooled(parts, key) for parts in finished])) if finished else None

    names = finished[0][0].curves if finished else ()
    return CellResult(
        condition=slot.cell.condition,
        arm=slot.cell.arm,
        of_condition=slot.cell.of_condition,
        measure=slot.task.measure,
        values=[pooled(parts, "test") if parts in finished else None for parts in by_seed],
        mean=over_seeds("test"),
        interval=mean_interval([pooled(parts, "test") for parts in finished]),
        dev=over_seeds("dev"),
        seconds=over_seeds("seconds"),
        chosen=[standing.chosen for standing in standings],
        is_at_edge=2 * sum(standing.is_at_edge for standing in standings) >= len(standings),
        bands={name: {"epochs": _band(finished, name, 0), "seconds": _band(finished, name, 1)} for name in names},
    )


def _band(by_seed: Sequence[Sequence[Outcome]], name: str, axis: int) -> Band:
    """A run that ended early keeps its last value."""
    curves = [[np.array(outcome.curves[name]) for outcome in parts] for parts in by_seed]
    first = np.mean([curve[0, axis] for parts in curves for curve in parts])
    last = max(np.mean([curve[-1, axis] for curve in parts]) for parts in curves)
    x = np.geomspace(max(first, 1e-6), max(last, 1e-6), _BAND_POINTS)
    values = np.array([[np.interp(x, curve[:, axis], curve[:, 2]) for curve in parts] for parts in curves]).mean(axis=1)
    lines = (x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
    return Band(*([float(f"{value:.4g}") for value in line] for line in lines))
