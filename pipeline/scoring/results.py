"""The figures that scoring yields, and the differences between two models."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pipeline.formats import table
from pipeline.scoring.intervals import Interval, difference_interval, has_interval, ratio_interval, verdict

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


class Difference(NamedTuple):
    """The second model's figure less the first's, with its 95% interval over the speakers."""

    first: float
    second: float
    difference: float
    interval: Interval | None
    verdict: str

    def to_json(self) -> dict[str, Any]:
        return dict(_plain(self))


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
