"""State labels for utterances that lack them, from rounds of training a small network and realigning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.base.arrays import HOST, Device
from pipeline.base.errors import CorpusError
from pipeline.base.messages import LeftOut, Progress, duration
from pipeline.base.parallel import parallel_map
from pipeline.base.phones import IGNORED, FrameLabels, Inventory, PhoneSpans
from pipeline.decode.alignment import AlignmentGraph, refine_states
from pipeline.decode.mismatches import LOWEST_CONFIDENCE, TOO_LONG, doubtful_spans, misfit
from pipeline.formats import tensors
from pipeline.model import inference
from pipeline.model.classifier import Classifier
from pipeline.model.model import Model
from pipeline.network.mlp import Network
from pipeline.store.store import Store, StoredUtterance
from pipeline.training import adaptation
from pipeline.training.flat_start import flat_start
from pipeline.training.joining import by_store
from pipeline.training.phone_classifier import Inputs, train_classifier
from pipeline.training.recipe import Recipe, choose_recipe, load_recipe
from pipeline.training.workers import Workers

_ROUND_FRAMES = 600_000
_ROUND_SETTINGS = {"hidden": [256, 256], "batch_size": 1024, "epochs": 0.8, "min_steps": 200, "mask_bands": 0}
_WATCHED_FRAMES = 2_000
_ENOUGH_TIMED_FRAMES = 30_000
_ADAPTING_SETTINGS = {"batch_size": 2304, "epochs": 0.5, "min_steps": 80}
_LEAST_KNOWN_SHARE = 0.5

_FEWEST_FRAMES = 2_000
_FRAMES_TO_JUDGE_TRANSCRIPTS = 18_000
_FRAMES_LEARNT_BY_HEART = 60_000
"""On less, a round's network repeats the labels that it was given, unless dropout keeps it from that."""
_SMALL_CORPUS_DROPOUT = 0.3
_PROBED_FRAMES = 6_000
_WEAK_CONFIDENCE = 0.25
_ABOVE_CHANCE = 1.25
_DOUBTFUL_SHARE = 0.4

_CHECK_TRANSCRIPTS = "Check that they belong together, and that the lexicon is for this language."
_HOW_MUCH = (
    "A usable model needs 2 minutes or more, in utterances of sentence length. "
    "With less, start from a trained one, as with --from english."
)


class Relabelled(NamedTuple):
    """The stores by role, with only the utterances that got labels, and why the others were left out."""

    stores: dict[str, Store]
    left_out: list[LeftOut]


def needs_realignment(stores: Mapping[str, Store], recipe: Recipe) -> bool:
    """Tell whether any utterance's states have yet to be placed."""
    details = {utterance.detail for store in stores.values() for utterance in store.utterances}
    return "none" in details or ("phones" in details and recipe.decoding.realignments > 0)


def realign(
    stores: Mapping[str, Store],
    recipe: Recipe,
    progress: Progress,
    start_from: Model | None = None,
    device: Device = HOST,
) -> Relabelled:
    """Label all utterances: given states stay, given phones get their states placed, and transcripts are aligned.

    The aligner is `start_from`, as far as it knows the phones, or is trained on the store whose role is `train`.
    """
    train = stores["train"]
    aligner = _adapted_aligner(start_from, train, recipe, device, progress) if start_from else None
    is_well_trained = aligner is not None or train.frame_count >= _FRAMES_TO_JUDGE_TRANSCRIPTS
    aligner = (aligner or _train_aligner(train, recipe, device, progress)).on(device)
    result = Relabelled({}, [])
    for role, store in stores.items():
        if unfit := next((own for own in by_store(store) if ignores_transcripts(aligner, own)), None):
            if is_well_trained:
                raise foreign_transcripts(role, unfit)
            progress.note(
                f"{duration(train.hours)} of speech taught the aligner too little to follow the {role} transcripts, "
                f"so this model will be poor. {_HOW_MUCH}"
            )
        result.stores[role], left_out = _relabel(store, aligner, progress, f"Aligning the {role} part")
        result.left_out.extend(left_out)
    return result


def foreign_transcripts(role: str, store: Store) -> CorpusError:
    """Return the error for a part whose transcripts a well-trained aligner cannot follow."""
    return CorpusError(
        f"The {role} transcripts of {store.path} fit their audio no better than they do backwards. {_CHECK_TRANSCRIPTS}"
    )


