"""Studies on a phone store."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pipeline.base.errors import DivergedError
from pipeline.base.messages import Progress, counted, duration
from pipeline.base.parallel import reachable
from pipeline.base.phones import FrameLabels, PhoneSpans
from pipeline.corpus.speakers import spelling_key
from pipeline.features.config import OPTIONS, FrontEndConfig
from pipeline.scoring.evaluation import cross_entropy
from pipeline.store.building import with_front_end
from pipeline.store.relabelling import in_terms_of
from pipeline.store.splitting import train_and_dev, with_test_part
from pipeline.store.store import Store, StoredUtterance, open_store
from pipeline.studies.defaults import Defaults
from pipeline.studies.folder import StudyFolder
from pipeline.studies.runs import Job, Outcome, curve_of, longest_seconds
from pipeline.studies.study import Settings, Study
from pipeline.training.inputs import Inputs
from pipeline.training.phone_classifier import train_classifier
from pipeline.training.realignment import load_labels, needs_realignment, realign, save_labels
from pipeline.training.recipe import Recipe, load_recipe
from pipeline.training.run_folder import speech_digest
from pipeline.training.speech_examples import SpeechExamples
from pipeline.training.workers import ONE_THREAD

_FEWEST_FRAMES = {"dev": 20_000, "test": 60_000}
_SHARE_OF_TRAINING = 1 / 6


@dataclass(frozen=True)
class StudyStores:
    """All that a worker needs to open the same parts.

    `digest` keeps it from remembering older ones, and `config` asks for other frames than the stored ones.
    """

    store: Path
    dev: Path | None
    test: Path | None
    hours: float | None
    labels: Path | None = None
    digest: str = ""
    config: FrontEndConfig | None = None

    def open(self) -> dict[str, Store]:
        rest, test = with_test_part(open_store(self.store), open_store(self.test) if self.test else None)
        train, dev, _ = train_and_dev(rest, open_store(self.dev) if self.dev else None)
        parts = {"train": train, "dev": in_terms_of(train, dev), "test": in_terms_of(train, test)}
        if self.hours:
            frames = round(self.hours * 3600 * train.config.frames_per_second)
            sizes = {role: max(round(frames * _SHARE_OF_TRAINING), fewest) for role, fewest in _FEWEST_FRAMES.items()}
            parts = {role: store.sample(sizes.get(role, frames)) for role, store in parts.items()}
        parts = load_labels(self.labels, parts).stores if self.labels else parts
        return {role: with_front_end(store, self.config or store.config) for role, store in parts.items()}


_opened = lru_cache(maxsize=4)(StudyStores.open)


@lru_cache(maxsize=4)
def _inputs(speech: StudyStores, context: int, bases: int, cepstra: int) -> Inputs:
    recipe = load_recipe(overrides={"context": context, "bases": bases, "cepstra": cepstra})
    return Inputs.fit(_opened(speech)["train"], recipe)


class PhoneTask:
    measure = "test cross-entropy"
    parts = 1

    def __init__(self, store: Path, dev: Path | None, test: Path | None, study: Study, defaults: Defaults) -> None:
        self._recipe, self._defaults = study.recipe, defaults
        speech = StudyStores(reachable(store), dev and reachable(dev), test and reachable(test), study.hours)
        self._stores = speech.open()
        self._speech = replace(speech, digest=speech_digest(*self._stores.values()))
        extents = (
            f"{role} {duration(s.hours)} of {counted(len(s.speakers), 'speaker')}" for role, s in self._stores.items()
        )
        self.description = f"{store}: {', '.join(extents)}."
        train, tuned, scored = (set(map(spelling_key, each.speakers)) for each in self._stores.values())
        *heard, tested = ({u.file_fingerprint for u in each.utterances} for each in self._stores.values())
        is_shared = (train | tuned) & scored or (test and any(tested & files for files in heard))
        is_held_out = train and scored and not is_shared
        self.caveats = [] if is_held_out else ["The test speakers are not held out, or are unknown."]

    def recipe(self, settings: Settings) -> Recipe:
        return self._defaults.phone_recipe(self._recipe, {k: v for k, v in settings.items() if k not in OPTIONS})

    def label(self, folder: StudyFolder, progress: Progress) -> None:
        """Align the speech that has no state times, once for all runs."""
        usual = self._defaults.phone_recipe(None, {})
        if needs_realignment(self._stores, usual):
            labels = reachable(folder.path / f"labels-{self._speech.digest[:16]}.safetensors")
            if not labels.exists():
                save_labels(labels, realign(self._stores, usual, progress))
            self._speech = replace(self._speech, labels=labels)

    def job(self, settings: Settings, part: int) -> Job:
        recipe, train = self.recipe(settings), self._stores["train"]
        config = train.config.changed(**{key: settings.get(key) for key in OPTIONS})
        rate = recipe.initial_rate(recipe.architecture(recipe.front_end(config).inputs, train.inventory.state_count))
        known_by = self._defaults.identifying(recipe, self._recipe, settings)
        speech, inputs = self._speech, self._speech.digest
        if options := config.options_unlike(train.config):
            speech, inputs = replace(speech, config=config), f"{inputs} {options}"
        work, pace = partial(_run, speech, recipe), partial(self._pace, replace(speech, labels=None), recipe)
        return Job(self._defaults.phonepipe, recipe, known_by, rate, inputs, work, pace)

    def _pace(self, speech: StudyStores, recipe: Recipe) -> float:
        """Estimate a run's seconds. Any labels do for timing, so that a dry run need not align."""
        train, recipe = _opened(speech)["train"], recipe.model_copy(update={"neighbour_targets": False})
        front_end = _inputs(speech, recipe.context, recipe.bases, recipe.cepstra).trained
        examples = SpeechExamples(train.only(map(_with_any_labels, train.utterances)), front_end, recipe)
        return longest_seconds(examples, front_end.size, train.inventory.state_count, recipe)


def _with_any_labels(utterance: StoredUtterance) -> StoredUtterance:
    spans = PhoneSpans(*np.array([[0], [len(utterance.frames)], [0]]))
    return (
        utterance
        if utterance.labels
        else replace(utterance, labels=FrameLabels(spans.even_states(spans.end[0]), spans))
    )


def _run(speech: StudyStores, recipe: Recipe) -> Outcome:
    train, dev, test = _opened(speech).values()
    inputs = _inputs(speech, recipe.context, recipe.bases, recipe.cepstra)
    classifier, history = train_classifier(train, dev, inputs, recipe, team=ONE_THREAD)

    on_test, on_dev = cross_entropy(classifier, test), cross_entropy(classifier, dev)
    if not np.isfinite(on_test + on_dev):
        raise DivergedError
    curves = {"dev loss": curve_of(history, "dev_loss")}
    return Outcome(test=on_test, dev=on_dev, seconds=history[-1]["seconds"], curves=curves)
