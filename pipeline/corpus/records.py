"""The records that carry a recording from a corpus, whatever its layout, to a store or an output."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import CorpusError
from pipeline.base.messages import Findings
from pipeline.base.phones import Inventory
from pipeline.corpus.annotations.intervals import OVERSHOOT_S, Track
from pipeline.text.transcripts import Word

Split = Literal["train", "dev", "test"]

USUAL_COVERAGE = 0.9
"""Labels that cover less of their utterance may hide speech under their closing pause."""

_ROUNDING_S = 0.001


@dataclass(frozen=True)
class Recording:
    """An audio file, or one channel of it.

    Attributes:
        name: A relative POSIX path without suffix, under which outputs are written. It is unique in a Corpus.
        path: The audio file.
        duration_s: Its length; infinite until the file has been opened.
        channel: The channel, counted from 0, or None for the mix of all.
        sample_rate: The file's own rate in Hz; 0 until it has been opened.
        id: What a Kaldi or Lhotse manifest calls it. Label files may use that name too.
        channels: How many the file has; 0 until it has been opened.
    """

    name: str
    path: Path
    duration_s: float = math.inf
    channel: int | None = None
    sample_rate: int = 0
    id: str | None = None
    channels: int = 0

    def fit_span(self, start_s: float, end_s: float, findings: Findings) -> tuple[float, float]:
        """Cut a small overshoot off a stretch of the recording, and raise CorpusError for a large one.

        >>> recording = Recording("hello", Path("hello.wav"), duration_s=2.0)
        >>> recording.fit_span(0.5, 2.01, Findings()), recording.fit_span(0.5, math.inf, Findings())
        ((0.5, 2.0), (0.5, 2.0))
        """
        duration_s = self.duration_s
        end_s = duration_s if end_s == math.inf else end_s
        if start_s < -OVERSHOOT_S or max(start_s, end_s) > duration_s + OVERSHOOT_S:
            raise CorpusError(f"runs from {start_s:.6g} to {end_s:.6g} s, but the audio lasts {duration_s:.6g} s")
        if min(end_s, duration_s) <= max(start_s, 0.0):
            raise CorpusError(f"has no length: it runs from {start_s:.6g} to {end_s:.6g} s")
        if start_s < -_ROUNDING_S or end_s > duration_s + _ROUNDING_S:
            findings.mended["utterances cut to the length of their audio"] += 1
        return max(start_s, 0.0), min(end_s, duration_s)


@dataclass(frozen=True)
class PhoneTimes:
    """The phones of an utterance as parallel arrays, sorted and without overlap.

    Time that no interval covers is neither trained on nor scored, so gaps that mean silence are filled.

    Attributes:
        start_s: Shape (intervals,), in seconds from the utterance's start.
        end_s: Likewise.
        phone: The index in the inventory, or IGNORED.
        state: 0, 1 or 2; None unless the labels name states.
        closure_of: For TIMIT labels, the stop of each closure (whose `phone` is silence), and IGNORED elsewhere.
    """

    start_s: Floats
    end_s: Floats
    phone: Ints
    state: Ints | None = None
    closure_of: Ints | None = None


class LabelsEnd(NamedTuple):
    """Where labels stop short of their utterance's end, in seconds from the recording's start.

    `is_declared` is set where the file says that it covers no more, as a TextGrid's tier does. `is_padded` is set
    where an empty label fills the rest.
    """

    origin: str
    end_s: float
    last_phone_end_s: float
    is_declared: bool
    is_padded: bool = False


@dataclass(frozen=True)
class Utterance:
    """One speaker's stretch of a recording, with phone times, a transcript or both.

    A layout lists it, its label files fill in `text` and `labels`, and encoding gives it `words` and `times`.

    Attributes:
        name: Its name in stores and messages, unique in a Corpus.
        recording: The audio.
        start_s: Its start, in seconds from the start of the recording.
        end_s: Its end. A layout leaves it infinite for the end of the recording.
        speaker: Who speaks, if that is known.
        split: The part that the corpus itself puts it in, if the corpus comes split.
        id: What a manifest calls it. Label files may use that name too.
        origin: The line of a manifest or the interval of a label file that defines it, for messages.
        text: The transcript as it is written.
        text_is_phones: Whether `text` was made from phone labels, whatever the other transcripts hold.
        labels: Phone labels as they are written, timed from the recording's start. Encoding replaces them by `times`.
        tier: The user's name for its tier, where a recording has one per speaker.
        tier_number: The place of that tier among the speakers' tiers, from 0.
        textgrid: The recording's TextGrid, if its transcript is in one.
        label_files: The files that its text and labels come from.
        labels_end: Where its labels stop, if that is before its end.
        model_labelled: Whether its phones are phonepipe's own unedited output.
        words: The words of `text`, with their pronunciations.
        times: Its phones, as indices of the corpus's inventory.
        attributes: What else the corpus says of it or its speaker, such as `gender`. Unknown values are missing.
    """

    name: str
    recording: Recording
    start_s: float = 0.0
    end_s: float = math.inf
    speaker: str | None = None
    split: Split | None = None
    id: str | None = None
    origin: str | None = None
    text: str | None = None
    text_is_phones: bool = False
    labels: Track | None = None
    tier: str | None = None
    tier_number: int = 0
    textgrid: Path | None = None
    label_files: tuple[Path, ...] = ()
    labels_end: LabelsEnd | None = None
    model_labelled: bool = False
    words: tuple[Word, ...] | None = None
    times: PhoneTimes | None = None
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def audio(self) -> Path:
        return self.recording.path

    @property
    def item(self) -> str:
        """How the list of what is left out names it."""
        return self.origin or str(self.audio)

    def on(self, recording: Recording, findings: Findings) -> Utterance:
        """Place a listed utterance on its opened recording. Raises CorpusError if it does not lie within it."""
        start_s, end_s = recording.fit_span(self.start_s, self.end_s, findings)
        return replace(self, recording=recording, start_s=start_s, end_s=end_s)


class Listing(NamedTuple):
    """The utterances that a layout lists, before any audio or label file is opened.

    `layout` and `speakers_from` complete the summary's sentences `Layout: ...` and `Speakers from ...`.
    """

    layout: str
    speakers_from: str
    utterances: list[Utterance]


class LabelSearch(NamedTuple):
    """Where label files were looked for: under `trees` and directly in `folders`, by the `stems` of the corpus."""

    trees: Sequence[str] = ()
    folders: Sequence[str] = ()
    stems: Sequence[str] = ()


class InputFiles(NamedTuple):
    """The `files` other than audio that a corpus was read from, and the unused `guesses`, which a model labelled."""

    files: Sequence[Path] = ()
    guesses: Sequence[Path] = ()
    search: LabelSearch = LabelSearch()


@dataclass(frozen=True)
class Corpus:
    """A corpus that has been read and checked, as `read_corpus` returns it.

    Attributes:
        root: The folder that holds it.
        inventory: The phones that its `words` and `times` refer to.
        utterances: Those that can be used.
        findings: What was noticed, mended or left out; `findings.left_out` has each item with its reason.
        inputs: The files that it was read from, by which a store notices changes.
    """

    root: Path
    inventory: Inventory
    utterances: list[Utterance]
    findings: Findings
    inputs: InputFiles = field(default_factory=InputFiles)
