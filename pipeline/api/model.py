"""A loaded model and all that can be done with it."""

from pathlib import Path
from typing import Literal, NamedTuple, Unpack

from pipeline.api.align import AlignmentSummary, align, align_words
from pipeline.api.arguments import (
    AnyPath,
    CorpusKeywords,
    Paths,
    all_paths,
    corpus_options,
    model_source,
    optional_path,
)
from pipeline.api.export import export
from pipeline.api.posteriors import FrameScores, Unit, write_posteriors
from pipeline.api.recordings import Processed
from pipeline.api.score import score
from pipeline.api.transcribe import Transcriber, transcribe_to_folder
from pipeline.base.arrays import Floats, find_device
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress
from pipeline.base.segments import Segment
from pipeline.corpus.records import Split
from pipeline.decode.alignment import TOO_LONG
from pipeline.model.inference import Audio, Speech, read_speech
from pipeline.model.model import Model
from pipeline.scoring.results import Scores
from pipeline.text.transcripts import pronounce


class AlignedText(NamedTuple):
    """`misfit` says why the text seems not to be what was said. A missing word has the one phone `spn`."""

    words: list[Segment]
    phones: list[Segment]
    misfit: str | None
    missing_words: list[str]


class PhoneModel:
    """Made by `load`. `audio` is a file, or an array with its `sample_rate`; `channel` counts from 1."""

    def __init__(self, parts: Model) -> None:
        self.parts = parts

    def __repr__(self) -> str:
        return f"<PhoneModel of {len(self.phones)} phones: {self.parts.classifier.network.architecture}>"

    @property
    def phones(self) -> list[str]:
        """The columns of posteriors per phone."""
        return FrameScores(self.parts, "phone").columns

    @property
    def states(self) -> list[str]:
        """The columns of posteriors per state."""
        return FrameScores(self.parts, "state").columns

    def transcribe(
        self, audio: Audio, sample_rate: int | None = None, *, ipa: bool = False, channel: int | None = None
    ) -> list[Segment]:
        return Transcriber(self.parts, ipa).phones(self._speech(audio, sample_rate, channel))

    def align(
        self,
        audio: Audio,
        text: str,
        sample_rate: int | None = None,
        *,
        lexicon: AnyPath | None = None,
        transcripts: Literal["words", "phones"] = "words",
        ipa: bool = False,
        channel: int | None = None,
    ) -> AlignedText:
        """The times of the words and phones of `text`, pronounced as in `lexicon` or else CMUdict."""
        speech = self._speech(audio, sample_rate, channel)
        options = corpus_options({"lexicon": lexicon, "transcripts": transcripts})
        words, missing = pronounce(text, self.parts.inventory, lexicon=options.lexicon, kind=options.transcripts)
        times = align_words(self.parts, speech.frames, words, 0, speech.duration_s)
        if times is None:
            raise CorpusError(f"Cannot align {speech.duration_s:.2f} s: {TOO_LONG}.")
        return AlignedText(times.words, Transcriber(self.parts, ipa).respelt(times.phones), times.misfit, missing)

    def posteriors(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        per: Unit = "state",
        log_likelihoods: bool = False,
        channel: int | None = None,
    ) -> Floats:
        """A row per 10 ms, and a column for each of `states` or `phones`."""
        return FrameScores(self.parts, per, log_likelihoods).array(self._speech(audio, sample_rate, channel).frames)

    def transcribe_files(
        self,
        paths: Paths,
        output: AnyPath,
        *,
        format: str = "textgrid",
        ipa: bool = False,
        plot: bool = False,
        channel: int | None = None,
        overwrite: bool = False,
        progress: Progress = SILENT,
    ) -> Processed[Path]:
        """`phonepipe transcribe -o`. Recordings that cannot be read are in the result's `failures`."""
        return transcribe_to_folder(
            Transcriber(self.parts, ipa),
            all_paths(paths),
            Path(output),
            format=format,
            plot=plot,
            channel=channel,
            overwrite=overwrite,
            progress=progress,
        )

    def write_posteriors(
        self,
        paths: Paths,
        output: AnyPath,
        *,
        format: str = "npy",
        per: Unit = "state",
        log_likelihoods: bool = False,
        channel: int | None = None,
        overwrite: bool = False,
        progress: Progress = SILENT,
    ) -> Processed[Path]:
        """`phonepipe posteriors`. Recordings that cannot be read are in the result's `failures`."""
        return write_posteriors(
            FrameScores(self.parts, per, log_likelihoods),
            all_paths(paths),
            Path(output),
            format=format,
            channel=channel,
            overwrite=overwrite,
            progress=progress,
        )

    def align_corpus(
        self,
        corpus: AnyPath,
        output: AnyPath,
        *,
        format: str = "textgrid",
        strict: bool = False,
        overwrite: bool = False,
        progress: Progress = SILENT,
        **options: Unpack[CorpusKeywords],
    ) -> AlignmentSummary:
        """`phonepipe align`."""
        return align(
            self.parts,
            Path(corpus),
            Path(output),
            corpus_options(options),
            format=format,
            strict=strict,
            overwrite=overwrite,
            progress=progress,
        )

    def score(
        self,
        store: AnyPath,
        *,
        split: Split | Literal["all"] | None = None,
        protocol: str = "default",
        report: AnyPath | None = None,
        overwrite: bool = False,
        progress: Progress = SILENT,
    ) -> Scores:
        """`phonepipe score`."""
        return score(
            self.parts,
            Path(store),
            split=split,
            protocol=protocol,
            report=optional_path(report),
            overwrite=overwrite,
            progress=progress,
        )

    def export(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """`phonepipe export`."""
        export(self.parts, Path(path), overwrite=overwrite)

    def _speech(self, audio: Audio, sample_rate: int | None, channel: int | None) -> Speech:
        return read_speech(self.parts.config, audio, sample_rate=sample_rate, channel=channel)


def load(path: AnyPath | None = None, *, device: str = "cpu") -> PhoneModel:
    """Load a model file or run folder, or else the bundled English model."""
    return PhoneModel(Model.load(model_source(path)).on(find_device(device)))
