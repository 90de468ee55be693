"""What reading a corpus yields, whatever its layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.base.arrays import Floats, Ints
from pipeline.base.messages import Findings
from pipeline.base.phones import Inventory
from pipeline.corpus.annotations.intervals import Track
from pipeline.text.transcripts import Word

Split = Literal["train", "dev", "test"]


@dataclass(frozen=True)
class Recording:
    """`name` is unique in its corpus: a relative POSIX path without suffix, under which outputs are written."""

    name: str
    path: Path
    duration_s: float
    channel: int | None = None


@dataclass(frozen=True)
class PhoneTimes:
    """Labelled intervals as parallel arrays: sorted, without overlap, in seconds from the utterance's start.

    `phone` indexes the inventory or is IGNORED. Time that no interval covers is ignored too, so readers
    fill the gaps that mean silence. `state` is 0, 1 or 2 for state-level labels and otherwise None.
    `closure_of` is None but for TIMIT labels, where it gives the stop of each closure (whose `phone` is
    silence) and IGNORED elsewhere.
    """

    start_s: Floats
    end_s: Floats
    phone: Ints
    state: Ints | None = None
    closure_of: Ints | None = None


class LabelsEnd(NamedTuple):
    """Where labels stop short of their utterance's end, in seconds from the recording's start.

    `is_declared` is set where the file says that it covers no more, as a TextGrid's tier does.
    """

    origin: str
    end_s: float
    last_phone_end_s: float
    is_declared: bool


@dataclass(frozen=True)
class Utterance:
    """One speaker's stretch of a recording, with phone times, a transcript or both.

    `tier` is the user's name for the tier that it came from, where a recording has one per speaker,
    and `textgrid` the file that its transcript is in, if that is a TextGrid. `model_labelled` says that its
    phones are phonepipe's own unedited output.
    """

    name: str
    recording: Recording
    start_s: float
    end_s: float
    speaker: str | None
    split: Split | None = None
    times: PhoneTimes | None = None
    words: tuple[Word, ...] | None = None
    tier: str | None = None
    textgrid: Path | None = None
    label_files: tuple[Path, ...] = ()
    labels_end: LabelsEnd | None = None
    model_labelled: bool = False


class LabelSearch(NamedTuple):
    """Where label files were looked for: under `trees` and directly in `folders`, by the `stems` of the corpus."""

    trees: Sequence[str] = ()
    folders: Sequence[str] = ()
    stems: Sequence[str] = ()


class InputFiles(NamedTuple):
    """The `files` other than audio that a corpus rests on, and the `guesses` of our own that were passed over."""

    files: Sequence[Path] = ()
    guesses: Sequence[Path] = ()
    search: LabelSearch = LabelSearch()


@dataclass(frozen=True)
class Corpus:
    root: Path
    inventory: Inventory
    utterances: list[Utterance]
    findings: Findings
    inputs: InputFiles = field(default_factory=InputFiles)


class Transcript(NamedTuple):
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
