"""Phone errors by an attribute of the utterances, such as gender or age, and the differences between its groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from pipeline.base.errors import SettingError
from pipeline.base.messages import some
from pipeline.corpus.records import Utterance
from pipeline.formats.table import column_name
from pipeline.scoring.intervals import difference_interval, error_interval, has_interval, verdict
from pipeline.scoring.results import Breakdown, Group, GroupDifference, UtteranceErrors
from pipeline.store.store import Store, StoredUtterance

_MOST_NUMBERS_KEPT_APART = 6
_BINS = 4
_MOST_GROUPS_ALL_PAIRED = 4


def require_columns(utterances: Iterable[Utterance | StoredUtterance], columns: Sequence[str]) -> None:
    """Raise SettingError for a column of which no utterance has a value."""
    known = sorted({key for each in utterances for key in each.attributes})
    if unknown := [column for column in columns if column_name(column) not in known]:
        have = f"They have: {some(known, 20)}." if known else "They have no columns."
        raise SettingError(
            f"--by {unknown[0]}: no utterance has that column. {have} "
            "Add it to the manifest or to a --speakers table, and prepare the corpus again."
        )


def breakdown(utterances: Sequence[UtteranceErrors], store: Store, column: str) -> Breakdown:
    """Group the scored `utterances` of `store` by their value in `column`, and compare the groups.

    Up to four groups are compared in all pairs, and more of them each with the largest.
    """
    values = {each.name: each.attributes.get(column_name(column)) for each in store.utterances}
    utterances = [each for each in utterances if each.reference_phones or each.errors]
    held = {(each.speaker or each.name, value) for each in utterances if (value := values[each.name])}
    label_of = _labels([value for _, value in held])
    speakers = sorted({each.speaker for each in utterances}, key=lambda speaker: speaker or "")
    place = {speaker: number for number, speaker in enumerate(speakers)}
    sums: defaultdict[str | None, np.ndarray] = defaultdict(lambda: np.zeros((2, len(speakers)), int))
    sizes: Counter[str | None] = Counter()
    for each in utterances:
        label = label_of.get(values[each.name] or "")
        sums[label][:, place[each.speaker]] += each.errors, each.reference_phones
        sizes[label] += 1

    groups: dict[str | None, Group] = {}
    for label in (*dict.fromkeys(label_of.values()), None):
        errors, phones = sums[label]
        if present := [speakers[number] for number in np.flatnonzero(phones)]:
            interval = error_interval(errors[phones > 0], phones[phones > 0]) if has_interval(present) else None
            rate = float(100 * errors.sum() / phones.sum())
            groups[label] = Group(label, rate, interval, len(present), sizes[label], int(phones.sum()))

    def difference(first: str, second: str) -> GroupDifference:
        one, two = groups[first], groups[second]
        interval = one.interval and two.interval and difference_interval(sums[first], sums[second], are_counts=True)
        said = verdict(first, second, interval, better="has fewer errors")
        return GroupDifference(first, second, two.phone_error_rate - one.phone_error_rate, interval, said)

    named = [label for label in groups if label is not None]
    if len(named) <= _MOST_GROUPS_ALL_PAIRED:
        pairs = list(combinations(named, 2))
    else:
        largest = max(named, key=lambda label: groups[label].reference_phones)
        pairs = [(largest, other) for other in named if other != largest]
    return Breakdown(tuple(groups.values()), tuple(difference(*pair) for pair in pairs))


def _labels(values: Sequence[str]) -> dict[str, str]:
    """Name the group of each value, in the order to show. Many different numbers are cut at their quartiles."""
    numbers = {value: number for value in sorted(set(values)) if math.isfinite(number := _number(value))}
    labels = {value: value for value in sorted(numbers, key=numbers.__getitem__)}
    if len(numbers) > _MOST_NUMBERS_KEPT_APART:
        counted = [numbers[value] for value in values if value in numbers]
        cuts = np.quantile(counted, np.arange(1, _BINS) / _BINS, method="inverted_cdf")
        bins = defaultdict(list)
        for value in labels:
            bins[np.searchsorted(cuts, numbers[value])].append(value)
        labels = {value: " to ".join(dict.fromkeys((each[0], each[-1]))) for each in bins.values() for value in each}
    return labels | {value: value for value in sorted(set(values) - numbers.keys())}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
