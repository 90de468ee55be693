"""Where a model meets an utterance: from its log-Mel frames (frames, bands) to posteriors, phones and times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH, ENGLISH_IPA, IGNORED, SILENCE, STATES_PER_PHONE, PhoneSpans
from pipeline.base.segments import Segment
from pipeline.decode.alignment import NO_WORD, Alignment, AlignmentGraph, is_filler
from pipeline.decode.boundaries import (
    AlignedText,
    PhoneSymbols,
    aligned_text,
    phone_segments,
    refined_starts,
    with_fillers_drawn_out,
)
from pipeline.decode.confidence import aligned_confidences
from pipeline.decode.mismatches import doubtful_spans
from pipeline.decode.recognition import Recognizer
from pipeline.features.detection import is_steady
from pipeline.model.classifier import Classifier, sum_states
from pipeline.model.model import Model
from pipeline.text.ipa import manner, pooled
from pipeline.text.transcripts import Word

Unit = Literal["state", "phone"]

_BY_CHANCE = 0.25
"""The mean posterior that some words of a text which is far too long may reach without being said."""
_TINY = np.finfo(np.float32).tiny


def transcribe(model: Model, frames: Floats, start_s: float, end_s: float, *, ipa: bool = False) -> list[Segment]:
    """Recognize the timed phones of an utterance that lies between these times of its recording."""
    if not len(frames):
        return []
    spans, confidences = recognize(model.classifier, model.recognizer, frames)
    return phone_segments(spans, confidences, spellings(model, ipa), start_s, end_s, model.config.frames_per_second)


def align_words(
    model: Model,
    frames: Floats,
    words: Sequence[Word],
    start_s: float,
    end_s: float,
    symbols: PhoneSymbols | None = None,
) -> AlignedText | None:
    """Time the words of an utterance that lies between these times; None if they neither fit nor occur in it."""
    transcript = AlignmentGraph(words, model.inventory)
    kept = _kept_log_posteriors(model.classifier, transcript, frames)
    if not (found := search(model.classifier, transcript, kept)):
        return None
    return timed_words(model, frames, kept, found, words, start_s, end_s, symbols)


def timed_words(
    model: Model,
    frames: Floats,
    kept: list[Floats],
    found: tuple[Alignment, Floats],
    words: Sequence[Word],
    start_s: float,
    end_s: float,
    symbols: PhoneSymbols | None,
) -> AlignedText:
    """Give times and confidences to what `search` has `found` in the blocks `kept`, which are used up."""
    alignment, own_posteriors = found
    # Like phones count for each other here: a boundary is where one kind of sound gives way to another.
    is_mapped = any(word.is_mapped for word in words)
    blocks = (block.astype(np.float32) if is_mapped else pooled(block, model.inventory) for block in kept)
    alike = np.concatenate([sum_states(block).astype(np.float16) for block in blocks])
    kept.clear()
    manners = ["silence" if name == SILENCE else manner(name) for name in spellings(model, ipa=True)]
    starts = refined_starts(alignment.labels.phones, frames, alike, manners, is_mapped)
    fillers = np.array([is_filler(word, model.inventory) for word in words] or [False])
    starts = with_fillers_drawn_out(starts, alignment, fillers, frames, model.inventory.silence)
    confidences = aligned_confidences(alignment, own_posteriors)
    names, rate = spellings(model, symbols == "ipa"), model.config.frames_per_second
    return aligned_text(alignment, starts, confidences, words, names, symbols, start_s, end_s, rate)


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
    phone_of_frame = np.repeat(spans.phone, spans.end - spans.start)
    return _span_means(phone_posteriors[np.arange(len(phone_posteriors)), phone_of_frame], spans)


def _span_means(posteriors: Floats, spans: PhoneSpans) -> Floats:
    means = np.add.reduceat(posteriors, spans.start, dtype=np.float64) / (spans.end - spans.start)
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
    """Align a transcript frame by frame; None if it neither fits into the frames nor occurs in them."""
    found = search(classifier, transcript, _kept_log_posteriors(classifier, transcript, frames))
    return found and found[0]


def _kept_log_posteriors(classifier: Classifier, transcript: AlignmentGraph, frames: Floats) -> list[Floats]:
    blocks = classifier.log_posteriors(frames)
    if any(word.is_mapped for word in transcript.words):
        blocks = (pooled(block, transcript.inventory) for block in blocks)
    # The search reads the posteriors more than once. Half precision keeps an hour of them within 100 MB.
    return [block.astype(np.float16) for block in blocks]


def search(classifier: Classifier, transcript: AlignmentGraph, kept: list[Floats]) -> tuple[Alignment, Floats] | None:
    """Align to blocks (frames, states) of log posteriors, and give each frame's posterior of its phone too."""
    frame_count, silence = sum(map(len, kept)), transcript.inventory.silence

    def scores() -> Iterator[Floats]:
        return (classifier.alignment_scores(block.astype(np.float32), silence) for block in kept)

    if not (alignment := transcript.align(scores, frame_count)):
        return None
    spans = alignment.labels.phones
    phones = np.split(np.repeat(spans.phone, spans.end - spans.start), np.cumsum(list(map(len, kept)))[:-1])
    own = np.concatenate([_own_posteriors(block, phone) for block, phone in zip(kept, phones, strict=True)])
    confidences = _span_means(own, spans)
    alignment, in_word = alignment._replace(confidences=confidences), alignment.word_of_phone != NO_WORD
    if frame_count < transcript.fewest_frames and (
        confidences[in_word].mean() < _BY_CHANCE or doubtful_spans(alignment)[in_word].all()
    ):
        return None
    return alignment, own


def _own_posteriors(log_posteriors: Floats, phone_of_frame: Ints) -> Floats:
    states = log_posteriors.reshape(len(log_posteriors), -1, STATES_PER_PHONE)
    own: Floats = np.exp(states[np.arange(len(states)), phone_of_frame], dtype=np.float32).sum(axis=1)
    return own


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
