"""The data that a study runs on: a phone store, a word corpus, or a toy problem of the older literature.

The phone task imports what needs Numba late, so that the workers of the other two start without it.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats, Ints
from pipeline.base.errors import CorpusError, DivergedError, SettingError
from pipeline.base.messages import SILENT, Progress, counted, duration
from pipeline.base.parallel import reachable
from pipeline.base.phones import FrameLabels, PhoneSpans
from pipeline.corpus.speakers import spelling_key
from pipeline.features.config import OPTIONS, FrontEndConfig
from pipeline.model.classifier import Classifier
from pipeline.store.building import with_front_end
from pipeline.store.relabelling import in_terms_of
from pipeline.store.splitting import rest_and_test, train_and_dev
from pipeline.store.store import Store, StoredUtterance, open_store
from pipeline.studies.defaults import Defaults
from pipeline.studies.runs import Job, Outcome, StudyFolder, curve_of, longest_seconds, thinned
from pipeline.studies.study import MAX_SEEDS, Settings, Study
from pipeline.training.batches import RowExamples
from pipeline.training.loop import train_on_rows
from pipeline.training.phone_classifier import Inputs, SpeechExamples, train_classifier
from pipeline.training.recipe import Recipe, choose_recipe
from pipeline.training.workers import ONE_THREAD
from pipeline.words.corpus import WordCorpus
from pipeline.words.front_ends import WordFrontEnd
from pipeline.words.model import fit_recognizer, fold_rows
from pipeline.words.recipe import Features, WordRecipe
from pipeline.words.templates import Fold, Labelled, Plan, make_templates, plan_folds

PHONE_ERRORS = "phone error rate (%)"

_FEWEST_FRAMES = {"dev": 20_000, "test": 60_000}
_SHARE_OF_TRAINING = 1 / 6

_KEPT_CAVEAT = (
    "The runs of an earlier phonepipe are kept, on trust that they had these recordings and the bundled phone model. "
    "If not, name a new folder."
)

_NEAR_CHANCE = 0.95
"""A run has learned nothing if its dev figure is at least this share of what the priors alone give."""

_MOST_BITS = 12
_ENCODER_PATTERNS = 8


@dataclass(frozen=True)
class StudyStores:
    """Names the training, dev and test speech of a study, so that a worker can open the same parts.

    `digest` keeps it from remembering older ones, and `config` asks for other frames than the stored ones.
    `part_hours` takes a part of all that, for the runs that choose settings.
    """

    store: Path
    dev: Path | None
    test: Path | None
    hours: float | None
    labels: Path | None = None
    digest: str = ""
    config: FrontEndConfig | None = None
    part_hours: float | None = None

    def open(self) -> dict[str, Store]:
        from pipeline.training.realignment import load_labels

        if self.part_hours:
            return _sampled(_opened(replace(self, part_hours=None)), self.part_hours)
        rest, test = rest_and_test(open_store(self.store), open_store(self.test) if self.test else None)
        train, dev, _ = train_and_dev(rest, open_store(self.dev) if self.dev else None)
        parts = {"train": train, "dev": in_terms_of(train, dev), "test": in_terms_of(train, test)}
        parts = _sampled(parts, self.hours) if self.hours else parts
        parts = load_labels(self.labels, parts).stores if self.labels else parts
        return {role: with_front_end(store, self.config or store.config) for role, store in parts.items()}


_opened = lru_cache(maxsize=4)(StudyStores.open)


def _sampled(parts: dict[str, Store], hours: float) -> dict[str, Store]:
    """So many hours of the training speech, with dev and test speech in proportion."""
    frames = round(hours * 3600 * parts["train"].config.frames_per_second)
    sizes = {role: max(round(frames * _SHARE_OF_TRAINING), fewest) for role, fewest in _FEWEST_FRAMES.items()}
    return {role: store.sample(sizes.get(role, frames)) for role, store in parts.items()}


class PhoneTask:
    """Trains phone classifiers on a store, and measures their cross-entropy or phone errors on its test part."""

    parts = 1

    def __init__(
        self, store: Path, dev: Path | None, test: Path | None, study: Study, defaults: Defaults, device: Device = HOST
    ) -> None:
        from pipeline.training.run_folder import speech_digest

        self._recipe, self._defaults, self.device = study.recipe, defaults, device
        self._asked, self._search_hours = study.measure or "cross-entropy", study.search_hours
        self.measure = PHONE_ERRORS if self._asked == "phone-error-rate" else "test cross-entropy"
        speech = StudyStores(reachable(store), dev and reachable(dev), test and reachable(test), study.hours)
        self._stores = speech.open()
        self._speech = replace(speech, digest=speech_digest(*self._stores.values()))
        extents = (
            f"{role} {duration(s.hours)} of {counted(len(s.speakers), 'speaker')}" for role, s in self._stores.items()
        )
        self.description = f"{store}: {', '.join(extents)}."
        train, tuned, scored = (set(map(spelling_key, each.speakers)) for each in self._stores.values())
        *used, tested = ({u.file_fingerprint for u in each.utterances} for each in self._stores.values())
        is_shared = (train | tuned) & scored or (test and any(tested & files for files in used))
        is_held_out = train and scored and not is_shared
        self.caveats = [] if is_held_out else ["The test speakers are not held out, or are unknown."]

    def recipe(self, settings: Settings) -> Recipe:
        of_training = {key: value for key, value in settings.items() if key not in OPTIONS}
        recipe = self._defaults.phone_recipe(self._recipe, of_training, self._stores["train"].config.source)
        if recipe.augmentation.copies:
            raise SettingError("A study of phones makes no copies. Use noise, babble, reverberation or narrowband.")
        return recipe

    def label(self, folder: StudyFolder, progress: Progress) -> None:
        """Align the speech that has no state times, once for all runs."""
        from pipeline.training.realignment import needs_realignment, realign, save_labels

        usual = self._defaults.phone_recipe(None, {})
        if needs_realignment(self._stores, usual):
            labels = reachable(folder.path / f"labels-{self._speech.digest[:16]}.safetensors")
            if not labels.exists():
                save_labels(labels, realign(self._stores, usual, progress, device=self.device))
            self._speech = replace(self._speech, labels=labels)

    def job(self, settings: Settings, part: int) -> Job:
        recipe, train = self.recipe(settings), self._stores["train"]
        config = train.config.changed(**{key: settings.get(key) for key in OPTIONS})
        rate = recipe.initial_rate(recipe.architecture(recipe.front_end(config).inputs, train.inventory.state_count))
        known_by = self._defaults.identifying(recipe, self._recipe, settings)
        speech, inputs = self._speech, self._speech.digest
        if options := config.options_unlike(train.config):
            speech, inputs = replace(speech, config=config), f"{inputs} {options}"
        if self.device != HOST:  # PyTorch draws other distortions, so its runs cannot be paired with NumPy's.
            inputs += f" --device {'cuda' if self.device.is_cuda else 'torch-cpu'}"
        only_chooses = recipe.seed == MAX_SEEDS
        if only_chooses and self._search_hours:
            speech, inputs = replace(speech, part_hours=self._search_hours), f"{inputs} {self._search_hours:g} h"
        measure = "cross-entropy" if only_chooses and self._asked == "both" else self._asked
        inputs += {"cross-entropy": "", "phone-error-rate": " phone error rate", "both": " both measures"}[measure]
        work = partial(_run_phones, speech, recipe, self.device, measure)
        pace = partial(self._pace, replace(speech, labels=None), recipe)
        return Job(self._defaults.phonepipe, recipe, known_by, rate, inputs, work, pace)

    def _pace(self, speech: StudyStores, recipe: Recipe) -> float:
        """Estimate a run's seconds. Any labels do for timing, so that a dry run need not align."""
        train = _opened(speech)["train"]
        front_end = _inputs(speech, recipe.inputs.context, recipe.inputs.bases, recipe.inputs.cepstra).trained
        examples = SpeechExamples(train.only(map(_with_any_labels, train.utterances)), front_end, recipe, self.device)
        return longest_seconds(examples, front_end.size, train.inventory.state_count, recipe)


