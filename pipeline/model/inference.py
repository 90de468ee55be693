"""Where a model meets an utterance: from its log-Mel frames (frames, bands) to posteriors, phones and times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, STATES_PER_PHONE, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import Alignment, AlignmentGraph
from pipeline.decode.boundaries import AlignedText, aligned_text, phone_segments
from pipeline.decode.recognition import Recognizer
from pipeline.features.detection import is_steady
from pipeline.model.classifier import Classifier, sum_states
from pipeline.model.model import Model
from pipeline.text.transcripts import Word

Unit = Literal["state", "phone"]

_TINY = np.finfo(np.float32).tiny


def transcribe(model: Model, frames: Floats, start_s: float, end_s: float, *, ipa: bool = False) -> list[Segment]:
    """Recognize the timed phones of an utterance that lies between these times of its recording."""
    if not len(frames):
        return []
    spans, confidences = recognize(model.classifier, model.recognizer, frames)
    return phone_segments(spans, confidences, spellings(model, ipa), start_s, end_s, model.config.frames_per_second)


def align_words(
    model: Model, frames: Floats, words: Sequence[Word], start_s: float, end_s: float, *, ipa: bool = False
) -> AlignedText | None:
    """Time the words of an utterance that lies between these times; None if it is too short for their phones."""
    if not (alignment := align(model.classifier, AlignmentGraph(words, model.inventory), frames)):
        return None
    written, rate = [word.spelling for word in words], model.config.frames_per_second
    return aligned_text(alignment, frames, written, spellings(model, ipa), start_s, end_s, rate)


def posteriors(model: Model, frames: Floats, per: Unit, *, log_likelihoods: bool = False) -> Iterator[Floats]:
    """Yield blocks (frames, columns) of posteriors, or of the log of each posterior over its prior."""
    classifier = model.classifier
    blocks = classifier.log_posteriors(frames)
    if per == "state":
        return (block - classifier.log_priors if log_likelihoods else np.exp(block) for block in blocks)
    phone_frames = classifier.state_frames.reshape(-1, STATES_PER_PHONE).sum(axis=1)
    log_priors = replace(classifier, state_frames=phone_frames).log_priors
    summed = map(sum_states, blocks)
    return (np.log(np.maximum(block, _TINY)) - log_priors for block in summed) if log_likelihoods else summed


def columns(model: Model, per: Unit) -> list[str]:
    """Name the columns of `posteriors`. States are numbered from 2, as in HTK."""
    if per not in ("state", "phone"):
        raise SettingError(f"Posteriors are per 'state' or per 'phone', not per {per!r}.")
    if per == "phone":
        return list(model.inventory.phones)
    return [f"{phone}_s{state + 2}" for phone in model.inventory.phones for state in range(STATES_PER_PHONE)]


def spellings(model: Model, ipa: bool) -> tuple[str, ...]:
    """Return the symbol of each phone. With `ipa` the English ones are in IPA; other inventories keep their own."""
    phones = model.inventory.phones
    return tuple(ENGLISH_IPA[phone] for phone in phones) if ipa and model.inventory == ENGLISH else phones


class Recognized(NamedTuple):
    """Recognized phones, each with the estimated probability that it is right."""

    phones: PhoneSpans
    confidences: Floats


def mean_posteriors(phone_posteriors: Floats, spans: PhoneSpans) -> Floats:
    """Average each phone's posterior over its span. The spans must cover `phone_posteriors` (frames, phones)."""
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


def align(classifier: Classifier, transcript: AlignmentGraph, frames: Floats) -> Alignment | None:
    """Align a transcript frame by frame; None if it has more phones than fit into the frames."""
    kept = _room_for_phone_posteriors(classifier, frames)

    def scores() -> Iterator[Floats]:
        for block in _keeping(classifier.log_posteriors(frames), kept):
            yield classifier.alignment_scores(block, transcript.silence)

    alignment = transcript.align(scores, len(frames))
    return alignment and alignment._replace(confidences=mean_posteriors(kept, alignment.labels.phones))


def _room_for_phone_posteriors(classifier: Classifier, frames: Floats) -> Floats:
    return np.empty((len(frames), len(classifier.state_frames) // STATES_PER_PHONE), np.float32)


def _keeping(log_posteriors: Iterable[Floats], phone_posteriors: Floats) -> Iterator[Floats]:
    """Pass blocks on to a search, and fill in `phone_posteriors` on the way."""
    for block in log_posteriors:
        phone_posteriors[: len(block)] = sum_states(block)
        phone_posteriors = phone_posteriors[len(block) :]
        yield block


def decode(recognizer: Recognizer, frames: Floats, log_posteriors: Iterable[Floats]) -> PhoneSpans:
    """Search for an utterance's phones, for recognition and scoring alike.

    `log_posteriors` are blocks (frames, states). Runs of silence are not merged, and a steady sound is silence.
    """
    if is_steady(frames):
        return PhoneSpans(*np.array([[0], [len(frames)], [recognizer.silence]]))
    return recognizer.recognize(log_posteriors)
