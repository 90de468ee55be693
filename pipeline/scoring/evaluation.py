"""Scoring a model on a store."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.errors import CorpusError
from pipeline.base.messages import SILENT, Progress, counted, some
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import ENGLISH, IGNORED, STATES_PER_PHONE, PhoneSpans
from pipeline.model.classifier import Classifier
from pipeline.model.inference import decode
from pipeline.model.model import Model
from pipeline.scoring import protocols
from pipeline.scoring.held_out import find_overlap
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


class Evaluation(NamedTuple):
    """A model's scores, and the scored utterances with the labels or words that served as reference."""

    scores: Scores
    store: Store


def evaluate(
    model: Model,
    store: Store,
    *,
    protocol: str = "default",
    rivals: Sequence[Model] = (),
    whole: Store | None = None,
    progress: Progress = SILENT,
) -> Evaluation:
    """Score `model` on a reference that suits its `rivals` too. `whole` is the store that this one is a part of."""
    rules = protocols.choose(protocol, model.inventory)
    store.require_front_end(model.config, "the model")
    records = model.provenance.train, model.provenance.dev
    reasons, doubts = find_overlap(*records, store.utterances, store.corpus, (whole or store).utterances)
    store, unscored, caveats = _with_references(store, model, rivals)
    if rules.scores_silence and not all(utterance.labels for utterance in store.utterances):
        caveats.append("Transcripts do not mark pauses, so silence is not scored in them under any protocol.")
        rules = rules if store.labelled().utterances else protocols.choose("default", model.inventory)
    rules = replace(rules, is_folded=any(each.inventory == ENGLISH for each in (model, *rivals)))

    total, copies = Tally(rules, store.config.frames_per_second), []
    for utterance in unscored:
        total.add_time(np.full(len(utterance.frames), IGNORED))
    for number, (tally, is_copy) in enumerate(parallel_map(lambda u: _tally(model, u, rules), store.utterances)):
        total.add(tally)
        copies += [store.utterances[number]] if is_copy else []
        progress.advance("Scoring", number + 1, len(store.utterances))
    reasons += _own_output(copies, store)
    scores = total.scores(held_out=not reasons, caveats=reasons + doubts + caveats + _bandwidth_caveats(model, store))
    if _is_no_better_than_priors(model, store, scores):
        caveat = "The model is no better than guessing from the states' priors. Train it longer, or on more speech."
        scores = replace(scores, caveats=(*scores.caveats, caveat))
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


def _tally(model: Model, utterance: StoredUtterance, rules: protocols.Protocol) -> tuple[Tally, bool]:
    """The utterance's sums, and whether its labels seem to be a copy of what the model recognizes."""
    tally, speaker, frames = Tally(rules), utterance.speaker, utterance.frames
    if not utterance.labels:
        recognized = decode(model.recognizer, frames, model.classifier.log_posteriors(frames))
        tally.add_words(speaker, utterance.words or (), recognized.phone, len(frames))
        return tally, False

    def tallied(remaining: Ints) -> Iterator[Floats]:
        for block in model.classifier.log_posteriors(frames):
            tally.add_frames(speaker, block, remaining[: len(block)])
            remaining = remaining[len(block) :]
            yield block

    states, reference = utterance.labels
    blocks = tallied(states)
    recognized = decode(model.recognizer, frames, blocks)
    deque(blocks, maxlen=0)  # A steady sound is not searched, and its frames must still count.
    tally.add_phones(speaker, reference.phone, recognized.outside_ignored(reference))
    tally.add_time(states)
    theirs, ours = (_spoken(spans, model.inventory.silence) for spans in (reference, recognized))
    return tally, len(theirs & ours) > _COPIED_SHARE * len(theirs)


def _spoken(spans: PhoneSpans, silence: int) -> set[tuple[int, int, int]]:
    """The start, end and phone of each span that is speech."""
    return {
        (start, end, phone) for start, end, phone in np.transpose(spans).tolist() if phone not in (silence, IGNORED)
    }


def _own_output(copies: Sequence[StoredUtterance], store: Store) -> list[str]:
    """The reason why a score on copied labels is not held out. Raises if all labels are copies."""
    lengths = [len(_spoken(each.labels.phones, store.inventory.silence)) for each in copies if each.labels]
    if len(copies) == len(store.utterances):
        raise CorpusError(
            f"{store.path} cannot be scored: its labels are this model's own output, with the same phones and "
            "boundaries. Correct them, or prepare the corpus with transcripts in their place."
        )
    if len(copies) < _TELLING_SHARE * len(store.utterances) and max(lengths, default=0) < _TELLING_PHONES:
        return []
    return [
        f"The labels of {counted(len(copies), 'utterance')} are this model's own output, with the same phones and "
        f"boundaries: {some((each.name for each in copies), 3)}."
    ]


def _with_references(
    store: Store, model: Model, rivals: Sequence[Model]
) -> tuple[Store, list[StoredUtterance], list[str]]:
    """The store in the model's terms, the utterances that have no reference, and what a reader must know."""
    models, caveats = (model, *rivals), []
    whose = "one of the models" if rivals else "the model"
    if foreign := sorted({phone for each in models for phone in relabelling.foreign_phones(store, each.inventory)}):
        caveats.append(f"Phones that {whose} does not have are not scored: {some(foreign)}.")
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
    store = store.only(
        replace(each, labels=None, closure_of=None, detail="none") if each.model_labelled else each
        for each in store.utterances
        if not _lacks_reference(each)
    )
    store = relabelling.in_inventory(store, model.inventory, without=foreign)
    if relabelling.has_closures(store) and not all(each.provenance.has_closures for each in models):
        store = relabelling.with_closures_merged(store)
        caveats.append(
            f"Closures are merged into their stops, because {whose} was trained without them. "
            "These figures are not comparable with standard TIMIT scores."
        )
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
    narrow = sum(model.is_unused_to(utterance.frames) for utterance in store.utterances)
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
