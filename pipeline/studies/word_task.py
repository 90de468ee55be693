"""Studies on a word corpus, with a run per fold."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np

from pipeline.base.errors import CorpusError
from pipeline.base.messages import Progress, counted
from pipeline.studies.folder import StudyFolder
from pipeline.studies.runs import Job, Outcome, curve_of, longest_seconds, thinned
from pipeline.studies.study import Settings, Study
from pipeline.training.recipe import Recipe
from pipeline.words.corpus import WordCorpus
from pipeline.words.folds import Fold, Plan, plan_folds
from pipeline.words.front_ends import WordFrontEnd
from pipeline.words.recipe import Features, WordRecipe
from pipeline.words.recognizer import fit_recognizer, fold_rows
from pipeline.words.templates import Labelled, make_templates

_KEPT_CAVEAT = (
    "The runs of an earlier phonepipe are kept, on trust that they had these recordings and the bundled phone model. "
    "If not, name a new folder."
)


class WordTask:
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
        """All seeds share the distorted copies."""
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
        if training.hints and len(np.unique(data.speakers[fold.train])) < 2:
            raise CorpusError(f"{self._corpus.path} leaves only one known speaker to train on, and hints need two.")
        rate = training.initial_rate(training.architecture(1, int(data.targets.max()) + 1))
        features, known_by = (self._defaults.identifying(each, self._study.recipe, settings) for each in recipe)
        work, pace = partial(_run, data, fold, recipe), partial(_pace, data, fold, recipe)
        return Job(self._defaults.phonepipe, training, known_by, rate, [digest, part, features], work, pace)


def _run(data: Labelled, fold: Fold, recipe: WordRecipe) -> Outcome:
    _, epoch, errors, history = fit_recognizer(data, fold, recipe)
    epochs = np.arange(1.0, len(errors["test"]) + 1)
    seconds = np.interp(epochs, *np.array([(row["epoch"], row["seconds"]) for row in history]).T)
    test_errors = thinned(list(zip(epochs.tolist(), seconds.tolist(), errors["test"], strict=True)))
    return Outcome(
        test=errors["test"][epoch - 1],
        dev=errors["dev"][epoch - 1],
        dev_loss=min(row["dev_loss"] for row in history if "dev_loss" in row),
        weight=len(fold.test),
        seconds=history[-1]["seconds"],
        curves={"dev loss": curve_of(history, "dev_loss"), WordTask.measure: test_errors},
    )


def _pace(data: Labelled, fold: Fold, recipe: WordRecipe) -> float:
    examples = fold_rows(data, fold, recipe).examples
    return longest_seconds(examples, examples.feature_count, int(data.targets.max()) + 1, recipe.training)
