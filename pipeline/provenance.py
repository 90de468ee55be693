"""What a model was trained on, so that a score can say whether it is held out."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Heard:
    """The speakers' names, and the fingerprints of utterances and files, which stay the same under other names."""

    speakers: list[str]
    fingerprints: list[int]
    file_fingerprints: list[int]
    hours: float

    def __add__(self, other: "Heard") -> "Heard":
        speakers = sorted({*self.speakers, *other.speakers})
        files = self.file_fingerprints + other.file_fingerprints
        return Heard(speakers, self.fingerprints + other.fingerprints, files, self.hours + other.hours)


@dataclass(frozen=True)
class Provenance:
    """`has_closures` is set where the training labels kept stop closures apart, as TIMIT's do."""

    train: Heard
    dev: Heard
    has_closures: bool
    recipe: dict[str, Any]
    history: list[dict[str, float]]
