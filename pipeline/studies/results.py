"""What a study found in each cell, the verdicts on pairs of cells, and both as tables."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.formats import table
from pipeline.scoring.intervals import Interval, mean_interval, verdict
from pipeline.studies.runs import STUDY_VERSION, Outcome, RateSearch, SearchState
from pipeline.studies.study import Settings, describe

Trials = Mapping[str, Sequence[Outcome]]
"""By a cell's name, the runs that rank it among the rates."""

_BAND_POINTS = 24

_MOST_ARMS_ALL_PAIRED = 4

_NOTES = (
    "Lower is better. Intervals are 95% over the seeds, each taken by itself: among many pairs, about one in "
    "twenty equal ones is called different. They hold for this data. A failed run diverged, or never "
    "solved its toy problem."
)
_OPEN_REMARK = "open: the best rate was the highest or lowest tried"
_EDGE_NOTE = (
    "* The best rate was the highest or lowest tried, so the verdicts on that cell are open. Repeat the command with "
    "more --tries, or a wider search, to settle them."
)


class Band(NamedTuple):
    """The mean over the seeds and their range, along `x`."""

    x: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class CellResult:
    """What one arm reached under one condition.

    `values` has the measure per seed, or None for a run that diverged; the means are over the others. `by_part` has
    the mean of each part, which on words is a fold.

    `chosen` holds each part's rate and searched settings. `bands` is by curve, then by `epochs` and `seconds`.
    `is_at_edge` says that the best rate was the highest or lowest tried, in at least half of the parts.
    `learned_nothing` says that no finished run did much better than the priors alone.
    """

    condition: str
    arm: str
    of_condition: Settings
    measure: str
    values: list[float | None]
    mean: float | None
    by_part: list[float]
    interval: Interval | None
    dev: float | None
    seconds: float | None
    chosen: list[Settings]
    is_at_edge: bool
    learned_nothing: bool
    bands: dict[str, dict[str, Band]]

    @property
    def diverged(self) -> int:
        return self.values.count(None)

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.arm, self.condition)))


@dataclass(frozen=True)
class Pair:
    """The comparison of two cells.

    `difference` is the second's measure less the first's, over the seeds on which both finished.

    `is_open` says that a better rate for one of them may lie beyond those tried, or that neither learned anything.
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
    """What a study found.

    Attributes:
        title: The study's title.
        claim: The published claim that it tests, if any.
        data: A description of the data.
        caveats: What a reader of the figures must know.
        seeds: The number of seeds per cell.
        cells: The result of each arm under each condition.
        pairs: The comparisons of cells, each with its verdict.

    >>> results = pipeline.compare(None, "xor", optimizers=["ambp"], task="xor", seeds=1, tries=1, epochs=300)
    >>> [(cell.arm, cell.measure) for cell in results.cells]
    [('ambp', 'epochs to success')]
    """

    title: str
    claim: str
    data: str
    caveats: list[str]
    seeds: int
    cells: list[CellResult]
    pairs: list[Pair]

    def to_json(self) -> dict[str, Any]:
        """The results as plain dicts and lists, as `results.json` holds them."""

        def with_interval(row: CellResult | Pair) -> dict[str, Any]:
            return asdict(row) | {"interval": row.interval and row.interval._asdict()}

        cells = [
            with_interval(cell) | {"bands": {k: {x: b._asdict() for x, b in v.items()} for k, v in cell.bands.items()}}
            for cell in self.cells
        ]
        return {"version": STUDY_VERSION, **vars(self), "cells": cells, "pairs": list(map(with_interval, self.pairs))}


def cell_result(search: RateSearch, states: Sequence[SearchState]) -> CellResult:
    """Pool a cell's runs over its parts and seeds. `states` has one per part."""
    by_seed = list(zip(*(state.outcomes for state in states), strict=True))
    finished = [parts for parts in by_seed if all(outcome.test is not None for outcome in parts)]

    def pooled(parts: Sequence[Outcome], key: str) -> float:
        return float(np.average([getattr(each, key) for each in parts], weights=[each.weight for each in parts]))

    def over_seeds(key: str) -> float | None:
        return float(np.mean([pooled(parts, key) for parts in finished])) if finished else None

    names = finished[0][0].curves if finished else ()
    return CellResult(
        condition=search.cell.condition,
        arm=search.cell.arm,
        of_condition=search.cell.of_condition,
        measure=search.task.measure,
        values=[pooled(parts, "test") if parts in finished else None for parts in by_seed],
        mean=over_seeds("test"),
        by_part=[pooled(seeds, "test") for seeds in zip(*finished, strict=True)],
        interval=mean_interval([pooled(parts, "test") for parts in finished]),
        dev=over_seeds("dev"),
        seconds=over_seeds("seconds"),
        chosen=[state.chosen for state in states],
        is_at_edge=2 * sum(state.is_at_edge for state in states) >= len(states),
        learned_nothing=bool(finished) and all(each.learned_nothing for parts in finished for each in parts),
        bands={name: {"epochs": _band(finished, name, 0), "seconds": _band(finished, name, 1)} for name in names},
    )


