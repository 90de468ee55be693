"""Scoring a model, or any system's output, on a store."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress, counted, some
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import ENGLISH, IGNORED, STATES_PER_PHONE, PhoneSpans
from pipeline.base.provenance import Provenance, SpeechRecord
from pipeline.decode.recognition import Recognizer
from pipeline.model.classifier import Classifier
from pipeline.model.inference import decode
from pipeline.model.model import Model
from pipeline.scoring import groups, protocols
from pipeline.scoring.boundaries import BoundaryTally, EdgeErrors, edge_errors
from pipeline.scoring.held_out import find_overlap
from pipeline.scoring.label_times import NO_TIMES, LabelTimes, SystemOutput, reference_times
from pipeline.scoring.results import Scores
from pipeline.scoring.tally import Tally, summed_nats
from pipeline.store import relabelling
from pipeline.store.store import Store, StoredUtterance

_COPIED_SHARE = 0.9
"""Labels from elsewhere share far fewer of their phones, with both boundaries, with what a model recognizes."""
_TELLING_SHARE = 0.2
"""A few short utterances may seem copied or narrow-band by chance, but not this share of them."""
_TELLING_PHONES = 30
_LEAST_GAIN_ON_PRIORS = 0.01


type System = Model | SystemOutput
"""What can be scored."""


class Evaluation(NamedTuple):
    """A system's scores, and the scored utterances with the labels or words that served as reference."""

    scores: Scores
    store: Store


class _Scored(NamedTuple):
    """What one utterance adds. `is_copy` says that its labels seem to be the system's own output."""

    tally: Tally
    edges: dict[str, EdgeErrors]
    is_copy: bool = False