class WordTask:
    """Trains word recognizers on a word corpus, with a run per fold, and measures their word error."""

    measure = "word error (%)"

    def __init__(
        self,
        corpus: WordCorpus,
        study: Study,
        folder: StudyFolder,
        front_end_of: Callable[[WordRecipe], WordFrontEnd],
        progress: Progress,
    ) -> None:
        self._corpus, self._study, self._front_end_of, self._progress = corpus, study, front_end_of, progress
        self._folder, self._defaults = folder, folder.defaults
        self._digests: dict[Features, str] = {}
        self._analysed: dict[Features, tuple[Labelled, Plan, str]] = {}
        data, plan, _ = self._data(self._word_recipe(study.cells()[0].settings))
        self.parts = len(plan.folds)
        self.description = f"{corpus.path}: {counted(len(data.targets), 'clip')}; {plan.description}."
        self.caveats = list(plan.caveats)

    def recipe(self, settings: Settings) -> Recipe:
        return self._word_recipe(settings).training

    def _word_recipe(self, settings: Settings) -> WordRecipe:
        return self._defaults.word_recipe(self._study.recipe, {k: v for k, v in settings.items() if k != "task"})

    def _data(self, recipe: WordRecipe) -> tuple[Labelled, Plan, str]:
        """The templates, folds and digest for a recipe's features. All seeds share the distorted copies."""
        if recipe.features not in self._analysed:
            templates = make_templates(self._corpus, self._front_end_of(recipe), self._progress)
            templates.require_words(self._corpus.path)
            plan = plan_folds(templates.tokens, speaker_dependent=self._study.speaker_dependent, with_dev=True)
            if not all(len(fold.dev) for fold in plan.folds):
                raise CorpusError(f"{self._corpus.path} has too few clips to set some aside for choosing settings.")
            data = templates.labelled()
            arrays = (*data, *(rows for fold in plan.folds for rows in fold))
            digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
            self._analysed[recipe.features] = data, plan, digest
        return self._analysed[recipe.features]

    def keep_version_1_runs(self) -> None:
        """Let runs on the bundled model's posteriors count, although the first release made its frames otherwise."""
        for cell in (each for each in self._study.cells() if each.settings.get("task", "corpus") == "corpus"):
            features = self._word_recipe(cell.settings).features
            known_by = self._defaults.identifying(features, self._study.recipe, cell.settings)
            if features.front_end == "posteriors" and features not in self._digests:
                self._digests[features] = self._folder.version_1_digest(self.description, known_by) or ""
        self.caveats += [_KEPT_CAVEAT] * any(self._digests.values())

    def job(self, settings: Settings, part: int) -> Job:
        recipe = self._word_recipe(settings)
        data, plan, digest = self._data(recipe)
        digest = self._digests.get(recipe.features) or digest
        training, fold = recipe.training, plan.folds[part]
        if training.targets.hints and len(np.unique(data.speakers[fold.train])) < 2:
            raise CorpusError(f"{self._corpus.path} leaves only one known speaker to train on, and hints need two.")
        rate = training.initial_rate(training.architecture(1, int(data.targets.max()) + 1))
        features, known_by = (self._defaults.identifying(each, self._study.recipe, settings) for each in recipe)
        work, pace = partial(_run_words, data, fold, recipe), partial(_word_pace, data, fold, recipe)
        return Job(self._defaults.phonepipe, training, known_by, rate, [digest, part, features], work, pace)


