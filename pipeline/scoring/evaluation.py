"""Scoring a model on a store."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline import labelling
from pipeline.arrays import Floats, Ints
from pipeline.classifier import Classifier
from pipeline.corpus import relabelling
from pipeline.corpus.store import Store, StoredUtterance
from pipeline.corpus.wording import counted, some
from pipeline.errors import CorpusError
from pipeline.hmm.alignment import Transcript
from pipeline.misfit import TOO_LONG, misfit
from pipeline.model import Model
from pipeline.parallel import parallel_map
from pipeline.phones import IGNORED
from pipeline.progress import SILENT, Progress
from pipeline.scoring import protocols
from pipeline.scoring.overlap import reasons_not_held_out
from pipeline.scoring.results import Scores
from pipeline.scoring.tally import Tally, summed_nats


class Evaluation(NamedTuple):
    """`store` has the scored utterances with the labels that served as reference."""

    scores: Scores
    store: Store


def evaluate(model: Model, store: Store, *, protocol: str = "default", progress: Progress = SILENT) -> Evaluation:
    rules = protocols.choose(protocol, model.inventory)
    store.require_bands(model.classifier.front_end.bands, "the model")
    overlaps = reasons_not_held_out(model.provenance.train, model.provenance.dev, store.utterances)
    store, caveats = _with_references(model, store, progress)

    total = Tally(rules)
    for done, tally in enumerate(parallel_map(lambda u: _tally(model, u, rules), store.utterances), 1):
        total.add(tally)
        progress.advance("Scoring", done, len(store.utterances))
    return Evaluation(total.scores(held_out=not overlaps, caveats=overlaps + caveats), store)


def _tally(model: Model, utterance: StoredUtterance, rules: protocols.Protocol) -> Tally:
    assert utterance.labels
    states, reference = utterance.labels
    tally = Tally(rules)

    def tallied(remaining: Ints) -> Iterator[Floats]:
        for block in model.classifier.log_posteriors(utterance.frames):
            tally.add_frames(utterance.speaker, block, remaining[: len(block)])
            remaining = remaining[len(block) :]
            yield block

    recognized = model.recognizer.recognize(tallied(states))
    tally.add_phones(utterance.speaker, reference.phone, recognized.outside_ignored(reference))
    return tally


def _with_references(model: Model, store: Store, progress: Progress) -> tuple[Store, list[str]]:
    caveats = []
    if foreign := relabelling.foreign_phones(store, model.inventory):
        caveats.append(f"Phones that the model does not have are not scored: {some(foreign)}.")
    store = relabelling.in_inventory(store, model.inventory)
    if relabelling.has_closures(store) and not model.provenance.has_closures:
        store = relabelling.with_closures_merged(store)
        caveats.append(
            "Closures are merged into their stops, because the model's labels had none. "
            "These figures are not comparable with standard TIMIT scores."
        )
    details = {utterance.detail for utterance in store.utterances}
    if "phones" in details:
        caveats.append(
            "The labels have no states, so cross-entropy and state accuracy take equal thirds of each phone."
        )
    if "none" not in details:
        return store, caveats

    caveats.append(
        "The corpus has transcripts without times. The frame figures, and the choice among a word's "
        "pronunciations, rest on the model's own alignment."
    )
    utterances, misfits = [], []
    for utterance, fits in parallel_map(lambda u: (u, True) if u.labels else _aligned(model, u), store.utterances):
        utterances.append(utterance)
        misfits += [] if fits else [utterance.name]
        progress.advance("Aligning the transcripts", len(utterances), len(store.utterances))
    if misfits:
        caveats.append(
            f"In {counted(len(misfits), 'utterance')} the text seems not to fit the audio, which counts as errors: "
            f"{some(misfits, 3)}."
        )
    if unaligned := [utterance.name for utterance in utterances if not utterance.labels]:
        caveats.append(f"{counted(len(unaligned), 'utterance')} not scored, as {TOO_LONG}: {some(unaligned, 3)}.")
    if len(unaligned) == len(utterances):
        raise CorpusError(f"{store.path} cannot be scored: in every utterance, {TOO_LONG}.")
    return store.only(utterances).labelled(), caveats


def _aligned(model: Model, utterance: StoredUtterance) -> tuple[StoredUtterance, bool]:
    """The utterance with labels, if they can be placed, and False if they then seem wrong."""
    # With untranscribed speech allowed, a model could excuse itself from the stretches that it gets wrong.
    transcript = Transcript(utterance.words or (), model.inventory, allow_untranscribed=False)
    aligned = labelling.align(model.classifier, transcript, utterance.frames)
    return replace(utterance, labels=aligned and aligned.alignment.labels), not (aligned and misfit(aligned))


def cross_entropy(classifier: Classifier, store: Store) -> float:
    """In nats per labelled frame, with no decoding."""
    nats = frames = 0.0
    for utterance in store.labelled().utterances:
        assert utterance.labels
        states = utterance.labels.states
        nats += summed_nats(np.concatenate(list(classifier.log_posteriors(utterance.frames))), states)
        frames += np.count_nonzero(states != IGNORED)
    return nats / max(frames, 1)
