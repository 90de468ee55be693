"""The figures that scoring yields, their confidence intervals over speakers, and the differences between two models."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pipeline.formats import table

NO_CLEAR_DIFFERENCE = "no clear difference"

_TAIL = 0.025

_HIGHEST_BOUNDED_RATE = 0.9
"""Insertions can take an error rate past 100%, so above this one its interval is not held below that."""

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


class PhoneErrors(NamedTuple):
    """The errors on one phone or broad class. An insertion counts for the phone that was inserted."""

    name: str
    phone_error_rate: float | None
    substitutions: int
    deletions: int
    insertions: int
    reference_phones: int


class UtteranceErrors(NamedTuple):
    """The errors in one utterance. `reference` and `recognized` are aligned, with None opposite a lone phone."""

    name: str
    speaker: str | None
    phone_error_rate: float | None
    substitutions: int
    deletions: int
    insertions: int
    reference_phones: int
    reference: tuple[str | None, ...]
    recognized: tuple[str | None, ...]

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


class EdgeAccuracy(NamedTuple):
    """How near some starts and ends lie to the reference's: the percentages within each distance, and the mean."""

    within_10_ms: float
    within_20_ms: float
    within_25_ms: float
    within_50_ms: float
    mean_error_ms: float
    edges: int


class Boundaries(NamedTuple):
    """The accuracy of the starts and ends of one kind of unit, phones or words.

    Attributes:
        overall: That of all paired units.
        reference_edges: How many edges there would be if every unit of the reference had a partner.
        interval: The 95% interval of the mean error over the speakers.
        speakers: The accuracy for each speaker.
        neighbours: For phones, by the broad classes before and after the edge, most frequent first.
    """

    overall: EdgeAccuracy
    reference_edges: int
    interval: Interval | None
    speakers: dict[str | None, EdgeAccuracy]
    neighbours: dict[tuple[str, str], EdgeAccuracy]


class Group(NamedTuple):
    """The phone errors of the utterances that share a value of a column, which is None where it is unknown."""

    value: str | None
    phone_error_rate: float
    interval: Interval | None
    speakers: int
    utterances: int
    reference_phones: int


class GroupDifference(NamedTuple):
    """The second group's phone error rate less the first's, with its 95% interval over the speakers."""

    first: str
    second: str
    difference: float
    interval: Interval | None
    verdict: str


class Breakdown(NamedTuple):
    """The phone errors by the values of one column."""

    groups: tuple[Group, ...]
    differences: tuple[GroupDifference, ...]


@dataclass(frozen=True)
class Scores(Figures):
    """The scores of a model or of a system's output: the figures over all speakers, and what is needed to read them.

    Attributes:
        cross_entropy: Nats per labelled frame. This and the two accuracies are None on transcripts.
        state_accuracy: The percentage of frames whose most probable state is right.
        phone_accuracy: The same for the most probable phone class.
        phone_error_rate: `substitutions`, `deletions` and `insertions`, in percent of `reference_phones`.
        intervals: The 95% interval of each of these four over the speakers.
        protocol: The name of the scoring rules, which `protocol_description` spells out.
        unscored_share: The percentage of the speech that has no reference; `unscored_description` has its counts.
        held_out: Whether the speech and its speakers are new to the model; None for output, which cannot tell.
        caveats: What a reader of the figures must know.
        speakers: The figures of each speaker.
        classes: The phones that are told apart.
        confusions: The pairs of reference and recognized phones, most frequent first.
        phones: The errors on each phone, and `phone_classes` those on each broad class.
        boundaries: The accuracy of the times of `phones` and of `words`, where both sides have them.
        by: The errors by each column that was asked for.
        missing: The utterances that a system's output lacks, whose phones count as deleted.
        utterances: The errors and aligned phones of each utterance, worst first. They are not in the JSON.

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
    held_out: bool | None
    caveats: tuple[str, ...]
    speakers: tuple[SpeakerFigures, ...]
    classes: tuple[str, ...]
    confusions: tuple[Confusion, ...]
    phones: tuple[PhoneErrors, ...]
    phone_classes: tuple[PhoneErrors, ...]
    utterances: tuple[UtteranceErrors, ...] = field(repr=False)
    boundaries: dict[str, Boundaries] = field(default_factory=dict, hash=False)
    by: dict[str, Breakdown] = field(default_factory=dict, hash=False)
    missing: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The scores as plain dicts and lists, as `score --json` prints them."""
        shown = {name: value for name, value in vars(self).items() if name != "utterances"}
        shown["intervals"] = vars(self.intervals)
        shown["speakers"] = [{"speaker": row.speaker} | asdict(row) for row in self.speakers]
        shown["boundaries"] = {
            unit: each.overall._asdict()
            | {
                "reference_edges": each.reference_edges,
                "interval": each.interval,
                "speakers": [{"speaker": who} | row._asdict() for who, row in each.speakers.items()],
                "neighbours": [{"before": a, "after": b} | row._asdict() for (a, b), row in each.neighbours.items()],
            }
            for unit, each in self.boundaries.items()
        }
        return dict(_plain(shown))

    def utterances_csv(self) -> str:
        """The utterances as CSV, worst first. A `*` stands opposite a deleted or an inserted phone."""
        header = ("utterance", *UtteranceErrors._fields[1:])
        rows = ((*row[:-2], *(" ".join(each or "*" for each in side) for side in row[-2:])) for row in self.utterances)
        return table.render_rows(header, rows)


