"""Labelled stretches of time, as label files hold them and as models produce them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Segment(NamedTuple):
    start_s: float
    end_s: float
    label: str
    confidence: float | None = None


@dataclass(frozen=True)
class Tier:
    """Segments in time order; gaps are allowed. `speaker` is set where one recording has several."""

    name: str
    segments: Sequence[Segment]
    speaker: str | None = None


@dataclass(frozen=True)
class Annotation:
    """The tiers of one recording. Our own are named `words` and `phones`. `channel` counts from 1."""

    recording: str
    duration_s: float
    tiers: Sequence[Tier]
    channel: int | None = None
