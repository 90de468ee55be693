"""Using a model on one utterance: from audio to frames, and from those to recognized or aligned phones."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pipeline.audio import array_to_mono, channel_index, read_blocks
from pipeline.base.arrays import Floats
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, PhoneSpans
from pipeline.decode.alignment import Aligned, AlignmentGraph
from pipeline.decode.recognition import Recognizer
from pipeline.features.config import FrontEndConfig
from pipeline.features.detection import is_steady
from pipeline.features.logmel import log_mel
from pipeline.model.classifier import Classifier, sum_states

Audio: TypeAlias = str | PathLike[str] | ArrayLike
"""A file, or samples of shape (samples,) or (samples, channels)."""


class Speech(NamedTuple):
    """A recording of less than half a frame has no frames."""

    frames: Floats
    duration_s: float


def sample_blocks(
    audio: Audio, config: FrontEndConfig, sample_rate: int | None = None, channel: int | None = None
) -> Iterable[Floats]:
    """Return mono blocks at the front end's rate. `channel` counts from 1; without it the channels are mixed."""
    index = channel_index(channel)
    if isinstance(audio, str | PathLike):
        return read_blocks(Path(audio), channel=index, sample_rate=config.sample_rate)
    return [array_to_mono(audio, sample_rate, channel=index, sample_rate=config.sample_rate)]


def read_speech(
    config: FrontEndConfig, audio: Audio, *, sample_rate: int | None = None, channel: int | None = None
) -> Speech:
    """Return the log-Mel frames and the duration of a file, or of an array with its `sample_rate`."""
    sample_count = 0

    def counted_blocks() -> Iterator[Floats]:
        nonlocal sample_count
        for block in sample_blocks(audio, config, sample_rate, channel):
            sample_count += len(block)
            yield block

    frames = log_mel(counted_blocks(), config)
    return Speech(frames, sample_count / config.sample_rate)


class Recognized(NamedTuple):
    """Each confidence estimates the probability that its phone is right."""

    phones: PhoneSpans
    confidences: Floats


def mean_posteriors(phone_posteriors: Floats, spans: PhoneSpans) -> Floats:
    """Each phone's mean posterior over its frames. The spans must cover all frames."""
    lengths = spans.end - spans.start
    own = phone_posteriors[np.arange(len(phone_posteriors)), np.repeat(spans.phone, lengths)]
    means = np.add.reduceat(own, spans.start, dtype=np.float64) / lengths
    return np.where(spans.phone == IGNORED, 0, np.minimum(means, 1))


def recognize(classifier: Classifier, recognizer: Recognizer, frames: Floats) -> Recognized:
    """Return the phones of one utterance, with their confidences."""
    kept = _room_for_phone_posteriors(classifier, frames)
    phones = decode(recognizer, frames, _keeping(classifier.log_posteriors(frames), kept))
    phones = phones.with_runs_merged(recognizer.silence)
    if is_steady(frames):
        return Recognized(phones, np.ones(1))
    return Recognized(phones, recognizer.calibration.confidences(phones, mean_posteriors(kept, phones)))


def align(classifier: Classifier, transcript: AlignmentGraph, frames: Floats) -> Aligned | None:
    """None if the transcript has more phones than fit into the frames."""
    kept = _room_for_phone_posteriors(classifier, frames)

    def scores() -> Iterator[Floats]:
        for block in _keeping(classifier.log_posteriors(frames), kept):
            yield classifier.alignment_scores(block, transcript.silence)

    alignment = transcript.align(scores, len(frames))
    return alignment and Aligned(alignment, mean_posteriors(kept, alignment.labels.phones))


def _room_for_phone_posteriors(classifier: Classifier, frames: Floats) -> Floats:
    return np.empty((len(frames), len(classifier.state_frames) // STATES_PER_PHONE), np.float32)


def _keeping(log_posteriors: Iterable[Floats], phone_posteriors: Floats) -> Iterator[Floats]:
    """Pass blocks on to a search, and fill in `phone_posteriors` on the way."""
    for block in log_posteriors:
        phone_posteriors[: len(block)] = sum_states(block)
        phone_posteriors = phone_posteriors[len(block) :]
        yield block


def decode(recognizer: Recognizer, frames: Floats, log_posteriors: Iterable[Floats]) -> PhoneSpans:
    """The phones in one utterance, with runs of silence unmerged. A steady sound is silence."""
    if is_steady(frames):
        return PhoneSpans(*np.array([[0], [len(frames)], [recognizer.silence]]))
    return recognizer.recognize(log_posteriors)
