"""Evaluating, training and using recognizers of isolated words."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.audio import channel_index, recordings_at
from pipeline.corpus import summary
from pipeline.corpus.wording import counted
from pipeline.errors import AudioError, SettingError
from pipeline.files import sole_writer
from pipeline.formats import ledger
from pipeline.formats.tensors import MODEL_FILE, model_file
from pipeline.progress import SILENT, Progress
from pipeline.scoring.overlap import heard_in
from pipeline.training.run_folder import RUN_FILE
from pipeline.words import evaluation
from pipeline.words.corpus import WordCorpus, WordOptions, read_word_corpus
from pipeline.words.folds import make_fold
from pipeline.words.front_ends import WordFrontEnd, word_front_end
from pipeline.words.model import Recognition, WordModel
from pipeline.words.recipe import WordRecipe
from pipeline.words.recognizer import fit_recognizer, stops_on_dev
from pipeline.words.scores import WordScores
from pipeline.words.templates import Templates, make_templates, read_clip
from pipeline.workflows.recordings import process_recordings, require_file


class Recognized(NamedTuple):
    """In the order given: each good file with its word, and the errors of the others."""

    words: list[tuple[Path, Recognition]]
    failures: list[AudioError]


def evaluate_words(
    corpus: Path,
    options: WordOptions,
    method: WordRecipe | WordModel,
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
    if isinstance(method, WordModel):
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
        from pipeline.model import Model  # Numba is slow to import.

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
) -> WordModel:
    """Write `output/model.safetensors`. The corpus's own test part is not trained on."""
    if output.is_file():
        raise SettingError(f"{output} is a file. Name a folder with -o; the model will be its {MODEL_FILE}.")
    with sole_writer(output, inside=True):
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
        trained_on, tuned_on = (heard_in(corpus, templates.heard(rows)) for rows in (fold.train, fold.dev))
        model = WordModel(templates.vocabulary, front_end, fitted.recognizer, trained_on, tuned_on, recipe.settings())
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
    model: WordModel, paths: Iterable[Path], *, channel: int | None = None, progress: Progress = SILENT
) -> Recognized:
    """Folders are searched. `channel` counts from 1."""
    files = [file for path in paths for file in recordings_at(path)]
    index = channel_index(channel)

    def recognize(_name: str, path: Path) -> Recognition:
        return model.recognize(read_clip(require_file(path), model.front_end.sample_rate, index))

    done = process_recordings({str(n): file for n, file in enumerate(files)}, recognize, "Recognizing", progress)
    return Recognized([(files[int(n)], word) for n, word in done.results.items()], list(done.failures.values()))


def front_end_of(recipe: WordRecipe, phone_model: str | Path | None) -> WordFrontEnd:
    if recipe.features.front_end == "lpc":
        if phone_model:
            raise SettingError("--phone-model is for --front-end posteriors.")
        return word_front_end(recipe.features, None)
    from pipeline.model import Model  # Numba is slow to import.

    return word_front_end(recipe.features, Model.load(phone_model).classifier)


def _describe(corpus: WordCorpus, templates: Templates, folder: Path | None, progress: Progress) -> None:
    lines = summary.describe_findings(corpus.findings, folder)
    progress.note("\n".join([f"{corpus.path}: {counted(len(templates.tokens), 'clip')}.", *lines]))
