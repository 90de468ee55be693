"""Which cells are set against each other, and the verdicts."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.scoring.intervals import mean_interval, verdict
from pipeline.studies.results import CellResult, Pair
from pipeline.studies.study import describe

_MOST_ARMS_ALL_PAIRED = 4


def pairs_of_interest(cells: Sequence[CellResult]) -> list[Pair]:
    """Arms within each condition; arms at their best rates, where the rate varies; conditions against the first."""
    by_condition, by_all_but_rate = defaultdict(list), defaultdict(list)
    for cell in cells:
        by_condition[cell.condition].append(cell)
        by_all_but_rate[describe({k: v for k, v in cell.of_condition.items() if k != "rate"})].append(cell)
    pairs = [pair for condition, arms in by_condition.items() for pair in _among_arms(condition, arms)]
    best = {context: _at_best_rates(group) for context, group in by_all_but_rate.items()}
    for context, group in by_all_but_rate.items():
        # One fold's dev speaker is another's test speaker, so a choice over all folds would not be honest.
        if len(group) > len(best[context]) and len(group[0].chosen) == 1:
            pairs += _among_arms(", ".join(filter(None, (context, "each at its best rate on dev"))), best[context])
    first_of_measure: dict[str, CellResult] = {}
    for cell, *_ in best.values():
        if (first := first_of_measure.setdefault(cell.measure, cell)) is not cell:
            pairs.append(paired(cell.arm, first.condition, cell.condition, first.values, cell.values))
    return pairs


def _at_best_rates(cells: Sequence[CellResult]) -> list[CellResult]:
    arms = dict.fromkeys(cell.arm for cell in cells)
    return [min((c for c in cells if c.arm == arm), key=lambda c: (c.diverged, c.dev or 0)) for arm in arms]


def _among_arms(context: str, arms: Sequence[CellResult]) -> Iterator[Pair]:
    for first, second in itertools.combinations(arms, 2):
        if len(arms) <= _MOST_ARMS_ALL_PAIRED or first is arms[0]:
            yield paired(context, first.arm, second.arm, first.values, second.values)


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
