"""A loaded phone model, with methods for one recording and for each command that takes a model."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from pipeline.api.align import AlignmentSummary, align
from pipeline.api.export import export_onnx
from pipeline.api.options import AnyPath, Paths, model_source
from pipeline.api.posteriors import posteriors
from pipeline.api.recordings import Processed
from pipeline.api.score import ModelComparison, score
from pipeline.api.transcribe import transcribe
from pipeline.assessment.reading import Assessment, assess
from pipeline.assessment.scorer import Scorer
from pipeline.base.arrays import Floats, find_device
from pipeline.base.errors import CorpusError
from pipeline.base.segments import Segment
from pipeline.decode.boundaries import AlignedText, PhoneSymbols, checked_symbols
from pipeline.decode.mismatches import TOO_LONG
from pipeline.features.reading import Audio, read_frames
from pipeline.model import inference
from pipeline.model.model import Model
from pipeline.model.stream import Stream
from pipeline.scoring.results import Scores
from pipeline.text.transcripts import pronounce


class PhoneModel(Model):
    """A trained phone model, as `load` and `train` return it.

    `audio` is a file, or an array (samples,) or (samples, channels) with its `sample_rate`. The channels are mixed
    unless `channel`, counted from 1, picks one.

    >>> pipeline.load()
    <PhoneModel of 45 phones: ...>
    """

    def __repr__(self) -> str:
        return f"<PhoneModel of {len(self.phones)} phones: {self.classifier.network.architecture}>"

    @property
    def phones(self) -> list[str]:
        """The names of the columns of posteriors per phone.

        >>> "sil" in pipeline.load().phones
        True
        """
        return inference.columns(self, "phone")

    @property
    def states(self) -> list[str]:
        """The names of the columns of posteriors per state.

        >>> pipeline.load().states[:3]
        ['aa_s2', 'aa_s3', 'aa_s4']
        """
        return inference.columns(self, "state")

    def transcribe(
        self, audio: Audio, sample_rate: int | None = None, *, ipa: bool = False, channel: int | None = None
    ) -> list[Segment]:
        """Recognize the phones of one recording.

        Args:
            audio: A file, or samples (samples,) or (samples, channels).
            sample_rate: That of the samples, in Hz.
            ipa: Spell the English phones in IPA.
            channel: The channel, counted from 1.

        Returns:
            Segments that cover the recording, each with `start_s`, `end_s`, `label` and `confidence`.

        >>> pipeline.load().transcribe(np.zeros(16000), 16000)
        [Segment(start_s=0.0, end_s=1.0, label='sil', confidence=1.0)]
        """
        frames, duration_s = read_frames(audio, self.config, sample_rate=sample_rate, channel=channel)
        return inference.transcribe(self, frames, 0, duration_s, ipa=ipa)

    def stream(
        self,
        sample_rate: int | None = None,
        *,
        per: inference.Unit = "state",
        ipa: bool = False,
        channel: int | None = None,
    ) -> Stream:
        """Begin to recognize live speech.

        Args:
            sample_rate: That of the samples, in Hz; by default the model's, which is 16000 for the bundled one.
            per: The posteriors have a column for each of `states`, or for each of `phones`.
            ipa: Spell the English phones in IPA.
            channel: The channel, counted from 1.

        Returns:
            A stream. Its `feed(samples)` returns the phones that have been settled, and `finish()` the rest.

        >>> stream = pipeline.load().stream(16000)
        >>> phones = stream.feed(np.zeros(6000)) + stream.feed(np.zeros(10000)) + stream.finish()
        >>> [(phone.label, phone.end_s, phone.posteriors.shape) for phone in phones]
        [('sil', 1.0, (100, 135))]
        """
        rate = self.config.sample_rate if sample_rate is None else sample_rate
        return Stream(self, rate, per, ipa=ipa, channel=channel)

    def align(
        self,
        audio: Audio,
        text: str,
        sample_rate: int | None = None,
        *,
        lexicon: Paths | None = None,
        language: str | None = None,
        transcripts: Literal["words", "phones"] = "words",
        symbols: PhoneSymbols | None = None,
        ipa: bool = False,
        channel: int | None = None,
    ) -> AlignedText:
        """Find the times of the words and phones of a text in one recording.

        Args:
            audio: A file, or samples (samples,) or (samples, channels).
            text: What is said.
            sample_rate: That of the samples, in Hz.
            lexicon: One or more files of pronunciations, among which `english` is CMUdict, the default.
            language: The code of a language whose pronunciations espeak-ng gives.
            transcripts: Whether `text` holds words or phones.
            symbols: Spell the phones as the `model` does, as the `lexicon` does, or in `ipa`.
            ipa: Short for `symbols="ipa"`.
            channel: The channel, counted from 1.

        Returns:
            The `words` and `phones` as segments, the `missing_words`, the `unspoken_words` and the `misfit`.

        >>> [word.label for word in pipeline.load().align("hello.wav", "Hello, world!").words]
        ['Hello,', 'world!']
        """
        frames, duration_s = read_frames(audio, self.config, sample_rate=sample_rate, channel=channel)
        words, missing = pronounce(text, self.inventory, lexicon=lexicon, language=language, kind=transcripts)
        symbols = checked_symbols(symbols or ("ipa" if ipa else None))
        if not (aligned := inference.align_words(self, frames, words, 0, duration_s, symbols)):
            raise CorpusError(f"Cannot align {duration_s:.2f} s: {TOO_LONG}.")
        return aligned._replace(missing_words=missing)

    def assess(
        self,
        audio: Audio,
        text: str,
        sample_rate: int | None = None,
        *,
        lexicon: Paths | None = None,
        transcripts: Literal["words", "phones"] = "words",
        symbols: PhoneSymbols | None = None,
        channel: int | None = None,
    ) -> Assessment:
        """Score each phone of a reading of an English text from 0 to 2. Only the bundled models can.

        The arguments are those of `align`.

        Returns:
            The reading's `score`, and its `words` and `phones`, each with its own. A phone also has the one `heard`.

        >>> [phone.label for phone in pipeline.load().assess("hello.wav", "Hi!").phones]
        ['hh', 'ay']
        """
        scorer, symbols = self._scorer, checked_symbols(symbols)
        frames, duration_s = read_frames(audio, self.config, sample_rate=sample_rate, channel=channel)
        words, missing = pronounce(text, self.inventory, lexicon=lexicon, kind=transcripts)
        if not (assessment := assess(self, scorer, frames, words, 0, duration_s, symbols)):
            raise CorpusError(f"Cannot assess {duration_s:.2f} s: {TOO_LONG}.")
        return assessment._replace(aligned=assessment.aligned._replace(missing_words=missing))

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer.of(self)

    def posteriors(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        *,
        per: inference.Unit = "state",
        log_likelihoods: bool = False,
        channel: int | None = None,
    ) -> Floats:
        """Compute the posteriors of every frame of one recording.

        Args:
            audio: A file, or samples (samples,) or (samples, channels).
            sample_rate: That of the samples, in Hz.
            per: A column for each of `states`, or for each of `phones`.
            log_likelihoods: Return the log of each posterior over its prior.
            channel: The channel, counted from 1.

        Returns:
            An array (frames, columns), with a frame per 10 ms.

        >>> pipeline.load().posteriors(np.zeros(16000), 16000, per="phone").shape
        (100, 45)
        """
        empty = np.empty((0, len(inference.columns(self, per))), np.float32)
        frames, _ = read_frames(audio, self.config, sample_rate=sample_rate, channel=channel)
        return np.concatenate([empty, *inference.posteriors(self, frames, per, log_likelihoods=log_likelihoods)])

    def transcribe_files(self, paths: Paths, output: AnyPath, **options: Any) -> Processed[Path]:
        """Call `pipeline.transcribe` with this model. The arguments and the result are described there.

        >>> list(pipeline.load().transcribe_files("recordings", "ctms", format="ctm").results)
        ['anna_1', 'ben_1']
        """
        return transcribe(paths, output, model=self, **options)

    def write_posteriors(self, paths: Paths, output: AnyPath, **options: Any) -> Processed[Path]:
        """Call `pipeline.posteriors` with this model. The arguments and the result are described there.

        >>> pipeline.load().write_posteriors("hello.wav", "arks", format="ark").results["hello"].name
        'hello.ark'
        """
        return posteriors(paths, output, model=self, **options)

    def align_corpus(self, corpus: AnyPath, output: AnyPath, **options: Any) -> AlignmentSummary:
        """Call `pipeline.align` with this model. The arguments and the result are described there.

        >>> pipeline.load().align_corpus("recordings", "times", format="csv").recordings
        2
        """
        return align(corpus, output, model=self, **options)

    @overload
    def score(self, store: AnyPath, *, against: None = None, **options: Any) -> Scores: ...
    @overload
    def score(self, store: AnyPath, *, against: AnyPath | Model, **options: Any) -> ModelComparison: ...
    def score(self, store: AnyPath, **options: Any) -> Scores | ModelComparison:
        """Call `pipeline.score` with this model. The arguments and the result are described there.

        >>> pipeline.load().score(pipeline.prepare("corpus", "store").store.path).held_out
        True
        """
        scores: Scores | ModelComparison = score(self, store, **options)
        return scores

    def export(self, path: AnyPath, **options: Any) -> None:
        """Call `pipeline.export_onnx` with this model. The arguments are described there.

        >>> pipeline.load().export("mine.onnx")
        """
        export_onnx(path, model=self, **options)


def load(path: AnyPath | None = None, *, device: str = "cpu") -> PhoneModel:
    """Load a phone model.

    Args:
        path: A model file or run folder. None or the text `english` is the bundled English model.
        device: `cpu` or, with the torch extra, `cuda`, `cuda:N` or `torch-cpu`.

    Returns:
        The model.

    >>> len(pipeline.load("english").states)
    135
    """
    return PhoneModel.load(model_source(path)).on(find_device(device))
