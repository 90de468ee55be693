"""State labels for utterances that lack them, from rounds of training a small network and realigning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline import labelling
from pipeline.classifier import Classifier
from pipeline.corpus.records import LeftOut
from pipeline.corpus.store import Store, StoredUtterance
from pipeline.devices import HOST, Device
from pipeline.errors import CorpusError
from pipeline.hmm.alignment import Transcript
from pipeline.hmm.refinement import refine_states
from pipeline.labels import Labels
from pipeline.misfit import TOO_LONG, doubtful_spans, misfit
from pipeline.parallel import parallel_map
from pipeline.phones import IGNORED, Inventory
from pipeline.progress import Progress
from pipeline.training.flat_start import flat_start
from pipeline.training.inputs import Inputs
from pipeline.training.phone_classifier import train_classifier
from pipeline.training.recipe import Recipe, load_recipe
from pipeline.training.team import Team

_ROUND_FRAMES = 600_000
_ROUND_SETTINGS = {"hidden": [256, 256], "batch_size": 1024, "epochs": 0.8, "min_steps": 200, "mask_bands": 0}
_WATCHED_FRAMES = 2_000
_ENOUGH_TIMED_FRAMES = 30_000


class Relabelled(NamedTuple):
    """The stores, by role, hold only utterances with labels; `left_out` tells why the others have none."""

    stores: dict[str, Store]
    left_out: list[LeftOut]


def needs_realignment(stores: Mapping[str, Store], recipe: Recipe) -> bool:
    details = {utterance.detail for store in stores.values() for utterance in store.utterances}
    return "none" in details or ("phones" in details and recipe.realignments > 0)


def realign(
    stores: Mapping[str, Store],
    recipe: Recipe,
    progress: Progress,
    aligner: Classifier | None = None,
    device: Device = HOST,
) -> Relabelled:
    """Given states stay, given phones get their states placed, and transcripts are aligned.

    Without an `aligner` for the stores' phones, one is trained first, on the store whose role is `train`.
    """
    aligner = (aligner or _train_aligner(stores["train"], recipe, device, progress)).on(device)
    relabelled = Relabelled({}, [])
    for role, store in stores.items():
        relabelled.stores[role], left_out = _relabel(store, aligner, progress, f"Aligning the {role} part")
        relabelled.left_out.extend(left_out)
    return relabelled


def _train_aligner(train: Store, recipe: Recipe, device: Device, progress: Progress) -> Classifier:
    settings = load_recipe(overrides=_ROUND_SETTINGS | {"seed": recipe.seed})
    inputs = Inputs.fit(train, settings.bases, settings.cepstra)
    timed = train.labelled()
    is_all_timed = len(timed.utterances) == len(train.utterances)
    if is_all_timed or timed.frame_count >= _ENOUGH_TIMED_FRAMES:
        labelled = timed.sample(_ROUND_FRAMES)
    else:
        labelled = _require_some(flat_start(train, inputs.full, progress))

    rounds = 1 if is_all_timed else max(recipe.realignments, 1)
    for number in range(1, rounds + 1):
        name = f"Realignment {number} of {rounds}"
        classifier, _ = train_classifier(
            labelled,
            labelled.sample(_WATCHED_FRAMES),
            inputs,
            settings,
            team=Team(device),
            progress=_Renamed(progress, name),
        )
        if number < rounds:
            labelled, _ = _relabel(train.sample(_ROUND_FRAMES), classifier.on(device), progress, f"{name}: aligning")
    return classifier


def _require_some(store: Store) -> Store:
    if not store.utterances:
        raise CorpusError(
            f"No transcript of {store.path} could be aligned with its audio. "
            "Check that they belong together, and that the lexicon is for this language."
        )
    return store


def _relabel(store: Store, classifier: Classifier, progress: Progress, task: str) -> tuple[Store, list[LeftOut]]:
    results = []
    for result in parallel_map(lambda u: _relabelled(u, classifier, store.inventory), store.utterances):
        results.append(result)
        progress.advance(task, len(results), len(store.utterances))
    kept = store.only(result for result in results if isinstance(result, StoredUtterance))
    return _require_some(kept), [result for result in results if isinstance(result, LeftOut)]


def _relabelled(utterance: StoredUtterance, classifier: Classifier, inventory: Inventory) -> StoredUtterance | LeftOut:
    if utterance.detail == "states":
        return utterance
    if utterance.detail == "phones" and utterance.labels:
        blocks = classifier.log_posteriors(utterance.frames)
        scores = (classifier.alignment_scores(block, inventory.silence) for block in blocks)
        return replace(utterance, labels=refine_states(utterance.labels, scores, inventory.silence))
    aligned = labelling.align(classifier, Transcript(utterance.words or (), inventory), utterance.frames)
    if aligned is None:
        return LeftOut(utterance.name, TOO_LONG)
    states, phones = aligned.alignment.labels
    doubtful = doubtful_spans(aligned)
    in_doubt = np.repeat(doubtful, phones.end - phones.start)
    is_speech = np.repeat(phones.phone != inventory.silence, phones.end - phones.start)
    if 2 * in_doubt.sum() > is_speech.sum():
        return LeftOut(utterance.name, str(misfit(aligned)))
    trusted = phones._replace(phone=np.where(doubtful, IGNORED, phones.phone))
    return replace(utterance, labels=Labels(np.where(in_doubt, IGNORED, states), trusted))


@dataclass
class _Renamed(Progress):
    shown: Progress
    task: str

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        self.shown.advance(f"{self.task}: training", done, total, detail)
