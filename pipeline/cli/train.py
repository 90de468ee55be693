from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pipeline.cli import options

if TYPE_CHECKING:
    from pipeline.training.recipe import RecipeChoice


def chosen_recipe(arguments: Mapping[str, Any]) -> "RecipeChoice":
    """The recipe and settings among a command's arguments."""
    from pipeline.training.recipe import choose_recipe

    choice = choose_recipe(arguments["recipe"], options.overrides(arguments))
    choice.recipe(adapting=arguments.get("start_from") is not None)  # A bad setting is named before any work.
    return choice


def train(
    store: Annotated[Path, Argument(help="A store made by prepare.")],
    output: options.Output,
    dev: Annotated[Path | None, Option(help="A store to tune on. [default: speakers held out of STORE]")] = None,
    start_from: options.StartFrom = None,
    recipe: options.RecipeName = None,
    optimizer: options.Optimizer = None,
    rate: options.Rate = None,
    epochs: options.Epochs = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model on a store. The same command resumes."""
    chosen = chosen_recipe(locals())
    from pipeline.cli.terminal import shown
    from pipeline.formats.tensors import MODEL_FILE
    from pipeline.model.model import Model
    from pipeline.training.phone_model import train
    from pipeline.training.workers import joined_workers

    start = Model.load(start_from) if start_from else None
    with joined_workers(device) as workers, shown(resumable=True) as progress:
        train(
            store,
            output,
            dev=dev,
            recipe=chosen,
            start_from=start,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    if workers.is_leader:
        print(f"Model: {output / MODEL_FILE}")
