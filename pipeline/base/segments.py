"""Labelled stretches of time, as label files hold them and as models produce them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Segment(NamedTuple):
    """A labelled stretch of a recording, such as a phone or a word.

    Attributes:
        start_s: Its start, in seconds from the start of the recording.
        end_s: Its end, likewise.
        label: The phone or word.
        confidence: From 0 to 1 where a model gave it, and otherwise None.

    >>> phone = Segment(0.25, 0.5, "iy")
    >>> phone.label, phone.end_s - phone.start_s
    ('iy', 0.25)
    """

    start_s: float
    end_s: float
    label: str
    confidence: float | None = None


@dataclass(frozen=True)
class Tier:
    """A named row of segments in time order, gaps allowed.

    `speaker` is set where one recording has several, and `channel`, from 1, where each has their own. The segments of
    a tier that `is_points` are moments, and end where they start.
    """

    name: str
    segments: Sequence[Segment]
    speaker: str | None = None
    channel: int | None = None
    is_points: bool = False


@dataclass(frozen=True)
class Annotation:
    """The tiers of one recording. Our own are named `words` and `phones`. `channel` counts from 1."""

    recording: str
    duration_s: float
    tiers: Sequence[Tier]
    channel: int | None = None