def evaluate(
    system: System,
    store: Store,
    *,
    protocol: str = "default",
    rivals: Sequence[System] = (),
    whole: Store | None = None,
    by: Sequence[str] = (),
    decoder: Recognizer | None = None,
    folds: Iterable[tuple[System, Collection[str] | None]] | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score a model, or a system's output, on the utterances of a store.

    Args:
        system: What is scored.
        store: The speech and its reference.
        protocol: The name of the scoring rules.
        rivals: The systems that it will be compared with, which the reference must suit too.
        whole: The store that this one is a part of.
        by: The attributes by which errors are broken down.
        decoder: Searches in place of the model's own.
        folds: Models like `system`, each with the speakers that it scores in its place.
        progress: Is told how many utterances have been scored.
    """
    rules = protocols.choose(protocol, system.inventory)
    if isinstance(system, Model):
        store.require_front_end(system.config, "the model", log_mel_will_do=True)
    everything, whole = store, whole or store
    store, unscored, caveats = _with_references(store, system, rivals, rules)
    if rules.scores_silence and not all(utterance.labels for utterance in store.utterances):
        caveats.append("Transcripts do not mark pauses, so silence is not scored in them under any protocol.")
        rules = rules if store.labelled().utterances else protocols.choose("default", system.inventory)
    rules = replace(rules, is_folded=any(each.inventory == ENGLISH for each in (system, *rivals)))
    if isinstance(system, SystemOutput):
        rules = replace(rules, strays=system.strays)
        system = system if relabelling.has_closures(store) else system.with_closures_merged()

    times, rate = reference_times(store, whole), store.config.frames_per_second
    total, edges, copies = Tally(rules, rate), BoundaryTally(), []
    reasons: list[str] = []
    doubts: list[str] = []
    for utterance in unscored:
        total.add_time(np.full(len(utterance.frames), IGNORED))
    done = 0
    for each, speakers in folds or [(system, None)]:
        part = _spoken_by(speakers, store)
        if isinstance(each, Model):
            heard = each.provenance.train, each.provenance.dev
            overlap = find_overlap(*heard, _spoken_by(speakers, everything), store.corpus, whole.utterances)
            reasons, doubts = reasons + overlap.reasons, doubts + overlap.doubts
        work, items = partial(_score, each, decoder, rules, rate), [(u, times.get(u.name, NO_TIMES)) for u in part]
        for utterance, scored in zip(part, parallel_map(work, items, portable=isinstance(each, Model)), strict=True):
            total.add(scored.tally)
            edges.add(utterance.speaker, scored.edges)
            copies += [utterance] if scored.is_copy else []
            progress.advance("Scoring", done := done + 1, len(store.utterances))

    held_out: bool | None
    if isinstance(system, Model):
        reasons += _own_output(copies, store, "this model's")
        held_out, missing = not reasons, []
        caveats += _bandwidth_caveats(system, store)
    else:
        reasons += _own_output(copies, store, "this system's", refuse=False)
        held_out, missing = False if reasons else None, system.missing(store)
        doubts += system.caveats(store)
    scores = total.scores(held_out=held_out, caveats=[*dict.fromkeys(reasons + doubts + caveats)])
    remarks = []
    if isinstance(system, Model) and _is_no_better_than_priors(system, store, scores):
        remarks.append(
            "The model is no better than guessing from the states' priors. Train it longer, or on more speech."
        )
    if rounded := sum(each.name not in times for each in store.labelled().utterances):
        remarks.append(
            f"The reference times of {counted(rounded, 'utterance')} are rounded to frames of {1000 / rate:g} ms, "
            "because the store does not lead to their label files. That affects only the boundary figures."
        )
    scores = replace(
        scores,
        caveats=(*scores.caveats, *remarks),
        boundaries=edges.boundaries(),
        by={column: groups.breakdown(scores.utterances, store, column) for column in by},
        missing=tuple(missing),
    )
    return Evaluation(scores, store)


def cross_entropy(classifier: Classifier, store: Store) -> float:
    """The classifier's cross-entropy on `store`, in nats per labelled frame, with no decoding."""
    nats = frames = 0.0
    for utterance in store.labelled().utterances:
        assert utterance.labels
        states = utterance.labels.states
        nats += summed_nats(np.concatenate(list(classifier.log_posteriors(utterance.frames))), states)
        frames += np.count_nonzero(states != IGNORED)
    return nats / max(frames, 1)


def phone_error_rate(classifier: Classifier, recognizer: Recognizer, store: Store) -> float:
    """The phone error rate in percent on a `store` that is in the classifier's terms, under the default protocol."""
    unknown = SpeechRecord([], [], [], 0)
    provenance = Provenance(unknown, unknown, relabelling.has_closures(store), {}, [])
    model, rules = (
        Model(store.inventory, classifier, recognizer, provenance),
        protocols.choose("default", store.inventory),
    )
    total = Tally(rules)
    for utterance in _with_references(store, model, (), rules)[0].utterances:
        total.add(_score(model, None, rules, store.config.frames_per_second, (utterance, NO_TIMES)).tally)
    if (rate := total.scores(held_out=None, caveats=()).phone_error_rate) is None:
        raise CorpusError(f"{store.path} has no reference phones in the part that is to be scored.")
    return rate


def _spoken_by(speakers: Collection[str] | None, store: Store) -> list[StoredUtterance]:
    return [each for each in store.utterances if speakers is None or each.speaker in speakers]


def _score(
    system: System,
    decoder: Recognizer | None,
    rules: protocols.Protocol,
    rate: float,
    with_times: tuple[StoredUtterance, LabelTimes],
) -> _Scored:
    """Score one utterance, which comes with the exact times of its reference. `rate` is the frames per second."""
    utterance, times = with_times
    tally, name, speaker, frames = Tally(rules), utterance.name, utterance.speaker, utterance.frames
    if isinstance(system, Model):
        recognized, own_times = _recognize(system, decoder, utterance, tally), NO_TIMES
    else:
        recognized, own_times = system.phones(name), system.times.get(name, NO_TIMES)
    if not utterance.labels:
        tally.add_words(speaker, utterance.words or (), recognized.phone, len(frames), name)
        return _Scored(tally, {})

    states, reference = utterance.labels
    judged = PhoneSpans(*(column[recognized.phones_at_middles(reference) != IGNORED] for column in recognized))
    tally.add_phones(speaker, reference.phone, judged.phone, name)
    tally.add_time(states)
    edges = edge_errors(rules, reference, times, judged, own_times, rate)
    if decoder and isinstance(system, Model):  # Labels are copied from what the model's own decoder gives.
        recognized = decode(system.recognizer, frames, system.classifier.log_posteriors(frames))
    theirs, ours = (_spoken(spans, system.inventory.silence) for spans in (reference, recognized))
    return _Scored(tally, edges, len(theirs & ours) > _COPIED_SHARE * len(theirs))


def _recognize(model: Model, decoder: Recognizer | None, utterance: StoredUtterance, tally: Tally) -> PhoneSpans:
    """Recognize an utterance's phones, and add its labelled frames to `tally` on the way."""

    def tallied() -> Iterator[Floats]:
        first = 0
        for block in model.classifier.log_posteriors(utterance.frames):
            if utterance.labels:
                tally.add_frames(utterance.speaker, block, utterance.labels.states[first : first + len(block)])
            first += len(block)
            yield block

    blocks = tallied()
    recognized = decode(decoder or model.recognizer, utterance.frames, blocks)
    deque(blocks, maxlen=0)  # A steady sound is not searched, and its frames must still count.
    return recognized


def _spoken(spans: PhoneSpans, silence: int) -> set[tuple[int, int, int]]:
    """The start, end and phone of each span that is speech."""
    return {
        (start, end, phone) for start, end, phone in np.transpose(spans).tolist() if phone not in (silence, IGNORED)
    }


def _own_output(copies: Sequence[StoredUtterance], store: Store, whose: str, *, refuse: bool = True) -> list[str]:
    """The reason why a score on copied labels is not held out. With `refuse`, raises if all labels are copies."""
    lengths = [len(_spoken(each.labels.phones, store.inventory.silence)) for each in copies if each.labels]
    if refuse and len(copies) == len(store.utterances):
        raise CorpusError(
            f"{store.path} cannot be scored: its labels are this model's own output, with the same phones and "
            "boundaries. Correct them, or prepare the corpus with transcripts in their place."
        )
    if len(copies) < _TELLING_SHARE * len(store.utterances) and max(lengths, default=0) < _TELLING_PHONES:
        return []
    return [
        f"The labels of {counted(len(copies), 'utterance')} are {whose} own output, with the same phones and "
        f"boundaries: {some((each.name for each in copies), 3)}."
    ]


def _with_references(
    store: Store, system: System, rivals: Sequence[System], rules: protocols.Protocol
) -> tuple[Store, list[StoredUtterance], list[str]]:
    """The store in the system's terms, the utterances that have no reference, and what a reader must know."""
    models, caveats = [each for each in (system, *rivals) if isinstance(each, Model)], []
    whose = "one of the models" if len(models) > 1 else "the model"
    if foreign := sorted({phone for each in models for phone in relabelling.foreign_phones(store, each.inventory)}):
        caveats.append(f"Phones that {whose} does not have are not scored: {some(foreign)}.")
    if untranscribed := [each for each in store.utterances if each.detail == "untranscribed"]:
        if not (store := store.transcribed()).utterances:
            raise CorpusError(f"{store.path} cannot be scored: it has no labels and no transcripts.")
        caveats.append(f"Untranscribed speech is not scored: {counted(len(untranscribed), 'utterance')}.")
    unscored = [each for each in store.utterances if _lacks_reference(each)]
    if len(unscored) == len(store.utterances):
        raise CorpusError(
            f"{store.path} cannot be scored: its labels are phonepipe's own unedited output, and it has no "
            "transcripts. Correct the labels or add transcripts, and prepare it again."
        )
    if labelled := sum(each.model_labelled for each in store.utterances):
        caveats.append(
            f"Model-labelled times are no reference, so {counted(labelled - len(unscored), 'utterance')} with them "
            f"are scored on their words, and {len(unscored):,} without words are not scored."
        )
    unscored += untranscribed
    store = store.only(
        replace(each, labels=None, closure_of=None, detail="none") if each.model_labelled else each
        for each in store.utterances
        if not _lacks_reference(each)
    )
    store = relabelling.in_inventory(store, system.inventory, without=foreign)
    cause = None
    if not all(each.provenance.has_closures for each in models):
        cause = f"because {whose} was trained without them"
    elif len(models) <= len(rivals) and not rules.scores_silence:
        cause = "as for any system's output unless the protocol is timit"
    if cause and relabelling.has_closures(store):
        store = relabelling.with_closures_merged(store)
        caveats.append(
            f"Closures are merged into their stops, {cause}. "
            "These figures are not comparable with standard TIMIT scores."
        )
    if not isinstance(system, Model):
        return store, unscored, caveats
    details = [utterance.detail for utterance in store.utterances]
    if "phones" in details:
        caveats.append(
            "The labels have no states, so cross-entropy and state accuracy take equal thirds of each phone."
        )
    if untimed := details.count("none"):
        extent = "are withheld" if untimed == len(details) else f"leave out {counted(untimed, 'utterance')}"
        caveats.append(f"The frame figures {extent}, because transcripts do not say which phone a frame belongs to.")
    return store, unscored, caveats


def _lacks_reference(utterance: StoredUtterance) -> bool:
    """Whether all that the utterance has is a model's output. Without times, that is its string of phones."""
    return utterance.model_labelled and not (utterance.words and utterance.labels)


def _bandwidth_caveats(model: Model, store: Store) -> list[str]:
    """A warning, if much of the audio is narrow-band and the model was not trained on such."""
    narrow = sum(model.is_too_narrowband(utterance.frames) for utterance in store.utterances)
    caveat = (
        f"The audio seems to be narrow-band, as from a telephone or at 8 kHz, in {narrow:,} of "
        f"{counted(len(store.utterances), 'utterance')}. The model has heard only wide-band speech, and makes many "
        "more errors on such audio. Train it with --set narrowband=0.35, or on audio like this."
    )
    return [caveat] if narrow >= _TELLING_SHARE * len(store.utterances) else []


def _is_no_better_than_priors(model: Model, store: Store, scores: Scores) -> bool:
    """Whether the model's loss is about that of guessing from the states' priors.

    It is judged on the labelled frames or, where there are none, by its best loss on its own dev speech.
    """
    counts = model.classifier.state_frames + 1 / STATES_PER_PHONE
    weights, loss = counts, scores.cross_entropy
    if loss is None:
        loss = min((row["dev_loss"] for row in model.provenance.history if "dev_loss" in row), default=0)
    else:
        states = (each.labels.states for each in store.utterances if each.labels)
        weights = np.zeros(len(counts))
        for each in states:
            weights += np.bincount(each[each != IGNORED], minlength=len(counts))
    return bool(loss >= (1 - _LEAST_GAIN_ON_PRIORS) * np.average(-np.log(counts / counts.sum()), weights=weights))
