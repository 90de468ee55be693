"""Which cells are set against each other, and the verdicts."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.scoring.intervals import mean_interval, verdict
from pipeline.studies.results import CellResult, Pair
from pipeline.studies.runs import Outcome
from pipeline.studies.study import describe

_MOST_ARMS_ALL_PAIRED = 4

Trials = Mapping[str, Sequence[Outcome]]
"""By a cell's name, the runs that rank it among the rates."""


def pairs_of_interest(cells: Sequence[CellResult], trials: Trials) -> list[Pair]:
    """Arms within each condition; arms at their best rates, where the rate varies; conditions against the first."""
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


def _at_best_rates(cells: Sequence[CellResult], trials: Trials) -> list[CellResult]:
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
    if at_edge := " and ".join(name for name, cell in named.items() if cell.is_at_edge):
        said = f"open, as the best rate of {at_edge} was the highest or lowest tried; so far, {pair.verdict}"
        return replace(pair, verdict=said, is_open=True)
    return pair


def paired(context: str, first: str, second: str, ones: Sequence[float | None], twos: Sequence[float | None]) -> Pair:
    """The values are by seed. Arms share seeds, so what makes one lucky for both drops out."""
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
