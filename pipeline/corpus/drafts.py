"""An utterance whose labels are still the user's own symbols."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.corpus.records import LabelsEnd, Recording, Split
from pipeline.corpus.tracks import Track


class Transcript(NamedTuple):
    """`of_phones` is set where the text is known to be a phone string, whatever the rest of the corpus is."""

    text: str
    of_phones: bool = False


@dataclass(frozen=True)
class Draft:
    """As Utterance. `item` names it in messages. `phones` counts time from the recording's start."""

    name: str
    item: str
    recording: Recording
    start_s: float
    end_s: float
    speaker: str | None
    split: Split | None
    phones: Track | None = None
    transcript: Transcript | None = None
    tier: str | None = None
    textgrid: Path | None = None
    label_files: tuple[Path, ...] = ()
    labels_end: LabelsEnd | None = None
    model_labelled: bool = False