def toy_problem(name: str) -> tuple[Floats, Ints]:
    """The inputs (patterns, bits) of -1 and 1, and the classes (patterns,), of a named toy problem."""
    if name == "encoder":
        return 2 * np.eye(_ENCODER_PATTERNS, dtype=np.float32) - 1, np.arange(_ENCODER_PATTERNS)
    found = re.fullmatch(r"parity-(\d+)", "parity-2" if name == "xor" else name)
    if not found or not 1 <= int(found[1]) <= _MOST_BITS:
        raise SettingError(
            f"There is no task {name!r}. There are: corpus, xor, encoder, parity-1 to parity-{_MOST_BITS}."
        )
    bits = np.arange(2 ** int(found[1]))[:, None] >> np.arange(int(found[1])) & 1
    return (2 * bits - 1).astype(np.float32), bits.sum(axis=1) % 2


class ToyTask:
    """Counts the epochs that it takes to learn a toy problem, which needs no data.

    Training goes on until every output is within `goal` of its target. A run that never gets there fails.
    """

    measure = "epochs to success"
    description = "Toy problems are learnt by heart, so nothing is held out."
    parts = 1

    def __init__(self, study: Study, defaults: Defaults) -> None:
        self._recipe, self._defaults = study.recipe or "paper", defaults
        self.caveats: list[str] = []

    def recipe(self, settings: Settings) -> Recipe:
        own = {key: value for key, value in settings.items() if key != "task"} | {"schedule": "restarts"}
        return self._defaults.word_recipe(self._recipe, own).training

    def job(self, settings: Settings, part: int) -> Job:
        name, recipe = str(settings["task"]), self.recipe(settings)
        inputs, targets = toy_problem(name)
        sizes = inputs.shape[1], int(targets.max()) + 1
        pace = partial(longest_seconds, RowExamples(inputs, targets), *sizes, recipe)
        known_by = self._defaults.identifying(recipe, self._recipe, settings)
        rate = recipe.initial_rate(recipe.architecture(*sizes))
        return Job(self._defaults.phonepipe, recipe, known_by, rate, name, partial(_run_toy, name, recipe), pace)


