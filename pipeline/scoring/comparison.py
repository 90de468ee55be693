"""Two models' scores on the same speakers."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.scoring.intervals import has_interval, ratio_interval, verdict
from pipeline.scoring.results import Interval, Scores

_RATES = {
    "phone_error_rate": ("reference_phones", 1),
    "phone_accuracy": ("frames", -1),
    "state_accuracy": ("frames", -1),
    "cross_entropy": ("frames", 1),
}
"""What each is counted over, and its sign as a cost."""


class Difference(NamedTuple):
    """The second model's figure less the first's, with its 95% interval over the speakers."""

    first: float
    second: float
    difference: float
    interval: Interval | None
    verdict: str

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"interval": self.interval and self.interval._asdict()}


def compare_scores(first: Scores, second: Scores, names: tuple[str, str]) -> dict[str, Difference]:
    """Compare two scores on one reference. Speakers are paired, so what makes one hard for both drops out."""
    others = {row.speaker: row for row in second.speakers}
    differences = {}
    for rate, (whole, sign) in _RATES.items():
        pairs = [(row, others[row.speaker]) for row in first.speakers]
        if not (pairs := [(a, b) for a, b in pairs if getattr(a, whole)]):
            continue
        ones, twos, weights = np.array([(getattr(a, rate), getattr(b, rate), getattr(a, whole)) for a, b in pairs]).T
        one, two = (float(np.average(each, weights=weights)) for each in (ones, twos))
        interval = cost = None
        if has_interval(a.speaker for a, _ in pairs):
            in_percent = rate != "cross_entropy"
            most = max(100.0, one, two) if in_percent else np.inf
            parts = (twos - ones) * weights / (100 if in_percent else 1)
            interval = ratio_interval(parts, weights, are_counts=in_percent, lowest=-most, highest=most)
            cost = Interval(*sorted(sign * bound for bound in interval))
        differences[rate] = Difference(one, two, two - one, interval, verdict(*names, cost))
    return differences
