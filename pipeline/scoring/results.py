"""The figures that scoring yields, their confidence intervals over speakers, and the differences between two models."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

NO_CLEAR_DIFFERENCE = "no clear difference"

_TAIL = 0.025

_RATES = {
    "phone_error_rate": ("reference_phones", 1),
    "phone_accuracy": ("frames", -1),
    "state_accuracy": ("frames", -1),
    "cross_entropy": ("frames", 1),
}
"""What each is counted over, and its sign as a cost."""


@dataclass(frozen=True)
class Figures:
    """The frame and phone figures of some speech. Cross-entropy is in nats per frame, the other rates in percent.

    A rate is None where there was nothing to measure it on: no labelled frames, or no reference phones.
    """

    cross_entropy: float | None
    state_accuracy: float | None
    phone_accuracy: float | None
    phone_error_rate: float | None
    substitutions: int
    deletions: int
    insertions: int
    reference_phones: int
    frames: int


@dataclass(frozen=True)
class SpeakerFigures(Figures):
    """The figures of one speaker, who is None for the utterances whose speaker is not known."""

    speaker: str | None


class Interval(NamedTuple):
    """The bounds of a 95% confidence interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Intervals:
    """95% intervals over the speakers; None where fewer than two known speakers have the figure."""

    cross_entropy: Interval | None
    state_accuracy: Interval | None
    phone_accuracy: Interval | None
    phone_error_rate: Interval | None


class Confusion(NamedTuple):
    """How often one phone was recognized as another or as itself.

    `reference` is None for an insertion, and `recognized` for a deletion.
    """

    reference: str | None
    recognized: str | None
    tokens: int


@dataclass(frozen=True)
class Scores(Figures):
    """A phone model's scores on a store: the figures over all speakers, and what is needed to read them.

    Attributes:
        cross_entropy: Nats per labelled frame. This and the two accuracies are None on transcripts.
        state_accuracy: The percentage of frames whose most probable state is right.
        phone_accuracy: The same for the most probable phone class.
        phone_error_rate: `substitutions`, `deletions` and `insertions`, in percent of `reference_phones`.
        intervals: The 95% interval of each of these four over the speakers.
        protocol: The name of the scoring rules, which `protocol_description` spells out.
        unscored_share: The percentage of the speech that has no reference; `unscored_description` has its counts.
        held_out: Whether the speech and its speakers are new to the model.
        caveats: What a reader of the figures must know.
        speakers: The figures of each speaker.
        classes: The phones that are told apart.
        confusions: The pairs of reference and recognized phones, most frequent first.

    >>> _ = pipeline.prepare("corpus/", "scored")
    >>> scores = pipeline.load().score("scored")
    >>> errors = scores.substitutions + scores.deletions + scores.insertions
    >>> scores.phone_error_rate == 100 * errors / scores.reference_phones
    True
    """

    intervals: Intervals
    protocol: str
    protocol_description: str
    unscored_share: float
    unscored_description: str
    held_out: bool
    caveats: tuple[str, ...]
    speakers: tuple[SpeakerFigures, ...]
    classes: tuple[str, ...]
    confusions: tuple[Confusion, ...]

    def to_json(self) -> dict[str, Any]:
        """The scores as plain dicts and lists, as `score --json` prints them."""
        intervals = vars(self.intervals)
        return asdict(self) | {
            "intervals": {name: bounds and bounds._asdict() for name, bounds in intervals.items()},
            "caveats": list(self.caveats),
            "speakers": [{"speaker": row.speaker} | asdict(row) for row in self.speakers],
            "classes": list(self.classes),
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }


def share_interval(parts: ArrayLike, wholes: ArrayLike) -> Interval:
    """Korn and Graubard's 95% interval of `sum(parts) / sum(wholes)`, in percent.

    It is the exact binomial interval for as many independent trials as the speakers' spread is worth.

    Args:
        parts: A count per speaker, such as errors, shape (speakers,).
        wholes: What each is a share of, shape (speakers,).

    >>> [round(bound) for bound in share_interval([10, 20, 30], [100, 100, 100])]
    [3, 56]
    """
    from scipy.special import betaincinv, ndtri

    share, variance, quantile = _over_speakers(parts, wholes)
    trials = min(float(np.sum(wholes)), share * (1 - share) / variance if variance else math.inf)
    trials *= (ndtri(1 - _TAIL) / quantile) ** 2
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1
    return Interval(100 * float(low), 100 * float(high))


def ratio_interval(
    parts: ArrayLike, wholes: ArrayLike, *, are_counts: bool, lowest: float = 0, highest: float = math.inf
) -> Interval:
    """Student's 95% interval of `sum(parts) / sum(wholes)` over speakers, in percent if the parts are counts.

    Counts vary at least as Poisson's do, even where a few speakers happen to agree.
    """
    ratio, variance, quantile = _over_speakers(parts, wholes)
    if are_counts:
        least = float((np.abs(parts).sum() + 1) / float(np.sum(wholes)) ** 2)
        ratio, variance = 100 * ratio, 100**2 * max(variance, least)
    half = quantile * math.sqrt(variance)
    return Interval(max(ratio - half, lowest), min(ratio + half, highest))


def mean_interval(values: ArrayLike) -> Interval | None:
    """Student's 95% interval of a mean, or None for fewer than two values.

    >>> [round(bound, 2) for bound in mean_interval([1, 2, 3])]
    [-0.48, 4.48]
    """
    each = np.asarray(values, float)
    return ratio_interval(each, np.ones(len(each)), are_counts=False, lowest=-math.inf) if len(each) > 1 else None


def has_interval(speakers: Iterable[str | None]) -> bool:
    """Whether two or more of the speakers are known."""
    return len(set(speakers) - {None}) > 1


def verdict(first: str, second: str, interval: Interval | None) -> str:
    """Say which of two is better, from the `interval` of the second's figure less the first's. Lower is better."""
    if interval is None or interval.low <= 0 <= interval.high:
        return NO_CLEAR_DIFFERENCE
    return f"{first if interval.low > 0 else second} is better"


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


def _over_speakers(parts: ArrayLike, wholes: ArrayLike) -> tuple[float, float, float]:
    """The ratio, its jackknife variance and Student's quantile. Speakers of unequal size count as fewer (Kish)."""
    from scipy.special import stdtrit

    above, below = np.asarray(parts, float), np.asarray(wholes, float)
    ratio = above.sum() / below.sum()
    without_each = (above.sum() - above) / (below.sum() - below)
    variance = (len(below) - 1) * np.mean((without_each - ratio) ** 2)
    freedom = max(below.sum() ** 2 / np.sum(below**2) - 1, 1)
    return float(ratio), float(variance), float(stdtrit(freedom, 1 - _TAIL))