@lru_cache(maxsize=4)
def _inputs(speech: StudyStores, context: int, bases: int, cepstra: int) -> Inputs:
    train, choice = (
        _opened(speech)["train"],
        choose_recipe(None, {"context": context, "bases": bases, "cepstra": cepstra}),
    )
    return Inputs.fit(train, choice.recipe(source=train.config.source))


def _with_any_labels(utterance: StoredUtterance) -> StoredUtterance:
    spans = PhoneSpans(*np.array([[0], [len(utterance.frames)], [0]]))
    return (
        utterance
        if utterance.labels
        else replace(utterance, labels=FrameLabels(spans.even_states(spans.end[0]), spans))
    )


def _run_phones(speech: StudyStores, recipe: Recipe, device: Device, measure: str) -> Outcome:
    from pipeline.scoring.evaluation import cross_entropy

    train, dev, test = _opened(speech).values()
    inputs = _inputs(speech, recipe.inputs.context, recipe.inputs.bases, recipe.inputs.cepstra)
    classifier, history = train_classifier(train, dev, inputs, recipe, workers=replace(ONE_THREAD, device=device))

    classifier = classifier.on(device)
    on_test, on_dev = (cross_entropy(classifier, store) for store in (test, dev))
    if not np.isfinite(on_test + on_dev):
        raise DivergedError
    curves = {"dev loss": curve_of(history, "dev_loss")}
    at_chance = on_dev >= _NEAR_CHANCE * float(np.average(-classifier.log_priors, weights=classifier.state_frames))
    by_loss = Outcome(
        test=on_test, dev=on_dev, seconds=history[-1]["seconds"], curves=curves, learned_nothing=at_chance
    )
    if measure == "cross-entropy":
        return by_loss
    dev_errors, test_errors = _phone_error_rates(speech, classifier, recipe)
    by_errors = by_loss.model_copy(update={"test": test_errors, "dev": dev_errors, "dev_loss": on_dev})
    if measure == "both":
        return by_loss.model_copy(update={"decoded": by_errors.model_copy(update={"curves": {}})})
    return by_errors


def _phone_error_rates(speech: StudyStores, classifier: Classifier, recipe: Recipe) -> list[float]:
    """Give a classifier a decoder as `train` does, and count its errors on dev and on test."""
    from pipeline.scoring.evaluation import phone_error_rate
    from pipeline.training.tuning import build_recognizer, calibrated, estimate_language_model

    train, dev, _ = _opened(speech).values()
    classifier = calibrated(classifier, dev).classifier
    recognizer = build_recognizer(classifier, estimate_language_model(train, recipe.decoding.ngram), dev, SILENT)
    # The labels that the study aligned are a model's, so the corpus's own times or words are the reference.
    _, *scored = _opened(replace(speech, labels=None)).values()
    return [phone_error_rate(classifier, recognizer, each) for each in scored]


def _run_words(data: Labelled, fold: Fold, recipe: WordRecipe) -> Outcome:
    _, epoch, errors, history = fit_recognizer(data, fold, recipe)
    epochs = np.arange(1.0, len(errors["test"]) + 1)
    seconds = np.interp(epochs, *np.array([(row["epoch"], row["seconds"]) for row in history]).T)
    test_errors = thinned(list(zip(epochs.tolist(), seconds.tolist(), errors["test"], strict=True)))
    chance = 100 * (1 - np.bincount(data.targets[fold.dev]).max() / len(fold.dev))
    return Outcome(
        test=errors["test"][epoch - 1],
        dev=errors["dev"][epoch - 1],
        dev_loss=min(row["dev_loss"] for row in history if "dev_loss" in row),
        weight=len(fold.test),
        seconds=history[-1]["seconds"],
        curves={"dev loss": curve_of(history, "dev_loss"), WordTask.measure: test_errors},
        learned_nothing=bool(errors["dev"][epoch - 1] >= _NEAR_CHANCE * chance > 0),
    )


def _word_pace(data: Labelled, fold: Fold, recipe: WordRecipe) -> float:
    examples = fold_rows(data, fold, recipe).examples
    return longest_seconds(examples, examples.feature_count, int(data.targets.max()) + 1, recipe.training)


def _run_toy(name: str, recipe: Recipe) -> Outcome:
    inputs, targets = toy_problem(name)
    network, history = train_on_rows(RowExamples(inputs, targets), int(targets.max()) + 1, recipe, workers=ONE_THREAD)
    if network.largest_errors(inputs[:, None], targets).max() >= recipe.schedule.goal:
        return Outcome()
    epochs, curves = history[-1]["epoch"], {"training loss": curve_of(history, "dev_loss")}
    return Outcome(test=epochs, dev=epochs, seconds=history[-1]["seconds"], curves=curves)