def _adapted_aligner(
    model: Model, train: Store, recipe: Recipe, device: Device, progress: Progress
) -> Classifier | None:
    """Make the model an aligner of `train`'s phones, trained a little on any that it lacks. None if it lacks most."""
    is_known = [phone is not None for phone in adaptation.counterparts(model.inventory, train.inventory)]
    if np.mean(is_known) < _LEAST_KNOWN_SHARE:
        return None
    aligner = adaptation.classifier_for(model, train, recipe)
    if all(is_known):
        return aligner
    labelled, _ = _relabel(train.sample(_ROUND_FRAMES), aligner.on(device), progress, "Realignment: aligning")
    adapting = choose_recipe("adapt", _ADAPTING_SETTINGS | {"seed": recipe.seed}).recipe(source=model.config.source)
    settings = adaptation.in_shape_of(model, adapting)
    inputs = Inputs(aligner.front_end, aligner.front_end)
    return _trained(labelled, inputs, settings, device, _Renamed(progress, "Realignment"), aligner.network)


def _train_aligner(train: Store, recipe: Recipe, device: Device, progress: Progress) -> Classifier:
    """Train a small classifier to align with, from the timed speech or from a flat start."""
    # An encoder's rows know their neighbours, so on them the boundaries drift: by 30 ms in six rounds.
    train = replace(train, config=train.config.log_mel_only())
    settings = load_recipe(overrides=_ROUND_SETTINGS | {"seed": recipe.seed})
    inputs = Inputs.fit(train, settings)
    timed = train.labelled()
    is_all_timed = len(timed.utterances) == len(train.utterances)
    if is_all_timed or timed.frame_count >= _ENOUGH_TIMED_FRAMES:
        labelled = timed.sample(_ROUND_FRAMES)
    elif not timed.utterances and train.frame_count < _FEWEST_FRAMES:
        raise CorpusError(
            f"{train.path} leaves {duration(train.hours)} of speech for training, and learning from transcripts "
            f"alone takes at least {_FEWEST_FRAMES / train.config.frames_per_second:.0f} s. {_HOW_MUCH}"
        )
    else:
        started = flat_start(train, inputs.full, progress).utterances
        labelled = require_some(train.only([*timed.utterances, *(u for u in started if u.detail == "none")]))
    if not is_all_timed and train.frame_count < _FRAMES_LEARNT_BY_HEART:
        settings = settings.changed(dropout=_SMALL_CORPUS_DROPOUT)

    rounds = 1 if is_all_timed else max(recipe.decoding.realignments, 1)
    for number in range(1, rounds + 1):
        name = f"Realignment {number} of {rounds}"
        classifier = _trained(labelled, inputs, settings, device, _Renamed(progress, name))
        if number < rounds:
            labelled, _ = _relabel(train.sample(_ROUND_FRAMES), classifier.on(device), progress, f"{name}: aligning")
    return classifier


def _trained(
    labelled: Store, inputs: Inputs, recipe: Recipe, device: Device, progress: Progress, start: Network | None = None
) -> Classifier:
    watched = labelled.sample(_WATCHED_FRAMES)
    return train_classifier(
        labelled, watched, inputs, recipe, start=start, workers=Workers(device), progress=progress
    ).classifier


def require_some(store: Store) -> Store:
    """Return the aligned speech, or raise CorpusError if there is none."""
    if not store.utterances:
        raise CorpusError(f"No transcript of {store.path} could be aligned with its audio. {_CHECK_TRANSCRIPTS}")
    return store


def probe(store: Store) -> Store:
    """Return the few utterances by which the fit of a store's transcripts is judged."""
    transcribed = store.only(u for u in store.utterances if u.detail == "none" and len(u.frames) <= _PROBED_FRAMES)
    return transcribed.sample(_PROBED_FRAMES)


def usual_confidence(classifier: Classifier, store: Store, *, backwards: bool = False) -> float:
    """Estimate the mean confidence of a well-fitting transcript: the upper quartile over some utterances, or 1."""

    def mean_confidence(utterance: StoredUtterance) -> float | None:
        words = utterance.words or ()
        if backwards:
            words = tuple(
                w._replace(pronunciations=tuple(p[::-1] for p in w.pronunciations), is_tied=False) for w in words[::-1]
            )
        transcript = AlignmentGraph(words, store.inventory, allow_untranscribed=False)
        if not (aligned := inference.align(classifier, transcript, utterance.frames)):
            return None
        is_speech = ~np.isin(aligned.labels.phones.phone, (IGNORED, store.inventory.silence))
        return float(aligned.confidences[is_speech].mean()) if is_speech.any() else None

    means = [m for m in parallel_map(mean_confidence, probe(store).utterances) if m is not None]
    return float(np.quantile(means, 0.75)) if means else 1.0