def _plain(value: Any) -> Any:
    """Turn named tuples into dicts and other tuples into lists, at any depth."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value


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


def error_interval(errors: ArrayLike, phones: ArrayLike) -> Interval:
    """The 95% interval of a phone error rate, from each speaker's errors and reference phones, shape (speakers,)."""
    if np.sum(errors) > _HIGHEST_BOUNDED_RATE * np.sum(phones):
        return ratio_interval(errors, phones, are_counts=True)
    return share_interval(errors, phones)


def difference_interval(first: ArrayLike, second: ArrayLike, *, are_counts: bool) -> Interval:
    """Student's 95% interval of the second ratio less the first, in percent if their parts are counts.

    Each speaker is left out of both in turn, so those who are in both are paired and the others are independent.

    Args:
        first: The parts and the wholes of the first ratio, shape (2, speakers), with zeros for a speaker who has no
            share in it. Two or more speakers must have one.
        second: Those of the second, for the same speakers.

    >>> apart = difference_interval([[10, 12, 0, 0], [99, 99, 0, 0]], [[0, 0, 80, 82], [0, 0, 99, 99]], are_counts=True)
    >>> round((apart.low + apart.high) / 2)
    71
    """
    from scipy.special import stdtrit

    parts, wholes = np.array([first, second], float).transpose(1, 0, 2)
    above, below = parts.sum(axis=1), wholes.sum(axis=1)
    moves = (above[:, None] - parts) / (below[:, None] - wholes) - (above / below)[:, None]
    sizes = np.count_nonzero(wholes, axis=1)
    moves *= np.sqrt((sizes - 1) / sizes)[:, None]
    variance = max(np.sum((moves[1] - moves[0]) ** 2), np.sum((above + 1) / below**2) if are_counts else 0)
    half = stdtrit(min(map(_freedom, wholes)), 1 - _TAIL) * math.sqrt(variance)
    difference, scale = np.diff(above / below).item(), 100 if are_counts else 1
    return Interval(scale * float(difference - half), scale * float(difference + half))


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


def verdict(first: str, second: str, interval: Interval | None, better: str = "is better") -> str:
    """Say which of two is better, from the `interval` of the second's figure less the first's. Lower is better."""
    if interval is None or interval.low <= 0 <= interval.high:
        return NO_CLEAR_DIFFERENCE
    return f"{first if interval.low > 0 else second} {better}"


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
        if not (pairs := [(a, b) for a, b in pairs if getattr(a, whole) and getattr(b, whole)]):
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
    for unit in (each for each in first.boundaries if each in second.boundaries):
        differences[f"{unit.removesuffix('s')}_boundary_error_ms"] = _compare_boundaries(
            first.boundaries[unit], second.boundaries[unit], names
        )
    return differences


def _compare_boundaries(first: Boundaries, second: Boundaries, names: tuple[str, str]) -> Difference:
    """Compare the mean errors. The two need not have paired the same units."""
    one, two, interval = first.overall.mean_error_ms, second.overall.mean_error_ms, None
    if first.interval and second.interval:
        speakers = first.speakers | second.speakers
        rows = [[each.speakers.get(who) for who in speakers] for each in (first, second)]
        sums = np.array([[(r.mean_error_ms * r.edges, r.edges) if r else (0, 0) for r in each] for each in rows])
        interval = difference_interval(sums[0].T, sums[1].T, are_counts=False)
    return Difference(one, two, two - one, interval, verdict(*names, interval))


def _over_speakers(parts: ArrayLike, wholes: ArrayLike) -> tuple[float, float, float]:
    """The ratio, its jackknife variance and Student's quantile."""
    from scipy.special import stdtrit

    above, below = np.asarray(parts, float), np.asarray(wholes, float)
    ratio = above.sum() / below.sum()
    without_each = (above.sum() - above) / (below.sum() - below)
    variance = (len(below) - 1) * np.mean((without_each - ratio) ** 2)
    return float(ratio), float(variance), float(stdtrit(_freedom(below), 1 - _TAIL))


def _freedom(sizes: ArrayLike) -> float:
    """The degrees of freedom of speakers of these sizes. Unequal ones count as fewer (Kish)."""
    return max(float(np.sum(sizes) ** 2 / np.sum(np.square(sizes))) - 1, 1)
