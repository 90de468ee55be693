"""Two models' scores on the same speakers."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.scoring.intervals import mean_interval, verdict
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
    """Speakers are paired, so what makes one hard for both models drops out."""
    others = {row.speaker: row for row in second.speakers}
    differences = {}
    for rate, (whole, sign) in _RATES.items():
        paired = [(row, others[row.speaker]) for row in first.speakers if row.speaker in others]
        figures = [(getattr(a, rate), getattr(b, rate), getattr(a, whole)) for a, b in paired]
        if measured := [each for each in figures if None not in each]:
            ones, twos, weights = np.array(measured).T
            one, two = (float(np.average(each, weights=weights)) for each in (ones, twos))
            said = verdict(*names, mean_interval(sign * (twos - ones), weights))
            differences[rate] = Difference(one, two, two - one, mean_interval(twos - ones, weights), said)
    return differences
