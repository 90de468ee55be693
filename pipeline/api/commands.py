"""The commands that make corpora and models. `settings` are those of a recipe, such as `epochs=3`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Unpack

from pipeline.api.arguments import CORPUS_KEYWORDS, AnyPath, CorpusKeywords, corpus_options, optional_path
from pipeline.api.model import PhoneModel, load
from pipeline.api.run import FinishedRun
from pipeline.api.run import demo as run_demo
from pipeline.api.run import run as run_all
from pipeline.base.arrays import find_device
from pipeline.base.messages import SILENT, Progress
from pipeline.datasets.download import download as download_corpus
from pipeline.features.config import DEFAULT_FRONT_END
from pipeline.model.model import Model
from pipeline.store.planning import Prepared
from pipeline.store.planning import prepare as prepare_store
from pipeline.training.phone_model import train as train_model
from pipeline.training.recipe import RecipeChoice, choose_recipe
from pipeline.training.workers import joined_workers


def prepare(
    corpus: AnyPath,
    output: AnyPath,
    *,
    sample_rate: int | None = None,
    bands: int | None = None,
    low_hz: float | None = None,
    high_hz: float | None = None,
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **options: Unpack[CorpusKeywords],
) -> Prepared:
    """Check a corpus and compute its features into the store `output`."""
    reading = corpus_options(options)
    return prepare_store(
        Path(corpus),
        Path(output),
        reading,
        config=DEFAULT_FRONT_END.changed(sample_rate=sample_rate, bands=bands, low_hz=low_hz, high_hz=high_hz),
        strict=strict,
        overwrite=overwrite,
        progress=progress,
    )


def train(
    store: AnyPath,
    output: AnyPath,
    *,
    dev: AnyPath | None = None,
    recipe: AnyPath | None = None,
    start_from: PhoneModel | AnyPath | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: Progress = SILENT,
    **settings: Any,
) -> PhoneModel:
    """Train into the run folder `output`, or adapt `start_from`. The same call resumes."""
    with joined_workers(device) as workers:
        model = train_model(
            Path(store),
            Path(output),
            dev=optional_path(dev),
            recipe=_recipe(recipe, settings, adapting=start_from is not None),
            start_from=_parts(start_from),
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    return PhoneModel(model.on(workers.device))


def run(
    corpus: AnyPath,
    output: AnyPath,
    *,
    dev: AnyPath | None = None,
    test: AnyPath | None = None,
    recipe: AnyPath | None = None,
    start_from: PhoneModel | AnyPath | None = None,
    protocol: str = "default",
    device: str = "cpu",
    sample_rate: int | None = None,
    bands: int | None = None,
    low_hz: float | None = None,
    high_hz: float | None = None,
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **keywords: Any,
) -> FinishedRun:
    """Prepare, split by speaker, train, score and report. `keywords` are `prepare`'s options and `train`'s settings."""
    settings = {key: value for key, value in keywords.items() if key not in CORPUS_KEYWORDS}
    return run_all(
        Path(corpus),
        Path(output),
        corpus_options({key: value for key, value in keywords.items() if key in CORPUS_KEYWORDS}),
        dev=optional_path(dev),
        test=optional_path(test),
        recipe=_recipe(recipe, settings, adapting=start_from is not None),
        start_from=_parts(start_from),
        protocol=protocol,
        device=find_device(device),
        front_end={"sample_rate": sample_rate, "bands": bands, "low_hz": low_hz, "high_hz": high_hz},
        strict=strict,
        overwrite=overwrite,
        progress=progress,
    )


def demo(
    output: AnyPath,
    *,
    language: Literal["english", "catalan"] = "english",
    recipe: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
    **settings: Any,
) -> FinishedRun:
    """`run` on synthetic voices."""
    chosen = _recipe(recipe, settings, adapting=False)
    return run_demo(Path(output), language=language, recipe=chosen, overwrite=overwrite, progress=progress)


def download(name: str, output: AnyPath = "data", *, mirror: str | None = None, progress: Progress = SILENT) -> Path:
    """Fetch a public corpus into a folder under `output`, and return that folder."""
    return download_corpus(name, Path(output), mirror=mirror, progress=progress)


def _recipe(recipe: AnyPath | None, settings: Mapping[str, Any], *, adapting: bool) -> RecipeChoice:
    choice = choose_recipe(os.fspath(recipe) if recipe else None, settings)
    choice.recipe(adapting=adapting)  # A bad setting is named before any work.
    return choice


def _parts(model: PhoneModel | AnyPath | None) -> Model | None:
    if model is None:
        return None
    return (model if isinstance(model, PhoneModel) else load(model)).parts
