"""The figures that scoring yields."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Figures:
    """Cross-entropy is in nats per frame, the other three rates in percent.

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
    """`speaker` is None for the utterances whose speaker is not known."""

    speaker: str | None


class Interval(NamedTuple):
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
    """The figures over all speakers, and what is needed to read them. Confusions are most frequent first.

    `unscored_share` is the percentage of the speech that has no reference, and `unscored_description` its counts.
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
        intervals = vars(self.intervals)
        return asdict(self) | {
            "intervals": {name: bounds and bounds._asdict() for name, bounds in intervals.items()},
            "caveats": list(self.caveats),
            "speakers": [{"speaker": row.speaker} | asdict(row) for row in self.speakers],
            "classes": list(self.classes),
            "confusions": [confusion._asdict() for confusion in self.confusions],
        }