def pairs_of_interest(cells: Sequence[CellResult], trials: Trials) -> list[Pair]:
    """Compare the cells that differ in one thing.

    Arms within each condition; arms at their best rates, where the rate varies; conditions against the first.
    """
    by_condition, by_all_but_rate = defaultdict(list), defaultdict(list)
    for cell in cells:
        by_condition[cell.condition].append(cell)
        # One fold's dev speaker is another's test speaker, so a choice of rate over all folds would not be honest.
        fixed_rate = cell.of_condition.get("rate") if len(cell.chosen) > 1 else None
        context = describe({key: value for key, value in cell.of_condition.items() if key != "rate"})
        by_all_but_rate[context, fixed_rate].append(cell)
    pairs = [pair for condition, arms in by_condition.items() for pair in _among_arms(condition, arms)]
    best = {key: _at_best_rates(group, trials) for key, group in by_all_but_rate.items()}
    for key, group in by_all_but_rate.items():
        if len(group) > len(best[key]):
            pairs += _among_arms(", ".join(filter(None, (key[0], "each at its best rate on dev"))), best[key])
    firsts: dict[tuple[str, object], CellResult] = {}
    for (_, fixed_rate), (cell, *_) in best.items():
        if (first := firsts.setdefault((cell.measure, fixed_rate), cell)) is not cell:
            pairs.append(_pair_of(cell.arm, {first.condition: first, cell.condition: cell}))
    return pairs


def paired(context: str, first: str, second: str, ones: Sequence[float | None], twos: Sequence[float | None]) -> Pair:
    """Compare two cells' values seed by seed, so that what makes a seed lucky for both drops out."""
    differences = [two - one for one, two in zip(ones, twos, strict=True) if one is not None and two is not None]
    interval = mean_interval(differences)
    said = verdict(first, second, interval)
    failed = [
        f"{name} failed in {values.count(None)} of {len(values)}"
        for name, values in ((first, ones), (second, twos))
        if None in values
    ]
    if failed:
        said = "; ".join(failed + ([f"otherwise {said}"] if interval else []))
    elif len(differences) < 2:
        said += " from one seed"
    return Pair(context, first, second, float(np.mean(differences)) if differences else None, interval, said)


class TextTable(NamedTuple):
    """A table of formatted cells. The first `text_columns` hold names and the others figures."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int


def notes(results: StudyResults) -> list[str]:
    """The caveats and notes to show under the tables."""
    return [*results.caveats, _NOTES, *[_EDGE_NOTE] * any(cell.is_at_edge for cell in results.cells)]


def cell_table(results: StudyResults) -> TextTable:
    """The cells as a table for reading."""
    measures = list(dict.fromkeys(cell.measure for cell in results.cells))
    header = [
        "Condition",
        "Arm",
        "Settings",
        " or ".join(measures).capitalize(),
        "95% interval",
        "Dev",
        "Seconds",
        "Failed",
    ]
    rows = [
        [
            *(cell.condition, cell.arm, _chosen(cell) + "*" * cell.is_at_edge),
            *(_figure(cell.mean), _bounds(cell.interval), _figure(cell.dev), _figure(cell.seconds, 2)),
            f"{cell.diverged} of {results.seeds}" if cell.diverged else "",
        ]
        for cell in results.cells
    ]
    return _without_empty_columns(header, rows, 3)


def pair_table(results: StudyResults) -> TextTable:
    """The pairs as a table for reading."""
    header = ["Where", "Pair", "Verdict", "Difference", "95% interval"]
    rows = [
        [
            pair.context,
            f"{pair.second} less {pair.first}",
            pair.verdict,
            _figure(pair.difference, 3, "+"),
            _bounds(pair.interval, 3, "+"),
        ]
        for pair in results.pairs
    ]
    return _without_empty_columns(header, rows, 3)


def cells_csv(results: StudyResults) -> str:
    """The cells as CSV, with each seed's value."""
    header = ["condition", "arm", "settings", "measure", "mean", "low", "high", "dev", "seconds", "failed"]
    rows = (
        [
            c.condition,
            c.arm,
            _chosen(c),
            c.measure,
            c.mean,
            *(c.interval or (None, None)),
            c.dev,
            c.seconds,
            c.diverged,
            *c.values,
            _OPEN_REMARK * c.is_at_edge,
        ]
        for c in results.cells
    )
    return table.render_rows([*header, *(f"seed_{seed}" for seed in range(results.seeds)), "remark"], rows)


