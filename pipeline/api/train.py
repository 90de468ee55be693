"""The command that trains a phone model on stores."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pipeline.api import options
from pipeline.api.options import AnyPath, Argument, Option
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress, some

if TYPE_CHECKING:
    from pipeline.api.model import PhoneModel
    from pipeline.training.recipe import Recipe, RecipeChoice


def train(
    store: Annotated[options.Paths, Argument("One or more stores made by prepare.")],
    output: options.Output,
    *,
    dev: Annotated[AnyPath | None, Option("A store to tune on. [default: speakers held out of STORE]")] = None,
    weights: Annotated[
        str | Iterable[float] | None,
        Option("How often an epoch has each store, such as 3,1. [default: once]", metavar="W,W", parse=",".join),
    ] = None,
    start_from: options.StartFrom = None,
    teacher: options.Teacher = None,
    noises: options.Noises = None,
    recipe: options.PhoneRecipe = None,
    device: options.DeviceName = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **settings: Annotated[Any, options.RecipeKeywords],
) -> "PhoneModel":
    """Train a model on one or more stores. The same command resumes.

    Args:
        store: A store made by `prepare`, or several.
        output: The run's folder.
        dev: A store to tune on; by default, speakers are held out of `store`.
        weights: For each store, how often its speech is heard in an epoch.
        start_from: A model to adapt, or its path.
        teacher: A model to learn from, or its path. It aligns the transcripts, and labels untranscribed speech.
        noises: A folder of recordings without speech, which are mixed into the recipe's `copies`.
        recipe: A recipe's name or TOML file; by default `fast`, or `adapt` with `start_from`.
        device: Where the network is trained. Under torchrun, the workers share each batch.
        overwrite: Replace another run in `output`.
        progress: Receives progress and remarks.
        settings: Any recipe setting, such as `epochs=3`.

    Returns:
        The model, which is also saved in `output`.

    >>> _ = pipeline.prepare("corpus", "store")
    >>> pipeline.train("store", "run", hidden=[16], epochs=1, min_steps=0, realignments=0, ngram=2)
    <PhoneModel of 45 phones: ...>
    """
    from pipeline.api.model import load
    from pipeline.store.store import open_store
    from pipeline.training.copies import noise_files
    from pipeline.training.joining import join
    from pipeline.training.phone_model import TrainingSpeech, train_together
    from pipeline.training.run_folder import Request
    from pipeline.training.workers import joined_workers

    choice = chosen_recipe(recipe, settings, adapting=bool(start_from))
    start = options.loaded(start_from) if start_from else None
    taught_by, sounds = options.loaded(teacher) if teacher else None, noise_files(options.optional_path(noises))
    with joined_workers(device or "cpu") as workers:
        joined = join([open_store(path) for path in options.all_paths(store)], _numbers(weights))
        speech = TrainingSpeech.of(joined, open_store(Path(dev)) if dev else None, taught_by)
        training = speech.training
        if start:
            training.require_front_end(start.config, "the model")
        request = Request(choice, start, overwrite, training.config, training.inventory.state_count, taught_by, sounds)
        train_together(Path(output), speech, request, workers, progress)
    return load(Path(output)).on(workers.device)


def _numbers(weights: str | Iterable[float] | None) -> list[float] | None:
    if weights is None:
        return None
    try:
        return [float(each) for each in (weights.split(",") if isinstance(weights, str) else weights)]
    except TypeError, ValueError:
        raise SettingError(f"--weights takes a number for each store, such as 3,1, not {weights!r}.") from None


def chosen_recipe(
    recipe: options.PhoneRecipe, keywords: Mapping[str, Any], *, adapting: bool
) -> "Recipe | RecipeChoice":
    """Return the recipe that a command asks for. A bad setting is named here, before any work."""
    from pipeline.training.recipe import Recipe, RecipeChoice, choose_recipe

    settings = options.recipe_settings(keywords)
    if isinstance(recipe, Recipe | RecipeChoice):
        if settings:
            raise SettingError(f"Settings ({some(settings)}) go with a recipe's name or file, not with a loaded one.")
        return recipe
    choice = choose_recipe(os.fspath(recipe) if recipe else None, settings)
    choice.recipe(adapting=adapting)
    return choice
