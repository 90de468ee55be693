"""Evaluating, training and using recognizers of isolated words."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.api.recordings import process_recordings, require_file
from pipeline.audio import channel_index, recordings_at
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.files import write_lock
from pipeline.base.messages import SILENT, Progress, counted
from pipeline.corpus import summary
from pipeline.datasets import synthetic
from pipeline.formats import ledger
from pipeline.formats.tensors import MODEL_FILE, model_file
from pipeline.report.words import write_word_report
from pipeline.scoring.held_out import record_in
from pipeline.training.run_folder import RUN_FILE
from pipeline.words import evaluation
from pipeline.words.corpus import WordCorpus, WordOptions, read_word_corpus
from pipeline.words.evaluation import WordScores, cross_validate
from pipeline.words.front_ends import WordFrontEnd, word_front_end
from pipeline.words.model import Recognition, WordClassifier, fit_recognizer, stops_on_dev
from pipeline.words.recipe import WordRecipe, load_word_recipe
from pipeline.words.templates import Templates, make_fold, make_templates, read_clip


class RecognizedWords(NamedTuple):
    """In the order given: each good file with its word, and the errors of the others."""

    words: list[tuple[Path, Recognition]]
    failures: list[AudioError]


def evaluate_words(
    corpus: Path,
    options: WordOptions,
    method: WordRecipe | WordClassifier,
    *,
    phone_model: str | Path | None = None,
    speaker_dependent: bool = False,
    dtw: bool = False,
    report: Path | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> WordScores:
    """Score a saved model, or a recipe over folds. With `dtw`, template matching stands in for the network."""
    if report:
        ledger.require_report_place(report, overwrite)
    read = read_word_corpus(corpus, options, progress)
    if isinstance(method, WordClassifier):
        templates = make_templates(read, method.front_end, progress, copies=False)
        _describe(read, templates, None, progress)
        scores = evaluation.score_model(method, templates, corpus)
    else:
        front_end, seed = front_end_of(method, phone_model), method.training.seed
        templates = make_templates(read, front_end, progress, seed=seed, copies=not dtw, keep_frames=dtw)
        templates.require_words(corpus)
        _describe(read, templates, None, progress)
        if dtw:
            name = method.features.front_end
            scores = evaluation.match_templates(templates, name, progress, speaker_dependent=speaker_dependent)
        else:
            scores = evaluation.cross_validate(templates, method, progress, speaker_dependent=speaker_dependent)
    if phone_model:
        from pipeline.model.model import Model  # Numba is slow to import.

        scores = evaluation.with_phone_model_overlap(scores, Model.load(phone_model).provenance, templates, corpus)
    if report:
        from pipeline.report.words import write_word_report  # Matplotlib is slow to import.

        write_word_report(report, f"Word errors on {corpus}", scores)
    return scores


def train_words(
    corpus: Path,
    output: Path,
    options: WordOptions,
    recipe: WordRecipe,
    *,
    phone_model: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> WordClassifier:
    """Write `output/model.safetensors`. The corpus's own test part is not trained on."""
    if output.is_file():
        raise SettingError(f"{output} is a file. Name a folder with -o; the model will be its {MODEL_FILE}.")
    with write_lock(output, inside=True):
        require_model_place(output, overwrite, phone_model)
        read = read_word_corpus(corpus, options, progress)
        front_end = front_end_of(recipe, phone_model)
        templates = make_templates(read, front_end, progress, seed=recipe.training.seed)
        templates.require_words(corpus)
        is_test = np.array([token.split == "test" for token in templates.tokens])
        fold = make_fold(templates.tokens, is_test, 0, stops_on_dev(recipe))
        _describe(read, templates, output, progress)
        fitted = fit_recognizer(templates.labelled(), fold, recipe)
        errors = (f"{part} {curve[fitted.epoch - 1]:.1f}%" for part, curve in fitted.errors.items())
        progress.note(
            f"Kept epoch {fitted.epoch}. Errors: {', '.join(errors)}. For unheard speakers, see words evaluate."
        )
        trained_on, tuned_on = (record_in(corpus, templates.speech_record(rows)) for rows in (fold.train, fold.dev))
        model = WordClassifier(
            templates.vocabulary, front_end, fitted.recognizer, trained_on, tuned_on, recipe.settings()
        )
        model.save(output / MODEL_FILE)
        summary.write_left_out(read.findings, output)
    return model