def pairs_csv(results: StudyResults) -> str:
    """The pairs as CSV."""
    header = ["where", "first", "second", "second_less_first", "low", "high", "verdict"]
    rows = (
        [p.context, p.first, p.second, p.difference, *(p.interval or (None, None)), p.verdict] for p in results.pairs
    )
    return table.render_rows(header, rows)


def _band(by_seed: Sequence[Sequence[Outcome]], name: str, axis: int) -> Band:
    """The band of one curve along epochs (`axis` 0) or seconds (1). A run that ended early keeps its last value."""
    curves = [[np.array(outcome.curves[name]) for outcome in parts] for parts in by_seed]
    first = np.mean([curve[0, axis] for parts in curves for curve in parts])
    last = max(np.mean([curve[-1, axis] for curve in parts]) for parts in curves)
    x = np.geomspace(max(first, 1e-6), max(last, 1e-6), _BAND_POINTS)
    values = np.array([[np.interp(x, curve[:, axis], curve[:, 2]) for curve in parts] for parts in curves]).mean(axis=1)
    lines = (x, values.mean(axis=0), values.min(axis=0), values.max(axis=0))
    return Band(*([float(f"{value:.4g}") for value in line] for line in lines))


def _at_best_rates(cells: Sequence[CellResult], trials: Trials) -> list[CellResult]:
    """Each arm's cell with the rate that was best on dev."""

    def rank(cell: CellResult) -> tuple[int, float]:
        finished = [each.dev for each in trials[cell.name] if each.dev is not None]
        return len(trials[cell.name]) - len(finished), float(np.mean(finished or 0))

    best = []
    for arm in dict.fromkeys(cell.arm for cell in cells):
        own = sorted((cell for cell in cells if cell.arm == arm), key=lambda cell: cell.chosen[0]["rate"])
        winner = min(own, key=rank)
        is_at_edge = len(own) > 1 and (winner is own[0] or winner is own[-1])
        best.append(replace(winner, is_at_edge=winner.is_at_edge or is_at_edge))
    return best


def _among_arms(context: str, arms: Sequence[CellResult]) -> Iterator[Pair]:
    for first, second in itertools.combinations(arms, 2):
        if len(arms) <= _MOST_ARMS_ALL_PAIRED or first is arms[0]:
            yield _pair_of(context, {first.arm: first, second.arm: second})


def _pair_of(context: str, named: Mapping[str, CellResult]) -> Pair:
    (first, one), (second, two) = named.items()
    pair = paired(context, first, second, one.values, two.values)
    if one.learned_nothing and two.learned_nothing:
        return replace(pair, verdict="untested, as neither learned more than the priors", is_open=True)
    if at_edge := " and ".join(name for name, cell in named.items() if cell.is_at_edge):
        said = f"open, as the best rate of {at_edge} was the highest or lowest tried; so far, {pair.verdict}"
        return replace(pair, verdict=said, is_open=True)
    return pair


def _chosen(cell: CellResult) -> str:
    """The settings that a cell chose, as text: the commonest choice, where folds differ."""
    own = ({key: value for key, value in each.items() if key not in cell.of_condition} for each in cell.chosen)
    ((text, count),) = Counter(map(describe, own)).most_common(1)
    return text if count == len(cell.chosen) else f"{text} ({count} of {len(cell.chosen)} folds)"


def _figure(value: float | None, digits: int = 4, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign}.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:{sign}#.{digits}g}"


def _bounds(interval: Interval | None, digits: int = 4, sign: str = "") -> str:
    return " to ".join(_figure(bound, digits, sign) for bound in interval or ())


def _without_empty_columns(header: list[str], rows: list[list[str]], text_columns: int) -> TextTable:
    kept = [number for number in range(len(header)) if any(row[number] for row in rows)]
    trimmed = [[row[number] for number in kept] for row in rows]
    return TextTable([header[number] for number in kept], trimmed, sum(number < text_columns for number in kept))