def ignores_transcripts(classifier: Classifier, store: Store) -> bool:
    """Tell whether the transcripts fit hardly better than their phones do in reverse order, which is chance."""
    usual = usual_confidence(classifier, store)
    return usual < _WEAK_CONFIDENCE and usual < _ABOVE_CHANCE * usual_confidence(classifier, store, backwards=True)


def _relabel(store: Store, classifier: Classifier, progress: Progress, task: str) -> tuple[Store, list[LeftOut]]:
    usual: dict[str, float] = {}
    for own in by_store(store):
        usual |= dict.fromkeys((u.name for u in own.utterances), usual_confidence(classifier, own))
    results = []
    for result in parallel_map(lambda u: relabelled(u, classifier, store.inventory, usual[u.name]), store.utterances):
        results.append(result)
        progress.advance(task, len(results), len(store.utterances))
    kept = store.only(result for result in results if isinstance(result, StoredUtterance))
    return require_some(kept), [result for result in results if isinstance(result, LeftOut)]


def relabelled(
    utterance: StoredUtterance, classifier: Classifier, inventory: Inventory, usual: float
) -> StoredUtterance | LeftOut:
    """Place the utterance's states, with an aligner whose confidence on well-fitting transcripts is `usual`."""
    if utterance.detail == "states":
        return utterance
    if utterance.detail == "phones" and utterance.labels:
        blocks = classifier.log_posteriors(utterance.frames)
        scores = (classifier.alignment_scores(block, inventory.silence) for block in blocks)
        return replace(utterance, labels=refine_states(utterance.labels, scores, inventory.silence))
    # A weak aligner doubts all speakers that it has not heard, which says nothing against their transcripts.
    lowest = min(LOWEST_CONFIDENCE, _DOUBTFUL_SHARE * usual)
    transcript = AlignmentGraph(utterance.words or (), inventory, allow_untranscribed=usual >= _WEAK_CONFIDENCE)
    # The search may find some words of a text that is far too long by chance, which would be wrong labels.
    fits = len(utterance.frames) >= transcript.fewest_frames
    if not fits or (aligned := inference.align(classifier, transcript, utterance.frames)) is None:
        return LeftOut(utterance.name, TOO_LONG)
    states, phones = aligned.labels
    doubtful = doubtful_spans(aligned, lowest)
    in_doubt = np.repeat(doubtful, phones.end - phones.start)
    is_speech = np.repeat(phones.phone != inventory.silence, phones.end - phones.start)
    if 2 * in_doubt.sum() > is_speech.sum():
        return LeftOut(
            utterance.name, str(misfit(aligned, classifier.front_end.config.frames_per_second, lowest=lowest))
        )
    trusted = phones._replace(phone=np.where(doubtful, IGNORED, phones.phone))
    return replace(utterance, labels=FrameLabels(np.where(in_doubt, IGNORED, states), trusted))


@dataclass
class _Renamed(Progress):
    shown: Progress
    task: str

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        self.shown.advance(f"{self.task}: training", done, total, detail)


LABELS_VERSION = 1
_KIND = "label set"


def save_labels(path: Path, relabelled: Relabelled) -> None:
    """Write the labels that realignment found, so that a run can resume with them."""
    arrays, names = {}, {}
    for role, store in relabelled.stores.items():
        labels = {u.name: u.labels for u in store.utterances if u.labels}
        names[role] = [(name, len(each.states), len(each.phones.phone)) for name, each in labels.items()]
        arrays[f"{role}.states"] = np.concatenate([each.states for each in labels.values()])
        arrays[f"{role}.phones"] = np.hstack([np.array(each.phones, np.int32) for each in labels.values()])
    tensors.write(path, _KIND, LABELS_VERSION, arrays, names | {"left_out": relabelled.left_out})


def load_labels(path: Path, stores: Mapping[str, Store]) -> Relabelled:
    """Give the stores the labels that `save_labels` wrote."""
    arrays, description = tensors.read(path, _KIND, LABELS_VERSION)

    def labelled(role: str, store: Store) -> Store:
        names, frame_counts, phone_counts = zip(*description[role], strict=True)
        states = np.split(arrays[f"{role}.states"], np.cumsum(frame_counts)[:-1])
        phones = np.split(arrays[f"{role}.phones"], np.cumsum(phone_counts)[:-1], axis=1)
        labels = {name: FrameLabels(s, PhoneSpans(*p)) for name, s, p in zip(names, states, phones, strict=True)}
        return store.only(replace(u, labels=labels[u.name]) for u in store.utterances if u.name in labels)

    left_out = [LeftOut(*row) for row in description["left_out"]]
    return Relabelled({role: labelled(role, store) for role, store in stores.items()}, left_out)