def require_no_training(*options: object) -> None:
    if any(options):
        raise SettingError("--model scores a finished model, so options for training, folds and DTW do not apply.")


def require_model_place(folder: Path, overwrite: bool, phone_model: str | Path | None = None) -> None:
    if (folder / RUN_FILE).exists():
        raise SettingError(f"{folder} is the run of a phone model. Name another folder with -o.")
    inputs = [model_file(Path(phone_model))] if phone_model else []
    ledger.require_replaceable(
        [folder / MODEL_FILE, folder / summary.LEFT_OUT_FILE], overwrite=overwrite, inputs=inputs
    )


def recognize_words(
    model: WordClassifier, paths: Iterable[Path], *, channel: int | None = None, progress: Progress = SILENT
) -> RecognizedWords:
    """Folders are searched. `channel` counts from 1."""
    files = [file for path in paths for file in recordings_at(path)]
    index = channel_index(channel)

    def recognize(_name: str, path: Path) -> Recognition:
        return model.recognize(read_clip(require_file(path), model.front_end.sample_rate, index))

    done = process_recordings({str(n): file for n, file in enumerate(files)}, recognize, "Recognizing", progress)
    return RecognizedWords([(files[int(n)], word) for n, word in done.results.items()], list(done.failures.values()))


def front_end_of(recipe: WordRecipe, phone_model: str | Path | None) -> WordFrontEnd:
    if recipe.features.front_end == "lpc":
        if phone_model:
            raise SettingError("--phone-model is for --front-end posteriors.")
        return word_front_end(recipe.features, None)
    from pipeline.model.model import Model  # Numba is slow to import.

    return word_front_end(recipe.features, Model.load(phone_model).classifier)


def _describe(corpus: WordCorpus, templates: Templates, folder: Path | None, progress: Progress) -> None:
    lines = summary.describe_findings(corpus.findings, folder)
    progress.note("\n".join([f"{corpus.path}: {counted(len(templates.tokens), 'clip')}.", *lines]))


SPEAKERS = TAKES = 10
ON_LINE_EPOCHS = 25
METHODS: dict[str, dict[str, Any]] = {
    "normalized backpropagation": {"epochs": ON_LINE_EPOCHS},
    "momentum": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS},
    "momentum with hints": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS, "hints": 1},
    "momentum with quadratic units": {"optimizer": "momentum", "epochs": ON_LINE_EPOCHS, "quadratic": True},
    "Franzini": {"optimizer": "franzini"},
    "quickprop": {"optimizer": "quickprop"},
}
_MODEL_VOICES, _MODEL_TAKES = 33, 3
"""For real speakers, more voices with fewer takes did better."""


class WordsDemo(NamedTuple):
    scores: dict[str, WordScores]
    corpus: Path
    model: Path
    report: Path


def words_demo(output: Path, *, overwrite: bool = False, progress: Progress = SILENT) -> WordsDemo:
    """Each method runs leave-one-speaker-out at its default rate."""
    demo = WordsDemo({}, output / "catalan-digits", output / MODEL_FILE, output / "report.html")
    ledger.require_report_place(demo.report, overwrite)
    require_model_place(output, overwrite)
    if not demo.corpus.exists():
        synthetic.generate_digits(demo.corpus, speakers=SPEAKERS, takes=TAKES, progress=progress)
    corpus = read_word_corpus(demo.corpus, WordOptions(), progress)
    templates = make_templates(corpus, front_end_of(load_word_recipe("paper"), None), progress)
    for done, (name, settings) in enumerate(METHODS.items()):
        progress.advance("Comparing the methods", done, len(METHODS), name)
        demo.scores[name] = cross_validate(
            templates, load_word_recipe("paper", settings), SILENT, speaker_dependent=False
        )
    progress.advance("Comparing the methods", len(METHODS), len(METHODS))
    write_word_report(
        demo.report, "Synthetic Catalan digits (espeak-ng)", next(iter(demo.scores.values())), demo.scores
    )
    voices = output / "more-voices"
    if not voices.exists():
        synthetic.generate_digits(voices, speakers=_MODEL_VOICES, takes=_MODEL_TAKES, progress=progress)
    train_words(voices, output, WordOptions(), load_word_recipe("synthetic"), overwrite=overwrite, progress=progress)
    return demo
