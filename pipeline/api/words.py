"""The commands for isolated words, and a loaded word model."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option, Paths
from pipeline.base.errors import AudioError, SettingError
from pipeline.base.messages import SILENT, Progress, counted

if TYPE_CHECKING:
    from pipeline.features.reading import Audio
    from pipeline.words.corpus import WordCorpus
    from pipeline.words.evaluation import WordScores
    from pipeline.words.front_ends import WordFrontEnd
    from pipeline.words.model import Recognition, WordClassifier
    from pipeline.words.recipe import WordRecipe
    from pipeline.words.templates import Templates

WordCorpusArgument = Annotated[
    AnyPath, Argument("Files named <word>_<speaker>_<take>, a folder per word, or a manifest.")
]
WordRecipeName = Annotated[
    AnyPath | None, Option("lpc, posteriors, paper or a TOML file. [default: the front end's]", metavar="NAME")
]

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
MODEL_VOICES, MODEL_TAKES = 33, 3
"""For real speakers, more voices with fewer takes did better."""


class WordModel:
    """A trained word recognizer, as `load_words` and `train_words` return it.

    >>> model = pipeline.train_words("digits", "digit-model", epochs=2, copies=0)
    >>> len(model.vocabulary)
    10
    """

    def __init__(self, classifier: "WordClassifier") -> None:
        self.classifier = classifier

    @property
    def vocabulary(self) -> list[str]:
        """The words that it knows."""
        return list(self.classifier.vocabulary)

    def recognize(self, audio: "Audio", sample_rate: int | None = None, *, channel: int | None = None) -> "Recognition":
        """Name the word in one recording.

        Args:
            audio: A file, or samples (samples,) or (samples, channels).
            sample_rate: That of the samples, in Hz.
            channel: The channel, counted from 1; by default all are mixed.

        Returns:
            The nearest `word` of `vocabulary` and its `confidence`, as a pair. Under 0.5 it means "not one of my
            words", and `is_known` is False. `runners_up` has the next three such pairs.

        >>> model = pipeline.train_words("digits", "digit-model", epochs=1, copies=0)
        >>> word, confidence = model.recognize("hello.wav")
        >>> word in model.vocabulary, 0 <= confidence <= 1
        (True, True)
        """
        from pipeline.audio import array_to_mono, channel_index
        from pipeline.words.templates import checked_clip, read_clip

        rate, index = self.classifier.front_end.sample_rate, channel_index(channel)
        if isinstance(audio, str | os.PathLike):
            return self.classifier.recognize(read_clip(Path(audio), rate, index))
        samples = array_to_mono(audio, sample_rate, channel=index, sample_rate=rate)
        return self.classifier.recognize(checked_clip(samples, rate, "audio array"))


class RecognizedWords(NamedTuple):
    """In the order given: each good file with its word, and the errors of the others."""

    words: "list[tuple[Path, Recognition]]"
    failures: list[AudioError]


class WordsDemo(NamedTuple):
    """The `scores` of each method, and the paths of the `corpus`, the `model` and the `report`."""

    scores: "dict[str, WordScores]"
    corpus: Path
    model: Path
    report: Path


def load_words(path: AnyPath, *, device: str | None = None) -> WordModel:
    """Load a word model.

    Args:
        path: Its file, or the folder that holds it.
        device: Where the phone model runs, for the front end `posteriors`.

    Returns:
        The model.

    >>> _ = pipeline.train_words("digits", "digit-model", epochs=1, copies=0)
    >>> pipeline.load_words("digit-model").vocabulary[:3]
    ['0', '1', '2']
    """
    from pipeline.words.model import WordClassifier

    return _word_model(WordModel(WordClassifier.load(Path(path))), device)


def evaluate_words(
    corpus: WordCorpusArgument,
    *,
    model: Annotated[
        AnyPath | WordModel | None, Option("Score this word model, and train none.", "--model", "-m")
    ] = None,
    speaker_dependent: options.SpeakerDependent = False,
    dtw: Annotated[bool, Option("Match templates by DTW in place of the network.")] = False,
    phone_model: options.WordPhoneModel = None,
    recipe: WordRecipeName = None,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    strict: options.Strict = False,
    report: options.Report = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **settings: Annotated[Any, options.RecipeKeywords, options.WordKeywords],
) -> "WordScores":
    """Measure word errors, leaving out one speaker at a time.

    Args:
        corpus: Files named `<word>_<speaker>_<take>`, a folder per word, or a manifest.
        model: A word model or its path, to be scored in place of training any.
        speaker_dependent: Score other takes of the training speakers.
        dtw: Match templates by DTW in place of the network.
        phone_model, recipe, layout, speakers, channel, strict, device, scheduler, progress, settings: As for
            `train_words`.
        report: An HTML page to write.
        overwrite: Replace an earlier report.

    Returns:
        The scores, with the keys of `words evaluate --json` as attributes.

    >>> scores = pipeline.evaluate_words("digits", dtw=True)
    >>> scores.clips, scores.held_out
    (120, True)
    """
    from pipeline.base.parallel import cluster
    from pipeline.formats import ledger
    from pipeline.words import evaluation
    from pipeline.words.corpus import WordOptions, read_word_corpus
    from pipeline.words.recipe import load_word_recipe
    from pipeline.words.templates import make_templates

    corpus, settings = Path(corpus), options.recipe_settings(settings)
    if model and any((settings, recipe, phone_model, dtw, speaker_dependent)):
        raise SettingError("--model scores a finished model, so options for training, folds and DTW do not apply.")
    saved = _word_model(model, device).classifier if model else None
    method = load_word_recipe(options.optional_path(recipe), settings)
    if page := options.optional_path(report):
        ledger.require_report_place(page, overwrite)
    read = read_word_corpus(corpus, WordOptions(layout, options.optional_text(speakers), channel, strict), progress)
    with cluster(scheduler):
        if saved:
            templates = make_templates(read, saved.front_end, progress, copies=False)
            _describe(read, templates, None, progress)
            scores = evaluation.score_model(saved, templates, corpus)
        else:
            front_end, seed = _front_end(method, phone_model, device), method.training.seed
            templates = make_templates(read, front_end, progress, seed=seed, copies=not dtw, keep_frames=dtw)
            templates.require_words(corpus)
            _describe(read, templates, None, progress)
            by_take, name = bool(speaker_dependent), method.features.front_end
            if dtw:
                scores = evaluation.match_templates(templates, name, progress, speaker_dependent=by_take)
            else:
                scores = evaluation.cross_validate(templates, method, progress, speaker_dependent=by_take)
    if phone_model:
        scores = evaluation.with_phone_model_overlap(scores, options.loaded(phone_model).provenance, templates, corpus)
    if page:
        from pipeline.report.words import write_word_report  # Matplotlib is slow to import.

        write_word_report(page, f"Word errors on {corpus}", scores)
    return scores


def train_words(
    corpus: WordCorpusArgument,
    output: options.Output,
    *,
    phone_model: options.WordPhoneModel = None,
    recipe: WordRecipeName = None,
    layout: options.WordLayout = "auto",
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    strict: options.Strict = False,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **settings: Annotated[Any, options.RecipeKeywords, options.WordKeywords],
) -> WordModel:
    """Train a word model.

    Args:
        corpus: Files named `<word>_<speaker>_<take>`, a folder per word, or a manifest. Its test part is not used.
        output: The folder for `model.safetensors`.
        phone_model: The phone model behind the front end `posteriors`; by default the bundled one.
        recipe: `lpc`, `posteriors`, `paper` or a TOML file; by default the front end's.
        layout: Whether `names` or `folders` give the words, if that is in doubt.
        speakers: Where the speakers are named: a folder depth, a pattern or a table.
        channel: The audio channel, counted from 1; by default all are mixed.
        strict: Fail if anything has to be left out.
        device: Where the phone model runs, for the front end `posteriors`.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace an earlier model.
        progress: Receives progress and remarks.
        settings: Any word setting, such as `front_end="posteriors"`.

    Returns:
        The model, which is also saved in `output`.

    >>> pipeline.train_words("digits", "few-epochs", epochs=2, copies=0).vocabulary[:3]
    ['0', '1', '2']
    """
    import numpy as np

    from pipeline.base.files import write_lock
    from pipeline.base.parallel import cluster
    from pipeline.corpus import summary
    from pipeline.formats.tensors import MODEL_FILE
    from pipeline.scoring.held_out import record_in
    from pipeline.words.corpus import WordOptions, read_word_corpus
    from pipeline.words.model import WordClassifier, fit_recognizer, stops_on_dev
    from pipeline.words.recipe import load_word_recipe
    from pipeline.words.rejection import Verifier, sound_templates
    from pipeline.words.templates import make_fold, make_templates

    corpus, output, phone_model = Path(corpus), Path(output), options.model_source(phone_model)
    method = load_word_recipe(options.optional_path(recipe), options.recipe_settings(settings))
    if output.is_file():
        raise SettingError(f"{output} is a file. Name a folder with -o; the model will be its {MODEL_FILE}.")
    with cluster(scheduler), write_lock(output, inside=True):
        _require_model_place(output, overwrite, phone_model)
        read = read_word_corpus(corpus, WordOptions(layout, options.optional_text(speakers), channel, strict), progress)
        front_end = _front_end(method, phone_model, device)
        templates = make_templates(read, front_end, progress, seed=method.training.seed)
        templates.require_words(corpus)
        is_test = np.array([token.split == "test" for token in templates.tokens])
        fold = make_fold(templates.tokens, is_test, 0, stops_on_dev(method))
        _describe(read, templates, output, progress)
        fitted = fit_recognizer(templates.labelled(), fold, method)
        errors = (f"{part} {curve[fitted.epoch - 1]:.1f}%" for part, curve in fitted.errors.items())
        progress.note(
            f"Kept epoch {fitted.epoch}. Errors: {', '.join(errors)}. For unheard speakers, see words evaluate."
        )
        trained_on, tuned_on = (record_in(corpus, templates.speech_record(rows)) for rows in (fold.train, fold.dev))
        seed = method.training.seed
        heard, sounds = np.flatnonzero(~is_test), sound_templates(front_end, seed)
        verifier = Verifier.fit(templates.labelled(), heard, sounds, method.features, seed)
        classifier = WordClassifier(
            templates.vocabulary, front_end, fitted.recognizer, trained_on, tuned_on, method.settings(), verifier
        )
        classifier.save(output / MODEL_FILE)
        summary.write_left_out(read.findings, output)
    return WordModel(classifier)


def recognize_words(
    audio: Annotated[Paths, Argument("Recordings, or folders to search.")],
    model: Annotated[AnyPath | WordModel, Option("A word model, or the folder that holds it.", "--model", "-m")],
    *,
    channel: options.Channel = None,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    progress: Progress = SILENT,
) -> RecognizedWords:
    """Name the word in each recording, or say that it is none of the model's.

    Args:
        audio: Recordings, or folders to search.
        model: A word model or its path.
        channel: The audio channel, counted from 1; by default all are mixed.
        device: Where the phone model runs, for the front end `posteriors`.
        scheduler: The address of a Dask cluster to work on.
        progress: Receives progress and remarks.

    Returns:
        The `words`, as pairs of a file and its word with the confidence, and the `failures`.

    >>> model = pipeline.train_words("digits", "recognizer", epochs=2, copies=0)
    >>> [file.name for file, (word, confidence) in pipeline.recognize_words("recordings", model).words]
    ['anna_1.wav', 'ben_1.wav']
    """
    from pipeline.api.recordings import process_recordings, require_file
    from pipeline.audio import recordings_at
    from pipeline.base.parallel import cluster, reachable

    used = _word_model(model, device)
    files = [file for path in options.all_paths(audio) for file in recordings_at(path)]
    with cluster(scheduler):
        numbered = {str(number): reachable(file) for number, file in enumerate(files)}
        done = process_recordings(
            numbered, lambda _, path: used.recognize(require_file(path), channel=channel), "Recognizing", progress
        )
    return RecognizedWords([(files[int(n)], word) for n, word in done.results.items()], list(done.failures.values()))


def demo_words(
    output: options.Output = "words-demo-output",
    *,
    device: options.DeviceName = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
) -> WordsDemo:
    """Run the 1991 experiment on synthetic Catalan digits; needs no data.

    Args:
        output: The folder for the corpus, the report and a model.
        device: Where the phone model runs, for the front end `posteriors`.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace an earlier report and model.
        progress: Receives progress and remarks.

    Returns:
        The `scores` of each method at its default rate, and the paths `corpus`, `model` and `report`.

    >>> pipeline.demo_words("words-demo").scores["quickprop"].error_rate  # doctest: +SKIP
    """
    from pipeline.base.arrays import find_device
    from pipeline.base.parallel import cluster
    from pipeline.datasets import synthetic
    from pipeline.formats import ledger
    from pipeline.formats.tensors import MODEL_FILE
    from pipeline.report.words import write_word_report
    from pipeline.words.corpus import WordOptions, read_word_corpus
    from pipeline.words.evaluation import cross_validate
    from pipeline.words.front_ends import front_end_of
    from pipeline.words.recipe import load_word_recipe
    from pipeline.words.templates import make_templates

    output = Path(output)
    find_device(device or "cpu")  # A missing device must show before the long work.
    demo = WordsDemo({}, output / "catalan-digits", output / MODEL_FILE, output / "report.html")
    ledger.require_report_place(demo.report, overwrite)
    _require_model_place(output, overwrite)
    with cluster(scheduler):
        if not demo.corpus.exists():
            synthetic.generate_digits(demo.corpus, speakers=SPEAKERS, takes=TAKES, progress=progress)
        corpus = read_word_corpus(demo.corpus, WordOptions(), progress)
        templates = make_templates(corpus, front_end_of(load_word_recipe("paper"), None), progress)
        for done, (name, settings) in enumerate(METHODS.items()):
            progress.advance("Comparing the methods", done, len(METHODS), name)
            method = load_word_recipe("paper", settings)
            demo.scores[name] = cross_validate(templates, method, SILENT, speaker_dependent=False)
        progress.advance("Comparing the methods", len(METHODS), len(METHODS))
        title = "Synthetic Catalan digits (espeak-ng)"
        write_word_report(demo.report, title, next(iter(demo.scores.values())), demo.scores)
        voices = output / "more-voices"
        if not voices.exists():
            synthetic.generate_digits(voices, speakers=MODEL_VOICES, takes=MODEL_TAKES, progress=progress)
        train_words(voices, output, recipe="synthetic", device=device, overwrite=overwrite, progress=progress)
    return demo


def _word_model(model: AnyPath | WordModel, device: str | None) -> WordModel:
    """Without `device`, a loaded model stays where it is."""
    from pipeline.base.arrays import find_device

    if not isinstance(model, WordModel):
        return load_words(options.optional_path(model) or "", device=device)
    if device is None:
        return model
    return WordModel(replace(model.classifier, front_end=model.classifier.front_end.on(find_device(device))))


def _front_end(method: "WordRecipe", phone_model: AnyPath | None, device: str | None) -> "WordFrontEnd":
    from pipeline.base.arrays import find_device
    from pipeline.words.front_ends import front_end_of

    return front_end_of(method, options.model_source(phone_model)).on(find_device(device or "cpu"))


def _require_model_place(folder: Path, overwrite: bool, phone_model: str | Path | None = None) -> None:
    from pipeline.corpus.summary import LEFT_OUT_FILE
    from pipeline.formats import ledger
    from pipeline.formats.tensors import MODEL_FILE, model_file
    from pipeline.training.run_folder import RUN_FILE

    if (folder / RUN_FILE).exists():
        raise SettingError(f"{folder} is the run of a phone model. Name another folder with -o.")
    inputs = [model_file(Path(phone_model))] if phone_model else []
    ledger.require_replaceable([folder / MODEL_FILE, folder / LEFT_OUT_FILE], overwrite=overwrite, inputs=inputs)


def _describe(corpus: "WordCorpus", templates: "Templates", folder: Path | None, progress: Progress) -> None:
    from pipeline.corpus.summary import describe_findings

    lines = describe_findings(corpus.findings, folder)
    progress.note("\n".join([f"{corpus.path}: {counted(len(templates.tokens), 'clip')}.", *lines]))
