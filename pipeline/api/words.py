"""Isolated words from Python. `settings` are those of a word recipe, such as `front_end="posteriors"`."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from pipeline.api import word_commands
from pipeline.api.arguments import AnyPath, model_source, optional_path, optional_text
from pipeline.audio import array_to_mono, channel_index
from pipeline.base.messages import SILENT, Progress
from pipeline.words.corpus import WordOptions
from pipeline.words.evaluation import WordScores
from pipeline.words.layouts import Layout
from pipeline.words.model import Recognition
from pipeline.words.model import WordClassifier as Parts
from pipeline.words.recipe import load_word_recipe
from pipeline.words.templates import checked_clip, read_clip


class WordModel:
    """Made by `load_words` and `train_words`."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts

    @property
    def vocabulary(self) -> list[str]:
        return list(self.parts.vocabulary)

    def recognize(
        self, audio: AnyPath | ArrayLike, sample_rate: int | None = None, *, channel: int | None = None
    ) -> Recognition:
        """`audio` is a file, or an array with its `sample_rate`; `channel` counts from 1."""
        rate, index = self.parts.front_end.sample_rate, channel_index(channel)
        if isinstance(audio, str | PathLike):
            return self.parts.recognize(read_clip(Path(audio), rate, index))
        samples = array_to_mono(audio, sample_rate, channel=index, sample_rate=rate)
        return self.parts.recognize(checked_clip(samples, rate, "audio array"))


def load_words(path: AnyPath) -> WordModel:
    return WordModel(Parts.load(Path(path)))


def train_words(
    corpus: AnyPath,
    output: AnyPath,
    *,
    recipe: AnyPath | None = None,
    phone_model: AnyPath | None = None,
    layout: Layout = "auto",
    speakers: AnyPath | int | None = None,
    channel: int | None = None,
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **settings: Any,
) -> WordModel:
    """`phonepipe words train`."""
    model = word_commands.train_words(
        Path(corpus),
        Path(output),
        WordOptions(layout, optional_text(speakers), channel, strict),
        load_word_recipe(optional_path(recipe), settings),
        phone_model=model_source(phone_model),
        overwrite=overwrite,
        progress=progress,
    )
    return WordModel(model)


def evaluate_words(
    corpus: AnyPath,
    *,
    model: WordModel | AnyPath | None = None,
    recipe: AnyPath | None = None,
    phone_model: AnyPath | None = None,
    speaker_dependent: bool = False,
    dtw: bool = False,
    layout: Layout = "auto",
    speakers: AnyPath | int | None = None,
    channel: int | None = None,
    strict: bool = False,
    report: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **settings: Any,
) -> WordScores:
    """`phonepipe words evaluate`."""
    if model:
        word_commands.require_no_training(settings, recipe, phone_model, dtw, speaker_dependent)
    if not isinstance(model, WordModel) and (path := optional_path(model)):
        model = load_words(path)
    return word_commands.evaluate_words(
        Path(corpus),
        WordOptions(layout, optional_text(speakers), channel, strict),
        model.parts if isinstance(model, WordModel) else load_word_recipe(optional_path(recipe), settings),
        phone_model=model_source(phone_model),
        speaker_dependent=speaker_dependent,
        dtw=dtw,
        report=optional_path(report),
        overwrite=overwrite,
        progress=progress,
    )
